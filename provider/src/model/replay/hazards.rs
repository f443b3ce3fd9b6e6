//! Which hosts of a recorded check cannot be replayed, though they were clean.

use std::collections::BTreeSet;

use super::fallback::Fallback;
use super::mentions::{Mention, Mentions};
use super::recording::Completeness;
use crate::model::drift::verdict::Verdict;
use crate::model::hosts::scope::Scope;
use crate::model::run::event::TaskStatus;
use crate::model::run::locations::Locations;
use crate::model::run::trace::{HostTrace, TaskOutcome, Trace};
use crate::model::support::names::{HostName, TaskId};

/// Recording relies on private parts of Ansible, so only these releases of it are trusted.
pub const TESTED_RELEASES: [&str; 3] = ["2.17", "2.19", "2.22"];

/// The parsers that read a file and nothing else. `auto` and `script` are judged by the file.
const PLAIN_INVENTORY_PLUGINS: [&str; 6] = ["host_list", "script", "auto", "yaml", "ini", "toml"];

/// A full check whose calls were reported.
pub struct RecordedCheck<'a> {
    pub trace: &'a Trace,
    pub verdict: &'a Verdict,
    pub scope: &'a Scope,
    pub completeness: Completeness,
    /// Where it ran. A replay has other private folders.
    pub locations: &'a Locations,
    pub mentions: &'a Mentions,
    /// Ansible parses the inventory before the plugins are loaded, so they cannot report this.
    pub inventory_hazard: Option<Fallback>,
}

impl RecordedCheck<'_> {
    /// The word in the playbook that makes one host's check depend on another's, if there is one.
    pub fn needs_other_hosts(&self) -> Option<Mention> {
        let mut judged = self.verdict.observation.hosts.keys();
        let has_other_hosts = !self.scope.is_everything()
            || self.trace.hosts.len() > 1
            || judged.any(|name| !self.trace.hosts.contains_key(name));
        if has_other_hosts { self.mentions.other_hosts.clone() } else { None }
    }

    /// The same, if the check left out hosts. Its verdict is then not that of a whole check.
    pub fn needs_hosts_left_out(&self) -> Option<Mention> {
        if self.scope.is_everything() { None } else { self.needs_other_hosts() }
    }

    pub fn can_be_kept(&self) -> bool {
        self.trace.is_complete() && self.needs_hosts_left_out().is_none()
    }

    /// The label of the task that made a call. The provider's own play has only that of `watch`.
    pub fn label(&self, task: Option<&TaskId>) -> String {
        let task = task.and_then(|id| self.trace.task(id));
        task.map_or("watch".to_owned(), |task| task.label())
    }

    pub(super) fn hazard_of_all_hosts(&self) -> Option<Fallback> {
        let call_log = &self.trace.call_log;
        let version = self.trace.ansible.as_deref().unwrap_or_default();
        let release = version.rsplit_once('.').map_or(version, |(release, _patch)| release);
        if !TESTED_RELEASES.contains(&release) {
            return Some(Fallback::UntestedRelease(version.to_owned()));
        }
        if let Some(hazard) = &self.inventory_hazard {
            return Some(hazard.clone());
        }
        if let Some(hazard) = call_log.hazards.iter().find(|hazard| hazard.host.is_none()) {
            return Some(Fallback::Hazard(hazard.why.clone()));
        }
        if let Some(mention) = &self.mentions.unrepeatable {
            return Some(Fallback::Unrepeatable(mention.clone()));
        }
        if !self.trace.is_complete() || call_log.recorded.is_none() {
            return Some(Fallback::CheckUnfinished);
        }
        // A real call must not run on one host before the others are known to be unchanged.
        if call_log.calls.values().flatten().any(|call| call.real) {
            return self.needs_other_hosts().map(Fallback::NeedsOtherHostsAndRunsForReal);
        }
        None
    }

    pub(super) fn hazard_of(&self, name: &HostName, host: &HostTrace) -> Option<Fallback> {
        let call_log = &self.trace.call_log;
        if let Some(hazard) = call_log.hazards.iter().find(|it| it.host.as_ref() == Some(name)) {
            let task = self.label(hazard.task.as_ref());
            return Some(Fallback::TaskHazard { task, why: hazard.why.clone() });
        }
        let callers: BTreeSet<_> = call_log.calls_of(name).iter().map(|call| &call.task).collect();
        let lacks_a_call = |outcome: &&TaskOutcome| match outcome.status {
            TaskStatus::Unreachable => true,
            TaskStatus::Ok | TaskStatus::Changed => {
                !outcome.task.is_local() && !callers.contains(&outcome.task.id)
            }
            TaskStatus::Skipped | TaskStatus::Failed => false,
        };
        let outcome = host.outcomes.iter().find(lacks_a_call)?;
        Some(Fallback::NoCall(outcome.label.clone()))
    }
}

/// Why the inventory could differ though its files do not. `plugins` are the enabled parsers.
pub fn inventory_hazard(mentions: &Mentions, plugins: Vec<String>) -> Option<Fallback> {
    if let Some(file) = &mentions.dynamic_inventory {
        return Some(Fallback::DynamicInventory(file.clone()));
    }
    if !mentions.has_inventory_files {
        return None;
    }
    let is_plain =
        |name: &str| PLAIN_INVENTORY_PLUGINS.contains(&name.trim_start_matches("ansible.builtin."));
    plugins.into_iter().find(|name| !is_plain(name)).map(Fallback::InventoryPlugin)
}
