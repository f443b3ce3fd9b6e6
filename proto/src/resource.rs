//! A `resource` block manages something, and Terraform keeps its state.

use async_trait::async_trait;
use serde_json::Value as Json;

use crate::{Diagnostic, Schema, Value};

#[async_trait]
pub trait Resource: Send + Sync + 'static {
    fn schema(&self) -> Schema;

    /// Checks a block that can hold unknown values. The provider may not be configured yet.
    fn validate(&self, config: &Value) -> Vec<Diagnostic>;

    /// Rewrites the attributes that schema `version` stored, so that they fit the current schema.
    fn upgrade(&self, version: i64, attributes: Json) -> Result<Json, Diagnostic>;

    async fn read(&self, current: Instance) -> InstanceResponse;

    async fn plan(&self, change: Change) -> InstanceResponse;

    async fn apply(&self, change: Change) -> InstanceResponse;

    fn import(&self, id: &str) -> Result<Instance, Diagnostic>;

    /// Takes over from a resource of another type, for a `moved` block. The provider is not
    /// configured yet.
    fn move_from(&self, moved: MovedResource) -> Result<Instance, Diagnostic>;
}

/// The data that Terraform stores for one instance of a resource.
#[derive(Clone, Debug, Default)]
pub struct Instance {
    /// The attributes are null as a whole if the instance does not exist.
    pub state: Value,
    /// Terraform keeps these bytes in the state file, and never shows or compares them.
    pub private: Vec<u8>,
}

/// A change that is to be planned or applied.
#[derive(Clone, Debug)]
pub struct Change {
    /// The instance before the change. Its state is null if the change creates it.
    pub prior: Instance,
    /// The proposed state in a plan, or the planned state in an apply. Null asks for a destroy.
    pub wanted: Value,
}

/// The answer to a read, a plan or an apply. Terraform saves the instance of an apply even if there
/// is an error beside it.
#[derive(Debug, Default)]
pub struct InstanceResponse {
    pub instance: Instance,
    pub diagnostics: Vec<Diagnostic>,
}

/// The resource that a `moved` block moves from.
#[derive(Clone, Debug)]
pub struct MovedResource {
    pub provider_address: String,
    pub type_name: String,
    pub schema_version: i64,
    pub attributes: Json,
    pub private: Vec<u8>,
}

impl From<Instance> for InstanceResponse {
    fn from(instance: Instance) -> InstanceResponse {
        InstanceResponse { instance, diagnostics: Vec::new() }
    }
}

impl From<Diagnostic> for InstanceResponse {
    fn from(error: Diagnostic) -> InstanceResponse {
        InstanceResponse { instance: Instance::default(), diagnostics: vec![error] }
    }
}
