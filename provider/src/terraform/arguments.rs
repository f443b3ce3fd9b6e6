//! From Terraform's values to `model`'s, and from its problems to diagnostics.

use proto::{Attribute, Diagnostic, Nesting, Path, Presence, Schema, Shape, Type, Value};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::model::config::arguments::{Config, Credentials, ProviderConfig};
use crate::model::config::validate;
use crate::model::support::problem::{Place, PlaceStep, Problem};

pub fn validate(config: &Value, schema: &Schema) -> Vec<Problem> {
    let mut reader = Reader { keeps_unknowns: true, problems: Vec::new() };
    let json = reader.object(config, &schema.attributes, &Place::default());
    let known = |name: &str| config.get(name).is_known();
    let is_provider = schema.attributes.iter().all(|attribute| attribute.name != "playbook");
    let problems =
        if is_provider { validate::provider(&json) } else { validate::resource(&json, known) };
    [reader.problems, problems].concat()
}

/// What is unknown counts as unset.
pub fn spec(value: &Value, schema: &Schema) -> Result<Config, Problem> {
    Config::parse(&known(value, schema)).map_err(|_| unreadable())
}

pub fn settings(value: &Value, schema: &Schema) -> Result<(ProviderConfig, Credentials), Problem> {
    let json = known(value, schema);
    let both = ProviderConfig::deserialize(&json)
        .and_then(|own| Ok((own, Credentials::deserialize(&json)?)));
    both.map_err(|_| unreadable())
}

pub fn all_known(value: &Value, attributes: &[Attribute]) -> bool {
    attributes.iter().all(|attribute| value.get(attribute.name).is_known())
}

/// OpenTofu and older Terraform find the line only for an argument and one key or index, and take
/// any deeper field for an argument. So the path stops there, and the detail names the rest.
pub fn error(problem: Problem) -> Diagnostic {
    let steps = problem.place.0.into_iter().take(2).enumerate().map(|(depth, step)| match step {
        PlaceStep::Field(name) if depth == 0 => proto::Step::Attribute(name.to_owned()),
        PlaceStep::Field(name) => proto::Step::Key(name.to_owned()),
        PlaceStep::Key(key) => proto::Step::Key(key),
        PlaceStep::Index(index) => proto::Step::Index(index),
    });
    Diagnostic::error(problem.summary, problem.detail).at(Path(steps.collect()))
}

pub fn warning(problem: Problem) -> Diagnostic {
    Diagnostic { severity: proto::Severity::Warning, ..error(problem) }
}

fn known(value: &Value, schema: &Schema) -> Json {
    let mut reader = Reader { keeps_unknowns: false, problems: Vec::new() };
    reader.object(value, &schema.attributes, &Place::default())
}

/// The parser's own message could quote a secret.
fn unreadable() -> Problem {
    Problem::new("Unreadable arguments", "They do not have the form that this release accepts.")
}

/// Gives JSON with no entry for what is unset. Variables keep their nulls.
struct Reader {
    /// As nulls, which keeps list positions.
    keeps_unknowns: bool,
    problems: Vec<Problem>,
}

impl Reader {
    fn object(&mut self, value: &Value, attributes: &[Attribute], place: &Place) -> Json {
        let arguments = attributes.iter().filter(|each| each.presence != Presence::Computed);
        let fields = arguments.filter_map(|attribute| {
            let (value, place) = (value.get(attribute.name), place.field(attribute.name));
            let json = self.unless_unset(value, |reader| match &attribute.shape {
                Shape::Plain(ty) => reader.plain(value, ty, &place),
                Shape::Nested(Nesting::Single, inner) => reader.object(value, inner, &place),
                Shape::Nested(_, inner) => {
                    reader.collection(value, &place, true, |reader, item, place| {
                        reader.object(item, inner, place)
                    })
                }
            });
            Some((attribute.name, json?))
        });
        fields.collect()
    }

    fn plain(&mut self, value: &Value, ty: &Type, place: &Place) -> Json {
        match ty {
            Type::List(element) | Type::Map(element) => {
                // In a map, null is the usual way to leave an entry out.
                let strict = matches!(ty, Type::List(_));
                self.collection(value, place, strict, |reader, item, place| {
                    reader.plain(item, element, place)
                })
            }
            _ => value.to_plain(),
        }
    }

    fn collection(
        &mut self,
        value: &Value,
        place: &Place,
        rejects_null: bool,
        read: impl Fn(&mut Reader, &Value, &Place) -> Json,
    ) -> Json {
        let mut element = |item: &Value, place: Place| {
            if rejects_null && item.is_null() {
                let problem = Problem::new("Null element", format!("`{place}` must not be null."));
                self.problems.push(problem.at(place));
                return self.keeps_unknowns.then_some(Json::Null);
            }
            self.unless_unset(item, |reader| read(reader, item, &place))
        };
        match value {
            Value::List(items) => items
                .iter()
                .enumerate()
                .filter_map(|(index, item)| element(item, place.index(index)))
                .collect(),
            Value::Map(entries) => entries
                .iter()
                .filter_map(|(key, item)| Some((key, element(item, place.key(key))?)))
                .collect(),
            _ => Json::Null,
        }
    }

    fn unless_unset(
        &mut self,
        value: &Value,
        read: impl FnOnce(&mut Reader) -> Json,
    ) -> Option<Json> {
        match value.inner() {
            Value::Null => None,
            Value::Unknown => self.keeps_unknowns.then_some(Json::Null),
            _ => Some(read(self)),
        }
    }
}
