//! Reads JSON whose shape is not certain. A value of another shape counts as empty.

use serde_json::Value as Json;

pub fn items(value: &Json) -> impl Iterator<Item = &Json> {
    value.as_array().into_iter().flatten()
}

pub fn entries(value: &Json) -> impl Iterator<Item = (&String, &Json)> {
    value.as_object().into_iter().flatten()
}

pub fn text(value: &Json) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
