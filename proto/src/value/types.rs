//! Terraform's types and their JSON notation.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use crate::CodecError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Bool,
    Number,
    String,
    /// A place of this type takes any value, which then carries its own type.
    Dynamic,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(BTreeMap<String, Type>),
}

impl Type {
    pub fn list(element: Type) -> Type {
        Type::List(Box::new(element))
    }

    pub fn map(element: Type) -> Type {
        Type::Map(Box::new(element))
    }

    pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Type)>) -> Type {
        Type::Object(fields.into_iter().map(|(name, ty)| (name.to_owned(), ty)).collect())
    }

    pub fn to_json(&self) -> Json {
        match self {
            Type::Bool => json!("bool"),
            Type::Number => json!("number"),
            Type::String => json!("string"),
            Type::Dynamic => json!("dynamic"),
            Type::List(element) => tagged("list", element.to_json()),
            Type::Set(element) => tagged("set", element.to_json()),
            Type::Map(element) => tagged("map", element.to_json()),
            Type::Tuple(elements) => tagged("tuple", elements.iter().map(Type::to_json).collect()),
            Type::Object(fields) => {
                tagged("object", fields.iter().map(|(name, ty)| (name, ty.to_json())).collect())
            }
        }
    }

    pub fn from_json(json: &Json) -> Result<Type, CodecError> {
        // An object may have a third element, which lists its optional attributes.
        let (tag, inner) = (json.get(0).unwrap_or(json).as_str().unwrap_or(""), json.get(1));
        Ok(match (tag, inner) {
            ("bool", None) => Type::Bool,
            ("number", None) => Type::Number,
            ("string", None) => Type::String,
            ("dynamic", None) => Type::Dynamic,
            ("list", Some(element)) => Type::list(Type::from_json(element)?),
            ("set", Some(element)) => Type::Set(Box::new(Type::from_json(element)?)),
            ("map", Some(element)) => Type::map(Type::from_json(element)?),
            ("tuple", Some(Json::Array(elements))) => {
                Type::Tuple(elements.iter().map(Type::from_json).collect::<Result<_, _>>()?)
            }
            ("object", Some(Json::Object(fields))) => Type::Object(
                fields
                    .iter()
                    .map(|(name, ty)| Ok((name.clone(), Type::from_json(ty)?)))
                    .collect::<Result<_, CodecError>>()?,
            ),
            _ => return Err(CodecError::Malformed("not a type".to_owned())),
        })
    }

    /// Returns the type of each element of a list, set or tuple that has `length` elements.
    pub(super) fn elements(&self, length: usize) -> Result<Vec<&Type>, CodecError> {
        match self {
            Type::List(element) | Type::Set(element) => Ok(vec![element; length]),
            Type::Tuple(elements) if elements.len() == length => Ok(elements.iter().collect()),
            _ => Err(self.mismatch()),
        }
    }

    /// Returns the type of the entry `key` of a map or object.
    pub(super) fn entry(&self, key: &str) -> Result<&Type, CodecError> {
        match self {
            Type::Map(element) => Ok(element),
            Type::Object(fields) => fields.get(key).ok_or(CodecError::Attribute(key.to_owned())),
            _ => Err(self.mismatch()),
        }
    }

    /// Returns an error that names the expected type and never the value, which may be a secret.
    pub(super) fn mismatch(&self) -> CodecError {
        CodecError::Expected(match self {
            Type::Bool => "a bool",
            Type::Number => "a number",
            Type::String => "a string",
            Type::Dynamic => "a value with its type",
            Type::List(_) => "a list",
            Type::Set(_) => "a set",
            Type::Map(_) => "a map",
            Type::Tuple(_) => "a tuple of another length",
            Type::Object(_) => "an object",
        })
    }
}

fn tagged(tag: &str, inner: Json) -> Json {
    Json::Array(vec![tag.into(), inner])
}
