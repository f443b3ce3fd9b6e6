//! An `ephemeral` block reads something in each plan and each apply, and Terraform never stores it.

use async_trait::async_trait;

use crate::{Diagnostic, Schema, Value, ValueResponse};

/// An ephemeral resource gives a value and holds nothing open, so it has nothing to renew or close.
#[async_trait]
pub trait EphemeralResource: Send + Sync + 'static {
    fn schema(&self) -> Schema;

    /// Checks a block that can hold unknown values. The provider may not be configured yet.
    fn validate(&self, config: &Value) -> Vec<Diagnostic>;

    /// Returns `config` with its computed attributes.
    async fn open(&self, config: Value) -> ValueResponse;
}
