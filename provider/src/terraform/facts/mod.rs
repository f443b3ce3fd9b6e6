//! The data source `ansible_facts` gives each host's facts.

pub mod schema;

use std::sync::Arc;

use async_trait::async_trait;
use proto::{DataSource, Diagnostic, Schema, Value, ValueResponse};

use super::arguments;
use super::diagnostics::{unless_invalid, warning};
use super::provider::ProviderContext;
use crate::formats::preview::differences;
use crate::model::facts;
use crate::model::lifecycle::assessment::{ResourceStatus, assess};
use crate::model::support::json::{items, text};
use crate::model::support::mask::Mask;
use crate::model::support::problem::Problem;
use crate::model::support::text::list;

pub(super) struct Facts {
    provider: Arc<ProviderContext>,
    schema: Schema,
}

#[async_trait]
impl DataSource for Facts {
    fn schema(&self) -> Schema {
        self.schema.clone()
    }

    fn validate(&self, block: &Value) -> Vec<Diagnostic> {
        arguments::validate_without_playbook(block, &self.schema)
    }

    async fn read(&self, block: Value) -> ValueResponse {
        unless_invalid(self.validate(&block), self.gather(block)).await
    }
}

impl Facts {
    pub fn new(provider: Arc<ProviderContext>) -> Facts {
        Facts { provider, schema: schema::schema() }
    }

    async fn gather(&self, mut block: Value) -> Result<ValueResponse, Problem> {
        let [subset, filter] = ["gather_subset", "filter"]
            .map(|name| items(&block.get(name).to_plain()).map(text).collect::<Vec<_>>());
        let mut config = arguments::config(&block, &self.schema)?;
        config.run = facts::gathering(config.run, &subset, &filter);
        let result = self.provider.wholly_known_engine()?.query(&config).await?;

        // One missing host fails the read, since leaving it out would silently change whatever is
        // made from the facts.
        let mut assessment = assess(&config.policy, &result.private);
        if assessment.status != ResourceStatus::InSync {
            let texts = assessment.texts.values_mut().flat_map(|tasks| tasks.values_mut());
            texts.for_each(|texts| texts.wanted.clear());
            let summary = format!("Cannot gather the facts of {}", list(assessment.texts.keys()));
            return Err(Problem::new(summary, differences(&assessment.texts)));
        }
        let mask = result.mask.unwrap_or_else(|| Mask::new([]));
        let facts = facts::by_host(&result.unmasked_outputs, &filter, &mask);
        block.set("facts", Value::dynamic(&facts));
        Ok(ValueResponse {
            value: block,
            diagnostics: result.warnings.into_iter().map(warning).collect(),
        })
    }
}
