//! Reads JSON whose shape is not certain. A value of another shape counts as empty.

use serde_json::Value as Json;

pub fn items(value: &Json) -> impl Iterator<Item = &Json> {
    value.as_array().into_iter().flatten()
}

pub fn entries(value: &Json) -> impl Iterator<Item = (&String, &Json)> {
    value.as_object().into_iter().flatten()
}

/// Returns the items of an array or the values of an object.
pub fn children(value: &Json) -> impl Iterator<Item = &Json> {
    items(value).chain(entries(value).map(|(_, child)| child))
}

/// Returns the strings, numbers, booleans and nulls at any depth.
pub fn leaves(value: &Json) -> Vec<&Json> {
    match value {
        Json::Array(_) | Json::Object(_) => children(value).flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

pub fn text(value: &Json) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
