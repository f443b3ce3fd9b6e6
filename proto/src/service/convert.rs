//! Converts the values and diagnostics that calls of every kind carry.

use crate::{
    CodecError, Diagnostic, Instance, InstanceResponse, Type, Value, ValueResponse, json, msgpack,
    wire,
};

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

/// Encodes a response. A value that does not fit `ty` adds an error to the other diagnostics.
pub(super) fn encode(response: impl Into<InstanceResponse>, ty: &Type) -> wire::StateResponse {
    let InstanceResponse { instance, mut diagnostics } = response.into();
    let state =
        msgpack::encode(&instance.state, ty).map_err(|error| diagnostics.push(error.into()));
    wire::StateResponse {
        state: state.ok().map(|msgpack| wire::DynamicValue { msgpack, json: Vec::new() }),
        private: instance.private,
        diagnostics: diagnostics.into_iter().map(Into::into).collect(),
    }
}

/// Answers a call that gives nothing but diagnostics. `Err` means that it reached no handler.
pub(super) fn diagnostics(
    result: Result<Vec<Diagnostic>, Diagnostic>,
) -> wire::DiagnosticsResponse {
    let diagnostics = result.unwrap_or_else(|error| vec![error]);
    wire::DiagnosticsResponse { diagnostics: diagnostics.into_iter().map(Into::into).collect() }
}

impl From<ValueResponse> for InstanceResponse {
    fn from(ValueResponse { value, diagnostics }: ValueResponse) -> InstanceResponse {
        InstanceResponse { instance: Instance { state: value, private: Vec::new() }, diagnostics }
    }
}

impl From<Diagnostic> for wire::StateResponse {
    fn from(error: Diagnostic) -> wire::StateResponse {
        // Null is encoded in the same way for every type.
        encode(error, &Type::Dynamic)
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
