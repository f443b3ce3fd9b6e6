//! Read: checks the hosts with the stored arguments, and stores what it finds.

use proto::{Instance, InstanceResponse};

use super::{RunResource, attributes, notices};
use crate::model::state::decision::standing;
use crate::model::support::problem::Problem;
use crate::model::support::text::list;
use crate::terraform::diagnostics::warning;

impl RunResource {
    pub(super) async fn refresh(&self, current: &Instance) -> Result<InstanceResponse, Problem> {
        let (spec, mut memory) = self.open(current)?;
        let id = current.state.get("id").as_str().unwrap_or_default();
        self.refreshed.lock().expect("no holder panics").insert(id.to_owned());
        // Just imported or moved: there are no arguments until the first apply.
        if spec.run.playbook.is_empty() {
            return Ok(current.clone().into());
        }

        let configured = self.provider.configured()?;
        let obstacle = (!configured.unknown_arguments.is_empty()).then(|| {
            let names = list(configured.unknown_arguments.iter().map(|name| format!("`{name}`")));
            format!("In the provider block, {names} will not be known until the apply.")
        });
        let before = standing(&spec.policy, &memory);
        let inventory = configured.engine.refresh(&spec, &mut memory, obstacle.as_deref()).await;
        let now = standing(&spec.policy, &memory);

        let mut state = current.state.clone();
        attributes::set_assessment(&mut state, &now, &memory);
        // A repair leaves its wanted text here. Clearing that would count as a change.
        if now != before {
            state.set("host_state", attributes::host_state(&now, None));
        }
        state.set("unchecked", attributes::blind_spots(&memory));
        state.set("pinned_keys", attributes::pinned_keys(&memory));
        if let Some(inventory) = inventory {
            state.set("inventory", attributes::inventory(&inventory));
        }

        let mut warnings = notices::refresh(&spec, &memory, &now);
        if state.get("unchecked") != current.state.get("unchecked") {
            warnings.extend(notices::blind_spots(&spec, &memory));
        }
        let instance = Instance { state, private: memory.encode() };
        Ok(InstanceResponse { instance, diagnostics: warnings.into_iter().map(warning).collect() })
    }
}
