//! Finds the type that a request names.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::convert::{decode, diagnostics};
use crate::{Diagnostic, Schema, Type, Value, wire};

/// All the types of one kind. `T` is the trait of that kind.
pub(super) struct Registry<T: ?Sized> {
    /// An error calls the kind by this name, such as "data source".
    kind: &'static str,
    types: BTreeMap<&'static str, Registered<T>>,
}

pub(super) struct Registered<T: ?Sized> {
    pub handler: Arc<T>,
    /// The values of the block are encoded and decoded with this type.
    pub ty: Type,
    schema: Schema,
}

impl<T: ?Sized> Registry<T> {
    pub fn new(
        kind: &'static str,
        handlers: BTreeMap<&'static str, Arc<T>>,
        schema_of: impl Fn(&T) -> Schema,
    ) -> Self {
        let mut types = BTreeMap::new();
        for (name, handler) in handlers {
            let schema = schema_of(&handler);
            types.insert(name, Registered { handler, ty: schema.ty(), schema });
        }
        Registry { kind, types }
    }

    pub fn find(&self, name: &str) -> Result<&Registered<T>, Diagnostic> {
        self.types.get(name).ok_or_else(|| {
            let summary = format!("Unknown {} type", self.kind);
            Diagnostic::error(summary, format!("There is no `{name}`."))
        })
    }

    /// Finds the type of the block in `request`, and decodes the block's arguments.
    pub fn with_config(
        &self,
        request: wire::TypedConfigRequest,
    ) -> Result<(&Registered<T>, Value), Diagnostic> {
        let found = self.find(&request.type_name)?;
        Ok((found, decode(request.config, &found.ty)?))
    }

    pub fn validate(
        &self,
        request: wire::TypedConfigRequest,
        validate: impl Fn(&T, &Value) -> Vec<Diagnostic>,
    ) -> wire::DiagnosticsResponse {
        let found = self.with_config(request);
        diagnostics(found.map(|(found, config)| validate(&found.handler, &config)))
    }

    pub fn schemas(&self) -> impl Iterator<Item = (String, wire::Schema)> {
        self.types.iter().map(|(name, found)| (name.to_string(), (&found.schema).into()))
    }
}
