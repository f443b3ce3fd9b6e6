//! Create, Update, Delete, and the action.

use proto::{Change, Diagnostic, Instance, Reply, Value};
use serde_json::json;

use super::arguments::{self, error, warning};
use super::{Ansible, attributes, notices, terminal};
use crate::engine::{self, Applied, Narrator};
use crate::model::state::decision::{decide, standing};
use crate::model::support::problem::Problem;

impl Ansible {
    pub(super) async fn create_or_update(&self, change: &Change) -> Result<Reply, Problem> {
        let (prior, planned) = (&change.prior.state, &change.wanted);
        let (old, mut memory) = self.open(&change.prior)?;
        let new = arguments::spec(planned, &self.schemas.resource.1)?;
        if prior.is_null() {
            memory.note_expiry(&new.policy, jiff::Timestamp::now());
        }
        let action = decide(&old, &new, &memory);
        let applied =
            self.engine()?.apply(&new, &mut memory, &action, &terminal::narrator(&new)).await;
        let failed = applied.error.is_some();
        if failed && prior.is_null() {
            // Any state at all would be tainted, and so destroyed before the retry.
            return Ok(Reply { instance: Instance::default(), diagnostics: diagnostics(applied) });
        }

        let (after, mut actual) = (standing(&new.policy, &memory), Value::Null);
        attributes::set_standing(&mut actual, &after, &memory);
        actual.set("host_state", attributes::host_state(&after, None));
        actual.set("unchecked", attributes::unchecked(&memory));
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
        for name in self.schemas.resource.1.attributes.iter().map(|attribute| attribute.name) {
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
        let news = notices::unchecked(&new, &memory)
            .filter(|_| news && state.get("unchecked") == actual.get("unchecked"));
        let diagnostics = news.into_iter().map(warning).chain(diagnostics(applied)).collect();
        Ok(Reply { instance: Instance { state, private: memory.encode() }, diagnostics })
    }

    pub(super) async fn delete(&self, prior: &Instance) -> Result<Reply, Problem> {
        if prior.state.get("destroy_playbook").is_null() {
            return Ok(Reply::default());
        }
        let (spec, memory) = self.open(prior)?;
        let applied = self.engine()?.destroy(&spec, &memory, &terminal::narrator(&spec)).await;
        let instance = if applied.error.is_some() { prior.clone() } else { Instance::default() };
        Ok(Reply { instance, diagnostics: diagnostics(applied) })
    }

    pub(super) async fn run_action(
        &self,
        config: &Value,
        progress: &Narrator,
    ) -> Result<Vec<Diagnostic>, Problem> {
        let spec = arguments::spec(config, &self.schemas.action.1)?;
        let applied = self.engine()?.run_once(&spec, progress).await;
        for (name, host) in applied.run.iter().flat_map(|run| &run.hosts) {
            let (ok, changed, skipped, failed) = (host.ok, host.changed, host.skipped, host.failed);
            let _ = progress.send(format!(
                "{name}: ok={ok} changed={changed} skipped={skipped} failed={failed}"
            ));
        }
        Ok(diagnostics(applied))
    }
}

fn diagnostics(applied: Applied) -> Vec<Diagnostic> {
    applied.warnings.into_iter().map(warning).chain(applied.error.map(error)).collect()
}
