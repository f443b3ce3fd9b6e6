//! What a plan does about new arguments, and about what the refresh saw.

use std::collections::BTreeSet;

use super::private::PrivateState;
use crate::model::config::{Config, Hold, Policy, Reaction, Remediate};
use crate::model::hosts::scope::Scope;
use crate::model::support::names::HostName;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlannedAction {
    /// Store the arguments.
    Save,
    /// Store them, and list the newly watched paths.
    ListWatchedPaths,
    /// Store them, and check once with the new `probes`, to learn what is still a blind spot. That
    /// lists newly watched paths too.
    TryProbes,
    /// Run the same playbook again, where it is needed.
    Repair(Scope),
    /// Run something that the hosts have not had in full. Those left out fall behind.
    Deploy(Scope),
}

/// `private` comes from the refresh, which went by the policy of `old`.
pub fn decide(old: &Config, new: &Config, private: &PrivateState) -> PlannedAction {
    let policy = &new.policy;
    if old.run != new.run || !private.edits.is_empty() || private.failure.is_some() {
        return PlannedAction::Deploy(all_but_held(policy, private));
    }
    if let Some(scope) = repair_scope(policy, private) {
        return PlannedAction::Repair(scope);
    }
    let watches_more = policy.watch.iter().any(|path| !old.policy.watch.contains(path));
    if policy.on_drift == Reaction::Ignore {
        PlannedAction::Save
    } else if policy.probes != old.policy.probes {
        PlannedAction::TryProbes
    } else if watches_more {
        PlannedAction::ListWatchedPaths
    } else {
        PlannedAction::Save
    }
}

/// A plan has no clock, so a hold is in force until a refresh has seen it expire.
pub fn held(policy: &Policy, private: &PrivateState) -> BTreeSet<HostName> {
    let has_expired =
        |hold: &Hold| hold.until.as_ref().is_some_and(|until| private.expired.contains(until));
    let in_force = policy.hold.iter().filter(|(_, hold)| !has_expired(hold));
    in_force.map(|(name, _)| name.clone()).collect()
}

pub fn all_but_held(policy: &Policy, private: &PrivateState) -> Scope {
    Scope { only: None, except: held(policy, private) }
}

impl PlannedAction {
    /// The hosts that the playbook runs on, if it runs.
    pub fn scope(&self) -> Option<&Scope> {
        match self {
            PlannedAction::Save | PlannedAction::ListWatchedPaths | PlannedAction::TryProbes => {
                None
            }
            PlannedAction::Repair(scope) | PlannedAction::Deploy(scope) => Some(scope),
        }
    }
}

/// Where the unchanged playbook has to run again, if anywhere.
fn repair_scope(policy: &Policy, private: &PrivateState) -> Option<Scope> {
    let seen = &private.observation;
    let is_checked = policy.on_drift != Reaction::Ignore;
    let retries_unknown = is_checked && policy.on_unreachable == Reaction::Update;
    let newly_unknown = seen.unknown().filter(|(_, unknown)| !unknown.since_apply);
    let newly_unknown = newly_unknown.map(|(name, _)| name.clone());

    let mut needed = private.behind.clone();
    let mut except = held(policy, private);
    if policy.on_drift == Reaction::Update {
        needed.extend(seen.drifted(policy));
    }
    if retries_unknown {
        needed.extend(newly_unknown);
    } else if is_checked {
        // One dead host must not fail the repair of the others.
        except.extend(newly_unknown.filter(|name| !needed.contains(name)));
    }
    needed.retain(|name| !except.contains(name));

    if retries_unknown && seen.failure.is_some() {
        Some(Scope { only: None, except })
    } else if needed.is_empty() {
        None
    } else if policy.remediate == Remediate::Drifted || policy.on_drift != Reaction::Update {
        Some(Scope { only: Some(needed), except: BTreeSet::new() })
    } else {
        Some(Scope { only: None, except })
    }
}
