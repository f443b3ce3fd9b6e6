//! Learns the needs from the links between hosts in a run's task graph.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Need, NeedKind, Needs, run_once};
use crate::model::graph::TaskGraph;
use crate::model::graph::coverage::Coverage;
use crate::model::graph::step::{HostLink, Step};
use crate::model::run::{HostEnding, TaskOutcome, TaskStatus, Trace};
use crate::model::support::{HostName, Hosts};

/// The group that every host is in.
const ALL: &str = "all";

/// A set of hosts. Each host of a large play can have a need of all others, so those are not copied.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum HostSet<'a> {
    These(BTreeSet<&'a HostName>),
    OfPlay(usize),
    /// The hosts of the first so many runs of `group_by`.
    SelfGrouped(usize),
}

impl Needs {
    /// Learns from an apply to all hosts, which shows every need there is.
    pub fn of_whole_apply(apply: &Trace) -> Needs {
        Needs { are_independent: true, ..Needs::default() }.with_apply(apply)
    }

    pub fn with_apply(mut self, apply: &Trace) -> Needs {
        let apply = TaskGraph::new(apply, None);
        self.sources.learn_from_apply(apply.trace);
        self.with_run(&apply, needs_in(&apply, false))
    }

    /// `is_whole` tells that the check was meant to have every host.
    pub fn with_check(mut self, check: &TaskGraph, coverage: &Coverage, is_whole: bool) -> Needs {
        self.sources.learn_from_check(check, coverage);
        let mut seen = needs_in(check, true);
        seen.extend(run_once::needs_in(check, coverage));
        if is_whole && check.trace.endings().all(|(.., end)| matches!(end, HostEnding::Finished)) {
            self.needs.retain(|(need, _)| !need.seen_in_check);
        }
        // A probe reports a change in an apply, so the check knows better of a task that both ran.
        let checked: HashMap<_, _> =
            seen.iter().map(|(need, hosts)| ((&need.task, &need.on), hosts)).collect();
        for (need, hosts) in self.needs.iter_mut().filter(|(need, _)| !need.seen_in_check) {
            if let Some(checked) = checked.get(&(&need.task, &need.on)) {
                hosts.retain(|host| !checked.contains(host));
            }
        }
        self.with_run(check, seen)
    }

    fn with_run(mut self, graph: &TaskGraph, mut needs: BTreeMap<Need, Hosts>) -> Needs {
        let run = graph.trace;
        for (need, hosts) in self.needs.into_iter().filter(|(_, hosts)| !hosts.is_empty()) {
            needs.entry(need).or_default().extend(hosts);
        }
        for (step, outcome) in graph.outcomes() {
            self.has_run_once |= step.is_run_once();
            // `set_stats` adds up the values of all hosts.
            self.are_independent &= step.task.module() != "set_stats";
            for group in groups_read(run, outcome) {
                self.group_readers.entry(group.to_owned()).or_default().insert(step.host.clone());
            }
        }
        let only_delegate =
            needs.keys().all(|need| matches!(need.kind, NeedKind::Delegation { .. }));
        self.are_independent &= only_delegate && !run.changes_inventory && !self.has_run_once;
        self.needs = needs.into_iter().collect();
        self
    }
}

/// Returns each need with the hosts that have it.
fn needs_in(graph: &TaskGraph, seen_in_check: bool) -> BTreeMap<Need, Hosts> {
    // Needs are numbered, since one with many hosts is slow to compare.
    let mut numbers = BTreeMap::new();
    let mut needy = HashMap::<usize, BTreeSet<HostSet>>::new();
    // Whoever reads a variable also needs what it was made from.
    let mut made_from = HashMap::<_, BTreeSet<usize>>::new();
    let mut self_grouped = Vec::new();

    for (step, outcome) in graph.outcomes() {
        let (own, play) = (HostSet::These([step.host].into()), HostSet::OfPlay(step.task.play));
        self_grouped.extend((step.task.module() == "group_by").then_some(step.host));
        let number = |(kind, on)| {
            let next = numbers.len();
            *numbers.entry((&outcome.label, kind, on)).or_insert(next)
        };
        let need_of = |link| need_of(graph.trace, step, link, self_grouped.len());
        let mut needs: BTreeSet<_> = step.host_links().filter_map(need_of).map(number).collect();
        needs.extend(step.values_read().filter_map(|read| made_from.get(&read)).flatten());
        // Any host of the play can be the one that `run_once` picks.
        let hosts = [Some(own), outcome.evaluation.shared.then_some(play)];
        for need in &needs {
            needy.entry(*need).or_default().extend(hosts.iter().flatten().cloned());
        }
        if !needs.is_empty() {
            made_from.extend(outcome.names_set().map(|name| ((step.host, name), needs.clone())));
        }
    }

    let members = |set: &HostSet| match set {
        HostSet::These(hosts) => hosts.iter().copied().cloned().collect(),
        HostSet::OfPlay(play) => graph.trace.hosts_in(*play).clone(),
        HostSet::SelfGrouped(count) => self_grouped[..*count].iter().copied().cloned().collect(),
    };
    let mut needs = BTreeMap::<_, Hosts>::new();
    for ((task, kind, on), number) in numbers {
        let need = Need { task: task.clone(), kind, on: members(&on), seen_in_check };
        needs.entry(need).or_default().extend(needy[&number].iter().flat_map(members));
    }
    needs
}

/// Returns the need that `link` gives its step, after `self_grouped` runs of `group_by`.
fn need_of<'a>(
    run: &Trace,
    step: &Step<'a>,
    link: HostLink<'a>,
    self_grouped: usize,
) -> Option<(NeedKind, HostSet<'a>)> {
    match link {
        HostLink::Values(values) => {
            let names = values.values().flat_map(BTreeMap::keys).cloned().collect();
            let has_peer = values.keys().any(|on| run.hosts_in(step.task.play).contains(on));
            let on = values.keys().chain(has_peer.then_some(step.host));
            Some((NeedKind::Values(names), HostSet::These(on.collect())))
        }
        HostLink::PlayHosts => Some((NeedKind::Presence, HostSet::OfPlay(step.task.play))),
        HostLink::Groups(groups) if self_grouped > 0 => {
            let is_made = groups.iter().any(|name| !is_listed(run, name));
            is_made.then_some((NeedKind::Presence, HostSet::SelfGrouped(self_grouped)))
        }
        HostLink::Delegation(delegates) if !step.task.is_local() => {
            // Every playbook can use the controller, which is not in the inventory.
            let listed = &run.inventory.as_ref()?.hosts;
            let on: BTreeSet<_> = delegates.iter().filter(|on| listed.contains_key(*on)).collect();
            let kind = NeedKind::Delegation { changes: could_change(step.outcome?) };
            (!on.is_empty()).then_some((kind, HostSet::These(on)))
        }
        _ => None,
    }
}

/// Returns whether the task would be refused if it were delegated to a held host.
pub(super) fn could_change(outcome: &TaskOutcome) -> bool {
    let only_reads = outcome.task.never_changes && outcome.ran_for_real();
    let changed = outcome.status == TaskStatus::Changed || outcome.evaluation.module_changed;
    !only_reads && (changed || outcome.has_made_up_result())
}

/// Returns the groups whose members the task read. A group that unknown hosts could join counts as
/// `all`.
fn groups_read<'a>(run: &'a Trace, outcome: &'a TaskOutcome) -> impl Iterator<Item = &'a str> {
    let used = &outcome.evaluation.other_hosts;
    let pattern = run.plays.get(outcome.task.play).filter(|_| used.play_hosts);
    let is_open = run.changes_inventory || pattern.is_some();
    let named = used.groups.iter().chain(pattern.map(|play| &play.pattern));
    named.map(move |group| if is_open && !is_listed(run, group) { ALL } else { group.as_str() })
}

fn is_listed(run: &Trace, group: &str) -> bool {
    group == ALL || run.inventory.as_ref().is_some_and(|all| all.groups.contains_key(group))
}
