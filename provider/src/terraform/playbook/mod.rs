//! The action `ansible_playbook` runs a playbook once, and keeps no state.

pub mod schema;

use std::sync::Arc;

use async_trait::async_trait;
use proto::{Action, Diagnostic, ProgressSender, Schema, Value};

use super::arguments;
use super::diagnostics::{self, error};
use super::provider::ProviderContext;
use crate::model::support::Problem;

pub(super) struct PlaybookAction {
    provider: Arc<ProviderContext>,
    schema: Schema,
}

#[async_trait]
impl Action for PlaybookAction {
    fn schema(&self) -> Schema {
        self.schema.clone()
    }

    fn validate(&self, block: &Value) -> Vec<Diagnostic> {
        arguments::validate_run(block, &self.schema)
    }

    async fn plan(&self, block: Value) -> Vec<Diagnostic> {
        let errors = self.validate(&block);
        if !errors.is_empty() || !arguments::locates_playbook(&block) {
            return errors;
        }
        match self.find_playbook(&block) {
            Ok(()) => Vec::new(),
            Err(problem) => vec![error(problem)],
        }
    }

    async fn invoke(&self, block: Value, progress: ProgressSender) -> Vec<Diagnostic> {
        let errors = self.validate(&block);
        if !errors.is_empty() {
            return errors;
        }
        self.run(&block, &progress).await.unwrap_or_else(|problem| vec![error(problem)])
    }
}

impl PlaybookAction {
    pub fn new(provider: Arc<ProviderContext>) -> PlaybookAction {
        PlaybookAction { provider, schema: schema::schema() }
    }

    /// A playbook that is missing should stop the plan, and not an apply that is half done.
    fn find_playbook(&self, block: &Value) -> Result<(), Problem> {
        let config = arguments::config(block, &self.schema)?;
        self.provider.engine()?.playbook_file(&config)?;
        Ok(())
    }

    async fn run(
        &self,
        block: &Value,
        progress: &ProgressSender,
    ) -> Result<Vec<Diagnostic>, Problem> {
        let config = arguments::config(block, &self.schema)?;
        let outcome = self.provider.engine()?.run_action(&config, progress).await;
        if let Some(run) = &outcome.last_run {
            for (name, host) in &run.hosts {
                let _ = progress.send(format!(
                    "{name}: ok={} changed={} skipped={} failed={}",
                    host.ok, host.changed, host.skipped, host.failed
                ));
            }
        }
        Ok(diagnostics::of_run(outcome))
    }
}
