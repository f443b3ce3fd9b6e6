//! The changes of private state. Each takes the old state and a result, and gives the new state.
//! Those of an apply are in `apply.rs`, and those of listings in `unmanaged.rs`.

use jiff::Timestamp;
use serde_json::Value as Json;

use super::private::{Applied, AppliedHost, PrivateState};
use crate::model::config::Policy;
use crate::model::drift::attribution;
use crate::model::drift::observation::{Observation, Obstacle};
use crate::model::hosts::pins::Pins;
use crate::model::hosts::targets::Targets;
use crate::model::inputs::edits::{AppliedInputs, Edits};
use crate::model::lifecycle::refresh::RefreshResult;
use crate::model::run::finished::FinishedRun;
use crate::model::run::trace::Trace;

impl PrivateState {
    pub fn after_refresh(
        self,
        policy: &Policy,
        edits: Edits,
        result: RefreshResult,
    ) -> PrivateState {
        let mut state = self.with_pins(result.pins).with_edits(edits);
        state.observed.check = result.verdict.observation;
        state.observed.check.trim(policy);
        if let Some(needs) = result.verdict.needs {
            state.applied.needs = needs;
        }
        // The tasks of an edited playbook are listed once it has been applied.
        if state.observed.edits.is_empty() && state.applied.failure.is_none() {
            state.observed.blind_spots = result.verdict.blind_spots;
        }
        state.with_first_sights_accepted(policy).with_changes_shared()
    }

    /// `run` has asked the hosts about their findings.
    pub fn with_attributions(mut self, run: &FinishedRun) -> PrivateState {
        attribution::add(&mut self.observed.check, run);
        self
    }

    /// Notes which holds and rules have ended by `now`. A plan has no clock of its own.
    pub fn at_time(mut self, policy: &Policy, now: Timestamp) -> PrivateState {
        self.observed.expired = policy.expired_at(now);
        self
    }

    pub fn with_edits(mut self, edits: Edits) -> PrivateState {
        self.observed.edits = edits;
        self
    }

    /// For a plan whose arguments have new paths. `edits` are those of the files there.
    pub fn with_edits_at_new_paths(mut self, edits: Edits) -> PrivateState {
        // The check has run other files, and has put its findings down to those.
        if edits.is_empty()
            && !self.observed.edits.is_empty()
            && self.observed.check.failure.is_none()
        {
            let why = "The files at the stored paths are not those that were applied.".to_owned();
            self.observed.check = Observation::failed(why);
        }
        if edits.is_empty() && !self.observed.edits.is_empty() {
            self.observed.check.obstacle = Some(Obstacle::MissingFile);
        }
        self.with_edits(edits)
    }

    /// `pins` are the keys that a run ended with. There are none if no run took place.
    pub fn with_pins(mut self, pins: Option<Pins>) -> PrivateState {
        if let Some(pins) = pins {
            self.pins = pins;
        }
        self
    }

    pub fn before_query() -> PrivateState {
        PrivateState { is_of_query: true, ..PrivateState::default() }
    }

    /// The state that the `check` of a query is judged against: no host is new, and none has a baseline.
    pub fn for_query(check: &Trace) -> PrivateState {
        let hosts = check.hosts.keys().map(|name| (name.clone(), AppliedHost::default()));
        let applied = Applied { hosts: hosts.collect(), ..Applied::default() };
        PrivateState { applied, ..PrivateState::before_query() }
    }

    /// The state that a preview is judged against. It is never stored.
    pub fn without_removed_hosts(mut self, targets: &Targets) -> PrivateState {
        self.applied.hosts.retain(|name, host| !host.was_removed(name, targets));
        self
    }

    pub fn with_inputs(mut self, inputs: AppliedInputs) -> PrivateState {
        self.applied.inputs = inputs;
        self
    }

    /// `unplanned` are the outputs, if the attribute had to keep others to hold to the plan.
    pub fn with_outputs(mut self, unplanned: Option<Json>) -> PrivateState {
        self.applied.outputs.vary |= unplanned.is_some();
        self.applied.outputs.unplanned = unplanned;
        self
    }
}
