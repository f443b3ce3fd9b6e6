//! Create, Update and Delete.

use proto::{Change, Instance, InstanceResponse, Value};
use serde_json::json;

use super::{RunResource, attributes, notices, terminal};
use crate::engine;
use crate::model::state::decision::{decide, standing};
use crate::model::support::problem::Problem;
use crate::terraform::arguments;
use crate::terraform::diagnostics::{self, warning};

impl RunResource {
    pub(super) async fn create_or_update(
        &self,
        change: &Change,
    ) -> Result<InstanceResponse, Problem> {
        let (prior, planned) = (&change.prior.state, &change.wanted);
        let (old, mut memory) = self.open(&change.prior)?;
        let new = arguments::config(planned, &self.schema)?;
        if prior.is_null() {
            memory.note_expiry(&new.policy, jiff::Timestamp::now());
        }
        let action = decide(&old, &new, &memory);
        let applied = self
            .provider
            .engine()?
            .apply(&new, &mut memory, &action, &terminal::narrator(&new))
            .await;
        let failed = applied.error.is_some();
        if failed && prior.is_null() {
            // Any state at all would be tainted, and so destroyed before the retry.
            return Ok(InstanceResponse {
                instance: Instance::default(),
                diagnostics: diagnostics::of_run(applied),
            });
        }

        let (after, mut actual) = (standing(&new.policy, &memory), Value::Null);
        attributes::set_assessment(&mut actual, &after, &memory);
        actual.set("host_state", attributes::host_state(&after, None));
        actual.set("unchecked", attributes::blind_spots(&memory));
        actual.set("pinned_keys", attributes::pinned_keys(&memory));
        actual.set("id", prior.get("id").as_str().unwrap_or(&engine::random(8)).into());
        if let Some(run) = &applied.run {
            actual.set("last_run", attributes::last_run(run));
            actual.set(
                "inventory",
                run.inventory.as_ref().map_or(Value::Null, attributes::inventory),
            );
            actual.set(
                "outputs",
                run.outputs.as_ref().filter(|_| !failed).map_or(Value::Null, Value::dynamic),
            );
        }

        let mut state = planned.clone();
        for name in self.schema.attributes.iter().map(|attribute| attribute.name) {
            let empty = if name == "outputs" { Value::dynamic(&json!({})) } else { Value::Null };
            let latest =
                [actual.get(name), prior.get(name)].into_iter().find(|value| !value.is_null());
            // Only a failure frees the state from the plan.
            if !planned.get(name).is_known() || (failed && !actual.get(name).is_null()) {
                state.set(name, latest.cloned().unwrap_or(empty));
            }
        }

        let news = !failed
            && action.scope().is_some()
            && actual.get("unchecked") != prior.get("unchecked");
        let news = notices::blind_spots(&new, &memory)
            .filter(|_| news && state.get("unchecked") == actual.get("unchecked"));
        let diagnostics =
            news.into_iter().map(warning).chain(diagnostics::of_run(applied)).collect();
        Ok(InstanceResponse { instance: Instance { state, private: memory.encode() }, diagnostics })
    }

    pub(super) async fn delete(&self, prior: &Instance) -> Result<InstanceResponse, Problem> {
        if prior.state.get("destroy_playbook").is_null() {
            return Ok(InstanceResponse::default());
        }
        let (spec, memory) = self.open(prior)?;
        let applied =
            self.provider.engine()?.destroy(&spec, &memory, &terminal::narrator(&spec)).await;
        let instance = if applied.error.is_some() { prior.clone() } else { Instance::default() };
        Ok(InstanceResponse { instance, diagnostics: diagnostics::of_run(applied) })
    }
}
