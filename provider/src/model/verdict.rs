//! Judges a check against the baseline. Each host that was expected gets a result of its own.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::model::config::Policy;
use crate::model::drift::signals::signals;
use crate::model::drift::{
    Baseline, ChangedItem, Changes, FailureSequel, Finding, FindingChange, FindingKind,
    FindingOrigin, FirstSight, HostObservation, HostResult, Listings, Observation, Obstacle, Proof,
    Signal, SignalKind, Unknown, UnknownCause, watch,
};
use crate::model::graph::{
    BlindSpot, BlindSpotReason, ChangeReason, DoubtCause, DoubtKind, Effect, HostCoverage,
    Likelihood, Needs, TaskGraph, Unavailable,
};
use crate::model::hosts::Scope;
use crate::model::run::{
    Debt, FinishedRun, HostEnding, HostTrace, StopCause, TaskOutcome, Trace, debts,
};
use crate::model::state::PrivateState;
use crate::model::support::HostName;

const NOT_REACHED: &str = "the check ended before it was through with this host";

/// A plan names at most this many files of a host as too large to save.
const MOST_LARGE_FILES: usize = 20;

#[derive(Debug, Default)]
pub struct Verdict {
    pub observation: Observation,
    /// The blind spots that the last apply did not find.
    pub blind_spots: BTreeSet<BlindSpot>,
    /// The stored needs, with what the check showed of them, or `None` if Ansible did not run.
    pub needs: Option<Needs>,
}

/// Judges each host of `check`. `scope` selects the hosts that the check was meant to cover.
pub fn judge(
    check: &FinishedRun,
    scope: &Scope,
    private: &PrivateState,
    policy: &Policy,
) -> Verdict {
    let trace = &check.trace;
    let graph = TaskGraph::new(trace, None);
    let coverage = graph.coverage();
    let salt = private.salt();
    let listed: HashSet<_> = private.applied.blind_spots.iter().map(|spot| &spot.task).collect();

    let needs = private.applied.needs.clone().with_check(&graph, &coverage, scope.is_everything());
    let unmet = needs.unmet(&unavailable(trace, scope));

    let held = private.held(policy);
    let applied_effects = private.applied.effects.by_host();

    let first_failure = trace.endings().filter_map(|(.., ending)| match ending {
        HostEnding::Stopped(stop) if !ending.is_a_loss() => Some(stop.sequence),
        _ => None,
    });
    let first_failure = first_failure.min();

    let mut verdict = Verdict { needs: Some(needs), ..Verdict::default() };
    for (name, host, ending) in trace.endings() {
        if let HostEnding::Stopped(stop) = ending
            && StopCause::of(stop, true) == StopCause::Vault
        {
            verdict.observation.obstacle = Some(Obstacle::LockedVault);
        }
        if let Some(need) = unmet.get(name)
            && !was_itself_lost(ending)
        {
            // Any finding here could come from the absence of the host that this one needs.
            let unknown =
                Unknown { cause: UnknownCause::UnmetNeed, ..Unknown::new(need.to_string()) };
            verdict.observation.insert(name, HostResult::Unknown(unknown).into());
            continue;
        }
        let baseline = private.baseline(name);
        let judge = HostJudge {
            check,
            policy,
            private,
            applied_effects: applied_effects.get(name).copied().unwrap_or_default(),
            salt: &salt,
            accepted: private.applied.hosts.contains_key(name).then(|| private.accepted(name)),
            changes: BTreeMap::new(),
            first_sight: private.has_incomplete_listings(name).then(FirstSight::default),
            baseline,
            coverage: &coverage[name],
            debts: private.applied.debts.get(name).map_or(&[], Vec::as_slice),
            name,
            is_held: held.contains(name),
            is_adopted: private.applied.hosts.get(name).is_some_and(|host| host.is_adopted),
            is_past_baseline: false,
            end_of_baseline: first_failure
                .filter(|_| baseline.is_some_and(|baseline| baseline.check_is_cut_short)),
            findings: Vec::new(),
            unknown: None,
            blind_spots: BTreeSet::new(),
        };
        let (mut seen, mut blind_spots) = judge.judge(name, host, ending);
        private.applied.inputs.built.excuse_staging(&mut seen.findings, host, trace);
        let awaits_repair = seen.needs_repair(name, policy) || seen.has_held_drift(name, policy);
        if awaits_repair && !private.is_of_query {
            // The host shows as drifted anyway, and its repair would remove most of these blind spots.
            blind_spots.clear();
        } else {
            blind_spots.retain(|spot| !listed.contains(&spot.task));
        }
        verdict.blind_spots.extend(blind_spots);
        verdict.observation.insert(name, seen);
    }

    doubt_readers_of_stopped_hosts(&mut verdict.observation, trace);
    add_effects(&mut verdict.observation, &graph, policy);
    add_task_notes(&mut verdict.observation, &graph, check, private);

    // After an orderly run, a host that no play targets has left the inventory.
    let was_orderly = trace.is_complete() && !trace.has_stopped_hosts();
    let unseen = private.applied.hosts.keys().filter(|name| !trace.hosts.contains_key(*name));
    for name in unseen.filter(|name| scope.includes(name)) {
        let result = match not_reached(private.baseline(name)) {
            unknown if !trace.is_complete() => {
                HostResult::Unknown(Unknown { why: check.interruption("check").1, ..unknown })
            }
            unknown if unknown.since_apply || !was_orderly => HostResult::Unknown(unknown),
            _ => HostResult::NoLongerTargeted,
        };
        verdict.observation.insert(name, result.into());
    }
    if !trace.is_complete() && verdict.observation.unknown().next().is_none() {
        verdict.observation.failure = Some(check.interruption("check").1);
    }
    verdict
}

/// A host whose check has stopped sets no more values. What another host then finds for want of
/// those values is no drift of its own.
fn doubt_readers_of_stopped_hosts(observation: &mut Observation, check: &Trace) {
    let has_stopped = |seen: &HostObservation| seen.findings.iter().any(Finding::ends_the_check);
    let stopped = observation.hosts.iter().filter(|(_, seen)| has_stopped(seen));
    let stopped: HashSet<_> = stopped.map(|(name, _)| name.clone()).collect();
    for (name, seen) in observation.hosts.iter_mut().filter(|_| !stopped.is_empty()) {
        let outcomes = check.hosts.get(name).map_or(&[][..], |host| &host.outcomes);
        let lack = outcomes.iter().enumerate().find_map(|(position, outcome)| {
            let mut read = outcome.evaluation.other_hosts.values.iter();
            let (on, _) = read.find(|(on, values)| {
                stopped.contains(*on) && values.values().any(|is_set| !is_set)
            })?;
            Some((position, on))
        });
        let Some((position, on)) = lack else { continue };
        let later: HashSet<_> = outcomes[position..].iter().map(|outcome| &outcome.key).collect();
        let known = seen.findings.len();
        seen.findings.retain(|finding| finding.task_key().is_none_or(|key| !later.contains(key)));
        if seen.findings.len() < known && seen.why_unknown().is_none() {
            let task = &outcomes[position].label;
            let why = format!("\"{task}\" reads a value of {on}, whose check stopped before that");
            let unknown = Unknown { cause: UnknownCause::NotReached, ..Unknown::new(why) };
            seen.result = HostResult::Unknown(unknown);
        }
    }
}

/// Gives each host its effects. A handler that runs anyway is then no consequence of the findings.
fn add_effects(observation: &mut Observation, graph: &TaskGraph, policy: &Policy) {
    let mut reasons = HashMap::new();
    for (name, seen) in &observation.hosts {
        for finding in &seen.findings {
            let Some(key) = finding.task_key() else { continue };
            let is_ignored =
                policy.ignore_drift.iter().any(|rule| finding.is_matched_by(rule, name));
            let reason = if is_ignored { ChangeReason::Uncertain } else { ChangeReason::Drift };
            let strongest = reasons.entry((name, key)).or_insert(reason);
            *strongest = reason.min(*strongest);
        }
    }
    let effects = graph.effects(|host, outcome| {
        reasons.get(&(host, &outcome.key)).copied().unwrap_or(ChangeReason::Always)
    });
    for (name, effects) in effects {
        let Some(seen) = observation.hosts.get_mut(name) else { continue };
        let anyway = effects.iter().filter(|effect| effect.is_notified_in_every_run());
        let anyway: HashSet<_> = anyway.map(|effect| effect.task.as_str()).collect();
        seen.findings.retain(|finding| {
            finding.kind != FindingKind::Consequence
                || !finding.task_label().is_some_and(|handler| anyway.contains(handler))
        });
        seen.effects = Some(effects);
    }
}

/// Gives each host with findings what a plan needs to say which of them an apply would overwrite.
fn add_task_notes(
    observation: &mut Observation,
    graph: &TaskGraph,
    check: &FinishedRun,
    private: &PrivateState,
) {
    if observation.hosts.values().all(|seen| seen.findings.is_empty()) {
        return;
    }
    let (mut needed, mut notifiers) = (graph.needed_tasks(), graph.notifiers());
    for (name, seen) in observation.hosts.iter_mut().filter(|(_, seen)| !seen.findings.is_empty()) {
        let Some(host) = check.trace.hosts.get(name) else { continue };
        let known = private.applied.task_holds.needed_on(name);
        seen.notes.needed = needed.remove(name).unwrap_or_default();
        seen.notes.needed.retain(|label, tasks| {
            !tasks.is_empty() && known.get(label).is_none_or(|known| !tasks.is_subset(known))
        });
        seen.notes.notifiers = notifiers.remove(name).unwrap_or_default();
        for file in host.overwritten.iter().take(MOST_LARGE_FILES) {
            let own = host.outcomes.iter().filter(|outcome| outcome.task.id == file.task);
            let mut labels = own.map(|outcome| &outcome.label);
            let has_finding =
                |label: &&String| seen.findings.iter().any(|own| own.label() == **label);
            let named =
                labels.find(has_finding).map(|label| (label.clone(), file.shown_path(&check.mask)));
            seen.notes.too_large.extend(named);
        }
    }
}

impl Verdict {
    /// Tells whether a check with more hosts might have judged a host that this one could not.
    pub fn lacks_other_hosts(&self) -> bool {
        let mut unknown = self.observation.unknown();
        unknown.any(|(_, host)| host.cause != UnknownCause::TheHostsOwn && !host.since_apply)
    }

    /// Returns the hosts in `scope` that could not be judged, with the reasons.
    pub fn unknown_hosts(&self, scope: &Scope) -> BTreeMap<HostName, Unknown> {
        let unknown = self.observation.unknown().filter(|(name, _)| scope.includes(name));
        unknown.map(|(name, unknown)| (name.clone(), unknown.clone())).collect()
    }
}

struct HostJudge<'a> {
    check: &'a FinishedRun,
    policy: &'a Policy,
    private: &'a PrivateState,
    applied_effects: &'a [Effect],
    salt: &'a str,
    /// The host's accepted listings, or `None` if no apply has finished on it.
    accepted: Option<Listings>,
    changes: BTreeMap<String, Changes>,
    /// Set only if `accepted` is from a release that saw less.
    first_sight: Option<FirstSight>,
    baseline: Option<&'a Baseline>,
    coverage: &'a HostCoverage,
    /// The debts that state has. The host itself tells of others.
    debts: &'a [Debt],
    name: &'a HostName,
    is_held: bool,
    is_adopted: bool,
    /// The check has got past the task at which the baseline's check stopped.
    is_past_baseline: bool,
    /// The sequence number of the failure that ended the baseline's check for this host too. Later
    /// signals cannot be told from drift.
    end_of_baseline: Option<usize>,
    findings: Vec<Finding>,
    unknown: Option<Unknown>,
    blind_spots: BTreeSet<BlindSpot>,
}

impl HostJudge<'_> {
    fn judge(
        mut self,
        name: &HostName,
        host: &HostTrace,
        ending: HostEnding,
    ) -> (HostObservation, BTreeSet<BlindSpot>) {
        let trace = &self.check.trace;
        self.judge_ending(host, ending);
        let mut signals = signals(trace, host, ending);
        if let Some(baseline) = self.baseline {
            baseline.align(&mut signals, self.salt);
        }
        for signal in &signals {
            if self.end_of_baseline.is_some_and(|end| signal.outcome.sequence > end) {
                self.unknown.get_or_insert(not_reached(self.baseline));
                break;
            }
            self.judge_signal(signal);
        }
        let ledger = self.private.applied.ledger.of_host(name);
        let (mask, policy) = (&self.check.mask, self.policy);
        self.findings.extend(ledger.findings(host, self.coverage, &self.findings, mask, policy));
        self.blind_spots.extend(ledger.unseen(host));
        self.findings
            .dedup_by(|next, first| *first == Finding { mark: first.mark.clone(), ..next.clone() });
        let owed = debts::handlers(self.debts.iter().chain(host.owed()), &self.check.mask);
        self.findings.extend(owed.iter().map(|handler| Finding::owed(handler)));
        match self.accepted.take() {
            Some(accepted) => self.judge_listings(host, accepted),
            None => self.findings.push(Finding::new_machine("the playbook has not run here yet")),
        }

        let blind_spots = self.coverage.complete(self.blind_spots);
        let result = match (self.unknown, Proof::of_check(trace, name, host)) {
            (Some(unknown), _) => HostResult::Unknown(unknown),
            (None, Ok(proof)) => HostResult::Judged(proof),
            (None, Err(why)) => HostResult::Unknown(Unknown::new(why)),
        };
        let (findings, changes, first_sight) = (self.findings, self.changes, self.first_sight);
        (HostObservation { findings, changes, first_sight, ..result.into() }, blind_spots)
    }

    fn judge_ending(&mut self, host: &HostTrace, ending: HostEnding) {
        match ending {
            HostEnding::Finished => {}
            HostEnding::Stopped(outcome) => match StopCause::of(outcome, host.answered()) {
                // The failed task's signal becomes a finding.
                StopCause::TaskFailure if self.check.trace.is_complete() => {}
                cause => self.cannot_tell(cause.explain(outcome, &self.check.mask)),
            },
            HostEnding::CutShort => self.unknown = Some(not_reached(self.baseline)),
            HostEnding::Interrupted => self.cannot_tell(self.check.interruption("check").1),
            HostEnding::Abandoned(abandonment) => self.cannot_tell(abandonment.why.clone()),
        }
    }

    fn judge_signal(&mut self, signal: &Signal) {
        let mask = &self.check.mask;
        let outcome = signal.outcome;
        let is_in_baseline = self.baseline.is_some_and(|baseline| baseline.has(signal, self.salt));
        if !is_in_baseline && self.excuse(signal) {
            return;
        }
        match signal.kind {
            SignalKind::Changed => {
                // A mark covers only what is on the host, so it would hide a rotated secret.
                let has_new_secret =
                    || signal.contents().any(|(old, new)| mask.is_new_in(old, new));
                if !is_in_baseline || has_new_secret() {
                    let mark = signal.marks(self.salt).into_iter().next();
                    let changed =
                        ChangedItem { outcome, item: signal.item, mask, policy: self.policy };
                    let origin = FindingOrigin::of(signal.item, &self.check.trace, mask);
                    for finding in changed.findings() {
                        let (mark, origin) = (mark.clone(), origin.clone());
                        self.findings.push(Finding { mark, origin, ..finding });
                    }
                }
            }
            _ if is_in_baseline => {}
            SignalKind::Skipped | SignalKind::WouldRun => match self.baseline {
                Some(_) if self.has_only_moved(outcome) => {}
                Some(baseline) if baseline.records(signal.kind) => {
                    let is_new = self.private.is_new_task(&outcome.task.fingerprint());
                    let change =
                        if is_new { FindingChange::NewTask } else { FindingChange::WouldRun };
                    self.find(FindingKind::Change, signal, change)
                }
                _ => self.list(BlindSpotReason::Skipped, signal),
            },
            SignalKind::Failed | SignalKind::Fatal => self.judge_new_failure(signal),
            SignalKind::Unreachable => {
                self.cannot_tell(StopCause::of(outcome, true).explain(outcome, mask));
            }
            SignalKind::Handler => {
                self.find(FindingKind::Consequence, signal, FindingChange::Notified)
            }
            SignalKind::BlindSpot(reason) => self.list(reason, signal),
        }
    }

    /// Tells whether the task also ran after the last apply, and an edit has put it on another line.
    fn has_only_moved(&self, outcome: &TaskOutcome) -> bool {
        self.applied_effects.iter().any(|effect| {
            effect.likelihood != Likelihood::Dormant
                && effect.task == outcome.label
                && effect.fingerprint == outcome.task.fingerprint()
                && effect.key.as_ref().is_some_and(|key| *key != outcome.key)
        })
    }

    /// Deals with a signal that is new only because this check went another way than the baseline's.
    /// Returns `true` if the signal needs no further judging.
    fn excuse(&mut self, signal: &Signal) -> bool {
        if matches!(
            signal.kind,
            SignalKind::Unreachable | SignalKind::Handler | SignalKind::BlindSpot(_)
        ) {
            return false;
        }
        let outcome = signal.outcome;
        if outcome.was_held_back && outcome.has_made_up_result() && signal.kind != SignalKind::Fatal
        {
            return self.excuse_held_back(signal);
        }
        match self.coverage.cause_of(outcome) {
            Some(cause) if cause.kind == DoubtKind::HeldBack => {
                self.excuse_dependent(signal, cause)
            }
            _ => self.excuse_past_baseline(signal),
        }
    }

    /// Deals with a task that has `check_mode: false`, and did not run because it could have deployed.
    fn excuse_held_back(&mut self, signal: &Signal) -> bool {
        let is_held = self.is_held || self.policy.holds_task(self.name, &signal.outcome.label);
        match is_held || self.is_adopted {
            true => self.list(BlindSpotReason::HeldBack, signal),
            false => self.find(FindingKind::Edit, signal, FindingChange::HeldBack),
        }
        // A command whose `creates` is missing has still found drift.
        signal.kind != SignalKind::Changed
    }

    /// The task depends on `cause`, which was held back.
    fn excuse_dependent(&mut self, signal: &Signal, cause: &DoubtCause) -> bool {
        if signal.kind == SignalKind::Fatal {
            let why = format!(
                "the check stopped at \"{}\", for want of \"{}\", which only an apply may run here",
                signal.outcome.label, cause.task
            );
            let unknown = Unknown { cause: UnknownCause::NotReached, ..Unknown::new(why) };
            self.unknown.get_or_insert(unknown);
        }
        // A plan of edited files shows the change, and the coverage lists it on a held host.
        self.is_held || signal.kind != SignalKind::Changed
    }

    /// A baseline can be from a check that retried a skipped task until it failed. Such a baseline
    /// knows neither that skip nor, if the failure stopped its check, any task after it.
    fn excuse_past_baseline(&mut self, signal: &Signal) -> bool {
        let is_skip = matches!(signal.kind, SignalKind::Skipped | SignalKind::WouldRun);
        let was = |kind| {
            is_skip
                && self
                    .baseline
                    .is_some_and(|baseline| baseline.has(&signal.with_kind(kind), self.salt))
        };
        let (had_stopped, had_failed) = (was(SignalKind::Fatal), was(SignalKind::Failed));
        self.is_past_baseline |= had_stopped;
        let is_excused = had_failed || self.is_past_baseline;
        if is_excused {
            self.list(BlindSpotReason::NotReached, signal);
        }
        is_excused
    }

    /// Judges a task that fails now and did not after the apply, even if the playbook goes on.
    fn judge_new_failure(&mut self, signal: &Signal) {
        let outcome = signal.outcome;
        let mask = &self.check.mask;
        if let Some(why) = self.why_no_module_can_run(outcome) {
            return self.cannot_tell(why);
        }
        if signal.kind == SignalKind::Fatal {
            if self.unknown.is_none() {
                let sequel = match self.accepted {
                    Some(_) => FailureSequel::Stops,
                    None => FailureSequel::StopsOnBlankHost,
                };
                self.findings.push(Finding::failure(outcome, sequel, mask));
            }
        } else if self.baseline.is_none() || outcome.task.handler {
            self.list(BlindSpotReason::FailsInCheck, signal);
        } else if self.unknown.is_none() {
            // On a host that was lost, the loss may be all that made the task fail.
            let sequel =
                if outcome.ignored { FailureSequel::Ignored } else { FailureSequel::Rescued };
            self.findings.push(Finding::failure(outcome, sequel, mask));
        }
    }

    /// Explains a failure that is not the task's own, and so says nothing of what the task manages.
    fn why_no_module_can_run(&self, outcome: &TaskOutcome) -> Option<String> {
        let mask = &self.check.mask;
        match StopCause::of(outcome, true) {
            StopCause::TaskFailure if outcome.evaluation.module_did_not_start => {
                Some(format!("Python did not start there: {}", mask.message(outcome.message())))
            }
            StopCause::TaskFailure => None,
            cause => Some(cause.explain(outcome, mask)),
        }
    }

    fn judge_listings(&mut self, host: &HostTrace, mut accepted: Listings) {
        let mask = &self.check.mask;
        if let Some(now) = watch::listings(host, self.policy, mask) {
            if let Some(sight) = &mut self.first_sight {
                *sight = FirstSight::of(&accepted, &now, mask);
                accepted = sight.completed(accepted);
            }
            let accepted = watch::with_work_of_others(accepted, &now, host);
            self.findings.extend(watch::findings(&accepted, &now, mask, &self.policy.ignore_drift));
            self.changes = watch::changes(&accepted, &now);
        } else if self.policy.watched_and_tracked().iter().any(|key| accepted.contains_key(*key)) {
            let mut listed = host.watched.iter().chain(host.tracked.as_deref());
            let why = listed.find_map(|listed| listed.as_ref().err());
            let why = why.map(|result| format!(": {}", mask.message(&result.message)));
            let why = why.unwrap_or_default();
            self.cannot_tell(format!("its watched paths could not be listed{why}"));
        }
        if self.unknown.is_none() {
            self.blind_spots.extend(watch::blind_spots(host, self.policy, mask));
        }
    }

    fn find(&mut self, kind: FindingKind, signal: &Signal, change: FindingChange) {
        let guard = signal.item.guard.as_ref().filter(|_| change == FindingChange::WouldRun);
        let finding = Finding::of_task(kind, signal.outcome, change);
        self.findings.push(match guard {
            Some(path) => finding.with_title(path, &self.check.mask),
            None => finding,
        });
    }

    fn list(&mut self, reason: BlindSpotReason, signal: &Signal) {
        self.blind_spots.insert(signal.blind_spot(reason, self.coverage));
    }

    /// Makes the host unknown. The first reason stands, since the later ones follow from it.
    fn cannot_tell(&mut self, why: String) {
        self.unknown.get_or_insert(Unknown::new(why));
    }
}

fn not_reached(baseline: Option<&Baseline>) -> Unknown {
    let since_apply = baseline.is_some_and(|baseline| baseline.check_is_cut_short);
    Unknown { why: NOT_REACHED.to_owned(), since_apply, cause: UnknownCause::NotReached }
}

fn unavailable(check: &Trace, scope: &Scope) -> Unavailable {
    let lost = check.endings().filter(|(_, _, ending)| was_itself_lost(*ending));
    let listed = check.inventory.iter().flat_map(|inventory| inventory.hosts.keys());
    Unavailable {
        down: lost.map(|(name, ..)| name.clone()).collect(),
        excluded: listed.filter(|name| !scope.includes(name)).cloned().collect(),
        held: BTreeSet::new(),
    }
}

/// Ansible also counts a host as lost if the one that it delegates to is.
fn was_itself_lost(ending: HostEnding) -> bool {
    ending.is_a_loss() && !matches!(ending, HostEnding::Stopped(stop) if stop.delegated)
}
