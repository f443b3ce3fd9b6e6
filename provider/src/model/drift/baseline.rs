//! Learns, from the check that follows an apply, what the playbook reports on a host that is right.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::blind_spots::{BlindSpot, BlindSpotReason};
use super::signals::{Signal, SignalKind, signals};
use crate::model::config::{Policy, Reaction};
use crate::model::hosts::scope::Scope;
use crate::model::run::causes::StopCause;
use crate::model::run::endings::HostEnding;
use crate::model::run::event::{Listing, TaskStatus};
use crate::model::run::finished::FinishedRun;
use crate::model::run::outcome::ApplyOutcome;
use crate::model::run::trace::{HostTrace, TaskOutcome, Trace};
use crate::model::state::private::PrivateState;
use crate::model::support::names::{Digest, HostName};
use crate::model::support::problem::Problem;
use crate::model::support::text::list;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Baseline {
    /// The marks of the signals that are habits of the playbook. See [`Signal::mark`].
    pub marks: BTreeSet<Digest>,
    /// No check gets through this host, so applying again would not help.
    #[serde(rename = "out_of_reach")]
    pub check_is_cut_short: bool,
}

#[derive(Debug, Default)]
pub struct LearnedBaselines {
    /// A host that the check could not look at has no entry.
    pub baselines: BTreeMap<HostName, Baseline>,
    pub blind_spots: BTreeSet<BlindSpot>,
}

/// With `on_drift = "ignore"` nothing is ever judged, so no check follows an apply.
pub fn is_needed(apply: &ApplyOutcome, policy: &Policy) -> bool {
    apply.succeeded() && policy.on_drift != Reaction::Ignore
}

pub fn learn(apply: &Trace, check: &Trace, scope: &Scope) -> LearnedBaselines {
    let mut learned = LearnedBaselines::default();
    if !check.is_complete() {
        return learned;
    }
    let nothing = HostTrace::default();
    // An example is a host that `add_host` adds only outside check mode.
    let only_applied = apply.hosts.keys().filter(|name| !check.hosts.contains_key(*name));
    let only_applied = only_applied.map(|name| (name, &nothing, HostEnding::CutShort));
    let any_was_lost = check.endings().any(|(_, _, ending)| was_lost(ending));

    for (name, checked, ending) in check.endings().chain(only_applied) {
        let cut_short = matches!(ending, HostEnding::CutShort);
        // A connection that failed this once is no habit of the playbook.
        if !scope.includes(name) || was_lost(ending) || (cut_short && any_was_lost) {
            continue;
        }
        let applied = apply.hosts.get(name).unwrap_or(&nothing);
        let marks = learned.add_habits(applied, &signals(check, checked, ending));
        if !matches!(ending, HostEnding::Finished) {
            for outcome in not_reached(applied, checked) {
                learned.add_blind_spot(BlindSpotReason::NotReached, &outcome.label);
            }
        }
        for (path, listing) in checked.watched.iter().flatten().flatten() {
            if let Listing::Error(_) = listing {
                learned.add_blind_spot(BlindSpotReason::WatchFailed, &format!("watch: {path}"));
            }
        }
        learned.baselines.insert(name.clone(), Baseline { marks, check_is_cut_short: cut_short });
    }

    // A `meta` task has no result, so one that ends the check early gives no signal.
    for task in check.tasks() {
        let ends_early_in_check = task.ends_play && task.condition_names("ansible_check_mode");
        if ends_early_in_check {
            learned.add_blind_spot(BlindSpotReason::AvoidsCheckMode, &task.label());
        }
    }
    learned
}

/// The warning for hosts that were applied to and got no baseline, if there are any.
pub fn warn_if_missing(
    apply: &Trace,
    check: Option<&FinishedRun>,
    private: &PrivateState,
) -> Option<Problem> {
    let lacks_one =
        |name: &&HostName| private.hosts.get(*name).is_some_and(|host| host.baseline.is_none());
    let hosts: Vec<_> = apply.hosts.keys().filter(lacks_one).collect();
    if hosts.is_empty() {
        return None;
    }
    let why = match check {
        Some(check) if !check.trace.is_complete() => check.interruption("check").1,
        _ => "It could not look at them.".to_owned(),
    };
    let summary = format!("The check after the apply did not finish on {}", list(hosts));
    let detail = format!(
        "{why}\n\nThe playbook was applied. Until a later apply's check gets through, tasks that \
         always report a change show as drift there."
    );
    Some(Problem::new(summary, detail))
}

impl LearnedBaselines {
    /// Lists the blind spots among one host's signals, and returns the marks of its habits.
    fn add_habits(&mut self, applied: &HostTrace, signals: &[Signal]) -> BTreeSet<Digest> {
        let failed = applied.outcomes.iter().filter(|it| it.status == TaskStatus::Failed);
        let failed_in_apply: BTreeSet<_> = failed.map(|outcome| &outcome.key).collect();
        let mut marks = BTreeSet::new();
        for signal in signals {
            let reason = match signal.kind {
                SignalKind::Handler => continue,
                SignalKind::BlindSpot(reason) => {
                    self.add_blind_spot(reason, &signal.outcome.label);
                    continue;
                }
                // It is listed already, as a task that really runs.
                SignalKind::Changed if signal.item.for_real => None,
                SignalKind::Changed if signal.contents().next().is_some() => {
                    Some(BlindSpotReason::NeverSettlesFile)
                }
                SignalKind::Changed => Some(BlindSpotReason::NeverSettles),
                SignalKind::Skipped => Some(BlindSpotReason::Skipped),
                SignalKind::Failed if failed_in_apply.contains(&signal.outcome.key) => None,
                SignalKind::Failed | SignalKind::Fatal => Some(BlindSpotReason::FailsInCheck),
                SignalKind::Unreachable => Some(BlindSpotReason::Unreachable),
            };
            if let Some(reason) = reason {
                self.add_blind_spot(reason, &signal.outcome.label);
            }
            marks.insert(signal.mark());
        }
        marks
    }

    fn add_blind_spot(&mut self, reason: BlindSpotReason, task: &str) {
        self.blind_spots.insert(BlindSpot { reason, task: task.to_owned() });
    }
}

/// Whether it was the way to the host that failed, and not a task.
fn was_lost(ending: HostEnding) -> bool {
    matches!(ending, HostEnding::Stopped(stop) if !StopCause::of(stop, false).is_the_playbooks())
}

/// The tasks that ran in the apply after the one at which the check stopped.
fn not_reached<'a>(applied: &'a HostTrace, checked: &HostTrace) -> Vec<&'a TaskOutcome> {
    let seen: BTreeSet<_> = checked.outcomes.iter().map(|outcome| &outcome.key).collect();
    let fatal = checked.outcomes.iter().rfind(|it| it.status == TaskStatus::Failed && !it.ignored);
    let stop = fatal.and_then(|fatal| applied.outcomes.iter().position(|it| it.key == fatal.key));
    let later = applied.outcomes.iter().skip(stop.unwrap_or(0));
    later
        .filter(|outcome| !seen.contains(&outcome.key) && outcome.status != TaskStatus::Skipped)
        .filter(|outcome| !outcome.task.handler && !outcome.task.is_local())
        .collect()
}
