//! The hosts that a change of `hosts` adds or removes, and those that depend on them.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::config::RunArguments;
use crate::model::graph::Needs;
use crate::model::support::{HostName, Hosts};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Membership {
    Added,
    Removed,
    /// The host joins or leaves a group.
    Regrouped,
}

/// Returns the changed hosts, keyed by their kind of change and by the hosts that depend on them.
pub fn dependents(
    old: &RunArguments,
    new: &RunArguments,
    needs: &Needs,
) -> BTreeMap<(Membership, Hosts), Hosts> {
    let (before, after) = (groups_by_host(old), groups_by_host(new));
    let mut changes = BTreeMap::<_, Hosts>::new();
    for host in before.keys().chain(after.keys()) {
        let (change, groups) = match (before.get(host), after.get(host)) {
            (Some(before), Some(after)) if before == after => continue,
            (Some(before), Some(after)) => (Membership::Regrouped, before ^ after),
            (Some(before), None) => (Membership::Removed, before.clone()),
            (None, after) => (Membership::Added, after.cloned().unwrap_or_default()),
        };
        let mut dependents = needs.dependents_of(host, &groups);
        dependents.retain(|other| after.contains_key(other) || !before.contains_key(other));
        if !dependents.is_empty() {
            changes.entry((change, dependents)).or_default().insert((*host).clone());
        }
    }
    changes
}

/// Maps each declared host to its groups, and to the groups that contain those.
fn groups_by_host(run: &RunArguments) -> BTreeMap<&HostName, BTreeSet<&str>> {
    let mut parents = BTreeMap::<&str, Vec<&str>>::new();
    for (parent, children) in &run.group_children {
        for child in children {
            parents.entry(child).or_default().push(parent);
        }
    }
    let mut by_host = BTreeMap::new();
    for (name, host) in run.hosts() {
        let mut groups = BTreeSet::from(["all"]);
        let mut pending: Vec<_> = host.groups.iter().map(String::as_str).collect();
        while let Some(group) = pending.pop() {
            if groups.insert(group) {
                pending.extend(parents.get(group).into_iter().flatten());
            }
        }
        by_host.insert(name, groups);
    }
    by_host
}
