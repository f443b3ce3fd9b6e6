//! A data source or an ephemeral resource, which only reads a value.

use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use proto::{DataSource, Diagnostic, Schema, Value, ValueResponse};

use super::provider::ProviderContext;
use super::{arguments, diagnostics};
use crate::engine::Engine;
use crate::model::config::Config;
use crate::model::support::Problem;

pub type ReadResult = Result<ValueResponse, Problem>;
type PendingRead<'a> = Pin<Box<dyn Future<Output = ReadResult> + Send + 'a>>;

pub struct ValueType {
    pub provider: Arc<ProviderContext>,
    pub schema: Schema,
    pub validate: fn(&Value, &Schema) -> Vec<Diagnostic>,
    /// Returns the block with its computed attributes.
    pub read: fn(&Engine, Config, Value) -> PendingRead<'_>,
}

#[async_trait]
impl DataSource for ValueType {
    fn schema(&self) -> Schema {
        self.schema.clone()
    }

    fn validate(&self, block: &Value) -> Vec<Diagnostic> {
        (self.validate)(block, &self.schema)
    }

    async fn read(&self, block: Value) -> ValueResponse {
        // Terraform validated the block while parts of it may have been unknown.
        let errors = self.validate(&block);
        if !errors.is_empty() {
            return ValueResponse { diagnostics: errors, ..ValueResponse::default() };
        }
        let read = async {
            let config = arguments::config(&block, &self.schema)?;
            (self.read)(self.provider.wholly_known_engine()?, config, block).await
        };
        read.await.unwrap_or_else(|problem| diagnostics::error(problem).into())
    }
}
