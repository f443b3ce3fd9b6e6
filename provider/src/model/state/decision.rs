//! What a plan does about new arguments, and about what the refresh saw.

use std::collections::{BTreeMap, BTreeSet};

use super::inputs::edits::Edits;
use super::private::PrivateState;
use crate::model::config::{Config, Hold, Policy, Reaction, Remediate};
use crate::model::drift::observation::{HostResult, Obstacle, Unknown, UnknownCause};
use crate::model::hosts::needs::{Hosts, Unavailable, UnmetNeed};
use crate::model::hosts::scope::Scope;
use crate::model::support::names::HostName;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlannedAction {
    /// Store the arguments.
    Save,
    /// Store them, though no host was checked for want of a local file. The next plan checks.
    SaveUnchecked,
    /// Store them, and list what is newly watched or tracked.
    ListWatchedPaths,
    /// Store them, and check once with the new `probes`, to learn what is still a blind spot. That
    /// lists newly watched paths too.
    TryProbes,
    /// Run the same playbook again, where it is needed.
    Repair(Scope),
    /// Run something that the hosts have not had in full. Those left out fall behind.
    Deploy(Scope),
}

/// `private` comes from the refresh, which went by the policy of `old`. Its edits are those of the
/// files that `new` names.
pub fn decide(old: &Config, new: &Config, private: &PrivateState) -> PlannedAction {
    let policy = &new.policy;
    let is_same_run = old.run.is_same_but_for_paths(&new.run) && private.edits.is_empty();
    if !is_same_run || private.failure.is_some() {
        return PlannedAction::Deploy(deploy_scope(policy, private));
    }
    if let Some(scope) = repair_scope(policy, private) {
        return PlannedAction::Repair(scope);
    }
    let needs_listing = policy.watches_more_than(&old.policy)
        || (policy.plans_for_unmanaged() && private.awaits_first_listing(policy));
    if policy.on_drift == Reaction::Ignore {
        PlannedAction::Save
    } else if policy.probes != old.policy.probes {
        PlannedAction::TryProbes
    } else if needs_listing {
        PlannedAction::ListWatchedPaths
    } else if private.observation.obstacle == Some(Obstacle::MissingFile) {
        PlannedAction::SaveUnchecked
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

/// Returns the hosts that have had the stored playbook and arguments, and that are not held. Only
/// there does a run of those repeat what was applied. `edits` are those of the playbook's files.
pub fn applied_hosts(policy: &Policy, private: &PrivateState, edits: &Edits) -> Scope {
    let is_applied = edits.is_empty() && private.failure.is_none();
    let known = private.hosts.keys().filter(|_| is_applied).cloned();
    Scope { only: Some(known.collect()), except: &held(policy, private) | &private.behind }
}

/// Returns the hosts on which `action` leaves alone what `ignore_drift` matches.
pub fn only_repaired(action: &PlannedAction, policy: &Policy, private: &PrivateState) -> Scope {
    if !matches!(action, PlannedAction::Repair(_)) {
        return Scope::no_host();
    }
    let mut scope = applied_hosts(policy, private, &private.edits);
    let hosts = private.observation.hosts.iter();
    let new_machines = hosts.filter(|(_, seen)| seen.result == HostResult::NewMachine);
    scope.except.extend(new_machines.map(|(name, _)| name.clone()));
    scope
}

/// A deploy goes to all hosts but the held ones, and those that cannot do without them.
pub fn deploy_scope(policy: &Policy, private: &PrivateState) -> Scope {
    let mut except = held(policy, private);
    except.extend(unmet_needs(&except, policy, private).into_keys());
    Scope { only: None, except }
}

/// The hosts that `action` leaves out for the sake of others, and that would have had a run.
pub fn left_out(
    action: &PlannedAction,
    policy: &Policy,
    private: &PrivateState,
) -> BTreeMap<HostName, UnmetNeed> {
    let passed_over = match action {
        PlannedAction::Deploy(_) => held(policy, private),
        _ => passed_over_by_repair(policy, private),
    };
    let mut unmet = unmet_needs(&passed_over, policy, private);
    if action.scope().is_none_or(|scope| scope.only.is_some()) {
        let needed = in_need_of_repair(policy, private);
        unmet.retain(|name, _| needed.contains(name));
    }
    unmet
}

/// The hosts that a repair of the drifted ones also runs on, since they need its real values.
pub fn suppliers(action: &PlannedAction, policy: &Policy, private: &PrivateState) -> Hosts {
    match action {
        PlannedAction::Repair(Scope { only: Some(hosts), .. }) => {
            hosts - &in_need_of_repair(policy, private)
        }
        _ => Hosts::new(),
    }
}

impl PlannedAction {
    /// The hosts that the playbook runs on, if it runs.
    pub fn scope(&self) -> Option<&Scope> {
        match self {
            PlannedAction::Save
            | PlannedAction::SaveUnchecked
            | PlannedAction::ListWatchedPaths
            | PlannedAction::TryProbes => None,
            PlannedAction::Repair(scope) | PlannedAction::Deploy(scope) => Some(scope),
        }
    }
}

/// Where the unchanged playbook has to run again, if anywhere.
fn repair_scope(policy: &Policy, private: &PrivateState) -> Option<Scope> {
    let seen = &private.observation;
    let mut except = passed_over_by_repair(policy, private);
    except.extend(unmet_needs(&except, policy, private).into_keys());
    let needed = &in_need_of_repair(policy, private) - &except;

    let could_not_check = seen.failure.is_some() && seen.obstacle != Some(Obstacle::MissingFile);
    if retries_unknown(policy) && could_not_check {
        Some(Scope { only: None, except })
    } else if needed.is_empty() {
        None
    } else if policy.remediate == Remediate::Drifted || policy.on_drift != Reaction::Update {
        let hosts = &private.needs.with_suppliers(needed) - &except;
        Some(Scope { only: Some(hosts), except: BTreeSet::new() })
    } else {
        Some(Scope { only: None, except })
    }
}

fn in_need_of_repair(policy: &Policy, private: &PrivateState) -> Hosts {
    let mut needed = private.behind.clone();
    if policy.on_drift == Reaction::Update {
        needed.extend(private.observation.in_need_of_repair(policy));
    }
    if retries_unknown(policy) {
        needed.extend(newly_unknown(private).map(|(name, _)| name.clone()));
    }
    needed
}

fn passed_over_by_repair(policy: &Policy, private: &PrivateState) -> Hosts {
    let mut hosts = held(policy, private);
    if policy.on_drift != Reaction::Ignore {
        // One dead host must not fail the repair of the others.
        // A host with an unmet need is left out only if the host that it needs is.
        let unknown = newly_unknown(private).filter(|(_, it)| it.cause != UnknownCause::UnmetNeed);
        let needed = in_need_of_repair(policy, private);
        hosts.extend(unknown.map(|(name, _)| name.clone()).filter(|name| !needed.contains(name)));
    }
    hosts
}

fn unmet_needs(
    passed_over: &Hosts,
    policy: &Policy,
    private: &PrivateState,
) -> BTreeMap<HostName, UnmetNeed> {
    if passed_over.is_empty() {
        return BTreeMap::new();
    }
    let down = passed_over & &private.observation.down();
    let unavailable = Unavailable { down, held: held(policy, private), ..Unavailable::default() };
    private.needs.unmet(&unavailable)
}

fn retries_unknown(policy: &Policy) -> bool {
    policy.on_drift != Reaction::Ignore && policy.on_unreachable == Reaction::Update
}

fn newly_unknown(private: &PrivateState) -> impl Iterator<Item = (&HostName, &Unknown)> {
    private.observation.unknown().filter(|(_, unknown)| !unknown.since_apply)
}
