//! The small changes of private state. Each takes the old state and a result, and returns the new
//! state. Those of listings are in `unmanaged.rs`, and `lifecycle` has those of a refresh and an
//! apply.

use jiff::Timestamp;
use serde_json::Value as Json;

use super::private::{Applied, AppliedHost, PrivateState};
use crate::model::config::Policy;
use crate::model::drift::{Observation, Obstacle, attribution};
use crate::model::hosts::{Pins, Targets};
use crate::model::inputs::{AppliedInputs, Edits};
use crate::model::run::{FinishedRun, Trace};

impl PrivateState {
    /// Adds what `run` has learned from the hosts' logs about each finding.
    pub fn with_attributions(mut self, run: &FinishedRun) -> PrivateState {
        attribution::add(&mut self.observed.check, run);
        self
    }

    /// Notes which holds and rules have ended by `now`. A plan has no clock of its own.
    pub fn at_time(mut self, policy: &Policy, now: Timestamp) -> PrivateState {
        self.observed.expired = policy.expired_at(now);
        self
    }

    /// Moves the effects out of the observation, to where like hosts share them. A host that has none
    /// there keeps its earlier ones.
    pub(in crate::model) fn with_effects_shared(mut self) -> PrivateState {
        let hosts = self.observed.check.hosts.iter_mut();
        let found = hosts.filter_map(|(name, seen)| Some((name.clone(), seen.effects.take()?)));
        let found: Vec<_> = found.collect();
        let mut effects = self.observed.effects.by_host();
        effects.extend(found.iter().map(|(name, own)| (name, &own[..])));
        effects.retain(|name, _| self.observed.check.hosts.contains_key(*name));
        self.observed.effects = effects.into_iter().collect();
        self
    }

    pub fn with_edits(mut self, edits: Edits) -> PrivateState {
        self.observed.edits = edits;
        self
    }

    /// Stores the `edits` of the files at the new paths that a plan's arguments name.
    pub fn with_edits_at_new_paths(mut self, edits: Edits) -> PrivateState {
        // The refresh checked the files at the old paths, so its findings say nothing of these.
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

    /// Stores the keys that a run ended with. `pins` is `None` if no run took place.
    pub fn with_pins(mut self, pins: Option<Pins>) -> PrivateState {
        if let Some(pins) = pins {
            self.pins = pins;
        }
        self
    }

    pub fn before_query() -> PrivateState {
        PrivateState { is_of_query: true, ..PrivateState::default() }
    }

    /// Returns the state that the `check` of a query is judged against: no host is new, and none
    /// has a baseline.
    pub fn for_query(check: &Trace) -> PrivateState {
        let hosts = check.hosts.keys().map(|name| (name.clone(), AppliedHost::default()));
        let applied = Applied { hosts: hosts.collect(), ..Applied::default() };
        PrivateState { applied, ..PrivateState::before_query() }
    }

    /// Forgets the hosts that were removed from `hosts`.
    pub fn without_removed_hosts(mut self, targets: &Targets) -> PrivateState {
        self.applied.hosts.retain(|name, host| !host.was_removed(name, targets));
        self
    }

    pub fn with_inputs(mut self, inputs: AppliedInputs) -> PrivateState {
        self.applied.inputs = inputs;
        self
    }

    /// `unplanned` holds the published outputs if the attribute had to keep the ones that the plan
    /// promised.
    pub fn with_outputs(mut self, unplanned: Option<Json>) -> PrivateState {
        self.applied.outputs.vary |= unplanned.is_some();
        self.applied.outputs.unplanned = unplanned;
        self
    }
}
