//! Finds the hosts of a recorded check that cannot be replayed, though they were clean.

use std::collections::{BTreeMap, BTreeSet};

use super::fallback::Fallback;
use super::groups::{ForeignValues, ReplayGroups};
use super::recording::Completeness;
use crate::model::config::RELEASES;
use crate::model::hosts::Scope;
use crate::model::run::{HostTrace, Locations, Place, TaskOutcome, TaskStatus, Trace};
use crate::model::support::{HostName, Hosts, TaskId};
use crate::model::verdict::Verdict;

/// A full check whose calls were reported.
pub struct RecordedCheck<'a> {
    pub trace: &'a Trace,
    pub verdict: &'a Verdict,
    pub scope: &'a Scope,
    pub completeness: Completeness,
    /// The private folders of the check. A replay has others.
    pub locations: &'a Locations,
    pub groups: ReplayGroups,
    pub foreign_values: ForeignValues,
    /// Ansible parses the inventory before the plugins are loaded, so they cannot report this.
    pub inventory_hazard: Option<Fallback>,
    /// The folders whose paths stand in a file that the check read.
    pub bound: BTreeSet<Place>,
}

impl RecordedCheck<'_> {
    pub fn hosts_left_out(&self) -> impl Iterator<Item = &HostName> {
        let listed = self.trace.inventory.iter().flat_map(|inventory| inventory.hosts.keys());
        listed.chain(&self.scope.except).filter(|name| !self.scope.includes(name))
    }

    /// Returns why a checked host depends on one that was left out. If one does, the verdict is not
    /// that of a whole check.
    pub fn dependence_on_hosts_left_out(&self) -> Option<String> {
        let dependence = self.groups.dependence_on(self.hosts_left_out().collect());
        self.trace.hosts.keys().find_map(|name| dependence(name))
    }

    /// Says where to find a task.
    pub fn describe(&self, task: Option<&TaskId>) -> String {
        match task.map(|id| self.trace.task(id)) {
            None => "the playbook".to_owned(),
            Some(None) => "`watch` or `track`".to_owned(),
            Some(Some(task)) if task.name.trim().is_empty() => format!("task \"{}\"", task.label()),
            Some(Some(task)) => format!("task \"{}\" at {}", task.label(), task.place()),
        }
    }

    /// Returns the hosts that a host's check used, beyond those in its replay group.
    pub(super) fn also_used_by(&self, host: &HostTrace) -> Hosts {
        let used = host.outcomes.iter().map(|outcome| &outcome.evaluation.other_hosts);
        let read = used.clone().flat_map(|used| used.values.keys());
        let unchecked = read.filter(|name| !self.trace.hosts.contains_key(*name));
        unchecked.chain(used.flat_map(|used| &used.delegates)).cloned().collect()
    }

    pub(super) fn hazard_of_all_hosts(&self) -> Option<Fallback> {
        let call_log = &self.trace.call_log;
        let version = self.trace.ansible.as_deref().unwrap_or_default();
        let release = version.rsplit_once('.').map_or(version, |(release, _patch)| release);
        // Recording relies on private parts of Ansible.
        if !RELEASES.contains(&release) {
            return Some(Fallback::UntestedRelease(version.to_owned()));
        }
        if let Some(hazard) = &self.inventory_hazard {
            return Some(hazard.clone());
        }
        if let Some(hazard) = call_log.hazards.iter().find(|hazard| hazard.host.is_none()) {
            return Some(Fallback::Hazard(hazard.why.clone()));
        }
        if !self.trace.is_complete() || call_log.recorded.is_empty() {
            return Some(Fallback::CheckUnfinished);
        }
        None
    }

    pub(super) fn hazard_of(&self, name: &HostName, host: &HostTrace) -> Option<Fallback> {
        let call_log = &self.trace.call_log;
        if call_log.recorder_of(name).is_none() {
            return Some(Fallback::CheckUnfinished);
        }
        let mut hazards = call_log.hazards.iter();
        if let Some(hazard) = hazards.find(|hazard| hazard.host.as_ref() == Some(name)) {
            let task = self.describe(hazard.task.as_ref());
            return Some(Fallback::TaskHazard { task, why: hazard.why.clone() });
        }
        // A real call must not run on values from a host that may turn out to have changed.
        if self.trace.hosts.len() > 1
            && let Some(arrival) = self.foreign_values.first_at(name)
        {
            // A task that has run twice counts by its last result.
            let ends: BTreeMap<_, _> =
                host.outcomes.iter().map(|outcome| (&outcome.task.id, outcome.sequence)).collect();
            let is_earlier = |task| ends.get(task).is_some_and(|end| *end < arrival.sequence);
            let mut calls = call_log.calls_of(name).iter();
            if let Some(call) = calls.find(|call| call.real && !is_earlier(&call.task)) {
                let task = self.describe(Some(&call.task));
                return Some(Fallback::RealCallAmongHosts { task, why: arrival.why.clone() });
            }
        }
        let callers: BTreeSet<_> = call_log.calls_of(name).iter().map(|call| &call.task).collect();
        let lacks_a_call = |outcome: &&TaskOutcome| match outcome.status {
            TaskStatus::Unreachable => true,
            TaskStatus::Ok | TaskStatus::Changed => {
                let id = &outcome.task.id;
                !(outcome.task.is_local()
                    || callers.contains(id)
                    || call_log.accounted.contains(id))
            }
            TaskStatus::Skipped | TaskStatus::Failed => false,
        };
        let outcome = host.outcomes.iter().find(lacks_a_call)?;
        Some(Fallback::NoCall(outcome.label.clone()))
    }
}
