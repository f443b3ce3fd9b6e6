//! The ephemeral resource `ansible_vault` gives what a vault holds.

pub mod schema;

use std::sync::Arc;

use async_trait::async_trait;
use proto::{Diagnostic, EphemeralResource, Schema, Value, ValueResponse};

use super::arguments;
use super::diagnostics::unless_invalid;
use super::provider::ProviderContext;
use crate::model::support::problem::Problem;

pub(super) struct Vault {
    provider: Arc<ProviderContext>,
    schema: Schema,
}

#[async_trait]
impl EphemeralResource for Vault {
    fn schema(&self) -> Schema {
        self.schema.clone()
    }

    fn validate(&self, block: &Value) -> Vec<Diagnostic> {
        arguments::validate_vault(block, &self.schema)
    }

    async fn open(&self, block: Value) -> ValueResponse {
        unless_invalid(self.validate(&block), self.decrypt(block)).await
    }
}

impl Vault {
    pub fn new(provider: Arc<ProviderContext>) -> Vault {
        Vault { provider, schema: schema::schema() }
    }

    async fn decrypt(&self, mut block: Value) -> Result<ValueResponse, Problem> {
        let engine = self.provider.wholly_known_engine()?;
        let config = arguments::config(&block, &self.schema)?;
        let (argument, text) = match block.get("file").as_str() {
            Some(file) => ("file", engine.read_vault(&config, file)?),
            None => ("content", block.get("content").as_str().unwrap_or_default().to_owned()),
        };
        let opened = engine.open_vault(&config, &text).await?;
        if let Some(why) = opened.error {
            return Err(Problem::new("Cannot open the vault", why).at(argument));
        }
        block.set("text", Value::String(opened.text));
        block.set("values", Value::dynamic(&opened.values));
        Ok(block.into())
    }
}
