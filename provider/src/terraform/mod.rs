//! The provider as Terraform sees it: schema, state, lifecycle and wording.

mod adopt;
mod apply;
mod arguments;
mod attributes;
mod launch;
mod notices;
mod plan;
mod read;
pub mod schema;
mod terminal;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use proto::{Change, Diagnostic, Instance, Provider, Reply, Schema, Schemas, Source, Value};
use serde_json::Value as Json;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use self::arguments::{error, warning};
use crate::engine::{Engine, Workspace};
use crate::model::config::arguments::Config;
use crate::model::state::private::PrivateState;
use crate::model::support::problem::Problem;

pub use proto::launched_by_terraform;

struct Ansible {
    schemas: Schemas,
    workspace: Arc<Workspace>,
    stop: CancellationToken,
    configured: OnceLock<Configured>,
    /// The ids that this process has refreshed. A plan for any other may be the one that Terraform
    /// repeats during an apply.
    refreshed: Mutex<HashSet<String>>,
    started: SystemTime,
}

struct Configured {
    engine: Engine,
    /// The provider block's arguments that are not known until the apply.
    unknown: Vec<&'static str>,
}

/// Serves Terraform until it is done.
pub fn serve() -> Result<(), Box<dyn std::error::Error>> {
    let workspace =
        Workspace::create().map_err(|error| format!("cannot make a private folder: {error}"));
    let workspace = Arc::new(workspace?);
    let provider = Ansible {
        schemas: schema::schemas(),
        workspace: workspace.clone(),
        stop: CancellationToken::new(),
        configured: OnceLock::new(),
        refreshed: Mutex::default(),
        started: SystemTime::now(),
    };
    // Values are decoded by recursion, to a depth that is bounded but large.
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.enable_all().thread_stack_size(16 << 20).build()?;
    Ok(runtime.block_on(proto::serve(provider, workspace.sockets()))?)
}

impl Ansible {
    fn configured(&self) -> Result<&Configured, Problem> {
        self.configured
            .get()
            .ok_or(Problem::new("The provider is not configured", "Its block has an error."))
    }

    fn engine(&self) -> Result<&Engine, Problem> {
        Ok(&self.configured()?.engine)
    }

    fn open(&self, instance: &Instance) -> Result<(Config, PrivateState), Problem> {
        // For a replacement, Terraform passes the old instance's private state, but only at first.
        if instance.state.is_null() {
            return Ok(Default::default());
        }
        let mut memory = PrivateState::decode(&instance.private).map_err(|why| {
            let detail = format!(
                "The provider cannot use the resource's private state: {why}. Use the release that \
                 wrote it, or start afresh with `terraform state rm` and an apply."
            );
            Problem::new("Unreadable private state", detail)
        })?;
        // Terraform drops private state if the provider dies during an update.
        if instance.private.is_empty() && !instance.state.get("playbook").is_null() {
            memory = PrivateState::salvaged(
                instance.state.get("pinned_keys").as_str().unwrap_or_default(),
            );
        }
        Ok((arguments::spec(&instance.state, &self.schemas.resource.1)?, memory))
    }

    fn diagnose(config: &Value, schema: &Schema) -> Vec<Diagnostic> {
        arguments::validate(config, schema).into_iter().map(error).collect()
    }
}

impl Provider for Ansible {
    fn schemas(&self) -> Schemas {
        schema::schemas()
    }

    fn validate_provider(&self, config: &Value) -> Vec<Diagnostic> {
        Ansible::diagnose(config, &self.schemas.provider)
    }

    fn configure(&self, config: Value) -> Vec<Diagnostic> {
        let schema = &self.schemas.provider;
        let mut diagnostics = self.validate_provider(&config);
        match arguments::settings(&config, schema) {
            Ok((settings, credentials)) if diagnostics.is_empty() => {
                let names = schema.attributes.iter().map(|attribute| attribute.name);
                let _ = self.configured.set(Configured {
                    engine: Engine::new(
                        settings,
                        credentials,
                        self.workspace.clone(),
                        self.stop.clone(),
                    ),
                    unknown: names.filter(|name| !config.get(name).is_known()).collect(),
                });
            }
            Err(problem) if diagnostics.is_empty() => diagnostics.push(error(problem)),
            _ => {}
        }
        diagnostics
    }

    fn validate(&self, config: &Value) -> Vec<Diagnostic> {
        Ansible::diagnose(config, &self.schemas.resource.1)
    }

    fn upgrade(&self, version: i64, attributes: Json) -> Result<Json, Diagnostic> {
        if version > schema::VERSION {
            let detail =
                format!("It has schema version {version}. Upgrade the provider to read it.");
            return Err(Diagnostic::error("The state is from a newer release", detail));
        }
        Ok(attributes)
    }

    /// Never fails: an error here would block both the repair and `destroy`.
    async fn read(&self, current: Instance) -> Reply {
        self.refresh(&current).await.unwrap_or_else(|problem| {
            let mut instance = current;
            instance.state.set("status", "unknown".into());
            Reply { instance, diagnostics: vec![warning(problem)] }
        })
    }

    async fn plan(&self, change: Change) -> Reply {
        if change.wanted.is_null() {
            return Instance { state: Value::Null, private: change.prior.private }.into();
        }
        let instance =
            Instance { state: change.wanted.clone(), private: change.prior.private.clone() };
        let diagnostics = self.validate(&change.wanted);
        if !diagnostics.is_empty() {
            return Reply { instance, diagnostics };
        }
        let failed = |problem| Reply { instance, diagnostics: vec![error(problem)] };
        self.plan_change(&change).await.unwrap_or_else(failed)
    }

    async fn apply(&self, change: Change) -> Reply {
        let result = match change.wanted.is_null() {
            true => self.delete(&change.prior).await,
            false => self.create_or_update(&change).await,
        };
        result.unwrap_or_else(|problem| Reply {
            instance: change.prior,
            diagnostics: vec![error(problem)],
        })
    }

    fn import(&self, id: &str) -> Result<Instance, Diagnostic> {
        adopt::import(id)
    }

    fn adopt(&self, source: Source) -> Result<Instance, Diagnostic> {
        adopt::moved(source, &self.schemas.resource.1)
    }

    fn validate_action(&self, config: &Value) -> Vec<Diagnostic> {
        Ansible::diagnose(config, &self.schemas.action.1)
    }

    fn plan_action(&self, config: &Value) -> Vec<Diagnostic> {
        let mut diagnostics = self.validate_action(config);
        if diagnostics.is_empty() && plan::locates_playbook(config) {
            let spec = arguments::spec(config, &self.schemas.action.1);
            let found = spec.and_then(|spec| self.engine()?.playbook_digest(&spec));
            diagnostics.extend(found.err().map(error));
        }
        diagnostics
    }

    async fn invoke(&self, config: Value, progress: UnboundedSender<String>) -> Vec<Diagnostic> {
        let diagnostics = self.validate_action(&config);
        if !diagnostics.is_empty() {
            return diagnostics;
        }
        self.run_action(&config, &progress).await.unwrap_or_else(|problem| vec![error(problem)])
    }

    fn stop(&self) {
        self.stop.cancel();
    }
}
