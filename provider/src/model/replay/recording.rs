//! Keeps, for each host of the recorded checks, a script to replay or the reason that it has none.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::advice::FalseAlarms;
use super::fallback::Fallback;
use super::groups::ReplayGroups;
use super::hazards::RecordedCheck;
use super::host_inputs::HostInputs;
use super::origin::{Origin, Relocation};
use super::script::{Code, Script};
use super::validity::{Key, RecordedInputs};
use crate::model::drift::{HostObservation, watch};
use crate::model::graph::BlindSpot;
use crate::model::hosts::Scope;
use crate::model::run::{Listing, Place};
use crate::model::support::{Digest, HostName, Hosts, Mask};

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Recording {
    pub key: Key,
    pub origin: Origin,
    /// The parts of the origin that had a bearing on a check.
    pub bound: BTreeSet<Place>,
    pub inputs: RecordedInputs,
    /// Ansible's settings, as JSON. They hold while the key, the inputs and the whole origin do,
    /// and spare a check one start of Ansible.
    pub settings: Option<String>,
    /// `hosts` has every host that a play targets, apart from declared ones.
    pub has_all_hosts: bool,
    pub groups: ReplayGroups,
    pub hosts: BTreeMap<HostName, Result<RecordedHost, Fallback>>,
    /// The known hosts that a check had in its scope, and had nothing to do on.
    in_no_play: Hosts,
    pub code: Code,
    pub blind_spots: BTreeSet<BlindSpot>,
    /// For each volatile key that is compared, a task that uses it, in words for the user.
    pub users_of_keys: BTreeMap<String, String>,
    /// The digests of the advice that a refresh has given.
    pub told: BTreeSet<Digest>,
    pub false_alarms: FalseAlarms,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct RecordedHost {
    /// In seconds since 1970.
    recorded_at: i64,
    /// The hosts that this one delegated to, or read of though they had no check of their own.
    also_used: Hosts,
    /// The digests that [`HostInputs`] gave at the time.
    arguments: Digest,
    baseline: Digest,
    watch: Digest,
    pub script: Script,
    /// The proof that the host was clean, and the findings that `ignore_drift` covers.
    pub observation: HostObservation,
}

/// The hosts that a recording has once a check is added to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Completeness {
    AllHosts,
    SomeHosts,
}

impl Completeness {
    /// Judges a check that no replay went before.
    pub fn of(scope: &Scope) -> Completeness {
        if scope.is_everything() { Completeness::AllHosts } else { Completeness::SomeHosts }
    }
}

impl Recording {
    pub fn empty(key: Key, origin: Origin) -> Recording {
        Recording { key, origin, ..Recording::default() }
    }

    /// Returns the same recording as if it had been made at `origin`, where the key is `key`. Its
    /// inputs are still to be moved and verified.
    pub fn moved_to(mut self, key: &Key, origin: &Origin) -> Result<Recording, Fallback> {
        key.verify(&self.key)?;
        let way = Relocation { from: &self.origin, to: origin };
        if let Some(place) = way.first_changed(&self.bound) {
            return Err(Fallback::Bound(place));
        }
        if self.origin != *origin {
            self.hosts.values_mut().flatten().for_each(|host| host.script.move_routes(&way));
            self.settings = None;
        }
        Ok(Recording { key: key.clone(), origin: origin.clone(), ..self })
    }

    /// Returns each host with its part of the recording, or the reason that it must go to Ansible.
    pub fn usable_hosts<'a>(
        &'a self,
        inputs: &HostInputs<'a>,
        now: Timestamp,
    ) -> impl Iterator<Item = (&'a HostName, Result<&'a RecordedHost, Fallback>)> {
        let recorded = self.hosts.iter().map(move |(name, host)| {
            let host = host.as_ref().map_err(Clone::clone);
            (name, host.and_then(|host| host.if_current(name, inputs, now)))
        });
        // A container that was stopped is in no check.
        let is_missing = |name: &&HostName| {
            self.has_all_hosts
                && !self.hosts.contains_key(*name)
                && !self.in_no_play.contains(*name)
        };
        let missing = inputs.known_hosts().filter(is_missing);
        recorded.chain(missing.map(|name| (name, Err(Fallback::NotClean))))
    }

    /// Adds the hosts of `check`. The others keep what they have.
    pub fn with_check(
        mut self,
        check: &RecordedCheck,
        inputs: &HostInputs,
        now: Timestamp,
    ) -> Recording {
        let trace = check.trace;
        self.has_all_hosts |= check.completeness == Completeness::AllHosts;
        self.groups.extend(&check.groups);
        self.blind_spots.extend(check.verdict.blind_spots.iter().cloned());
        for (key, task) in &trace.call_log.used_keys {
            self.users_of_keys.insert(key.clone(), check.describe(task.as_ref()));
        }

        let observations = &check.verdict.observation.hosts;
        let is_clean = |name: &HostName| {
            // A script that lacks a task's real call would outlast the hold that kept it back.
            let mut outcomes = trace.hosts.get(name).into_iter().flat_map(|host| &host.outcomes);
            observations.get(name).is_some_and(|seen| seen.is_clean(name, inputs.policy()))
                && !outcomes.any(|outcome| outcome.was_held_back)
        };
        // The verdict can also speak of hosts that the check never got to.
        let names = trace.hosts.keys().chain(observations.keys()).unique().collect_vec();
        let unclean = names.iter().copied().filter(|name| !is_clean(name));
        let dependence = self.groups.dependence_on(unclean.chain(check.hosts_left_out()).collect());
        let common_hazard = check.hazard_of_all_hosts();
        let keys = self.code.add(&trace.call_log);

        for name in names {
            let host = match trace.hosts.get(name) {
                Some(host) if is_clean(name) && dependence(name).is_none() => host,
                _ => {
                    // An earlier script still holds, for when the change is undone.
                    self.hosts.entry(name.clone()).or_insert(Err(Fallback::NotClean));
                    continue;
                }
            };
            let recorded = match common_hazard.clone().or_else(|| check.hazard_of(name, host)) {
                Some(hazard) => Err(hazard),
                None => {
                    let also_used = check.also_used_by(host);
                    Ok(RecordedHost {
                        recorded_at: now.as_second(),
                        arguments: inputs.arguments(name, &also_used),
                        baseline: inputs.baseline(name),
                        watch: inputs.watch(name),
                        also_used,
                        script: Script::of(check, name, &keys),
                        observation: observations[name].clone(),
                    })
                }
            };
            self.hosts.insert(name.clone(), recorded);
        }
        drop(dependence);
        let in_scope = inputs.known_hosts().filter(|name| check.scope.includes(name));
        self.in_no_play.extend(in_scope.filter(|name| !self.hosts.contains_key(*name)).cloned());
        self.with_shared_parts(check)
    }

    /// `listing` is a run that only listed the watched paths, which `inputs` has as accepted. Its calls
    /// take the place of the earlier ones for `watch`, and the rest of each script stays.
    pub fn with_listing(mut self, listing: &RecordedCheck, inputs: &HostInputs) -> Recording {
        if listing.hazard_of_all_hosts().is_some() {
            return self;
        }
        let keys = self.code.add(&listing.trace.call_log);
        for (name, host) in &listing.trace.hosts {
            let listed = watch::listings(host, inputs.policy(), &Mask::new([]));
            let (Some(Ok(recorded)), Some(listed)) = (self.hosts.get_mut(name), &listed) else {
                continue;
            };
            let is_whole = listed.values().all(|each| matches!(each, Listing::Entries(_)));
            if is_whole
                && inputs.private.accepted(name) == *listed
                && listing.hazard_of(name, host).is_none()
            {
                recorded.script.replace_watch(Script::of(listing, name, &keys));
                recorded.watch = inputs.watch(name);
                recorded.observation.forget_unmanaged();
            }
        }
        self.with_shared_parts(listing)
    }

    /// Names the task that uses a changed volatile value. A replay knows only the task that gave
    /// it.
    pub fn with_user_of_key(&self, why: Fallback) -> Fallback {
        let Fallback::VolatileAnswerDiffers { key, user } = why else { return why };
        let whole_table = key.split_once('.').map(|(table, _)| format!("{table}.*"));
        let known = [Some(&key), whole_table.as_ref()].into_iter().flatten();
        let user =
            known.filter_map(|key| self.users_of_keys.get(key)).next().cloned().unwrap_or(user);
        Fallback::VolatileAnswerDiffers { user, key }
    }

    /// Adds what `check` bound the recording to, and keeps only the code that the scripts use.
    fn with_shared_parts(mut self, check: &RecordedCheck) -> Recording {
        self.bound.extend(check.trace.call_log.bound.iter().chain(&check.bound));
        let scripts = self.hosts.values().flatten().map(|host| &host.script);
        self.code.keep_for(scripts, &check.trace.call_log);
        self
    }
}

impl RecordedHost {
    fn if_current(
        &self,
        name: &HostName,
        inputs: &HostInputs,
        now: Timestamp,
    ) -> Result<&RecordedHost, Fallback> {
        let max_age = inputs.policy().fast_check_max_age.0;
        let age = u64::try_from(now.as_second() - self.recorded_at);
        if !age.is_ok_and(|age| age < max_age.as_secs()) {
            return Err(Fallback::Expired);
        }
        if self.arguments != inputs.arguments(name, &self.also_used) {
            return Err(Fallback::HostChanged);
        }
        if self.baseline != inputs.baseline(name) || self.watch != inputs.watch(name) {
            return Err(Fallback::AppliedSince);
        }
        Ok(self)
    }
}
