//! The encoding of values on the wire. Decoding needs the type, as a number can arrive as a string.

use rmpv::Value as Pack;

use super::{CodecError, MAX_DEPTH, Type, Value, fill_absent_attributes, json};

pub fn decode(mut bytes: &[u8], ty: &Type) -> Result<Value, CodecError> {
    // rmpv counts two steps for each level.
    let pack = rmpv::decode::read_value_with_max_depth(&mut bytes, 2 * MAX_DEPTH + 4);
    let pack = pack.map_err(|error| match error {
        rmpv::decode::Error::DepthLimitExceeded => CodecError::TooDeep,
        other => CodecError::Malformed(other.to_string()),
    })?;
    if !bytes.is_empty() {
        return Err(CodecError::Malformed("bytes follow the value".to_owned()));
    }
    from_pack(pack, ty)
}

pub fn encode(value: &Value, ty: &Type) -> Result<Vec<u8>, CodecError> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &to_pack(value, ty)?)
        .map_err(|error| CodecError::Malformed(error.to_string()))?;
    Ok(bytes)
}

fn from_pack(pack: Pack, ty: &Type) -> Result<Value, CodecError> {
    let text = |pack| String::try_from(pack).map_err(|_| ty.mismatch());
    let number = |text: String| match text.parse() {
        Ok(number) => Ok(Value::Number(number)),
        Err(_) => Err(CodecError::Expected("a finite number")),
    };
    match (pack, ty) {
        (Pack::Nil, _) => Ok(Value::Null),
        // Extension 0 is a plain unknown and 12 a refined one. Refinements may be dropped.
        (Pack::Ext(..), _) => Ok(Value::Unknown),
        (Pack::Boolean(flag), Type::Bool) => Ok(Value::Bool(flag)),
        (Pack::Integer(integer), Type::Number) => number(integer.to_string()),
        (Pack::F32(float), Type::Number) => number(float_text(float.into())),
        (Pack::F64(float), Type::Number) => number(float_text(float)),
        (pack @ Pack::String(_), Type::Number) => number(text(pack)?),
        (pack @ Pack::String(_), Type::String) => Ok(Value::String(text(pack)?)),
        (Pack::Array(pair), Type::Dynamic) => {
            let Ok([notation, inner]) = <[Pack; 2]>::try_from(pair) else {
                return Err(ty.mismatch());
            };
            let notation = notation.as_slice().ok_or(ty.mismatch())?;
            let actual = Type::from_json(&json::parse(notation)?)?;
            let value = from_pack(inner, &actual)?;
            Ok(Value::Dynamic(actual, Box::new(value)))
        }
        (Pack::Array(items), _) => {
            let types = ty.elements(items.len())?;
            let items = items.into_iter().zip(types).map(|(item, ty)| from_pack(item, ty));
            Ok(Value::List(items.collect::<Result<_, _>>()?))
        }
        (Pack::Map(entries), _) => {
            let entries = entries.into_iter().map(|(key, item)| {
                let key = text(key)?;
                let value = from_pack(item, ty.entry(&key)?)?;
                Ok((key, value))
            });
            fill_absent_attributes(entries.collect::<Result<_, CodecError>>()?, ty)
        }
        _ => Err(ty.mismatch()),
    }
}

/// Writes whole floats in full. Terraform 1.5 sends 2^64 as a float, whose shortest digits would be
/// another integer.
fn float_text(float: f64) -> String {
    if float.fract() == 0.0 { format!("{float:.0}") } else { float.to_string() }
}

fn to_pack(value: &Value, ty: &Type) -> Result<Pack, CodecError> {
    Ok(match (value, ty) {
        (Value::Null, _) => Pack::Nil,
        (Value::Unknown, _) => Pack::Ext(0, vec![0]),
        (Value::Bool(flag), Type::Bool) => Pack::Boolean(*flag),
        (Value::Number(number), Type::Number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => number.as_str().into(),
        },
        (Value::String(text), Type::String) => text.as_str().into(),
        (Value::Dynamic(actual, inner), Type::Dynamic) => {
            let notation = Pack::Binary(actual.to_json().to_string().into_bytes());
            Pack::Array(vec![notation, to_pack(inner, actual)?])
        }
        (Value::List(items), _) => {
            let items = items.iter().zip(ty.elements(items.len())?);
            Pack::Array(items.map(|(item, ty)| to_pack(item, ty)).collect::<Result<_, _>>()?)
        }
        (Value::Map(entries), Type::Map(_) | Type::Object(_)) => {
            let mut packed = Vec::with_capacity(entries.len());
            for (key, item) in entries {
                packed.push((key.as_str().into(), to_pack(item, ty.entry(key)?)?));
            }
            // Terraform refuses an object that lacks an attribute.
            if let Type::Object(fields) = ty {
                let absent = fields.keys().filter(|name| !entries.contains_key(*name));
                packed.extend(absent.map(|name| (name.as_str().into(), Pack::Nil)));
            }
            Pack::Map(packed)
        }
        _ => return Err(ty.mismatch()),
    })
}
