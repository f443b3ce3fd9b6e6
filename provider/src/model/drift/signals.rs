//! A signal is anything in a check of one host that is not a plain "ok".
//!
//! A signal is known by its *marks*, which are digests of it. The baseline has the marks that were
//! seen straight after an apply, and a signal with none of those is new.

use std::collections::HashMap;

use super::findings::changed_attributes;
use crate::model::config::Policy;
use crate::model::graph::{BlindSpot, BlindSpotReason, HostCoverage};
use crate::model::run::modules::lookup_has_effects;
use crate::model::run::{
    Diff, HostEnding, HostTrace, ItemResult, Task, TaskOutcome, TaskStatus, Trace,
};
use crate::model::support::{Digest, digest};

pub struct Signal<'a> {
    pub kind: SignalKind,
    pub outcome: &'a TaskOutcome,
    pub item: &'a ItemResult,
    /// The position of `item` in its loop.
    position: usize,
    /// How many items before it gave the same signal. A loop's order can differ from run to run.
    pub(super) repetition: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalKind {
    Changed,
    /// Check mode cannot run the task.
    Skipped,
    /// A command would run, and its `changed_when` makes nothing of that for want of its output.
    WouldRun,
    /// The task failed, and the play went on.
    Failed,
    /// The task failed, and the play did not go on.
    Fatal,
    Unreachable,
    Handler,
    /// The task is listed as a blind spot, and is never drift.
    BlindSpot(BlindSpotReason),
}

pub fn signals<'a>(trace: &Trace, host: &'a HostTrace, ending: HostEnding<'a>) -> Vec<Signal<'a>> {
    let mut signals = Vec::new();
    for outcome in &host.outcomes {
        let task = &*outcome.task;
        let is_fatal = matches!(ending, HostEnding::Stopped(stop) if std::ptr::eq(stop, outcome));
        let mut repetitions = HashMap::new();
        for (position, item) in outcome.items.iter().enumerate() {
            let mut kinds = Vec::from_iter(match item.status {
                TaskStatus::Failed if is_fatal => Some(SignalKind::Fatal),
                _ => kind_of(outcome, item),
            });
            if item.for_real
                && item.status != TaskStatus::Skipped
                && !task.is_local()
                && !task.probe
            {
                kinds.push(SignalKind::BlindSpot(BlindSpotReason::RunsForReal));
            }
            if position == 0 {
                kinds.extend(hidden_change(outcome));
                if has_lookup_with_effects(trace, task) {
                    kinds.push(SignalKind::BlindSpot(BlindSpotReason::LookupRunsForReal));
                }
            }
            for kind in kinds {
                let count = repetitions.entry((kind.tag(), &item.path)).or_insert(0);
                signals.push(Signal { kind, outcome, item, position, repetition: *count });
                *count += 1;
            }
        }
    }
    signals
}

impl Signal<'_> {
    /// Returns the marks, any one of which puts the signal in a baseline. `salt` keeps a guessable
    /// line of a file from being found out from state.
    ///
    /// The marks of a change cover what is on the host, and not what the task wants, so a file with
    /// a timestamp keeps its marks until someone edits it. The second mark covers only the lines
    /// that the task would replace, since another playbook may keep another part of the same file.
    pub fn marks(&self, salt: &str) -> Vec<Digest> {
        let path = self.item.path.as_deref().unwrap_or_default();
        let start = [salt, self.kind.tag(), &self.outcome.key, path, &self.repetition.to_string()];
        let mark = |rest: Vec<String>| digest(start.map(String::from).into_iter().chain(rest));

        let differences =
            self.item.differences.iter().map(|field| format!("{}={}", field.name, field.observed));
        let on_the_host = what_is_on_the_host(self.item).into_iter().chain(differences);
        let mut marks = vec![mark(on_the_host.collect())];
        if self.contents().next().is_some() {
            marks.push(mark(what_would_be_replaced(self.item)));
        }
        marks
    }

    /// Returns a mark for the name of a loop's item that has no path. It excuses no signal, and only
    /// tells which item of the loop an earlier signal came from.
    pub(super) fn mark_of_name(&self, salt: &str) -> Option<Digest> {
        let name = self.item.guard.as_ref().or(self.item.object.as_ref())?;
        let is_ambiguous = self.outcome.items.len() > 1 && self.item.path.is_none();
        is_ambiguous.then(|| digest([salt, self.kind.tag(), &self.outcome.key, "item", name]))
    }

    /// Returns the mark of this signal in the form of private state 1.
    pub(super) fn unsalted_mark(&self) -> Digest {
        let start = [self.kind.tag(), &self.outcome.key, &self.position.to_string()];
        digest(start.map(String::from).into_iter().chain(what_is_on_the_host(self.item)))
    }

    /// Returns the text of each file that would change, before and after.
    pub fn contents(&self) -> impl Iterator<Item = (&str, &str)> {
        self.item.diffs.iter().filter_map(|diff| match diff {
            Diff::Content { before, after, .. } => Some((before.as_str(), after.as_str())),
            _ => None,
        })
    }

    pub fn blind_spot(&self, reason: BlindSpotReason, coverage: &HostCoverage) -> BlindSpot {
        let mut blind_spot = BlindSpot::new(reason, &self.outcome.label);
        if matches!(reason, BlindSpotReason::Skipped | BlindSpotReason::RunsForReal) {
            blind_spot.offer = coverage.offers.for_task(&self.outcome.task);
        }
        blind_spot.with_cause(coverage.cause_of(self.outcome))
    }

    /// Tells whether a rule of `ignore_drift` covers this change, in whole or in part.
    pub fn is_ignored(&self, host: &str, policy: &Policy) -> bool {
        let of_diffs = self.item.diffs.iter().filter_map(Diff::path);
        let mut paths = of_diffs.map(Some).chain([self.item.path.as_deref()]);
        let is_covered = |path| {
            policy.ignore_drift.iter().any(|rule| rule.matches(host, &self.outcome.label, path))
        };
        self.kind == SignalKind::Changed && paths.any(is_covered)
    }

    pub fn with_kind(&self, kind: SignalKind) -> Signal<'_> {
        Signal { kind, ..*self }
    }
}

impl SignalKind {
    /// Stored marks are digests of these words, so the words must not change.
    fn tag(self) -> &'static str {
        match self {
            SignalKind::Changed => "changed",
            SignalKind::Skipped => "skipped",
            SignalKind::WouldRun => "would run",
            SignalKind::Failed => "failed",
            SignalKind::Fatal => "fatal",
            SignalKind::Unreachable => "unreachable",
            SignalKind::Handler | SignalKind::BlindSpot(_) => "",
        }
    }
}

/// Stored marks are digests of these texts, so their form must not change.
fn what_is_on_the_host(item: &ItemResult) -> Vec<String> {
    item.diffs.iter().flat_map(observed_parts).collect()
}

fn what_would_be_replaced(item: &ItemResult) -> Vec<String> {
    let parts = |diff: &Diff| {
        let Diff::Content { before, after, .. } = diff else { return observed_parts(diff) };
        let mut before: Vec<_> = before.split_inclusive('\n').collect();
        let mut after: Vec<_> = after.split_inclusive('\n').collect();
        while before.last().is_some() && before.last() == after.last() {
            before.pop();
            after.pop();
        }
        let equal = before.iter().zip(&after).take_while(|(old, new)| old == new).count();
        // The number of new lines tells a line that someone removed.
        vec![before[equal..].concat(), (after.len() - equal).to_string()]
    };
    item.diffs.iter().flat_map(parts).collect()
}

fn observed_parts(diff: &Diff) -> Vec<String> {
    match diff {
        Diff::Content { digest, .. } | Diff::Opaque { digest: Some(digest), .. } => {
            vec![digest.to_string()]
        }
        Diff::Attributes { before, after, .. } => changed_attributes(before, after)
            .map(|(name, on_host, _)| format!("{name}={}", on_host.map_or("", String::as_str)))
            .collect(),
        Diff::Opaque { digest: None, .. } | Diff::Prepared { .. } => Vec::new(),
    }
}

fn kind_of(outcome: &TaskOutcome, item: &ItemResult) -> Option<SignalKind> {
    let task = &outcome.task;
    match item.status {
        TaskStatus::Unreachable => Some(SignalKind::Unreachable),
        TaskStatus::Failed => Some(SignalKind::Failed),
        TaskStatus::Skipped if outcome.skipped_by_condition(item) => None,
        _ if task.handler => Some(SignalKind::Handler),
        TaskStatus::Skipped if !task.was_already_done(item) => Some(SignalKind::Skipped),
        TaskStatus::Changed if !task.is_housekeeping() => Some(SignalKind::Changed),
        TaskStatus::Skipped | TaskStatus::Changed | TaskStatus::Ok => None,
    }
}

/// Returns the signal of a task whose `changed_when` hides that its module would change something.
fn hidden_change(outcome: &TaskOutcome) -> Option<SignalKind> {
    let task = &outcome.task;
    let is_hidden = outcome.status == TaskStatus::Ok && outcome.only_pretended();
    if !is_hidden || task.handler || task.is_local() || task.is_housekeeping() {
        None
    } else if task.runs_a_command() {
        Some(SignalKind::WouldRun)
    } else {
        Some(SignalKind::BlindSpot(BlindSpotReason::HidesChange))
    }
}

fn has_lookup_with_effects(trace: &Trace, task: &Task) -> bool {
    trace.lookups.get(&task.id).into_iter().flatten().any(|name| lookup_has_effects(name))
}
