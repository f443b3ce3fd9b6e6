//! Lists what a repair changed, and on which hosts.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use itertools::Itertools;

use super::event::{ItemResult, Task, TaskStatus};
use super::finished::FinishedRun;
use super::trace::TaskOutcome;
use crate::model::hosts::Scope;
use crate::model::support::{HostName, Mask, Masked, Problem, first_lines, indent, list};

const MOST_LINES_PER_HOST: usize = 20;
const MOST_LINES: usize = 60;

/// One thing that a task changed.
pub struct AppliedChange {
    pub task: Arc<Task>,
    pub label: String,
    /// The unmasked path, which is for decisions and is never shown.
    pub path: Option<String>,
    /// A command has run, and its `changed_when` reports no change.
    is_hidden: bool,
    title: String,
    /// The path of the changed thing, or else its name.
    object: Option<Masked>,
}

/// Returns the changes of `apply` by host. A host on which nothing changed has no entry.
pub fn changes(apply: &FinishedRun) -> BTreeMap<&HostName, Vec<AppliedChange>> {
    let mut by_host = BTreeMap::<_, Vec<_>>::new();
    for (name, host) in &apply.trace.hosts {
        for outcome in host.outcomes.iter().filter(|outcome| !outcome.task.is_housekeeping()) {
            let task = &outcome.task;
            let hides = task.runs_a_command() && !task.vouched && outcome.evaluation.module_changed;
            let has_acted = |item: &&ItemResult| {
                item.status == TaskStatus::Changed || (hides && outcome.status == TaskStatus::Ok)
            };
            for item in outcome.items.iter().filter(has_acted) {
                let change = AppliedChange::new(outcome, item, &apply.mask);
                by_host.entry(name).or_default().push(change);
            }
        }
    }
    by_host
}

/// Returns the summary of a repair. It is a warning, since a provider has no other way to say
/// something at the end of an apply.
pub fn recap(repair: &FinishedRun, playbook: &str, scope: &Scope) -> Problem {
    let mut changes = changes(repair);
    changes.values_mut().for_each(|changes| changes.retain(|change| !change.is_hidden));
    changes.retain(|_, changes| !changes.is_empty());
    let mut recap = if changes.is_empty() {
        Problem::new(format!("{playbook} changed nothing"), "It ran to its end.")
    } else {
        let lines = |changes: &[AppliedChange]| changes.iter().map(ToString::to_string).collect();
        let by_host = changes.iter().map(|(name, changes)| (*name, lines(changes))).collect();
        let summary = format!("{playbook} repaired {}", list(changes.keys()));
        Problem::new(summary, describe_by_host(by_host))
    };
    if !scope.except.is_empty() {
        recap.detail += &format!("\n\nIt left out {}.", list(&scope.except));
    }
    recap
}

/// Lists `lines` under their hosts. Hosts with the same lines are shown together.
pub fn describe_by_host(lines: BTreeMap<&HostName, Vec<String>>) -> String {
    let mut hosts_by_text = BTreeMap::<String, Vec<_>>::new();
    for (host, lines) in lines {
        let text = first_lines(lines.iter().unique(), MOST_LINES_PER_HOST);
        hosts_by_text.entry(text).or_default().push(host);
    }
    let block = |(text, hosts): (&String, _)| format!("{}:\n{}", list(hosts), indent(text, "  "));
    first_lines(hosts_by_text.iter().map(block).sorted().join("\n").lines(), MOST_LINES)
}

impl AppliedChange {
    fn new(outcome: &TaskOutcome, item: &ItemResult, mask: &Mask) -> AppliedChange {
        let object = item.path.as_ref().or(item.wanted.get("name"));
        AppliedChange {
            task: outcome.task.clone(),
            label: outcome.label.clone(),
            is_hidden: item.status != TaskStatus::Changed,
            title: outcome.title_of(item, mask).unwrap_or(outcome.label.clone()),
            object: object.map(|object| mask.text(object)),
            path: item.path.clone(),
        }
    }
}

impl fmt::Display for AppliedChange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if self.task.handler { "Handler: " } else { "" };
        write!(out, "{prefix}{}", self.title)?;
        match &self.object {
            Some(object) => write!(out, " ({})", object.printable()),
            None => Ok(()),
        }
    }
}
