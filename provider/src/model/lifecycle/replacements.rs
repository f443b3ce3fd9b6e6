//! Finds the machines that `destroy_playbook` must leave alone, since the resource's replacement
//! has just set them up.
//!
//! Under `create_before_destroy` the old instance is destroyed last. Terraform does not say which
//! instance replaces which, so a new one is taken for the replacement if it has the same
//! `destroy_playbook`, or runs all that the old one ran.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::model::config::{Config, RunArguments};
use crate::model::state::PrivateState;
use crate::model::support::{HostName, Hosts, Problem, list};

/// A resource that this process has created.
pub struct Created {
    /// The key in its private state, which tells it from the resource that is being destroyed.
    key: Option<String>,
    run: RunArguments,
    destroy_playbook: Option<String>,
    machines: BTreeSet<MachineKey>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum MachineKey {
    Identified(String),
    Named(HostName),
}

impl Created {
    pub fn new(config: &Config, private: &PrivateState) -> Created {
        Created {
            key: private.key().map(String::from),
            run: config.run.clone(),
            destroy_playbook: config.policy.destroy_playbook.clone(),
            machines: machines(config, private).map(|(_, machine)| machine).collect(),
        }
    }

    /// Returns the hosts on which this resource replaces the one that is being destroyed. `locate`
    /// returns the file that a path stands for in a resource with the given arguments.
    pub fn replaces(
        &self,
        config: &Config,
        private: &PrivateState,
        locate: impl Fn(&RunArguments, &str) -> PathBuf,
    ) -> Hosts {
        let (old, new) = (&config.run, &self.run);
        let is_same_file =
            |old_path: &str, new_path: &str| locate(old, old_path) == locate(new, new_path);
        let has_same_teardown = match (&config.policy.destroy_playbook, &self.destroy_playbook) {
            (Some(old_path), Some(new_path)) => is_same_file(old_path, new_path),
            _ => false,
        };
        let has_same_plays = if old.playbook_content.is_some() {
            old.playbook_content == new.playbook_content
        } else if !old.roles.is_empty() {
            old.roles.iter().all(|role| new.roles.contains(role))
        } else {
            is_same_file(&old.playbook, new.playbook_path())
        };
        let is_alike = has_same_teardown || (has_same_plays && !have_separate_tags(old, new));
        if !is_alike || self.key.as_deref() == private.key() {
            return Hosts::new();
        }
        let shared =
            machines(config, private).filter(|(_, machine)| self.machines.contains(machine));
        shared.map(|(name, _)| name.clone()).collect()
    }
}

/// Returns the warning that `destroy_playbook` left out the `replaced` hosts, if there are any.
pub fn warning(replaced: &Hosts) -> Option<Problem> {
    if replaced.is_empty() {
        return None;
    }
    let detail = "This apply has just run the resource's replacement there, and the teardown would \
                  have undone that.";
    Some(Problem::new(format!("`destroy_playbook` was skipped on {}", list(replaced)), detail))
}

/// Tells whether the tags of the two runs select different parts of one playbook.
fn have_separate_tags(old: &RunArguments, new: &RunArguments) -> bool {
    let selects_some = |run: &RunArguments| {
        !run.tags.is_empty() && !run.tags.iter().any(|tag| tag == "all" || tag == "tagged")
    };
    selects_some(old) && selects_some(new) && !old.tags.iter().any(|tag| new.tags.contains(tag))
}

fn machines<'a>(
    config: &'a Config,
    private: &'a PrivateState,
) -> impl Iterator<Item = (&'a HostName, MachineKey)> {
    private.applied.hosts.iter().map(|(name, applied)| {
        let declared = config.run.hosts.as_ref().and_then(|hosts| hosts.get(name));
        // A host with none of these fields is known only by its name.
        let is_identified = declared.is_some_and(|host| {
            host.address.is_some() || host.instance_id.is_some() || host.container.is_some()
        });
        match &applied.identity {
            Some(identity) if is_identified => (name, MachineKey::Identified(identity.clone())),
            _ => (name, MachineKey::Named(name.clone())),
        }
    })
}
