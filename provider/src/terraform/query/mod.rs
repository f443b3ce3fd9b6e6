//! `ansible_query` checks a playbook once, as a data source or as an ephemeral resource.

pub mod schema;

use std::sync::Arc;

use async_trait::async_trait;
use proto::{DataSource, Diagnostic, EphemeralResource, Schema, Value, ValueResponse};
use serde_json::{Value as Json, json};

use super::arguments;
use super::diagnostics::{unless_invalid, warning};
use super::provider::ProviderContext;
use super::run::{attributes, notices};
use crate::model::lifecycle::assessment::{Assessment, assess};
use crate::model::query::QueryResult;
use crate::model::support::problem::Problem;
use crate::model::support::text::difference;

pub(super) struct Query {
    provider: Arc<ProviderContext>,
    schema: Schema,
}

#[async_trait]
impl DataSource for Query {
    fn schema(&self) -> Schema {
        self.schema.clone()
    }

    fn validate(&self, block: &Value) -> Vec<Diagnostic> {
        arguments::validate_run(block, &self.schema)
    }

    async fn read(&self, block: Value) -> ValueResponse {
        unless_invalid(
            DataSource::validate(self, &block),
            self.check(block, |result| &result.outputs),
        )
        .await
    }
}

#[async_trait]
impl EphemeralResource for Query {
    fn schema(&self) -> Schema {
        self.schema.clone()
    }

    fn validate(&self, block: &Value) -> Vec<Diagnostic> {
        arguments::validate_run(block, &self.schema)
    }

    async fn open(&self, block: Value) -> ValueResponse {
        let errors = EphemeralResource::validate(self, &block);
        unless_invalid(errors, self.check(block, |result| &result.unmasked_outputs)).await
    }
}

impl Query {
    pub fn new(provider: Arc<ProviderContext>, schema: Schema) -> Query {
        Query { provider, schema }
    }

    async fn check(
        &self,
        mut block: Value,
        outputs: fn(&QueryResult) -> &Json,
    ) -> Result<ValueResponse, Problem> {
        let config = arguments::config(&block, &self.schema)?;
        let result = self.provider.wholly_known_engine()?.query(&config).await?;
        let assessment = assess(&config.policy, &result.private);
        block.set("status", assessment.status.name().into());
        block.set("drifted_hosts", Value::from_plain(&json!(assessment.drifted)));
        block.set("host_state", host_state(&assessment));
        block.set("unchecked", attributes::blind_spots(&result.private));
        block.set("outputs", Value::dynamic(outputs(&result)));
        let warnings = notices::not_checked(&config, &result.private.observed.check);
        let diagnostics = warnings.into_iter().chain(result.warnings).map(warning).collect();
        Ok(ValueResponse { value: block, diagnostics })
    }
}

/// Returns a query's `host_state`, which holds each difference as text. A query has no planned
/// value from which Terraform could draw one.
fn host_state(assessment: &Assessment) -> Value {
    let mut state = json!({});
    for (host, tasks) in &assessment.texts {
        for (task, texts) in tasks {
            state[host.as_str()][task] = difference(&texts.observed, &texts.wanted).into();
        }
    }
    Value::from_plain(&state)
}
