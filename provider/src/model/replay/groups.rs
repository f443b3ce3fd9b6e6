//! Groups the hosts whose checks depend on each other. None is replayed unless all are unchanged.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::graph::{HostLink, Step, TaskGraph};
use crate::model::run::TaskStatus;
use crate::model::support::HostName;

const READS_HOSTVARS: &str = "reads `hostvars` of another host";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ReplayGroups {
    /// Why all hosts depend on each other, if they do.
    everyone: Option<String>,
    /// For each host that passes values to or from another, the index of their group.
    group_of: BTreeMap<HostName, usize>,
    /// The hosts of each group, and the reason for it. A group that has joined another is empty.
    groups: Vec<(Vec<HostName>, String)>,
}

impl ReplayGroups {
    pub fn of(graph: &TaskGraph) -> ReplayGroups {
        let mut groups = ReplayGroups::default();
        let reads_groups = reads_groups(graph);
        // The reason that is given must not depend on which host was faster.
        for step in graph.steps.iter().sorted_by_key(|step| (step.host, step.exit.is_some())) {
            for link in step.host_links() {
                let HostLink::Values(values) = link else { continue };
                for other in values.keys() {
                    groups.join(step.host, other, || why(step, READS_HOSTVARS));
                }
            }
            if let Some((what, _)) = effect_on_everyone(step, reads_groups) {
                groups.everyone.get_or_insert_with(|| why(step, what));
            }
        }
        groups.everyone = groups.everyone.or(read_outside_any_step(graph));
        groups
    }

    pub fn extend(&mut self, more: &ReplayGroups) {
        self.everyone = self.everyone.take().or(more.everyone.clone());
        for (hosts, why) in &more.groups {
            hosts.windows(2).for_each(|pair| self.join(&pair[0], &pair[1], || why.clone()));
        }
    }

    /// Returns a function that tells why a host depends on one of `others`, if it does.
    pub fn dependence_on<'a>(
        &'a self,
        others: Vec<&HostName>,
    ) -> impl Fn(&str) -> Option<String> + use<'a> {
        let groups: BTreeSet<_> = others.into_iter().map(|host| self.group_of.get(host)).collect();
        move |host| {
            let own = self.group_of.get(host).filter(|own| groups.contains(&Some(own)));
            let everyone = self.everyone.as_ref().filter(|_| !groups.is_empty());
            own.map(|own| &self.groups[*own].1).or(everyone).cloned()
        }
    }

    fn join(&mut self, first: &HostName, second: &HostName, why: impl Fn() -> String) {
        let mut pair = [first, second].map(|host| {
            *self.group_of.entry(host.clone()).or_insert_with(|| {
                self.groups.push((vec![host.clone()], why()));
                self.groups.len() - 1
            })
        });
        pair.sort_by_key(|index| std::cmp::Reverse(self.groups[*index].0.len()));
        let [larger, smaller] = pair;
        if larger != smaller {
            let moved = std::mem::take(&mut self.groups[smaller].0);
            self.group_of.extend(moved.iter().map(|host| (host.clone(), larger)));
            self.groups[larger].0.extend(moved);
        }
    }
}

/// The points in a check at which each host first got a value from another.
#[derive(Debug, Default)]
pub struct ForeignValues {
    /// By host, its first step that read another's variables.
    first_read: BTreeMap<HostName, Arrival>,
    /// The first step that gave a value to all hosts, and the first such step of any other host.
    first_given: Vec<(HostName, Arrival)>,
    outside_any_step: Option<Arrival>,
}

#[derive(Debug)]
pub struct Arrival {
    /// Only the results with a lower sequence number came before it.
    pub sequence: usize,
    pub why: String,
}

impl ForeignValues {
    pub fn of(graph: &TaskGraph) -> ForeignValues {
        let outside_any_step = read_outside_any_step(graph).map(|why| Arrival { sequence: 0, why });
        let mut values = ForeignValues { outside_any_step, ..ForeignValues::default() };
        let reads_groups = reads_groups(graph);
        for step in &graph.steps {
            let arrival = |what| Arrival { sequence: step.sequence(), why: why(step, what) };
            if step.host_links().any(|link| matches!(link, HostLink::Values(_))) {
                let first = values.first_read.entry(step.host.clone());
                first.or_insert_with(|| arrival(READS_HOSTVARS));
            }
            if let Some((what, true)) = effect_on_everyone(step, reads_groups)
                && values.first_given.len() < 2
                && values.first_given.iter().all(|(giver, _)| giver != step.host)
            {
                values.first_given.push((step.host.clone(), arrival(what)));
            }
        }
        values
    }

    pub fn first_at(&self, host: &HostName) -> Option<&Arrival> {
        let given = self.first_given.iter().filter(|(giver, _)| giver != host);
        let all = given.map(|(_, arrival)| arrival).chain(self.first_read.get(host));
        all.chain(&self.outside_any_step).min_by_key(|arrival| arrival.sequence)
    }
}

fn why(step: &Step, what: &str) -> String {
    format!("task \"{}\" {what}", step.label())
}

fn reads_groups(graph: &TaskGraph) -> bool {
    graph.steps.iter().flat_map(Step::host_links).any(|link| matches!(link, HostLink::Groups(_)))
}

fn read_outside_any_step(graph: &TaskGraph) -> Option<String> {
    let variable = graph.trace.call_log.read_of_other_hosts.as_ref()?;
    Some(format!("the playbook reads `{variable}`"))
}

/// Returns what the step does that concerns every host, and whether that passes values between them.
fn effect_on_everyone(step: &Step, reads_groups: bool) -> Option<(&'static str, bool)> {
    let (task, status) = (step.task, step.outcome.map(|outcome| outcome.status));
    let sets_facts = step.outcome.is_some_and(|outcome| !outcome.evaluation.facts.is_empty());
    let sets_variables = sets_facts || !task.registers.is_empty();
    // Whichever host runs one of these, the others notice only if it fails.
    let only_looks = matches!(task.module(), "assert" | "debug") && status == Some(TaskStatus::Ok);
    step.host_links().find_map(|link| match link {
        HostLink::EndsBatch => Some(("ends a play", true)),
        HostLink::HostList => Some(("reads the list of its play's hosts", false)),
        // A check of fewer hosts would give the task to another, on which it may not be skipped.
        HostLink::Shared if status == Some(TaskStatus::Skipped) => {
            step.is_run_once().then_some(("runs once for several hosts", false))
        }
        _ if status == Some(TaskStatus::Skipped) => None,
        HostLink::ChangesInventory if reads_groups || task.module() == "add_host" => {
            Some(("changes the inventory", true))
        }
        HostLink::Shared if sets_variables || !only_looks => {
            Some(("runs once for several hosts", sets_variables))
        }
        _ => None,
    })
}
