//! Learns the needs from what the tasks of a run used of other hosts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use itertools::Itertools;

use super::sources::{is_real_as_bystander, names_set_by};
use super::{Need, NeedKind, Needs};
use crate::model::drift::signals::has_made_up_result;
use crate::model::graph::coverage::HostCoverage;
use crate::model::run::endings::HostEnding;
use crate::model::run::event::TaskStatus;
use crate::model::run::trace::{TaskOutcome, Trace};
use crate::model::support::names::HostName;
use crate::model::support::names::Hosts;

/// Every host is in this group.
const ALL: &str = "all";

impl Needs {
    /// For an apply to all hosts, which shows every need there is.
    pub fn of_whole_apply(apply: &Trace) -> Needs {
        Needs { are_independent: true, ..Needs::default() }.with_apply(apply)
    }

    pub fn with_apply(mut self, apply: &Trace) -> Needs {
        self.sources.learn_from_apply(apply);
        self.with_run(apply, needs_in(apply, false))
    }

    /// `is_whole` tells that the check was meant to have every host.
    pub fn with_check(
        mut self,
        check: &Trace,
        coverage: &BTreeMap<&HostName, HostCoverage>,
        is_whole: bool,
    ) -> Needs {
        self.sources.learn_from_check(check, coverage);
        let mut seen = needs_in(check, true);
        seen.extend(needs_of_run_once(check, coverage));
        let all_finished = check.endings().all(|(.., it)| matches!(it, HostEnding::Finished));
        if is_whole && all_finished {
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

    fn with_run(mut self, run: &Trace, mut needs: BTreeMap<Need, Hosts>) -> Needs {
        for (need, hosts) in self.needs.into_iter().filter(|(_, hosts)| !hosts.is_empty()) {
            needs.entry(need).or_default().extend(hosts);
        }
        let supplies = |need: &Need| !matches!(need.kind, NeedKind::Delegation { .. });
        let adds_up = |outcome: &TaskOutcome| outcome.task.module() == "set_stats";
        self.has_run_once |= run.outcomes().any(picks_a_host);
        self.are_independent &= !(needs.keys().any(supplies)
            || run.changes_inventory
            || self.has_run_once
            || run.outcomes().any(adds_up));
        self.needs = needs.into_iter().collect();

        for (name, host) in &run.hosts {
            for group in host.outcomes.iter().flat_map(|outcome| groups_read(run, outcome)) {
                self.group_readers.entry(group.to_owned()).or_default().insert(name.clone());
            }
        }
        self
    }
}

fn needs_in(run: &Trace, seen_in_check: bool) -> BTreeMap<Need, Hosts> {
    let outcomes =
        run.hosts.iter().flat_map(|(name, it)| it.outcomes.iter().map(move |it| (name, it)));
    let mut needs = BTreeMap::<Rc<Need>, Hosts>::new();
    // Whoever reads a variable also needs what it was made from.
    let mut made_from = HashMap::<(&HostName, &String), BTreeSet<Rc<Need>>>::new();
    let mut self_grouped = Hosts::new();

    for (host, outcome) in outcomes.sorted_by_key(|(_, outcome)| outcome.sequence) {
        if outcome.task.module() == "group_by" {
            self_grouped.insert(host.clone());
        }
        let mut of_task = BTreeSet::new();
        for (kind, on) in own_needs(run, host, outcome, &self_grouped) {
            let need = Need { task: outcome.label.clone(), kind, on, seen_in_check };
            let known = needs.get_key_value(&need).map(|(known, _)| known.clone());
            of_task.insert(known.unwrap_or_else(|| Rc::new(need)));
        }
        let own_reads = outcome.evaluation.reads.iter().map(|name| (host, name));
        let others = outcome.evaluation.other_hosts.values.iter();
        let other_reads = others.flat_map(|(on, names)| names.keys().map(move |name| (on, name)));
        let inherited = own_reads.chain(other_reads).filter_map(|read| made_from.get(&read));
        of_task.extend(inherited.flatten().cloned());

        for need in &of_task {
            let needy = needs.entry(need.clone()).or_default();
            needy.insert(host.clone());
            if outcome.evaluation.shared {
                // Any of them can be the one that `run_once` picks.
                needy.extend(run.hosts_of_play(&outcome.task).cloned());
            }
        }
        if !of_task.is_empty() {
            made_from.extend(names_set_by(outcome).map(|name| ((host, name), of_task.clone())));
        }
    }
    needs.into_iter().map(|(need, hosts)| (Need::clone(&need), hosts)).collect()
}

/// A repair of other hosts keeps a `run_once` task on its own host, which is then a bystander. That
/// will not do if the task gives them a result, works on a third machine, or stops them by failing.
fn needs_of_run_once(
    check: &Trace,
    coverage: &BTreeMap<&HostName, HostCoverage>,
) -> Vec<(Need, Hosts)> {
    let mut needs = Vec::new();
    for (name, host) in &check.hosts {
        for outcome in host.outcomes.iter().filter(|outcome| picks_a_host(outcome)) {
            let is_made_up = !is_real_as_bystander(outcome, &coverage[name]);
            if (is_made_up && names_set_by(outcome).next().is_some())
                || (outcome.delegated && could_change(outcome))
                || outcome.status == TaskStatus::Failed
            {
                let (task, on) = (outcome.label.clone(), [name.clone()].into());
                let need = Need { task, kind: NeedKind::RunOnce, on, seen_in_check: true };
                needs.push((need, check.hosts_of_play(&outcome.task).cloned().collect()));
            }
        }
    }
    needs
}

/// A handler runs on a host that has notified it, whatever the scope.
fn picks_a_host(outcome: &TaskOutcome) -> bool {
    outcome.task.run_once && !outcome.task.handler
}

/// `self_grouped` has the hosts that have put themselves in a group so far.
fn own_needs(
    run: &Trace,
    host: &HostName,
    outcome: &TaskOutcome,
    self_grouped: &Hosts,
) -> Vec<(NeedKind, Hosts)> {
    let used = &outcome.evaluation.other_hosts;
    let mut needs = Vec::new();
    if !used.values.is_empty() {
        let names = used.values.values().flat_map(BTreeMap::keys).cloned().collect();
        let mut on: Hosts = used.values.keys().cloned().collect();
        if run.hosts_of_play(&outcome.task).any(|peer| on.contains(peer)) {
            on.insert(host.clone());
        }
        needs.push((NeedKind::Values(names), on));
    }
    if used.play_hosts {
        needs.push((NeedKind::Presence, run.hosts_of_play(&outcome.task).cloned().collect()));
    }
    if !self_grouped.is_empty() && used.groups.iter().any(|group| !is_in_inventory(run, group)) {
        needs.push((NeedKind::Presence, self_grouped.clone()));
    }
    // Every playbook can use the controller.
    let is_listed = |name: &&HostName| run.inventory.iter().any(|it| it.hosts.contains_key(*name));
    let delegates: Hosts = used.delegates.iter().filter(is_listed).cloned().collect();
    if !delegates.is_empty() && !outcome.task.is_local() {
        needs.push((NeedKind::Delegation { changes: could_change(outcome) }, delegates));
    }
    needs
}

/// This goes by what a task that is delegated to a held host would be refused for.
fn could_change(outcome: &TaskOutcome) -> bool {
    let runs_in_checks = outcome.task.probe || outcome.items.iter().any(|item| item.for_real);
    if outcome.task.never_changes && runs_in_checks {
        return false;
    }
    outcome.status == TaskStatus::Changed
        || outcome.evaluation.module_changed
        || has_made_up_result(outcome)
}

/// Where it cannot be told who would join a group, any host could.
fn groups_read<'a>(run: &'a Trace, outcome: &'a TaskOutcome) -> impl Iterator<Item = &'a str> {
    let used = &outcome.evaluation.other_hosts;
    let pattern = run.plays.get(outcome.task.play).filter(|_| used.play_hosts);
    let named = used.groups.iter().chain(pattern.map(|play| &play.pattern));
    named.map(move |group| {
        let is_open = run.changes_inventory || pattern.is_some();
        if is_open && !is_in_inventory(run, group) { ALL } else { group.as_str() }
    })
}

fn is_in_inventory(run: &Trace, group: &str) -> bool {
    group == ALL || run.inventory.as_ref().is_some_and(|it| it.groups.contains_key(group))
}
