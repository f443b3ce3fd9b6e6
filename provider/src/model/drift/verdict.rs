//! Judges a check against the baseline.

use std::collections::BTreeSet;

use super::baseline::Baseline;
use super::blind_spots::{BlindSpot, BlindSpotReason};
use super::findings::{Disclosure, Finding};
use super::observation::{HostObservation, Observation, Unknown};
use super::signals::{Signal, SignalKind, signals};
use super::watch;
use crate::model::config::Policy;
use crate::model::hosts::scope::Scope;
use crate::model::run::causes::StopCause;
use crate::model::run::endings::HostEnding;
use crate::model::run::finished::FinishedRun;
use crate::model::run::trace::HostTrace;
use crate::model::state::private::{AppliedHost, PrivateState};

const NOT_REACHED: &str = "the check ended before it was through with this host";

#[derive(Debug, Default)]
pub struct Verdict {
    pub observation: Observation,
    /// The blind spots that the last apply did not find.
    pub blind_spots: BTreeSet<BlindSpot>,
}

/// `scope` selects the hosts that the check was meant to cover.
pub fn judge(
    check: &FinishedRun,
    scope: &Scope,
    private: &PrivateState,
    policy: &Policy,
) -> Verdict {
    let trace = &check.trace;
    let mut verdict = Verdict::default();
    for (name, host, ending) in trace.endings() {
        let judge = HostJudge::new(check, policy, private.hosts.get(name));
        let (seen, blind_spots) = judge.judge(host, ending);
        verdict.observation.insert(name, seen);
        verdict.blind_spots.extend(blind_spots.difference(&private.blind_spots).cloned());
    }

    // After an orderly run, a host that no play targets has left the inventory.
    let was_orderly = trace.is_complete() && !trace.has_stopped_hosts();
    let unseen = private.hosts.keys().filter(|name| !trace.hosts.contains_key(*name));
    for name in unseen.filter(|name| scope.includes(name)) {
        let unknown = not_reached(private.baseline(name));
        if unknown.since_apply || !was_orderly {
            let seen = HostObservation { unknown: Some(unknown), ..HostObservation::default() };
            verdict.observation.insert(name, seen);
        }
    }
    if !trace.is_complete() && verdict.observation.unknown().next().is_none() {
        verdict.observation.failure = Some(check.interruption("check").1);
    }
    verdict
}

struct HostJudge<'a> {
    check: &'a FinishedRun,
    policy: &'a Policy,
    applied: Option<&'a AppliedHost>,
    baseline: Option<&'a Baseline>,
    seen: HostObservation,
    blind_spots: BTreeSet<BlindSpot>,
}

impl<'a> HostJudge<'a> {
    fn new(check: &'a FinishedRun, policy: &'a Policy, applied: Option<&'a AppliedHost>) -> Self {
        HostJudge {
            check,
            policy,
            applied,
            baseline: applied.and_then(|host| host.baseline.as_ref()),
            seen: HostObservation::default(),
            blind_spots: BTreeSet::new(),
        }
    }

    fn judge(
        mut self,
        host: &HostTrace,
        ending: HostEnding,
    ) -> (HostObservation, BTreeSet<BlindSpot>) {
        self.judge_ending(host, ending);
        for signal in signals(&self.check.trace, host, ending) {
            self.judge_signal(&signal);
        }
        self.seen.findings.dedup();
        match self.applied {
            Some(applied) => self.judge_watched_paths(host, applied),
            None => self.add(Finding::new_machine("the playbook has not run here yet")),
        }
        (self.seen, self.blind_spots)
    }

    fn judge_ending(&mut self, host: &HostTrace, ending: HostEnding) {
        match ending {
            HostEnding::Finished => {}
            HostEnding::Stopped(outcome) => match StopCause::of(outcome, host.answered()) {
                // Its signal makes this a finding.
                StopCause::TaskFailure if self.check.trace.is_complete() => {}
                cause => self.cannot_tell(cause.explain(outcome, &self.check.mask)),
            },
            HostEnding::CutShort => self.seen.unknown = Some(not_reached(self.baseline)),
            HostEnding::Interrupted => self.cannot_tell(self.check.interruption("check").1),
        }
    }

    fn judge_signal(&mut self, signal: &Signal) {
        let mask = &self.check.mask;
        let outcome = signal.outcome;
        let is_habit =
            self.baseline.is_some_and(|baseline| baseline.marks.contains(&signal.mark()));
        match signal.kind {
            SignalKind::Changed => {
                // A mark covers only what is on the host, so it would hide a rotated secret.
                let has_new_secret =
                    || signal.contents().any(|(old, new)| mask.is_new_in(old, new));
                if !is_habit || has_new_secret() {
                    let disclosure = Disclosure { mask, content: self.policy.diff };
                    self.seen.findings.extend(Finding::changes(outcome, signal.item, disclosure));
                }
            }
            _ if is_habit => {}
            SignalKind::Skipped if self.baseline.is_some() => self.add(Finding::would_run(outcome)),
            SignalKind::Skipped => self.list(BlindSpotReason::Skipped, signal),
            SignalKind::Failed => self.list(BlindSpotReason::FailsInCheck, signal),
            SignalKind::Fatal if self.seen.unknown.is_none() => {
                self.add(Finding::stop(outcome, mask))
            }
            SignalKind::Fatal => {}
            SignalKind::Unreachable => {
                self.cannot_tell(StopCause::of(outcome, true).explain(outcome, mask));
            }
            SignalKind::Handler => self.add(Finding::consequence(outcome)),
            SignalKind::BlindSpot(reason) => self.list(reason, signal),
        }
    }

    fn judge_watched_paths(&mut self, host: &HostTrace, applied: &AppliedHost) {
        let mask = &self.check.mask;
        let paths = &self.policy.watch;
        if let Some(now) = watch::listings(host, paths, mask) {
            self.seen.findings.extend(watch::findings(&applied.watched, &now, mask));
        } else if paths.iter().any(|path| applied.watched.contains_key(path)) {
            self.cannot_tell("its watched paths could not be listed".to_owned());
        }
    }

    fn add(&mut self, finding: Finding) {
        self.seen.findings.push(finding);
    }

    fn list(&mut self, reason: BlindSpotReason, signal: &Signal) {
        self.blind_spots.insert(BlindSpot { reason, task: signal.outcome.label.clone() });
    }

    /// The first reason stands, since the later ones follow from it.
    fn cannot_tell(&mut self, why: String) {
        self.seen.unknown.get_or_insert(Unknown { why, since_apply: false });
    }
}

fn not_reached(baseline: Option<&Baseline>) -> Unknown {
    let since_apply = baseline.is_some_and(|baseline| baseline.check_is_cut_short);
    Unknown { why: NOT_REACHED.to_owned(), since_apply }
}
