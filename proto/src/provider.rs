//! What a provider implements.

use serde_json::Value as Json;
use tokio::sync::mpsc::UnboundedSender;

use crate::{Diagnostic, Schema, Value};

/// A provider with one resource type and one action.
pub trait Provider: Send + Sync + 'static {
    fn schemas(&self) -> Schemas;

    fn validate_provider(&self, config: &Value) -> Vec<Diagnostic>;

    /// `config` can hold unknowns, except during apply.
    fn configure(&self, config: Value) -> Vec<Diagnostic>;

    fn validate(&self, config: &Value) -> Vec<Diagnostic>;

    /// Rewrites the attributes that schema `version` stored, so that they fit the current schema.
    fn upgrade(&self, version: i64, attributes: Json) -> Result<Json, Diagnostic>;

    fn read(&self, current: Instance) -> impl Future<Output = Reply> + Send;

    fn plan(&self, change: Change) -> impl Future<Output = Reply> + Send;

    fn apply(&self, change: Change) -> impl Future<Output = Reply> + Send;

    fn import(&self, id: &str) -> Result<Instance, Diagnostic>;

    /// Takes over from a resource of another type, for a `moved` block. Called before `configure`.
    fn adopt(&self, source: Source) -> Result<Instance, Diagnostic>;

    fn validate_action(&self, config: &Value) -> Vec<Diagnostic>;

    fn plan_action(&self, config: &Value) -> Vec<Diagnostic>;

    /// Lines sent to `progress` reach the user at once.
    fn invoke(
        &self,
        config: Value,
        progress: UnboundedSender<String>,
    ) -> impl Future<Output = Vec<Diagnostic>> + Send;

    /// The user interrupted Terraform. Calls under way should return soon, with what they have.
    fn stop(&self);
}

pub struct Schemas {
    pub provider: Schema,
    pub resource: (&'static str, Schema),
    pub action: (&'static str, Schema),
}

/// The resource that a `moved` block moves from.
#[derive(Clone, Debug)]
pub struct Source {
    pub provider: String,
    pub type_name: String,
    pub version: i64,
    pub attributes: Json,
    pub private: Vec<u8>,
}

#[derive(Clone, Debug, Default)]
pub struct Instance {
    /// Null if the resource does not exist.
    pub state: Value,
    /// Kept in the state file, and never shown or compared by Terraform.
    pub private: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Change {
    /// A null state means create.
    pub prior: Instance,
    /// Proposed when planning, planned when applying. Null means destroy.
    pub wanted: Value,
}

#[derive(Debug, Default)]
pub struct Reply {
    pub instance: Instance,
    pub diagnostics: Vec<Diagnostic>,
}

impl From<Instance> for Reply {
    fn from(instance: Instance) -> Reply {
        Reply { instance, diagnostics: Vec::new() }
    }
}
