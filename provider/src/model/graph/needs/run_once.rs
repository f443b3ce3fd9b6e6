//! Finds the hosts that cannot do without the real run of a task with `run_once`.
//!
//! A repair of other hosts keeps such a task on its own host, which is then a bystander and runs it
//! in check mode.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::learn::could_change;
use super::sources::is_real_as_bystander;
use super::{Need, NeedKind};
use crate::model::graph::TaskGraph;
use crate::model::graph::blind_spots::DoubtKind;
use crate::model::graph::coverage::Coverage;
use crate::model::graph::step::{HostLink, Step};
use crate::model::run::{HostEnding, TaskOutcome, TaskStatus, Trace};
use crate::model::support::{HostName, Hosts};

/// Returns each such need that `check` shows, with the hosts that have it.
pub(super) fn needs_in(check: &TaskGraph, coverage: &Coverage) -> BTreeMap<Need, Hosts> {
    let doubts = doubts_by_host(check.trace, coverage);
    // A cause of doubt is known only by its label, which several tasks can have.
    let others = check.outcomes().filter(|(step, _)| !step.is_run_once());
    let other_labels: BTreeSet<_> = others.map(|(_, outcome)| &outcome.label).collect();
    let mut needy = BTreeMap::<_, Hosts>::new();
    // The steps so far whose shared result a bystander would make up.
    let mut made_up = Vec::<(&Step, &TaskOutcome)>::new();

    for step in &check.steps {
        let has_read = |name: &str| step.reads().iter().any(|read| read == name);
        let sources = made_up.iter().rev().filter(|(_, outcome)| {
            has_read("vars") || outcome.names_set().any(|name| has_read(name))
        });
        // Under `serial` each batch runs the task. Within the play, a host has the latest result.
        let sources = sources.unique_by(|(source, outcome)| {
            let is_of_any_batch = source.task.play != step.task.play || has_read("hostvars");
            (&outcome.label, is_of_any_batch.then_some(source.host))
        });
        for (source, outcome) in sources {
            needy.entry((&outcome.label, source.host)).or_default().insert(step.host.clone());
        }

        let Some(outcome) = step.outcome.filter(|_| step.is_run_once()) else { continue };
        let play = check.trace.hosts_in(step.task.play);
        let hosts = needy.entry((&outcome.label, step.host)).or_default();
        hosts.extend(affected_hosts(check.trace, step, outcome));
        let has_result = outcome.names_set().next().is_some();
        if has_result && !is_real_as_bystander(outcome, &coverage[step.host]) {
            // Where the task itself is the only cause, the host was seen to read its result.
            let is_other = |cause: &Option<String>| {
                cause.as_ref() != Some(&outcome.label) || other_labels.contains(&outcome.label)
            };
            let unforeseen = doubts.iter().filter(|(_, causes)| causes.iter().any(is_other));
            hosts.extend(
                unforeseen.map(|(name, _)| *name).filter(|name| play.contains(*name)).cloned(),
            );
            made_up.push((step, outcome));
        }
    }

    let needs = needy.into_iter().filter(|(_, hosts)| !hosts.is_empty());
    let needs = needs.map(|((task, on), hosts)| {
        let (task, on) = (task.clone(), [on.clone()].into());
        (Need { task, kind: NeedKind::RunOnce, on, seen_in_check: true }, hosts)
    });
    needs.collect()
}

/// Returns the hosts that need the real run of `step`, whether or not they read its result.
fn affected_hosts(check: &Trace, step: &Step, outcome: &TaskOutcome) -> Hosts {
    let play = check.hosts_in(step.task.play);
    // A failure under `run_once` stops all hosts.
    if outcome.status == TaskStatus::Failed {
        return play.clone();
    }
    if !(outcome.delegated && could_change(outcome)) {
        return Hosts::new();
    }
    // Work on the controller can make a file for any host, and a task that lists hosts, as to drain
    // them, acts for those hosts.
    let delegates = &outcome.evaluation.other_hosts.delegates;
    let is_listed = |name| check.inventory.as_ref().is_some_and(|all| all.hosts.contains_key(name));
    let is_on_controller = delegates.iter().any(|name| *name == "localhost" || !is_listed(name));
    let lists_hosts =
        step.host_links().any(|link| matches!(link, HostLink::HostList | HostLink::Groups(_)));
    if is_on_controller || lists_hosts {
        return play.clone();
    }
    delegates.iter().filter(|name| play.contains(*name)).cloned().collect()
}

/// Returns the tasks that can make an apply go another way than `check` on each host, and so read
/// any variable. `None` stands for any other cause, such as an early end of the check.
fn doubts_by_host<'a>(
    check: &'a Trace,
    coverage: &Coverage,
) -> BTreeMap<&'a HostName, BTreeSet<Option<String>>> {
    let mut doubts = BTreeMap::new();
    for (name, _, ending) in check.endings() {
        let doubted = coverage[name].complete(BTreeSet::new()).into_iter().map(|spot| spot.cause);
        // A handler that the check has notified has also shown what it reads.
        let mut causes: BTreeSet<_> = doubted
            .filter(|cause| cause.as_ref().is_none_or(|cause| cause.kind != DoubtKind::Notifies))
            .map(|cause| cause.map(|cause| cause.task))
            .collect();
        if !matches!(ending, HostEnding::Finished) {
            causes.insert(None);
        }
        doubts.insert(name, causes);
    }
    doubts.retain(|_, causes| !causes.is_empty());
    doubts
}
