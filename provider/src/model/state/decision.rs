//! What to do about what was observed, and what the attributes say before and after.

use std::collections::BTreeSet;

use crate::model::config::{Config, Policy, Reaction, Remediate};
use crate::model::drift::findings::DiffTexts;
use crate::model::drift::observation::{HostTexts, Observation};
use crate::model::hosts::scope::Scope;
use crate::model::state::private::PrivateState;
use crate::model::support::names::HostName;

/// Stands for a task, under a host that the last apply did not finish on.
pub const LAST_APPLY: &str = "(last apply)";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlannedAction {
    /// Store the arguments.
    Save,
    /// Store them, and list the newly watched paths.
    Survey,
    /// Run the same playbook again, where it is needed.
    Repair(Scope),
    /// Run something that the hosts have not had in full. Those left out fall behind.
    Deploy(Scope),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceStatus {
    Failed,
    Outdated,
    Drifted,
    Unknown,
    InSync,
}

/// What `status`, `drifted_hosts` and `host_state` are made from.
#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    pub status: ResourceStatus,
    pub drifted: BTreeSet<HostName>,
    pub texts: HostTexts,
}

/// `memory` is that of the refresh, which went by the policy of `old`.
pub fn decide(old: &Config, new: &Config, memory: &PrivateState) -> PlannedAction {
    let (policy, seen) = (&new.policy, &memory.observation);
    let held = held(policy, memory);
    if old.run != new.run || !memory.edits.is_empty() || memory.failure.is_some() {
        return PlannedAction::Deploy(Scope { only: None, except: held });
    }

    let checked = policy.on_drift != Reaction::Ignore;
    let retries = checked && policy.on_unreachable == Reaction::Update;
    let unknown: BTreeSet<HostName> = seen
        .unknown()
        .filter(|(_, unknown)| !unknown.since_apply)
        .map(|(name, _)| name.clone())
        .collect();
    let mut needed = memory.behind.clone();
    if policy.on_drift == Reaction::Update {
        needed.extend(seen.drifted(policy));
    }
    let mut except = held;
    if retries {
        needed.extend(unknown);
    } else if checked {
        // One dead host must not fail the repair of the others.
        except.extend(unknown.into_iter().filter(|name| !needed.contains(name)));
    }
    needed.retain(|name| !except.contains(name));

    if retries && seen.failure.is_some() {
        PlannedAction::Repair(Scope { only: None, except })
    } else if needed.is_empty() {
        let watches_more = policy.watch.iter().any(|path| !old.policy.watch.contains(path));
        if checked && watches_more { PlannedAction::Survey } else { PlannedAction::Save }
    } else if policy.remediate == Remediate::Drifted || policy.on_drift != Reaction::Update {
        PlannedAction::Repair(Scope { only: Some(needed), except: BTreeSet::new() })
    } else {
        PlannedAction::Repair(Scope { only: None, except })
    }
}

/// A plan has no clock, so a hold is in force until a refresh has seen it expire.
pub fn held(policy: &Policy, memory: &PrivateState) -> BTreeSet<HostName> {
    let expired =
        |until: &Option<String>| until.as_ref().is_some_and(|until| memory.expired.contains(until));
    policy
        .hold
        .iter()
        .filter(|(_, hold)| !expired(&hold.until))
        .map(|(name, _)| name.clone())
        .collect()
}

pub fn standing(policy: &Policy, memory: &PrivateState) -> Assessment {
    let (ignored, nothing) = (policy.on_drift == Reaction::Ignore, Observation::default());
    let seen = if ignored { &nothing } else { &memory.observation };
    let drifted = seen.drifted(policy);
    let status = if memory.failure.is_some() {
        ResourceStatus::Failed
    } else if !memory.edits.is_empty() || !memory.behind.is_subset(&held(policy, memory)) {
        ResourceStatus::Outdated
    } else if !drifted.is_empty() {
        ResourceStatus::Drifted
    } else if ignored || seen.failure.is_some() || seen.unknown().next().is_some() {
        ResourceStatus::Unknown
    } else {
        ResourceStatus::InSync
    };

    let mut texts = seen.texts(policy);
    for (host, observed) in memory.failure.iter().flatten() {
        let entry = DiffTexts { observed: observed.clone(), wanted: String::new() };
        texts.entry(host.clone()).or_default().insert(LAST_APPLY.to_owned(), entry);
    }
    Assessment { status, drifted, texts }
}

impl PlannedAction {
    pub fn scope(&self) -> Option<&Scope> {
        match self {
            PlannedAction::Save | PlannedAction::Survey => None,
            PlannedAction::Repair(scope) | PlannedAction::Deploy(scope) => Some(scope),
        }
    }

    /// Brings `memory` to how it stands once this has succeeded.
    pub fn settle(&self, config: &Config, memory: &mut PrivateState) {
        memory.observation.redact(&config.policy);
        if let Some(scope) = self.scope() {
            memory.failure = None;
            memory.edits.clear();
            memory.observation.failure = None;
            memory.observation.hosts.retain(|name, _| !scope.includes(name));
            memory.behind.retain(|name| !scope.includes(name));
        }
        if let PlannedAction::Deploy(scope) = self {
            memory.behind.extend(scope.except.iter().cloned());
        }
    }
}

impl ResourceStatus {
    pub fn name(self) -> &'static str {
        match self {
            ResourceStatus::Failed => "failed",
            ResourceStatus::Outdated => "outdated",
            ResourceStatus::Drifted => "drifted",
            ResourceStatus::Unknown => "unknown",
            ResourceStatus::InSync => "in_sync",
        }
    }
}
