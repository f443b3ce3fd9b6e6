//! Every change of private state. Each takes the old state and a result, and gives the new state.
//!
//! A refresh is one transition. An apply is several, since each of its runs needs what the one
//! before it left. They stand here in the order in which an apply goes through them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value as Json;

use super::decision::PlannedAction;
use super::inputs::edits::{AppliedInputs, Edits};
use super::private::{AppliedHost, PrivateState};
use super::refresh::RefreshResult;
use crate::model::config::{Config, HostKeyChecking, Policy};
use crate::model::drift::baseline::LearnedBaselines;
use crate::model::drift::evidence::Evidence;
use crate::model::drift::findings::Finding;
use crate::model::drift::observation::{ALL_HOSTS, HostResult, Observation, Obstacle, Unknown};
use crate::model::drift::{attribution, baseline, coverage};
use crate::model::hosts::needs::Needs;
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

const NEVER_APPLIED: &str = "it is held, and the playbook has never run there";

impl PrivateState {
    pub fn after_refresh(
        self,
        policy: &Policy,
        edits: Edits,
        result: RefreshResult,
    ) -> PrivateState {
        let mut state = self.with_pins(result.pins).with_edits(edits);
        state.observation = result.verdict.observation;
        state.observation.trim(policy);
        if let Some(needs) = result.verdict.needs {
            state.needs = needs;
        }
        // The tasks of an edited playbook are listed once it has been applied.
        if state.edits.is_empty() && state.failure.is_none() {
            state.new_blind_spots = result.verdict.blind_spots;
        }
        state.with_first_sights_accepted(policy).with_changes_shared()
    }

    /// `run` has asked the hosts about their findings.
    pub fn with_attributions(mut self, run: &FinishedRun) -> PrivateState {
        attribution::add(&mut self.observation, run);
        self
    }

    /// Notes which holds and rules have ended by `now`. A plan has no clock of its own.
    pub fn at_time(mut self, policy: &Policy, now: Timestamp) -> PrivateState {
        self.expired = policy.expired_at(now);
        self
    }

    pub fn with_edits(self, edits: Edits) -> PrivateState {
        PrivateState { edits, ..self }
    }

    /// For a plan whose arguments have new paths. `edits` are those of the files there.
    pub fn with_edits_at_new_paths(mut self, edits: Edits) -> PrivateState {
        // The check has run other files, and has put its findings down to those.
        if edits.is_empty() && !self.edits.is_empty() && self.observation.failure.is_none() {
            let why = "The files at the stored paths are not those that were applied.".to_owned();
            self.observation = Observation::failed(why);
        }
        if edits.is_empty() && !self.edits.is_empty() {
            self.observation.obstacle = Some(Obstacle::MissingFile);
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
        PrivateState { hosts: hosts.collect(), ..PrivateState::before_query() }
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
        let Some(FinishedRun { trace, .. }) = apply else { return self };
        let state = self.with_debts_after(trace);
        match outcome.succeeded() {
            true => state.after_whole_run(trace, targets, scope),
            false => state.after_partial_run(trace, targets),
        }
    }

    /// Learns the baselines of the hosts in `scope` from the check that follows an apply to them.
    pub fn after_baseline_check(
        self,
        apply: &Trace,
        check: &FinishedRun,
        scope: &Scope,
        policy: &Policy,
    ) -> PrivateState {
        let learned = baseline::learn(apply, check, scope, policy, &self.salt());
        let needs = if scope.is_everything() {
            Needs::of_whole_apply(apply)
        } else {
            self.needs.clone().with_apply(apply)
        };
        // A check of some hosts says nothing of the blind spots of the others.
        let is_whole = scope.is_everything() && !learned.baselines.is_empty();
        let mut state =
            if is_whole { self.without_blind_spots() } else { self }.with_learned(learned);
        state.needs = needs;
        state.with_needs_of(check, scope)
    }

    /// Brings baselines and blind spots up to date with a check that had new `probes`.
    pub fn after_trying_probes(self, check: &FinishedRun, policy: &Policy) -> PrivateState {
        let learned = baseline::relearn(check, &self, policy);
        let is_whole = self.hosts.keys().all(|name| learned.baselines.contains_key(name));
        let state = if is_whole { self.without_blind_spots() } else { self };
        // A probe can make a value one that a bystander gives.
        let checked =
            Scope { only: Some(check.trace.hosts.keys().cloned().collect()), ..Scope::default() };
        state.with_learned(learned).with_needs_of(check, &checked)
    }

    pub fn with_inputs(self, inputs: AppliedInputs) -> PrivateState {
        PrivateState { inputs, ..self }
    }

    pub fn at_end_of_apply(
        mut self,
        action: &PlannedAction,
        policy: &Policy,
        outcome: &ApplyOutcome,
    ) -> PrivateState {
        if outcome.last_run.is_some() {
            self.shown_warnings = outcome.ansible_warnings.digests();
            self.shown_warnings.extend(outcome.advice.digests());
        }
        match &outcome.error {
            Some(_) if outcome.is_refusal => self,
            None => {
                let state = self.after_success(action, policy).with_standing(outcome, policy);
                state.with_unknown_hosts(&outcome.unknown_hosts)
            }
            Some(error) => self.after_failure(outcome, error),
        }
    }

    /// `unplanned` are the outputs, if the attribute had to keep others to hold to the plan.
    pub fn with_outputs(mut self, unplanned: Option<Json>) -> PrivateState {
        self.outputs.vary |= unplanned.is_some();
        self.outputs.unplanned = unplanned;
        self
    }

    /// A plan also goes through this one, to tell what the attributes will be.
    pub fn after_success(mut self, action: &PlannedAction, policy: &Policy) -> PrivateState {
        self.observation.redact(policy);
        if let Some(scope) = action.scope() {
            self.failure = None;
            self.edits.clear();
            self.observation.failure = None;
            self.observation.obstacle = None;
            let hosts = std::mem::take(&mut self.observation.hosts).into_iter();
            let (mut before, left_out): (BTreeMap<_, _>, _) =
                hosts.partition(|(name, _)| scope.includes(name));
            self.observation.hosts = left_out;
            for name in self.hosts.keys().filter(|name| scope.includes(name)) {
                let applied = HostResult::Judged(Evidence::of_apply());
                let seen = before.remove(name).unwrap_or(applied.clone().into());
                self.observation.insert(name, seen.after_run(policy, applied));
            }
            self.behind.retain(|name| !scope.includes(name));
        }
        if let PlannedAction::Deploy(scope) = action {
            self.behind.extend(scope.except.iter().cloned());
            for name in scope.except.iter().filter(|name| !self.hosts.contains_key(*name)) {
                let unknown = Unknown { since_apply: true, ..Unknown::new(NEVER_APPLIED.into()) };
                let seen = self.observation.hosts.entry(name.clone());
                seen.or_insert_with(|| HostResult::Unknown(unknown).into());
            }
        }
        self
    }

    fn with_needs_of(mut self, check: &FinishedRun, scope: &Scope) -> PrivateState {
        let coverage = coverage::account(&check.trace, None);
        self.needs = self.needs.with_check(&check.trace, &coverage, scope.is_everything());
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

    /// Puts the standing findings after an apply in place of those before it.
    fn with_standing(mut self, outcome: &ApplyOutcome, policy: &Policy) -> PrivateState {
        if outcome.last_run.is_none() {
            return self;
        }
        // The hosts that were checked get other changes, since their accepted listings have changed.
        self = self.with_changes_in_observation();
        for (name, seen) in &mut self.observation.hosts {
            if !seen.is_drifted(name, policy) {
                seen.changes.clear();
            }
        }
        let mut checked = outcome.checked.clone();
        checked.hosts.values_mut().for_each(|seen| {
            *seen = seen.clone().after_run(policy, HostResult::Judged(Evidence::of_apply()))
        });
        checked.trim(policy);
        for (name, mut seen) in checked.hosts {
            let Some(before) = self.observation.hosts.get_mut(&name) else { continue };
            Finding::keep_attributions(&mut seen.findings, &before.findings);
            *before = seen;
        }
        self.with_changes_shared()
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

    fn with_debts_after(mut self, apply: &Trace) -> PrivateState {
        for (name, host) in &apply.hosts {
            self.debts.extend(host.debts.clone().map(|debts| (name.clone(), debts)));
        }
        self.debts.retain(|_, debts| !debts.is_empty());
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
        self.debts.retain(|name, _| apply.hosts.contains_key(name) || !scope.includes(name));
        let applied =
            apply.hosts.iter().map(|(name, host)| (name, newly_applied(name, host, targets)));
        self.with_applied(applied.collect())
    }

    /// No check follows a failure, so the old baseline is still the best guess for the same machine.
    fn after_partial_run(self, apply: &Trace, targets: &Targets) -> PrivateState {
        let finished =
            apply.endings().filter(|(.., ending)| matches!(ending, HostEnding::Finished));
        let applied = finished.map(|(name, host, _)| (name, newly_applied(name, host, targets)));
        let new = applied.filter(|(name, host)| !self.is_same_machine(name, host)).collect();
        self.with_applied(new)
    }

    /// What was accepted on a machine stays with that machine.
    fn with_applied(mut self, applied: Vec<(&HostName, AppliedHost)>) -> PrivateState {
        let mut replaced = BTreeSet::new();
        for (name, host) in applied {
            if !self.is_same_machine(name, &host) {
                replaced.insert(name.clone());
            }
            self.hosts.insert(name.clone(), host);
        }
        self.without_listings_of(&replaced)
    }

    fn is_same_machine(&self, name: &HostName, host: &AppliedHost) -> bool {
        self.hosts.get(name).is_some_and(|known| known.identity == host.identity)
    }
}

fn newly_applied(name: &str, host: &HostTrace, targets: &Targets) -> AppliedHost {
    AppliedHost {
        identity: targets.get(name).map(|target| target.identity.clone()),
        escalates: host.used_become(),
        ..AppliedHost::default()
    }
}
