//! A provider with two types of each kind, whose answers say which type and call gave them.

use async_trait::async_trait;
use serde_json::Value as Json;

use crate::{
    Action, Attribute, Catalog, Change, DataSource, Diagnostic, Instance, InstanceResponse,
    MovedResource, ProgressSender, Provider, Resource, Schema, Type, Value, ValueResponse,
};

pub struct ToyProvider;

/// Its one argument has the type's own label as its name, so no other type can decode its block.
pub struct Toy {
    pub label: &'static str,
}

impl Provider for ToyProvider {
    fn schema(&self) -> Schema {
        Schema { version: 0, description: "A toy.", attributes: Vec::new() }
    }

    fn catalog(&self) -> Catalog {
        Catalog::default()
            .resource("toy_a", Toy { label: "resource_a" })
            .resource("toy_b", Toy { label: "resource_b" })
            .data_source("toy_a", Toy { label: "data_a" })
            .data_source("toy_b", Toy { label: "data_b" })
            .ephemeral_resource("toy_a", Toy { label: "ephemeral_a" })
            .ephemeral_resource("toy_b", Toy { label: "ephemeral_b" })
            .action("toy_a", Toy { label: "action_a" })
            .action("toy_b", Toy { label: "action_b" })
    }

    fn validate(&self, _: &Value) -> Vec<Diagnostic> {
        Vec::new()
    }

    fn configure(&self, _: Value) -> Vec<Diagnostic> {
        Vec::new()
    }

    fn stop(&self) {}
}

impl Toy {
    pub fn block(&self) -> Schema {
        let attributes = vec![
            Attribute::optional(self.label, Type::String, "Any text."),
            Attribute::computed("answer", Type::String, "The type, the call and the text."),
        ];
        Schema { version: 0, description: "A toy.", attributes }
    }

    fn answer(&self, call: &str, block: &Value) -> String {
        let text = block.get(self.label).as_str().unwrap_or_default();
        format!("{} {call} {text}", self.label)
    }

    fn warning(&self, call: &str, block: &Value) -> Vec<Diagnostic> {
        vec![Diagnostic::warning(self.answer(call, block), "")]
    }

    /// The text `misfit` asks for an answer that does not fit the schema.
    fn answered(&self, call: &str, mut block: Value) -> ValueResponse {
        if block.get(self.label).as_str() == Some("misfit") {
            return ValueResponse {
                value: Value::Bool(true),
                diagnostics: self.warning(call, &block),
            };
        }
        block.set("answer", Value::String(self.answer(call, &block)));
        block.into()
    }

    fn instance(&self, call: &str, block: Value, private: Vec<u8>) -> Instance {
        Instance { state: self.answered(call, block).value, private }
    }
}

#[async_trait]
impl Resource for Toy {
    fn schema(&self) -> Schema {
        self.block()
    }

    fn validate(&self, config: &Value) -> Vec<Diagnostic> {
        self.warning("validate", config)
    }

    fn upgrade(&self, _: i64, attributes: Json) -> Result<Json, Diagnostic> {
        Ok(self.answered("upgrade", Value::from_plain(&attributes)).value.to_plain())
    }

    async fn read(&self, current: Instance) -> InstanceResponse {
        self.instance("read", current.state, current.private).into()
    }

    async fn plan(&self, change: Change) -> InstanceResponse {
        self.instance("plan", change.wanted, change.prior.private).into()
    }

    async fn apply(&self, change: Change) -> InstanceResponse {
        self.instance("apply", change.wanted, change.prior.private).into()
    }

    fn import(&self, id: &str) -> Result<Instance, Diagnostic> {
        let mut block = Value::Null;
        block.set(self.label, id.into());
        Ok(self.instance("import", block, Vec::new()))
    }

    fn move_from(&self, moved: MovedResource) -> Result<Instance, Diagnostic> {
        Ok(self.instance("move", Value::from_plain(&moved.attributes), moved.private))
    }
}

#[async_trait]
impl DataSource for Toy {
    fn schema(&self) -> Schema {
        self.block()
    }

    fn validate(&self, config: &Value) -> Vec<Diagnostic> {
        self.warning("validate", config)
    }

    async fn read(&self, config: Value) -> ValueResponse {
        self.answered("read", config)
    }
}

#[async_trait]
impl Action for Toy {
    fn schema(&self) -> Schema {
        self.block()
    }

    fn validate(&self, config: &Value) -> Vec<Diagnostic> {
        self.warning("validate", config)
    }

    async fn plan(&self, config: Value) -> Vec<Diagnostic> {
        self.warning("plan", &config)
    }

    async fn invoke(&self, config: Value, progress: ProgressSender) -> Vec<Diagnostic> {
        progress.send("first".to_owned()).unwrap();
        progress.send("second".to_owned()).unwrap();
        self.warning("invoke", &config)
    }
}
