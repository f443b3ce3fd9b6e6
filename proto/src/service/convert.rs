//! Converts the values and diagnostics that calls of every kind carry.

use crate::{CodecError, Diagnostic, Type, Value, ValueResponse, json, msgpack, wire};

/// Reads a value in whichever encoding was sent. A value that was not sent is null.
pub(super) fn decode(value: Option<wire::DynamicValue>, ty: &Type) -> Result<Value, CodecError> {
    let value = value.unwrap_or_default();
    if !value.msgpack.is_empty() {
        msgpack::decode(&value.msgpack, ty)
    } else if !value.json.is_empty() {
        json::decode(&json::parse(&value.json)?, ty)
    } else {
        Ok(Value::Null)
    }
}

/// A value and the diagnostics beside it, ready to be sent.
pub(super) struct Encoded {
    pub value: Option<wire::DynamicValue>,
    pub diagnostics: Vec<wire::Diagnostic>,
}

/// Encodes a response. A value that does not fit `ty` adds an error to the other diagnostics.
pub(super) fn encode(response: ValueResponse, ty: &Type) -> Encoded {
    let mut diagnostics = response.diagnostics;
    let value = match msgpack::encode(&response.value, ty) {
        Ok(msgpack) => Some(wire::DynamicValue { msgpack, json: Vec::new() }),
        Err(error) => {
            diagnostics.push(error.into());
            None
        }
    };
    Encoded { value, diagnostics: diagnostics.into_iter().map(Into::into).collect() }
}

/// Answers a call that gives nothing but diagnostics. `Err` means that it reached no handler.
pub(super) fn diagnostics(
    result: Result<Vec<Diagnostic>, Diagnostic>,
) -> wire::DiagnosticsResponse {
    let diagnostics = result.unwrap_or_else(|error| vec![error]);
    wire::DiagnosticsResponse { diagnostics: diagnostics.into_iter().map(Into::into).collect() }
}

impl From<Diagnostic> for Encoded {
    fn from(error: Diagnostic) -> Encoded {
        // Null is encoded in the same way for every type.
        encode(error.into(), &Type::Dynamic)
    }
}

impl From<CodecError> for Diagnostic {
    fn from(error: CodecError) -> Diagnostic {
        Diagnostic::error(
            "A value cannot pass between Terraform and the provider",
            error.to_string(),
        )
    }
}
