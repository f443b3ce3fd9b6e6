//! A provider takes its configuration and lists its types.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Action, DataSource, Diagnostic, Resource, Schema, Value};

pub trait Provider: Send + Sync + 'static {
    fn schema(&self) -> Schema;

    /// Lists the provider's types. The call comes once, before [`Provider::configure`], so a type
    /// that needs the configuration must share a place for it with the provider.
    fn catalog(&self) -> Catalog;

    fn validate(&self, config: &Value) -> Vec<Diagnostic>;

    /// Takes the `provider` block, which can hold unknown values except during an apply.
    fn configure(&self, config: Value) -> Vec<Diagnostic>;

    /// Reports that the user interrupted Terraform. Calls under way should return soon, with the
    /// results that they have so far.
    fn stop(&self);
}

/// The types of a provider, by name. Types of different kinds may have the same name.
#[derive(Default)]
pub struct Catalog {
    pub(crate) resources: BTreeMap<&'static str, Arc<dyn Resource>>,
    pub(crate) data_sources: BTreeMap<&'static str, Arc<dyn DataSource>>,
    pub(crate) ephemeral_resources: BTreeMap<&'static str, Arc<dyn DataSource>>,
    pub(crate) actions: BTreeMap<&'static str, Arc<dyn Action>>,
}

impl Catalog {
    pub fn resource(mut self, name: &'static str, resource: impl Resource) -> Catalog {
        self.resources.insert(name, Arc::new(resource));
        self
    }

    pub fn data_source(mut self, name: &'static str, data_source: impl DataSource) -> Catalog {
        self.data_sources.insert(name, Arc::new(data_source));
        self
    }

    pub fn ephemeral_resource(mut self, name: &'static str, source: impl DataSource) -> Catalog {
        self.ephemeral_resources.insert(name, Arc::new(source));
        self
    }

    pub fn action(mut self, name: &'static str, action: impl Action) -> Catalog {
        self.actions.insert(name, Arc::new(action));
        self
    }
}
