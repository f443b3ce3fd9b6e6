//! Values as Terraform sees them, with their types and their two encodings.

pub mod json;
pub mod msgpack;
mod types;

use std::collections::BTreeMap;

use serde_json::{Number, Value as Json};

pub use self::types::Type;

/// A value may nest this deep, which bounds the stack that decoding needs.
const MAX_DEPTH: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Value {
    #[default]
    Null,
    /// The value will be known only after the apply.
    Unknown,
    Bool(bool),
    /// A number keeps its decimal text, since Terraform's numbers fit no machine type.
    Number(Number),
    String(String),
    /// A list, a set or a tuple.
    List(Vec<Value>),
    /// A map or an object.
    Map(BTreeMap<String, Value>),
    /// A value carries its own type in a place whose type is [`Type::Dynamic`].
    Dynamic(Type, Box<Value>),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CodecError {
    #[error("malformed value: {0}")]
    Malformed(String),
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("unexpected attribute `{0}`")]
    Attribute(String),
    #[error("a value has more than {MAX_DEPTH} levels of nesting")]
    TooDeep,
}

impl Value {
    /// Returns the entry `key` of a map or object: unknown if the whole map is unknown, and null if
    /// there is no such entry.
    pub fn get(&self, key: &str) -> &Value {
        match self.inner() {
            Value::Map(entries) => entries.get(key).unwrap_or(&Value::Null),
            Value::Unknown => &Value::Unknown,
            _ => &Value::Null,
        }
    }

    /// Sets an entry. A value that is not a map becomes one.
    pub fn set(&mut self, key: &str, value: Value) {
        match self {
            Value::Map(entries) => drop(entries.insert(key.to_owned(), value)),
            _ => *self = Value::Map(BTreeMap::from([(key.to_owned(), value)])),
        }
    }

    /// Returns the value without its [`Value::Dynamic`] wrapper.
    pub fn inner(&self) -> &Value {
        match self {
            Value::Dynamic(_, value) => value.inner(),
            _ => self,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self.inner() {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        *self.inner() == Value::Null
    }

    /// A value is known if it has no unknown part at any depth.
    pub fn is_known(&self) -> bool {
        match self {
            Value::Unknown => false,
            Value::List(items) => items.iter().all(Value::is_known),
            Value::Map(entries) => entries.values().all(Value::is_known),
            Value::Dynamic(_, value) => value.is_known(),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => true,
        }
    }

    /// Returns the data without types, as `jsonencode` gives it. Unknowns become null.
    pub fn to_plain(&self) -> Json {
        match self {
            Value::Null | Value::Unknown => Json::Null,
            Value::Bool(flag) => Json::Bool(*flag),
            Value::Number(number) => Json::Number(number.clone()),
            Value::String(text) => Json::String(text.clone()),
            Value::List(items) => items.iter().map(Value::to_plain).collect(),
            Value::Map(entries) => entries.iter().map(|(k, v)| (k, v.to_plain())).collect(),
            Value::Dynamic(_, value) => value.to_plain(),
        }
    }

    /// Converts plain data for a place whose type is fixed.
    pub fn from_plain(json: &Json) -> Value {
        match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => Value::Number(number.clone()),
            Json::String(text) => Value::String(text.clone()),
            Json::Array(items) => Value::List(items.iter().map(Value::from_plain).collect()),
            Json::Object(entries) => {
                Value::Map(entries.iter().map(|(k, v)| (k.clone(), Value::from_plain(v))).collect())
            }
        }
    }

    /// Converts plain data for a dynamic place, with the type that `jsondecode` would give it.
    pub fn dynamic(json: &Json) -> Value {
        match json {
            Json::Null => Value::Null,
            _ => Value::Dynamic(implied_type(json), Box::new(Value::from_plain(json))),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::String(text.to_owned())
    }
}

fn implied_type(json: &Json) -> Type {
    match json {
        Json::Null => Type::Dynamic,
        Json::Bool(_) => Type::Bool,
        Json::Number(_) => Type::Number,
        Json::String(_) => Type::String,
        Json::Array(items) => Type::Tuple(items.iter().map(implied_type).collect()),
        Json::Object(entries) => Type::object(entries.iter().map(|(k, v)| (&**k, implied_type(v)))),
    }
}

/// Gives an object a null for each attribute that it lacks, as older state does.
fn fill_absent_attributes(
    mut entries: BTreeMap<String, Value>,
    ty: &Type,
) -> Result<Value, CodecError> {
    match ty {
        Type::Object(fields) => {
            for name in fields.keys() {
                entries.entry(name.clone()).or_default();
            }
        }
        Type::Map(_) => {}
        _ => return Err(ty.mismatch()),
    }
    Ok(Value::Map(entries))
}
