//! What is kept of recorded checks: for each host a script to replay, or the reason that it has none.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::fallback::Fallback;
use super::hazards::RecordedCheck;
use super::mentions::Mention;
use super::script::Script;
use super::validity::{Key, RecordedInputs};
use crate::model::config::Policy;
use crate::model::drift::blind_spots::BlindSpot;
use crate::model::drift::observation::HostObservation;
use crate::model::hosts::scope::Scope;
use crate::model::state::private::PrivateState;
use crate::model::support::digest::digest;
use crate::model::support::names::{Digest, HostName};

/// How long a recording may stand in for a full check.
pub const LIFETIME: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Recording {
    pub key: Key,
    pub inputs: RecordedInputs,
    /// Whether `hosts` has every host that a play targets.
    pub has_all_hosts: bool,
    /// The word in the playbook that makes one host's check depend on another's, if there is one.
    pub needs_other_hosts: Option<Mention>,
    pub hosts: BTreeMap<HostName, Result<RecordedHost, Fallback>>,
    /// The modules' code, which hosts that were checked together share.
    pub bundles: BTreeMap<Digest, String>,
    pub blind_spots: BTreeSet<BlindSpot>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct RecordedHost {
    /// When it was recorded, in seconds since 1970.
    recorded_at: i64,
    /// The digest of what private state then held for this host, which the verdict depended on.
    judged_against: Digest,
    pub bundle: Digest,
    pub script: Script,
    /// The evidence, and the findings that `ignore_drift` covers.
    pub observation: HostObservation,
}

/// Whether a recording has every host once a check is added to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Completeness {
    AllHosts,
    SomeHosts,
}

impl Completeness {
    /// For a check that no replay went before.
    pub fn of(scope: &Scope) -> Completeness {
        if scope.is_everything() { Completeness::AllHosts } else { Completeness::SomeHosts }
    }
}

impl Recording {
    pub fn empty(key: Key) -> Recording {
        Recording { key, ..Recording::default() }
    }

    /// Each host with its part of the recording, or with the reason that it must go to Ansible.
    pub fn usable_hosts<'a>(
        &'a self,
        private: &PrivateState,
        now: Timestamp,
    ) -> impl Iterator<Item = (&'a HostName, Result<&'a RecordedHost, Fallback>)> {
        self.hosts.iter().map(move |(name, host)| {
            let host = host.as_ref().map_err(Clone::clone);
            (name, host.and_then(|host| host.if_current(name, private, now)))
        })
    }

    /// Adds the hosts of `check`. The others keep what they have.
    pub fn with_check(
        mut self,
        check: &RecordedCheck,
        private: &PrivateState,
        policy: &Policy,
        now: Timestamp,
    ) -> Recording {
        self.has_all_hosts |= check.completeness == Completeness::AllHosts;
        let code = check.trace.call_log.recorded.as_ref().map(|recorded| &recorded.bundle);
        let bundle = digest(code);
        self.bundles.extend(code.map(|code| (bundle.clone(), code.clone())));
        self.needs_other_hosts = self.needs_other_hosts.or(check.needs_other_hosts());
        self.blind_spots.extend(check.verdict.blind_spots.iter().cloned());

        let observations = &check.verdict.observation.hosts;
        let is_clean = |name: &HostName| {
            observations.get(name).is_some_and(|seen| seen.is_clean(name, policy))
        };
        let all_are_clean = check.scope.is_everything() && observations.keys().all(is_clean);
        let others_allow = self.needs_other_hosts.is_none() || all_are_clean;
        let common_hazard = check.hazard_of_all_hosts();

        // The verdict can also speak of hosts that the check never got to.
        for name in check.trace.hosts.keys().chain(observations.keys()).unique() {
            let host = match check.trace.hosts.get(name) {
                Some(host) if is_clean(name) && others_allow => host,
                _ => {
                    // An earlier script still holds, for when the change is undone.
                    self.hosts.entry(name.clone()).or_insert(Err(Fallback::NotClean));
                    continue;
                }
            };
            let recorded = match common_hazard.clone().or_else(|| check.hazard_of(name, host)) {
                Some(hazard) => Err(hazard),
                None => Ok(RecordedHost {
                    recorded_at: now.as_second(),
                    judged_against: stored_for(name, private),
                    bundle: bundle.clone(),
                    script: Script::of(check, name),
                    observation: observations[name].clone(),
                }),
            };
            self.hosts.insert(name.clone(), recorded);
        }
        let in_use: BTreeSet<_> = self.hosts.values().flatten().map(|host| &host.bundle).collect();
        self.bundles.retain(|bundle, _| in_use.contains(bundle));
        self
    }
}

impl RecordedHost {
    fn if_current(
        &self,
        name: &HostName,
        private: &PrivateState,
        now: Timestamp,
    ) -> Result<&RecordedHost, Fallback> {
        if !(0..LIFETIME.as_secs()).contains(&(now.as_second() - self.recorded_at)) {
            return Err(Fallback::Expired);
        }
        if self.judged_against != stored_for(name, private) {
            return Err(Fallback::AppliedSince);
        }
        Ok(self)
    }
}

fn stored_for(host: &HostName, private: &PrivateState) -> Digest {
    digest(serde_json::to_vec(&private.hosts.get(host)))
}
