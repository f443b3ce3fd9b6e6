//! Everything in a check of one host that is not a plain "ok".
//!
//! The same sign can be drift or a habit of the playbook. Its mark tells which: the marks seen
//! straight after an apply are the baseline.

use std::collections::BTreeSet;

use crate::model::drift::blind_spots::BlindSpotReason;
use crate::model::drift::findings::changed_attributes;
use crate::model::run::event::{Diff, ItemResult, Task, TaskStatus};
use crate::model::run::trace::{HostEnding, HostTrace, TaskOutcome, Trace};
use crate::model::support::digest::digest;
use crate::model::support::names::Digest;

pub struct Signal<'a> {
    pub kind: SignalKind,
    pub outcome: &'a TaskOutcome,
    pub step: &'a ItemResult,
    /// The position of `step` in its loop.
    item: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalKind {
    Changed,
    /// Check mode cannot run it.
    Skipped,
    /// The play went on.
    Failed,
    /// The play did not go on.
    Fatal,
    Unreachable,
    Handler,
    /// Never drift, whatever the baseline.
    Blind(BlindSpotReason),
}

pub fn signs<'a>(trace: &Trace, host: &'a HostTrace, ending: HostEnding<'a>) -> Vec<Signal<'a>> {
    let mut signs = Vec::new();
    // Variables that hold a made-up result, because the task that registers them was skipped.
    let mut hollow = BTreeSet::new();
    for outcome in &host.outcomes {
        let task = &*outcome.task;
        let fatal = matches!(ending, HostEnding::Stopped(stop) if std::ptr::eq(stop, outcome));
        let first = signs.len();
        for (item, step) in outcome.steps.iter().enumerate() {
            let kind = match step.status {
                TaskStatus::Unreachable => Some(SignalKind::Unreachable),
                TaskStatus::Failed => {
                    Some(if fatal { SignalKind::Fatal } else { SignalKind::Failed })
                }
                TaskStatus::Skipped if skipped_by_condition(outcome, step) => {
                    blind_condition(task, &hollow).filter(|_| !task.handler).map(SignalKind::Blind)
                }
                _ if task.handler => Some(SignalKind::Handler),
                TaskStatus::Skipped => (!already_done(task, step)).then_some(SignalKind::Skipped),
                TaskStatus::Changed => (!is_housekeeping(task)).then_some(SignalKind::Changed),
                TaskStatus::Ok => None,
            };
            let for_real = step.for_real && step.status != TaskStatus::Skipped && !task.is_local();
            let real = for_real.then_some(SignalKind::Blind(BlindSpotReason::RunsForReal));
            let lookup = (item == 0 && has_lookup_with_effects(trace, task))
                .then_some(SignalKind::Blind(BlindSpotReason::LookupRunsForReal));
            let kinds = [kind, real, lookup].into_iter().flatten();
            signs.extend(kinds.map(|kind| Signal { kind, outcome, step, item }));
        }
        let skipped = |sign: &Signal| {
            matches!(
                sign.kind,
                SignalKind::Skipped
                    | SignalKind::Blind(
                        BlindSpotReason::AvoidsCheckMode | BlindSpotReason::DependsOnSkipped
                    )
            )
        };
        let is_hollow = signs[first..].iter().any(skipped);
        for variable in &task.registers {
            if is_hollow {
                hollow.insert(variable.as_str())
            } else {
                hollow.remove(variable.as_str())
            };
        }
    }
    signs
}

impl Signal<'_> {
    /// For a change it covers what is on the host, and not what the task wants there. So a file
    /// that holds a timestamp keeps its mark until someone edits it.
    pub fn mark(&self) -> Digest {
        let tag = match self.kind {
            SignalKind::Changed => "changed",
            SignalKind::Skipped => "skipped",
            SignalKind::Failed => "failed",
            SignalKind::Fatal => "fatal",
            SignalKind::Unreachable => "unreachable",
            SignalKind::Handler | SignalKind::Blind(_) => "",
        };
        let mut parts = vec![tag.to_owned(), self.outcome.key.to_string(), self.item.to_string()];
        for diff in &self.step.diffs {
            match diff {
                Diff::Content { digest, .. } => parts.push(digest.clone()),
                Diff::Opaque { digest, .. } => parts.extend(digest.clone()),
                Diff::Attributes { before, after, .. } => parts
                    .extend(changed_attributes(before, after).map(|(name, old, _)| {
                        format!("{name}={}", old.map_or("", String::as_str))
                    })),
                Diff::Prepared { .. } => {}
            }
        }
        digest(parts)
    }

    pub fn contents(&self) -> impl Iterator<Item = (&str, &str)> {
        self.step.diffs.iter().filter_map(|diff| match diff {
            Diff::Content { before, after, .. } => Some((before.as_str(), after.as_str())),
            _ => None,
        })
    }
}

fn skipped_by_condition(outcome: &TaskOutcome, step: &ItemResult) -> bool {
    step.by_condition
        || outcome.task.module() == "meta"
        || (step.censored && !outcome.condition_held)
}

fn blind_condition(task: &Task, hollow: &BTreeSet<&str>) -> Option<BlindSpotReason> {
    // Nothing is missed when such a task does not run.
    if matches!(task.module(), "debug" | "meta" | "pause") {
        None
    } else if task.depends_on("ansible_check_mode") {
        Some(BlindSpotReason::AvoidsCheckMode)
    } else {
        hollow
            .iter()
            .any(|variable| task.depends_on(variable))
            .then_some(BlindSpotReason::DependsOnSkipped)
    }
}

/// `script` and `unarchive` call it a skip when `creates` or `removes` is satisfied.
fn already_done(task: &Task, step: &ItemResult) -> bool {
    if step.censored {
        return task.module() == "script" && task.has_argument(&["creates", "removes"]);
    }
    let phrases = ["matching creates option", "matching removes option", "skipped, since"];
    task.is_local() || phrases.iter().any(|phrase| step.message.contains(phrase))
}

/// Changes that say nothing about a host. A package cache turns stale by itself, and later than a
/// baseline could notice.
fn is_housekeeping(task: &Task) -> bool {
    let acts = ["name", "pkg", "package", "deb", "upgrade", "autoremove", "autoclean", "clean"];
    let refreshes = task.has_argument(&["update_cache", "update-cache", "cache_valid_time"]);
    matches!(task.module(), "add_host" | "group_by")
        || (task.manages_packages() && refreshes && !task.has_argument(&acts))
}

fn has_lookup_with_effects(trace: &Trace, task: &Task) -> bool {
    let names = trace.lookups.get(&Some(task.id.clone())).into_iter().flatten();
    names
        .into_iter()
        .any(|name| matches!(name.rsplit('.').next(), Some("pipe" | "lines" | "password")))
}
