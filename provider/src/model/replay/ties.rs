//! Which hosts' checks depend on each other, so that none is replayed unless all are unchanged.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::run::event::{ExitScope, TaskStatus};
use crate::model::run::trace::{TaskOutcome, Trace};
use crate::model::support::names::HostName;

/// These variables list the hosts of the run, which are fewer in a check of some.
const LISTS_OF_HOSTS: [&str; 5] = [
    "ansible_play_hosts",
    "ansible_play_batch",
    "play_hosts",
    "ansible_current_hosts",
    "ansible_failed_hosts",
];

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Ties {
    everyone: Option<Tie>,
    /// Each host that is tied to others has the index of their group.
    group_of: BTreeMap<HostName, usize>,
    /// A group that has joined another stays here with no hosts.
    groups: Vec<Group>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Tie {
    why: String,
    /// Whether one host's tasks get values from another's, and do not just depend on its presence.
    pub carries_values: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Group {
    hosts: Vec<HostName>,
    tie: Tie,
}

impl Ties {
    pub fn of(trace: &Trace) -> Ties {
        let mut ties = Ties::default();
        let reads_groups = trace.outcomes().any(|it| !it.evaluation.other_hosts.groups.is_empty());
        for (name, host) in &trace.hosts {
            for outcome in &host.outcomes {
                let tie = |what: &str, carries_values| Tie {
                    why: format!("task \"{}\" {what}", outcome.label),
                    carries_values,
                };
                for other in outcome.evaluation.other_hosts.values.keys() {
                    ties.join(name, other, || tie("reads `hostvars` of another host", true));
                }
                if let Some((what, carries_values)) = effect_on_everyone(outcome, reads_groups) {
                    ties.tie_everyone(tie(what, carries_values));
                }
            }
            if let Some(exit) = host.exits.iter().find(|exit| exit.scope == ExitScope::Batch) {
                let why = format!("task \"{}\" ends a play", exit.task.label());
                ties.tie_everyone(Tie { why, carries_values: true });
            }
        }
        if let Some(variable) = &trace.call_log.read_of_other_hosts {
            let why = format!("the playbook reads `{variable}`");
            ties.tie_everyone(Tie { why, carries_values: true });
        }
        ties
    }

    pub fn extend(&mut self, more: &Ties) {
        if let Some(tie) = &more.everyone {
            self.tie_everyone(tie.clone());
        }
        for group in &more.groups {
            for pair in group.hosts.windows(2) {
                self.join(&pair[0], &pair[1], || group.tie.clone());
            }
        }
    }

    /// The tie by which `host` gets values from another host, or gives it some.
    pub fn value_tie_of(&self, host: &str) -> Option<&Tie> {
        let everyone = self.everyone.as_ref().filter(|tie| tie.carries_values);
        everyone.or(self.group_of.get(host).map(|index| &self.groups[*index].tie))
    }

    /// Gives a function that tells what ties a host to one of `others`, if anything does.
    pub fn to_any_of<'a>(
        &'a self,
        others: Vec<&HostName>,
    ) -> impl Fn(&str) -> Option<Tie> + use<'a> {
        let groups: BTreeSet<_> = others.into_iter().map(|it| self.group_of.get(it)).collect();
        move |host| {
            let own = self.group_of.get(host).filter(|own| groups.contains(&Some(own)));
            let everyone = self.everyone.as_ref().filter(|_| !groups.is_empty());
            own.map(|index| &self.groups[*index].tie).or(everyone).cloned()
        }
    }

    fn tie_everyone(&mut self, tie: Tie) {
        if self.everyone.as_ref().is_none_or(|known| tie.carries_values && !known.carries_values) {
            self.everyone = Some(tie);
        }
    }

    fn join(&mut self, first: &HostName, second: &HostName, tie: impl Fn() -> Tie) {
        let [first, second] = [first, second].map(|host| match self.group_of.get(host) {
            Some(index) => *index,
            None => {
                self.group_of.insert(host.clone(), self.groups.len());
                self.groups.push(Group { hosts: vec![host.clone()], tie: tie() });
                self.groups.len() - 1
            }
        });
        if first == second {
            return;
        }
        let is_first_larger = self.groups[first].hosts.len() >= self.groups[second].hosts.len();
        let (larger, smaller) = if is_first_larger { (first, second) } else { (second, first) };
        let moved = std::mem::take(&mut self.groups[smaller].hosts);
        self.group_of.extend(moved.iter().map(|host| (host.clone(), larger)));
        self.groups[larger].hosts.extend(moved);
    }
}

impl std::fmt::Display for Tie {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.why)
    }
}

/// What the task does that concerns every host, and whether that passes values between them.
fn effect_on_everyone(outcome: &TaskOutcome, reads_groups: bool) -> Option<(&'static str, bool)> {
    let TaskOutcome { task, evaluation, status, .. } = outcome;
    let lists_hosts = |name: &String| LISTS_OF_HOSTS.iter().any(|list| name.starts_with(list));
    if evaluation.reads.iter().any(lists_hosts) {
        return Some(("reads the list of its play's hosts", false));
    }
    if *status == TaskStatus::Skipped {
        return None;
    }
    if task.module() == "add_host" || (task.changes_inventory() && reads_groups) {
        return Some(("changes the inventory", true));
    }
    let sets_variables = !task.registers.is_empty() || !evaluation.facts.is_empty();
    // Whichever host runs one of these, the others notice only if it fails.
    let only_looks = matches!(task.module(), "assert" | "debug") && *status == TaskStatus::Ok;
    (evaluation.shared && (sets_variables || !only_looks))
        .then_some(("runs once for several hosts", sets_variables))
}
