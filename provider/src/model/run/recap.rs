//! What a repair changed, and on which hosts.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

use super::event::{ItemResult, TaskStatus};
use super::finished::FinishedRun;
use super::trace::TaskOutcome;
use crate::model::hosts::scope::Scope;
use crate::model::support::mask::{Mask, Masked};
use crate::model::support::names::HostName;
use crate::model::support::problem::Problem;
use crate::model::support::text::{first_lines, indent, list};

const MOST_LINES_PER_HOST: usize = 20;
const MOST_LINES: usize = 60;

/// One thing that a task changed.
pub struct Change {
    /// The task's label.
    pub task: String,
    /// This is the real path, which is for decisions and is never shown.
    pub path: Option<String>,
    pub is_handler: bool,
    title: String,
    /// Its path, or else its name.
    object: Option<Masked>,
}

/// A host on which nothing changed has no entry.
pub fn changes(apply: &FinishedRun) -> BTreeMap<&HostName, Vec<Change>> {
    let mut by_host = BTreeMap::<_, Vec<_>>::new();
    for (name, host) in &apply.trace.hosts {
        for outcome in host.outcomes.iter().filter(|it| !it.task.is_housekeeping()) {
            for item in outcome.items.iter().filter(|item| item.status == TaskStatus::Changed) {
                by_host.entry(name).or_default().push(Change::new(outcome, item, &apply.mask));
            }
        }
    }
    by_host
}

/// A provider has no other way than a warning to say something at the end of an apply.
pub fn recap(changes: &BTreeMap<&HostName, Vec<Change>>, playbook: &str, scope: &Scope) -> Problem {
    let mut recap = recap_of_changes(changes, playbook);
    if !scope.except.is_empty() {
        recap.detail += &format!("\n\nIt left out {}.", list(&scope.except));
    }
    recap
}

fn recap_of_changes(changes: &BTreeMap<&HostName, Vec<Change>>, playbook: &str) -> Problem {
    if changes.is_empty() {
        return Problem::new(format!("{playbook} changed nothing"), "It ran to its end.");
    }
    let lines =
        changes.iter().map(|(name, it)| (*name, it.iter().map(Change::to_string).collect()));
    let summary = format!("{playbook} repaired {}", list(changes.keys()));
    Problem::new(summary, describe_by_host(lines.collect()))
}

/// Hosts with the same lines are shown together.
pub fn describe_by_host(lines: BTreeMap<&HostName, Vec<String>>) -> String {
    let mut hosts_by_text = BTreeMap::<String, Vec<_>>::new();
    for (host, lines) in lines {
        let text = first_lines(lines.iter().unique(), MOST_LINES_PER_HOST);
        hosts_by_text.entry(text).or_default().push(host);
    }
    let block = |(text, hosts): (&String, _)| format!("{}:\n{}", list(hosts), indent(text, "  "));
    first_lines(hosts_by_text.iter().map(block).sorted().join("\n").lines(), MOST_LINES)
}

impl Change {
    fn new(outcome: &TaskOutcome, item: &ItemResult, mask: &Mask) -> Change {
        let object = item.path.as_ref().or(item.wanted.get("name"));
        Change {
            task: outcome.label.clone(),
            is_handler: outcome.task.handler,
            title: outcome.title_of(item, mask).unwrap_or(outcome.label.clone()),
            object: object.map(|object| mask.text(object)),
            path: item.path.clone(),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if self.is_handler { "Handler: " } else { "" };
        write!(out, "{prefix}{}", self.title)?;
        match &self.object {
            Some(object) => write!(out, " ({})", object.printable()),
            None => Ok(()),
        }
    }
}
