//! The encoding of values in state files.

use serde::Deserialize;
use serde_json::Value as Json;

use super::{CodecError, MAX_DEPTH, Type, Value, fill_absent_attributes};

/// Parses JSON that may nest deeper than serde_json allows by default: the notation of an object's
/// type takes two levels.
pub fn parse(bytes: &[u8]) -> Result<Json, CodecError> {
    if deepest_nesting(bytes) > 2 * MAX_DEPTH {
        return Err(CodecError::TooDeep);
    }
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    parser.disable_recursion_limit();
    Json::deserialize(&mut parser)
        .and_then(|json| parser.end().map(|()| json))
        .map_err(|error| CodecError::Malformed(error.to_string()))
}

/// Decodes stored JSON. A missing attribute is null, so a new optional one needs no state upgrade.
pub fn decode(json: &Json, ty: &Type) -> Result<Value, CodecError> {
    match (json, ty) {
        (Json::Null, _)
        | (Json::Bool(_), Type::Bool)
        | (Json::Number(_), Type::Number)
        | (Json::String(_), Type::String) => Ok(Value::from_plain(json)),
        (Json::Object(_), Type::Dynamic) => {
            let actual = Type::from_json(&json["type"])?;
            let value = decode(&json["value"], &actual)?;
            Ok(Value::Dynamic(actual, Box::new(value)))
        }
        (Json::Array(items), _) => {
            let items = items.iter().zip(ty.elements(items.len())?);
            Ok(Value::List(items.map(|(item, ty)| decode(item, ty)).collect::<Result<_, _>>()?))
        }
        (Json::Object(entries), _) => {
            let entries =
                entries.iter().map(|(key, item)| Ok((key.clone(), decode(item, ty.entry(key)?)?)));
            fill_absent_attributes(entries.collect::<Result<_, CodecError>>()?, ty)
        }
        _ => Err(ty.mismatch()),
    }
}

/// Counts levels of brackets without recursion, so that it is safe on any input.
fn deepest_nesting(bytes: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0_usize, 0, false);
    let mut bytes = bytes.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => _ = bytes.next(),
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
