//! Every change of private state. Each takes the old state and a result, and gives the new state.
//!
//! A refresh is one transition. An apply is several, since each of its runs needs what the one
//! before it left. They stand here in the order in which an apply goes through them.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::decision::PlannedAction;
use super::inputs::edits::{AppliedInputs, Edits};
use super::private::{AppliedHost, PrivateState};
use super::refresh::RefreshResult;
use crate::model::config::{Config, HostKeyChecking, Policy};
use crate::model::drift::baseline::LearnedBaselines;
use crate::model::drift::evidence::Evidence;
use crate::model::drift::observation::{ALL_HOSTS, HostResult, Observation, Unknown};
use crate::model::drift::{baseline, watch};
use crate::model::hosts::pins::{self, Pins};
use crate::model::hosts::scope::Scope;
use crate::model::hosts::targets::Targets;
use crate::model::run::endings::HostEnding;
use crate::model::run::failure;
use crate::model::run::finished::FinishedRun;
use crate::model::run::outcome::ApplyOutcome;
use crate::model::run::trace::{HostTrace, Trace};
use crate::model::support::names::HostName;
use crate::model::support::problem::Problem;

impl PrivateState {
    pub fn after_refresh(
        self,
        policy: &Policy,
        now: Timestamp,
        edits: Edits,
        result: RefreshResult,
    ) -> PrivateState {
        let mut state = self.at_time(policy, now).with_pins(result.pins).with_edits(edits);
        state.observation = result.verdict.observation;
        state.observation.trim(policy);
        // The tasks of an edited playbook are listed once it has been applied.
        if state.edits.is_empty() && state.failure.is_none() {
            state.new_blind_spots = result.verdict.blind_spots;
        }
        state
    }

    /// Notes which holds have ended by `now`. A plan has no clock of its own.
    pub fn at_time(mut self, policy: &Policy, now: Timestamp) -> PrivateState {
        let expired = policy.hold.values().filter(|hold| hold.expired_at(now));
        self.expired = expired.filter_map(|hold| hold.until.clone()).collect();
        self
    }

    pub fn with_edits(self, edits: Edits) -> PrivateState {
        PrivateState { edits, ..self }
    }

    /// `pins` are the keys that a run ended with. There are none if no run took place.
    pub fn with_pins(mut self, pins: Option<Pins>) -> PrivateState {
        if let Some(pins) = pins {
            self.pins = pins;
        }
        self
    }

    /// The state that a preview is judged against. It is never stored.
    pub fn without_removed_hosts(mut self, targets: &Targets) -> PrivateState {
        self.hosts.retain(|name, host| !host.was_removed(name, targets));
        self
    }

    /// `fresh_key` is used only if the resource has no key yet.
    pub fn at_start_of_apply(mut self, config: &Config, fresh_key: String) -> PrivateState {
        if self.key().is_none() {
            self.key = fresh_key;
        }
        if config.credentials.ssh.host_key_checking == Some(HostKeyChecking::Off) {
            self.pins.clear();
        }
        self
    }

    /// Forgets the machines that were removed or replaced, and notes where the containers are.
    pub fn with_targets(self, targets: &Targets) -> PrivateState {
        let mut state = self.without_removed_hosts(targets);
        pins::prune(&mut state.pins, targets);
        state.addresses = targets
            .iter()
            .filter_map(|(name, target)| Some((name.clone(), target.container_address.clone()?)))
            .collect();
        state
    }

    /// Notes the hosts that the playbook finished on.
    pub fn after_playbook(
        self,
        apply: Option<&FinishedRun>,
        outcome: &ApplyOutcome,
        targets: &Targets,
        scope: &Scope,
    ) -> PrivateState {
        match apply {
            None => self,
            Some(apply) if outcome.succeeded() => {
                self.after_whole_run(&apply.trace, targets, scope)
            }
            Some(apply) => self.after_partial_run(&apply.trace, targets),
        }
    }

    /// Learns the baselines of the hosts in `scope` from the check that follows an apply to them, and
    /// accepts their watched paths as it saw them.
    pub fn after_baseline_check(
        self,
        apply: &Trace,
        check: &FinishedRun,
        scope: &Scope,
        policy: &Policy,
    ) -> PrivateState {
        let learned = baseline::learn(apply, check, scope, policy, &self.salt());
        // A check of some hosts says nothing of the blind spots of the others.
        let is_whole = scope.is_everything() && !learned.baselines.is_empty();
        let mut state =
            if is_whole { self.without_blind_spots() } else { self }.with_learned(learned);
        for (name, seen) in check.trace.hosts.iter().filter(|(name, _)| scope.includes(name)) {
            if let Some(host) = state.hosts.get_mut(name) {
                host.watched =
                    watch::listings(seen, &policy.watch, &check.mask).unwrap_or_default();
            }
        }
        state
    }

    /// Brings baselines and blind spots up to date with a check that had new `probes`.
    pub fn after_trying_probes(self, check: &FinishedRun, policy: &Policy) -> PrivateState {
        let learned = baseline::relearn(check, &self, policy);
        let is_whole = self.hosts.keys().all(|name| learned.baselines.contains_key(name));
        if is_whole { self.without_blind_spots() } else { self }.with_learned(learned)
    }

    /// Accepts the newly watched paths. Those watched before keep their listing, and so their drift.
    pub fn after_listing_watched_paths(
        mut self,
        run: &FinishedRun,
        policy: &Policy,
    ) -> PrivateState {
        for (name, seen) in &run.trace.hosts {
            let Some(host) = self.hosts.get_mut(name) else { continue };
            host.watched.retain(|path, _| policy.watch.contains(path));
            for (path, listing) in
                watch::listings(seen, &policy.watch, &run.mask).unwrap_or_default()
            {
                host.watched.entry(path).or_insert(listing);
            }
        }
        self
    }

    pub fn with_inputs(self, inputs: AppliedInputs) -> PrivateState {
        PrivateState { inputs, ..self }
    }

    pub fn at_end_of_apply(
        self,
        action: &PlannedAction,
        policy: &Policy,
        outcome: &ApplyOutcome,
    ) -> PrivateState {
        match &outcome.error {
            None => self.after_success(action, policy).with_unknown_hosts(&outcome.unknown_hosts),
            Some(error) => self.after_failure(outcome, error),
        }
    }

    /// A plan also goes through this one, to tell what the attributes will be.
    pub fn after_success(mut self, action: &PlannedAction, policy: &Policy) -> PrivateState {
        self.observation.redact(policy);
        if let Some(scope) = action.scope() {
            self.failure = None;
            self.edits.clear();
            self.observation.failure = None;
            self.observation.hosts.retain(|name, _| !scope.includes(name));
            for name in self.hosts.keys().filter(|name| scope.includes(name)) {
                self.observation.insert(name, HostResult::Judged(Evidence::of_apply()).into());
            }
            self.behind.retain(|name| !scope.includes(name));
        }
        if let PlannedAction::Deploy(scope) = action {
            self.behind.extend(scope.except.iter().cloned());
        }
        self
    }

    fn without_blind_spots(mut self) -> PrivateState {
        self.blind_spots.clear();
        self.new_blind_spots.clear();
        self
    }

    fn with_learned(mut self, learned: LearnedBaselines) -> PrivateState {
        self.blind_spots.extend(learned.blind_spots);
        for (name, baseline) in learned.baselines {
            self.hosts.entry(name).or_default().baseline = Some(baseline);
        }
        self
    }

    fn with_unknown_hosts(mut self, hosts: &BTreeMap<HostName, Unknown>) -> PrivateState {
        for (name, unknown) in hosts {
            self.observation.insert(name, HostResult::Unknown(unknown.clone()).into());
        }
        self
    }

    fn after_failure(mut self, outcome: &ApplyOutcome, error: &Problem) -> PrivateState {
        let mut stops = BTreeMap::new();
        if let Some(run) = &outcome.last_run {
            let total = failure::tasks_in_all(&run.hosts);
            for (name, host) in &run.hosts {
                if let Some(stop) = &host.stop {
                    stops.insert(name.clone(), stop.describe(total));
                }
            }
        }
        if stops.is_empty() {
            stops.insert(ALL_HOSTS.into(), error.summary.clone());
        }
        self.failure = Some(stops);
        self.observation = Observation::default();
        self.edits.clear();
        self
    }

    /// A host in `scope` that no play targets any longer is forgotten.
    fn after_whole_run(mut self, apply: &Trace, targets: &Targets, scope: &Scope) -> PrivateState {
        if let Some(inventory) = &apply.inventory {
            self.hosts.retain(|name, _| {
                let exists = *name == "localhost" || inventory.hosts.contains_key(name);
                apply.hosts.contains_key(name) || (exists && !scope.includes(name))
            });
        }
        for (name, host) in &apply.hosts {
            self.hosts.insert(name.clone(), newly_applied(name, host, targets));
        }
        self
    }

    /// No check follows a failure, so the old baseline is still the best guess for the same machine.
    fn after_partial_run(mut self, apply: &Trace, targets: &Targets) -> PrivateState {
        for (name, host, ending) in apply.endings() {
            if matches!(ending, HostEnding::Finished) {
                let applied = newly_applied(name, host, targets);
                let known = self.hosts.entry(name.clone()).or_default();
                if known.identity != applied.identity {
                    *known = applied;
                }
            }
        }
        self
    }
}

fn newly_applied(name: &str, host: &HostTrace, targets: &Targets) -> AppliedHost {
    AppliedHost {
        identity: targets.get(name).map(|target| target.identity.clone()),
        escalates: host.used_become(),
        ..AppliedHost::default()
    }
}
