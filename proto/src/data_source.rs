//! A `data` block reads something in each plan, and Terraform stores what was read. An `ephemeral`
//! block does the same in each plan and each apply, and Terraform never stores the value.

use async_trait::async_trait;

use crate::{Diagnostic, Schema, Value};

/// Serves either kind of block. An ephemeral one holds nothing open, so it has nothing to close.
#[async_trait]
pub trait DataSource: Send + Sync + 'static {
    fn schema(&self) -> Schema;

    /// Checks a block that can hold unknown values. The provider may not be configured yet.
    fn validate(&self, config: &Value) -> Vec<Diagnostic>;

    /// Returns `config` with its computed attributes. Terraform calls only once `config` is known.
    async fn read(&self, config: Value) -> ValueResponse;
}

/// The answer of a data source or an ephemeral resource.
#[derive(Debug, Default)]
pub struct ValueResponse {
    /// The value may be null if there is an error beside it.
    pub value: Value,
    pub diagnostics: Vec<Diagnostic>,
}

impl From<Value> for ValueResponse {
    fn from(value: Value) -> ValueResponse {
        ValueResponse { value, diagnostics: Vec::new() }
    }
}

impl From<Diagnostic> for ValueResponse {
    fn from(error: Diagnostic) -> ValueResponse {
        ValueResponse { value: Value::Null, diagnostics: vec![error] }
    }
}
