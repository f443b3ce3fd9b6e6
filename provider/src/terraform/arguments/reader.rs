//! Converts a block to JSON that has no entry for what is unset. Variables keep their nulls.

use proto::{Attribute, Nesting, Presence, Schema, Shape, Type, Value};
use serde_json::{Map, Value as Json};

use crate::model::support::{ArgumentPath, Problem};

pub struct Reader {
    unknowns: Unknowns,
    problems: Vec<Problem>,
}

/// How to read a value that is not known yet, or a null element that is refused.
#[derive(Clone, Copy)]
pub enum Unknowns {
    /// The other elements of a list keep their positions, so a problem can point at them.
    KeepAsNull,
    LeaveOut,
}

/// The meaning of a null element in a list or a map.
#[derive(Clone, Copy, PartialEq)]
enum NullElement {
    Refused,
    Unset,
}

impl Reader {
    /// Returns the arguments of `block`, and a problem for each element that must not be null.
    pub fn read(block: &Value, schema: &Schema, unknowns: Unknowns) -> (Json, Vec<Problem>) {
        let mut reader = Reader { unknowns, problems: Vec::new() };
        let arguments = reader.object(block, &schema.attributes, &ArgumentPath::default());
        (arguments, reader.problems)
    }

    fn object(&mut self, object: &Value, attributes: &[Attribute], place: &ArgumentPath) -> Json {
        let mut fields = Map::new();
        for attribute in attributes {
            if attribute.presence == Presence::Computed {
                continue;
            }
            let value = object.get(attribute.name);
            let json = match value.inner() {
                Value::Null => None,
                Value::Unknown => self.placeholder(),
                _ => Some(self.shaped(value, &attribute.shape, &place.field(attribute.name))),
            };
            if let Some(json) = json {
                fields.insert(attribute.name.to_owned(), json);
            }
        }
        Json::Object(fields)
    }

    fn shaped(&mut self, value: &Value, shape: &Shape, place: &ArgumentPath) -> Json {
        match shape {
            Shape::Plain(ty) => self.plain(value, ty, place),
            Shape::Nested(Nesting::Single, attributes) => self.object(value, attributes, place),
            Shape::Nested(Nesting::List | Nesting::Map, attributes) => {
                self.collection(value, place, NullElement::Refused, |reader, element, place| {
                    reader.object(element, attributes, place)
                })
            }
        }
    }

    fn plain(&mut self, value: &Value, ty: &Type, place: &ArgumentPath) -> Json {
        let (element_type, nulls) = match ty {
            Type::List(element_type) => (element_type, NullElement::Refused),
            // In a map, null is the usual way to leave an entry out.
            Type::Map(element_type) => (element_type, NullElement::Unset),
            _ => return value.to_plain(),
        };
        self.collection(value, place, nulls, |reader, element, place| {
            reader.plain(element, element_type, place)
        })
    }

    fn collection(
        &mut self,
        collection: &Value,
        place: &ArgumentPath,
        nulls: NullElement,
        read_known: impl Fn(&mut Reader, &Value, &ArgumentPath) -> Json,
    ) -> Json {
        let mut read = |element: &Value, place: ArgumentPath| match element.inner() {
            Value::Null if nulls == NullElement::Refused => {
                let problem = Problem::new("Null element", format!("`{place}` must not be null."));
                self.problems.push(problem.at(place));
                self.placeholder()
            }
            Value::Null => None,
            Value::Unknown => self.placeholder(),
            _ => Some(read_known(self, element, &place)),
        };
        match collection {
            Value::List(elements) => elements
                .iter()
                .enumerate()
                .filter_map(|(index, element)| read(element, place.index(index)))
                .collect(),
            Value::Map(entries) => entries
                .iter()
                .filter_map(|(key, element)| Some((key, read(element, place.key(key))?)))
                .collect(),
            _ => Json::Null,
        }
    }

    fn placeholder(&self) -> Option<Json> {
        match self.unknowns {
            Unknowns::KeepAsNull => Some(Json::Null),
            Unknowns::LeaveOut => None,
        }
    }
}
