//! Each test makes every call of one kind, and compares what came back, one line to a call.

use std::sync::Arc;

use serde_json::json;
use tokio_stream::StreamExt;
use tonic::Request;

use super::toy::{Toy, ToyProvider};
use super::{Answer, Service};
use crate::wire::action_event::Type as Event;
use crate::wire::provider_server::Provider;
use crate::{msgpack, wire};

#[tokio::test]
async fn the_schema_lists_each_type_under_its_kind() {
    let schemas = body(service().get_provider_schema(Request::new(wire::Empty {})).await);
    let argument = |schema: &wire::Schema| schema.block.clone().unwrap().attributes.remove(0).name;
    for (name, suffix) in [("toy_a", "a"), ("toy_b", "b")] {
        let found = [
            argument(&schemas.resource_schemas[name]),
            argument(&schemas.data_source_schemas[name]),
            argument(&schemas.ephemeral_resource_schemas[name]),
            argument(schemas.action_schemas[name].schema.as_ref().unwrap()),
        ];
        let kinds = ["resource", "data", "ephemeral", "action"];
        assert_eq!(found, kinds.map(|kind| format!("{kind}_{suffix}")));
    }
}

#[tokio::test]
async fn resource_calls_reach_the_type_that_they_name() {
    for (name, label) in [("toy_a", "resource_a"), ("toy_b", "resource_b")] {
        let calls = ["validate", "upgrade", "read", "plan", "apply", "import", "move"];
        let expected = calls.map(|call| format!("{label} {call} x"));
        assert_eq!(Block::new(name, label).as_resource().await, expected);
    }
}

#[tokio::test]
async fn data_source_calls_reach_the_type_that_they_name() {
    for (name, label) in [("toy_a", "data_a"), ("toy_b", "data_b")] {
        let expected = [format!("{label} validate x"), format!("{label} read x")];
        assert_eq!(Block::new(name, label).as_data_source().await, expected);
    }
}

#[tokio::test]
async fn ephemeral_calls_reach_the_type_that_they_name() {
    for (name, label) in [("toy_a", "ephemeral_a"), ("toy_b", "ephemeral_b")] {
        let expected = [format!("{label} validate x"), format!("{label} read x"), String::new()];
        assert_eq!(Block::new(name, label).as_ephemeral().await, expected);
    }
}

#[tokio::test]
async fn action_calls_reach_the_type_that_they_name_and_progress_precedes_the_end() {
    for (name, label) in [("toy_a", "action_a"), ("toy_b", "action_b")] {
        let expected = [
            format!("{label} validate x"),
            format!("{label} plan x"),
            format!("first; second; {label} invoke x"),
        ];
        assert_eq!(Block::new(name, label).as_action().await, expected);
    }
}

#[tokio::test]
async fn an_unknown_name_is_an_error_in_every_call() {
    let block = Block::new("toy_c", "any");
    assert_eq!(block.as_resource().await, ["Unknown resource type"; 7]);
    assert_eq!(block.as_data_source().await, ["Unknown data source type"; 2]);
    assert_eq!(block.as_ephemeral().await, ["Unknown ephemeral resource type"; 3]);
    assert_eq!(block.as_action().await, ["Unknown action type"; 3]);
}

#[tokio::test]
async fn a_value_that_does_not_fit_the_schema_is_an_error_in_either_direction() {
    let error = "A value cannot pass between Terraform and the provider";
    assert_eq!(Block::new("toy_a", "data_b").as_data_source().await, [error; 2]);

    let misfit = Block { text: "misfit", ..Block::new("toy_a", "data_a") };
    assert_eq!(misfit.as_data_source().await[1], format!("data_a read misfit; {error}"));
}

/// A block of the type `type_name`, in which the argument `label` is set to `text`.
struct Block {
    type_name: String,
    label: &'static str,
    text: &'static str,
}

impl Block {
    fn new(type_name: &str, label: &'static str) -> Block {
        Block { type_name: type_name.to_owned(), label, text: "x" }
    }

    async fn as_resource(&self) -> Vec<String> {
        let service = service();
        let validated = body(service.validate_resource_config(self.config()).await);

        let request = wire::UpgradeRequest {
            type_name: self.type_name.clone(),
            raw_state: Some(wire::RawState { json: self.json() }),
            version: 0,
        };
        let upgraded = body(service.upgrade_resource_state(Request::new(request)).await);

        let request = wire::ReadRequest {
            type_name: self.type_name.clone(),
            current_state: self.value(),
            private: Vec::new(),
        };
        let read = body(service.read_resource(Request::new(request)).await);

        let request = wire::PlanRequest {
            type_name: self.type_name.clone(),
            proposed_new_state: self.value(),
            ..Default::default()
        };
        let planned = body(service.plan_resource_change(Request::new(request)).await);

        let request = wire::ApplyRequest {
            type_name: self.type_name.clone(),
            planned_state: self.value(),
            ..Default::default()
        };
        let applied = body(service.apply_resource_change(Request::new(request)).await);

        let request =
            wire::ImportRequest { type_name: self.type_name.clone(), id: self.text.to_owned() };
        let mut imported = body(service.import_resource_state(Request::new(request)).await);
        let imported_state = imported.imported_resources.pop().and_then(|found| found.state);

        let request = wire::MoveRequest {
            target_type_name: self.type_name.clone(),
            source_state: Some(wire::RawState { json: self.json() }),
            ..Default::default()
        };
        let moved = body(service.move_resource_state(Request::new(request)).await);

        vec![
            self.line(None, validated.diagnostics),
            self.line(upgraded.upgraded_state, upgraded.diagnostics),
            self.line(read.state, read.diagnostics),
            self.line(planned.planned_state, planned.diagnostics),
            self.line(applied.new_state, applied.diagnostics),
            self.line(imported_state, imported.diagnostics),
            self.line(moved.state, moved.diagnostics),
        ]
    }

    async fn as_data_source(&self) -> Vec<String> {
        let service = service();
        let validated = body(service.validate_data_resource_config(self.config()).await);
        let read = body(service.read_data_source(self.config()).await);
        vec![self.line(None, validated.diagnostics), self.line(read.state, read.diagnostics)]
    }

    async fn as_ephemeral(&self) -> Vec<String> {
        let service = service();
        let validated = body(service.validate_ephemeral_resource_config(self.config()).await);
        let opened = body(service.open_ephemeral_resource(self.config()).await);
        let request = wire::CloseRequest { type_name: self.type_name.clone() };
        let closed = body(service.close_ephemeral_resource(Request::new(request)).await);
        vec![
            self.line(None, validated.diagnostics),
            self.line(opened.result, opened.diagnostics),
            self.line(None, closed.diagnostics),
        ]
    }

    async fn as_action(&self) -> Vec<String> {
        let service = service();
        let validated = body(service.validate_action_config(self.config()).await);
        let planned = body(service.plan_action(self.config()).await);
        let mut stream = body(service.invoke_action(self.config()).await);
        let mut events = Vec::new();
        while let Some(event) = stream.next().await {
            events.push(match event.unwrap().r#type.unwrap() {
                Event::Progress(progress) => progress.message,
                Event::Completed(completed) => self.line(None, completed.diagnostics),
            });
        }
        vec![
            self.line(None, validated.diagnostics),
            self.line(None, planned.diagnostics),
            events.join("; "),
        ]
    }

    /// Joins the attribute `answer`, if there is one, and the summaries of the diagnostics.
    fn line(
        &self,
        value: Option<wire::DynamicValue>,
        diagnostics: Vec<wire::Diagnostic>,
    ) -> String {
        let mut parts = Vec::new();
        if let Some(value) = value {
            let ty = Toy { label: self.label }.block().ty();
            let value = msgpack::decode(&value.msgpack, &ty).unwrap();
            parts.extend(value.get("answer").as_str().map(str::to_owned));
        }
        parts.extend(diagnostics.into_iter().map(|diagnostic| diagnostic.summary));
        parts.join("; ")
    }

    fn config(&self) -> Request<wire::TypedConfigRequest> {
        let type_name = self.type_name.clone();
        Request::new(wire::TypedConfigRequest { type_name, config: self.value() })
    }

    fn value(&self) -> Option<wire::DynamicValue> {
        Some(wire::DynamicValue { json: self.json(), msgpack: Vec::new() })
    }

    fn json(&self) -> Vec<u8> {
        json!({self.label: self.text}).to_string().into_bytes()
    }
}

fn service() -> Service {
    Service::new(Arc::new(ToyProvider))
}

fn body<T>(answer: Answer<T>) -> T {
    answer.unwrap().into_inner()
}
