//! The `provider` block, and the engine that it configures for all types.

pub mod schema;

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use proto::{Catalog, Diagnostic, Provider, Schema, Value};
use tokio_util::sync::CancellationToken;

use super::arguments;
use super::diagnostics::error;
use crate::engine::{Engine, Workspace};
use crate::model::support::Problem;

pub(super) struct AnsibleProvider {
    schema: Schema,
    workspace: Arc<Workspace>,
    stop: CancellationToken,
    pub context: Arc<ProviderContext>,
}

/// The context that all types share. They get it before Terraform configures the provider.
pub(super) struct ProviderContext {
    /// The moment at which this process began.
    pub started: SystemTime,
    configured: OnceLock<Configured>,
}

pub(super) struct Configured {
    pub engine: Engine,
    /// The arguments of the `provider` block that will not be known until the apply.
    pub unknown_arguments: Vec<&'static str>,
}

impl AnsibleProvider {
    pub fn new(workspace: Arc<Workspace>) -> AnsibleProvider {
        let context = ProviderContext { started: SystemTime::now(), configured: OnceLock::new() };
        AnsibleProvider {
            schema: schema::schema(),
            workspace,
            stop: CancellationToken::new(),
            context: Arc::new(context),
        }
    }
}

impl ProviderContext {
    pub async fn shut_down(&self) {
        if let Ok(engine) = self.engine() {
            engine.shut_down().await;
        }
    }

    pub fn configured(&self) -> Result<&Configured, Problem> {
        self.configured
            .get()
            .ok_or(Problem::new("The provider is not configured", "Its block has an error."))
    }

    /// Returns the engine for a type that has to give its value now. This fails if the provider
    /// block is partly unknown, since a run could then reach the wrong hosts.
    pub fn wholly_known_engine(&self) -> Result<&Engine, Problem> {
        let Configured { engine, unknown_arguments } = self.configured()?;
        let Some(name) = unknown_arguments.first() else { return Ok(engine) };
        let detail = format!(
            "`{name}` in the provider block will not be known until the apply. Add what it comes \
             from to `depends_on` of this block, so that Terraform reads it then."
        );
        Err(Problem::new("The provider's arguments are not known yet", detail))
    }

    pub fn engine(&self) -> Result<&Engine, Problem> {
        Ok(&self.configured()?.engine)
    }
}

impl Provider for AnsibleProvider {
    fn schema(&self) -> Schema {
        self.schema.clone()
    }

    fn catalog(&self) -> Catalog {
        super::catalog(&self.context)
    }

    fn validate(&self, block: &Value) -> Vec<Diagnostic> {
        arguments::validate_provider(block, &self.schema)
    }

    fn configure(&self, block: Value) -> Vec<Diagnostic> {
        let errors = self.validate(&block);
        if !errors.is_empty() {
            return errors;
        }
        let (config, credentials) = match arguments::provider_config(&block, &self.schema) {
            Ok(parsed) => parsed,
            Err(problem) => return vec![error(problem)],
        };
        let engine =
            Engine::configured(config, credentials, self.workspace.clone(), self.stop.clone());
        let names = self.schema.attributes.iter().map(|attribute| attribute.name);
        let unknown_arguments = names.filter(|name| !block.get(name).is_known()).collect();
        // Terraform configures each process once, so there is no earlier value to replace.
        let _ = self.context.configured.set(Configured { engine, unknown_arguments });
        Vec::new()
    }

    fn stop(&self) {
        self.stop.cancel();
    }
}
