//! The attribute `inventory`, which stays known in a plan unless what it is made from has changed.
//!
//! Ansible resolves the inventory before the first task, so `add_host` and `group_by` have no part
//! in it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::PrivateState;
use crate::model::config::{DeclaredHost, RunArguments, Variables};
use crate::model::support::{Digest, digest};

/// The attribute has no other variables than these.
const CONNECTION_VARIABLES: [&str; 4] =
    ["ansible_host", "ansible_port", "ansible_user", "ansible_connection"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct InventoryHistory {
    /// The inventory of an apply whose plan had promised another, until a refresh has stored it. A
    /// refresh that only replays would not find it by itself.
    unplanned: Option<Json>,
    /// After edits or a failed apply, the digest of the edits and of the inventory that the last
    /// refresh resolved with them.
    resolved: Option<Digest>,
}

impl InventoryHistory {
    pub(super) fn is_empty(&self) -> bool {
        *self == InventoryHistory::default()
    }
}

impl PrivateState {
    /// Notes the inventory that a refresh has `resolved`, and returns the one to store, if any.
    pub fn with_refreshed_inventory(mut self, resolved: Option<Json>) -> (Self, Option<Json>) {
        let is_edited = !self.observed.edits.is_empty();
        let is_pending = is_edited || self.applied.failure.is_some();
        let unplanned = self.inventory.unplanned.take();
        let pending = resolved.as_ref().filter(|_| is_pending);
        self.inventory.resolved = pending.map(|found| self.digest_with_edits(&found.to_string()));
        // An edited inventory is published once it has been applied.
        (self, resolved.filter(|_| !is_edited).or(unplanned))
    }

    /// Notes the inventory that a run has `resolved`. `stored` is the attribute after that apply.
    pub fn with_applied_inventory(mut self, resolved: Option<&Json>, stored: Option<&str>) -> Self {
        self.inventory.resolved = None;
        if let Some(resolved) = resolved {
            let is_stored = stored == Some(&resolved.to_string());
            self.inventory.unplanned = (!is_stored).then(|| resolved.clone());
        }
        self
    }

    /// Tells whether a deploy that takes the arguments from `old` to `new` is expected to resolve the
    /// inventory that is `stored` in the attribute.
    pub fn keeps_inventory(&self, old: &RunArguments, new: &RunArguments, stored: &str) -> bool {
        let is_up_to_date = match &self.inventory.resolved {
            Some(resolved) => *resolved == self.digest_with_edits(stored),
            // A failed apply stores its arguments, even if it never got to resolve their inventory.
            None if self.applied.failure.is_some() => false,
            None => self.observed.edits.is_empty() || !has_own_inventory(new),
        };
        // A container that is stopped or missing has no address until the apply.
        let awaits_container = self.observed.check.unknown().any(|(name, _)| {
            let host = new.hosts.as_ref().and_then(|hosts| hosts.get(name));
            host.is_some_and(|host| host.container.is_some())
        });
        is_up_to_date
            && self.inventory.unplanned.is_none()
            && !awaits_container
            && old.has_playbook()
            && inventory_arguments(old) == inventory_arguments(new)
    }

    fn digest_with_edits(&self, inventory: &str) -> Digest {
        let edits = self.observed.edits.iter().flat_map(|(name, state)| [name, state.as_str()]);
        digest(edits.chain([inventory]))
    }
}

/// Tells whether Ansible reads an inventory of the user's, which can be a program or a plugin.
fn has_own_inventory(run: &RunArguments) -> bool {
    run.hosts.is_none() || !run.inventory_files().is_empty() || !run.inventory_content().is_empty()
}

/// Returns the parts of `run` that the inventory is made from.
fn inventory_arguments(run: &RunArguments) -> RunArguments {
    let located =
        |host: &DeclaredHost| DeclaredHost { worker: None, host_keys: Vec::new(), ..host.clone() };
    let hosts = run.hosts().map(|(name, host)| (name.clone(), located(host)));
    let mut parts = RunArguments {
        hosts: run.hosts.is_some().then(|| hosts.collect()),
        host_vars: run.host_vars.clone(),
        group_vars: run.group_vars.clone(),
        group_children: run.group_children.clone(),
        inventory_files: run.inventory_files.clone(),
        inventory_content: run.inventory_content.clone(),
        ..RunArguments::default()
    };
    if has_own_inventory(run) {
        // A plugin can make groups from any variable, and can take its settings from anywhere.
        parts.environment = run.environment.clone();
        parts.working_directory = run.working_directory.clone();
        parts.requirements_file = run.requirements_file.clone();
    } else {
        keep_connection_variables(&mut parts.host_vars);
        keep_connection_variables(&mut parts.group_vars);
    }
    parts
}

fn keep_connection_variables<Name>(by_name: &mut BTreeMap<Name, Option<Variables>>) {
    for variables in by_name.values_mut().flatten() {
        variables.retain(|name, _| CONNECTION_VARIABLES.contains(&name.as_str()));
    }
}
