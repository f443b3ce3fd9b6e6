//! Keeps which hosts cannot do without which, as runs have shown.
//!
//! A host that an apply leaves out still takes part as a *bystander*, in check mode. So a need
//! stands in the way only if its host is down, or if it takes a real run there.

mod learn;
mod run_once;
mod sources;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::run::{Source, Sources};
use crate::model::support::{HostName, Hosts};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Needs {
    /// Each need with the hosts that have it. In a large fleet, most hosts have the same.
    needs: Vec<(Need, Hosts)>,
    pub sources: Sources,
    /// By group, the hosts whose tasks read who is in it.
    group_readers: BTreeMap<String, Hosts>,
    /// An apply to all hosts has shown that none supplies anything, so repairs need no bystanders.
    pub are_independent: bool,
    /// A task has `run_once`, which picks its host by the order of all hosts, repaired or not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_run_once: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
struct Need {
    /// The label of the task.
    task: String,
    kind: NeedKind,
    /// The hosts that are needed. Peers who read each other are all here, and so have the same
    /// need.
    on: Hosts,
    /// A check can tell that a need which a check saw is gone. Only an apply can tell that of
    /// others.
    seen_in_check: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum NeedKind {
    /// The task reads these variables of the needed hosts.
    Values(BTreeSet<String>),
    /// The task reads a list of hosts that a host is in only if it takes part in the run.
    Presence,
    Delegation {
        changes: bool,
    },
    /// `run_once` picks that host for the task, and check mode cannot stand in for its real run.
    /// If the host is held or down, `run_once` picks another.
    RunOnce,
}

/// The hosts that a run has to do without.
#[derive(Default)]
pub struct Unavailable {
    /// The hosts that take no part at all.
    pub down: Hosts,
    /// The hosts that take no part, but to which tasks can be delegated.
    pub excluded: Hosts,
    pub held: Hosts,
}

/// Why a host cannot be run, or checked.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("it depends on {on}: {shortfall}")]
pub struct UnmetNeed {
    pub on: HostName,
    shortfall: String,
}

impl Needs {
    /// Returns the hosts that cannot do without an `unavailable` one, or without each other's real
    /// run.
    pub fn unmet(&self, unavailable: &Unavailable) -> BTreeMap<HostName, UnmetNeed> {
        let mut unmet = BTreeMap::new();
        loop {
            let known = unmet.len();
            for (need, hosts) in &self.needs {
                let shortfall = |on: &HostName| {
                    let is_left_out = unavailable.held.contains(on) || unmet.contains_key(on);
                    let shortfall = self.shortfall(need, on, unavailable, is_left_out)?;
                    let shortfall = format!("\"{}\" {shortfall}", need.task);
                    Some(UnmetNeed { on: on.clone(), shortfall })
                };
                // Two causes are kept, because one can be the needy host itself.
                let causes = need.on.iter().filter_map(shortfall).take(2).collect_vec();
                for host in hosts.iter().filter(|host| !unavailable.held.contains(*host)) {
                    if let Some(cause) = causes.iter().find(|cause| cause.on != *host) {
                        unmet.entry(host.clone()).or_insert(cause.clone());
                    }
                }
            }
            if unmet.len() == known {
                return unmet;
            }
        }
    }

    /// Returns `hosts`, and those whose real run they need.
    pub fn with_suppliers(&self, mut hosts: Hosts) -> Hosts {
        loop {
            let known = hosts.len();
            for (need, needy) in &self.needs {
                if !needy.is_disjoint(&hosts) {
                    let supplies = |on: &&HostName| {
                        need.kind == NeedKind::RunOnce || self.real_value(need, on).is_some()
                    };
                    hosts.extend(need.on.iter().filter(supplies).cloned());
                }
            }
            if hosts.len() == known {
                return hosts;
            }
        }
    }

    /// Returns the other hosts whose tasks are likely to go differently once `host` is added or
    /// removed. `groups` are all those that it is in.
    pub fn dependents_of(&self, host: &HostName, groups: &BTreeSet<&str>) -> Hosts {
        let readers = groups.iter().filter_map(|group| self.group_readers.get(*group));
        let needs = self.needs.iter().filter(|(need, _)| need.kind != NeedKind::RunOnce);
        let needy = needs.filter(|(need, _)| need.on.contains(host));
        let all = readers.chain(needy.map(|(_, hosts)| hosts)).flatten();
        all.filter(|other| *other != host).cloned().collect()
    }

    /// Says why the host `on` cannot meet `need`, if it cannot, in words that follow the task's name.
    fn shortfall(
        &self,
        need: &Need,
        on: &HostName,
        unavailable: &Unavailable,
        is_left_out: bool,
    ) -> Option<String> {
        let is_down = unavailable.down.contains(on);
        let takes_no_part = is_down || unavailable.excluded.contains(on);
        match &need.kind {
            NeedKind::Values(names) if takes_no_part => {
                let comes_from_a_task =
                    |name: &&String| self.sources.of(on, name).is_some_and(Source::is_a_task);
                let name = names.iter().find(comes_from_a_task)?;
                Some(format!("reads `{name}` there, and {on} gave no values"))
            }
            NeedKind::Values(_) if is_left_out => {
                let name = self.real_value(need, on)?;
                Some(format!("reads `{name}` there, which takes a real run, and {on} is left out"))
            }
            NeedKind::Presence if takes_no_part => {
                Some(format!("reads a list of hosts that {on} is missing from"))
            }
            NeedKind::Delegation { .. } if is_down => {
                Some(format!("is delegated there, and {on} cannot be used"))
            }
            NeedKind::Delegation { changes: true } if unavailable.held.contains(on) => {
                Some(format!("delegates a change there, and {on} is held"))
            }
            _ => None,
        }
    }

    /// Returns a variable of `need` that only a real run gives on the host `on`.
    fn real_value<'a>(&self, need: &'a Need, on: &HostName) -> Option<&'a String> {
        let NeedKind::Values(names) = &need.kind else { return None };
        names.iter().find(|name| self.sources.of(on, name) == Some(Source::Apply))
    }
}
