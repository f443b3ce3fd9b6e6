//! Groups the hosts whose checks depend on each other. None is replayed unless all are unchanged.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::graph::{HostLink, Step, TaskGraph};
use crate::model::run::TaskStatus;
use crate::model::support::HostName;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ReplayGroups {
    /// Why all hosts depend on each other, if they do, and whether values pass between them.
    everyone: Option<(String, bool)>,
    /// For each host that passes values to or from another, the index of their group.
    group_of: BTreeMap<HostName, usize>,
    /// The hosts of each group, and the reason for it. A group that has joined another is empty.
    groups: Vec<(Vec<HostName>, String)>,
}

impl ReplayGroups {
    pub fn of(graph: &TaskGraph) -> ReplayGroups {
        let mut groups = ReplayGroups::default();
        let mut links = graph.steps.iter().flat_map(Step::host_links);
        let reads_groups = links.any(|link| matches!(link, HostLink::Groups(_)));
        // The reason that is given must not depend on which host was faster.
        for step in graph.steps.iter().sorted_by_key(|step| (step.host, step.exit.is_some())) {
            let why = |what: &str| format!("task \"{}\" {what}", step.label());
            for link in step.host_links() {
                let HostLink::Values(values) = link else { continue };
                for other in values.keys() {
                    groups.join(step.host, other, || why("reads `hostvars` of another host"));
                }
            }
            if let Some((what, passes_values)) = effect_on_everyone(step, reads_groups) {
                groups.join_everyone(why(what), passes_values);
            }
        }
        if let Some(variable) = &graph.trace.call_log.read_of_other_hosts {
            groups.join_everyone(format!("the playbook reads `{variable}`"), true);
        }
        groups
    }

    pub fn extend(&mut self, more: &ReplayGroups) {
        if let Some((why, passes_values)) = more.everyone.clone() {
            self.join_everyone(why, passes_values);
        }
        for (hosts, why) in &more.groups {
            hosts.windows(2).for_each(|pair| self.join(&pair[0], &pair[1], || why.clone()));
        }
    }

    /// Returns why `host` gets values from another host or gives it some, if it does.
    pub fn why_values_pass(&self, host: &str) -> Option<&String> {
        let everyone = self.everyone.as_ref().filter(|(_, passes_values)| *passes_values);
        everyone.map(|(why, _)| why).or(self.group_of.get(host).map(|own| &self.groups[*own].1))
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
            own.map(|own| &self.groups[*own].1).or(everyone.map(|(why, _)| why)).cloned()
        }
    }

    fn join_everyone(&mut self, why: String, passes_values: bool) {
        if self.everyone.as_ref().is_none_or(|(_, passed)| passes_values && !passed) {
            self.everyone = Some((why, passes_values));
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
