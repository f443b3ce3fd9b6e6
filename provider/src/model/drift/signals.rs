//! A signal is anything in a check of one host that is not a plain "ok".
//!
//! The same signal can be drift or a habit of the playbook. Its mark tells which: the marks seen
//! straight after an apply are the baseline.

use std::collections::BTreeSet;

use super::blind_spots::BlindSpotReason;
use super::findings::changed_attributes;
use crate::model::run::endings::HostEnding;
use crate::model::run::event::{Diff, ItemResult, Task, TaskStatus};
use crate::model::run::modules::lookup_has_effects;
use crate::model::run::trace::{HostTrace, TaskOutcome, Trace};
use crate::model::support::digest::digest;
use crate::model::support::names::Digest;

pub struct Signal<'a> {
    pub kind: SignalKind,
    pub outcome: &'a TaskOutcome,
    pub item: &'a ItemResult,
    /// The position of `item` in its loop.
    position: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalKind {
    Changed,
    /// Check mode cannot run the task.
    Skipped,
    /// The task failed, and the play went on.
    Failed,
    /// The task failed, and the play did not go on.
    Fatal,
    Unreachable,
    Handler,
    /// This is never drift, whatever the baseline.
    BlindSpot(BlindSpotReason),
}

pub fn signals<'a>(trace: &Trace, host: &'a HostTrace, ending: HostEnding<'a>) -> Vec<Signal<'a>> {
    let mut signals = Vec::new();
    // These hold a made-up result, because the task that registers them was skipped.
    let mut unreliable_vars = BTreeSet::new();
    for outcome in &host.outcomes {
        let task = &*outcome.task;
        let is_fatal = matches!(ending, HostEnding::Stopped(stop) if std::ptr::eq(stop, outcome));
        let mut result_is_made_up = false;
        for (position, item) in outcome.items.iter().enumerate() {
            let mut add = |kind| signals.push(Signal { kind, outcome, item, position });
            let kind = match item.status {
                TaskStatus::Failed if is_fatal => Some(SignalKind::Fatal),
                _ => kind_of(outcome, item, &unreliable_vars),
            };
            if let Some(kind) = kind {
                result_is_made_up |= kind.makes_up_a_result();
                add(kind);
            }
            if item.for_real && item.status != TaskStatus::Skipped && !task.is_local() {
                add(SignalKind::BlindSpot(BlindSpotReason::RunsForReal));
            }
            if position == 0 && has_lookup_with_effects(trace, task) {
                add(SignalKind::BlindSpot(BlindSpotReason::LookupRunsForReal));
            }
        }
        for variable in &task.registers {
            if result_is_made_up {
                unreliable_vars.insert(variable.as_str());
            } else {
                unreliable_vars.remove(variable.as_str());
            }
        }
    }
    signals
}

impl Signal<'_> {
    /// For a change the mark covers what is on the host, and not what the task wants there. So a
    /// file that holds a timestamp keeps its mark until someone edits it.
    pub fn mark(&self) -> Digest {
        let tag = match self.kind {
            SignalKind::Changed => "changed",
            SignalKind::Skipped => "skipped",
            SignalKind::Failed => "failed",
            SignalKind::Fatal => "fatal",
            SignalKind::Unreachable => "unreachable",
            SignalKind::Handler | SignalKind::BlindSpot(_) => "",
        };
        let mut parts =
            vec![tag.to_owned(), self.outcome.key.to_string(), self.position.to_string()];
        for diff in &self.item.diffs {
            match diff {
                Diff::Content { digest, .. } | Diff::Opaque { digest: Some(digest), .. } => {
                    parts.push(digest.to_string());
                }
                Diff::Attributes { before, after, .. } => {
                    for (name, on_host, _) in changed_attributes(before, after) {
                        parts.push(format!("{name}={}", on_host.map_or("", String::as_str)));
                    }
                }
                Diff::Opaque { digest: None, .. } | Diff::Prepared { .. } => {}
            }
        }
        digest(parts)
    }

    /// The text of each file that would change, before and after.
    pub fn contents(&self) -> impl Iterator<Item = (&str, &str)> {
        self.item.diffs.iter().filter_map(|diff| match diff {
            Diff::Content { before, after, .. } => Some((before.as_str(), after.as_str())),
            _ => None,
        })
    }
}

impl SignalKind {
    fn makes_up_a_result(self) -> bool {
        use BlindSpotReason::{AvoidsCheckMode, DependsOnSkipped};
        matches!(
            self,
            SignalKind::Skipped | SignalKind::BlindSpot(AvoidsCheckMode | DependsOnSkipped)
        )
    }
}

fn kind_of(
    outcome: &TaskOutcome,
    item: &ItemResult,
    unreliable_vars: &BTreeSet<&str>,
) -> Option<SignalKind> {
    let task = &outcome.task;
    match item.status {
        TaskStatus::Unreachable => Some(SignalKind::Unreachable),
        TaskStatus::Failed => Some(SignalKind::Failed),
        TaskStatus::Skipped if skipped_by_condition(outcome, item) => {
            unreliable_condition(task, unreliable_vars).map(SignalKind::BlindSpot)
        }
        _ if task.handler => Some(SignalKind::Handler),
        TaskStatus::Skipped if !task.was_already_done(item) => Some(SignalKind::Skipped),
        TaskStatus::Changed if !task.is_housekeeping() => Some(SignalKind::Changed),
        TaskStatus::Skipped | TaskStatus::Changed | TaskStatus::Ok => None,
    }
}

fn skipped_by_condition(outcome: &TaskOutcome, item: &ItemResult) -> bool {
    item.by_condition
        || outcome.task.module() == "meta"
        || (item.censored && !outcome.condition_held)
}

fn unreliable_condition(task: &Task, unreliable_vars: &BTreeSet<&str>) -> Option<BlindSpotReason> {
    // Nothing is missed when such a task does not run.
    if task.handler || matches!(task.module(), "debug" | "meta" | "pause") {
        None
    } else if task.condition_names("ansible_check_mode") {
        Some(BlindSpotReason::AvoidsCheckMode)
    } else if unreliable_vars.iter().any(|variable| task.condition_names(variable)) {
        Some(BlindSpotReason::DependsOnSkipped)
    } else {
        None
    }
}

fn has_lookup_with_effects(trace: &Trace, task: &Task) -> bool {
    trace.lookups.get(&task.id).into_iter().flatten().any(|name| lookup_has_effects(name))
}
