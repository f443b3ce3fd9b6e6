//! What a resource remembers between runs. Terraform keeps it as private state.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::config::Policy;
use crate::model::drift::baseline::{Baseline, LearnedBaselines};
use crate::model::drift::blind_spots::BlindSpot;
use crate::model::drift::observation::{ALL_HOSTS, Observation};
use crate::model::drift::watch::{self, Listings};
use crate::model::hosts::pins::Pins;
use crate::model::hosts::scope::Scope;
use crate::model::hosts::targets::Targets;
use crate::model::run::event::TaskStatus;
use crate::model::run::failure;
use crate::model::run::progress::HostProgress;
use crate::model::run::trace::{HostEnding, Trace};
use crate::model::state::inputs::{Edits, Sources};
use crate::model::support::digest::digest;
use crate::model::support::mask::Mask;
use crate::model::support::names::{Digest, HostName};
use crate::model::support::problem::Problem;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct PrivateState {
    /// Random. It salts digests of watched files and encrypts recordings.
    pub key: String,
    pub pins: Pins,
    /// The hosts that an apply has finished on.
    pub hosts: BTreeMap<HostName, AppliedHost>,
    /// Where each container was last seen.
    pub addresses: BTreeMap<HostName, String>,
    /// Hosts that were held while the playbook or its arguments changed.
    pub behind: BTreeSet<HostName>,
    /// Set if the last apply failed: how far each host got that did not finish.
    pub failure: Option<BTreeMap<HostName, String>>,
    pub sources: Sources,
    /// Learned after the last apply.
    pub blind_spots: BTreeSet<BlindSpot>,

    // The rest is what the last refresh saw.
    pub observation: Observation,
    /// Blind spots beyond those that were learned.
    pub new_blind_spots: BTreeSet<BlindSpot>,
    pub edits: Edits,
    /// The `until` values of `hold` that had passed.
    pub expired: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct AppliedHost {
    /// Of a declared host. See [`crate::model::hosts::targets::Target`].
    pub identity: Option<String>,
    /// Whether the playbook uses `become` there, in which case `watch` does too.
    pub escalates: bool,
    pub baseline: Option<Baseline>,
    pub watched: Listings,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DecodeError {
    #[error("it has format {0}, from a newer release of this provider")]
    Newer(u32),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    version: u32,
    memory: T,
}

impl PrivateState {
    pub fn decode(bytes: &[u8]) -> Result<PrivateState, DecodeError> {
        let damaged = |error: serde_json::Error| DecodeError::Damaged(error.to_string());
        if bytes.is_empty() {
            return Ok(PrivateState::default());
        }
        let outline: Versioned<serde::de::IgnoredAny> =
            serde_json::from_slice(bytes).map_err(damaged)?;
        if outline.version > VERSION {
            return Err(DecodeError::Newer(outline.version));
        }
        Ok(serde_json::from_slice::<Versioned<PrivateState>>(bytes).map_err(damaged)?.memory)
    }

    /// In place of one that was lost. `pins` has the lines of a `known_hosts` file.
    pub fn salvaged(pins: &str) -> PrivateState {
        let why = "The provider was stopped before it could tell how far it got.";
        PrivateState {
            pins: pins.lines().map(Into::into).collect(),
            failure: Some([(ALL_HOSTS.into(), why.to_owned())].into()),
            ..PrivateState::default()
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(&Versioned { version: VERSION, memory: self }).expect("keys are strings")
    }

    pub fn note_expiry(&mut self, policy: &Policy, now: jiff::Timestamp) {
        let expired = policy.hold.values().filter(|hold| hold.expired_at(now));
        self.expired = expired.filter_map(|hold| hold.until.clone()).collect();
    }

    /// For the digests of watched files, which are taken on the hosts.
    pub fn salt(&self) -> Digest {
        digest(["salt", &self.key])
    }

    /// The hosts that an apply has finished on, and that have not been replaced since.
    pub fn known_hosts(&self, targets: &Targets) -> BTreeSet<HostName> {
        let same = |(name, host): &(&HostName, &AppliedHost)| {
            host.identity.as_ref() == targets.get(*name).map(|target| &target.identity)
        };
        self.hosts.iter().filter(same).map(|(name, _)| name.clone()).collect()
    }

    /// Forgets the declared hosts that are declared no more, and notes where the others are.
    pub fn forget_all_but(&mut self, targets: &Targets) {
        self.hosts.retain(|name, host| host.identity.is_none() || targets.contains_key(name));
        let addresses = targets.iter().map(|(name, target)| (name, &target.container_address));
        self.addresses = addresses
            .filter_map(|(name, address)| Some((name.clone(), address.clone()?)))
            .collect();
    }

    /// Notes the hosts that `apply` finished on. If it got through a whole `scope`, a host in it
    /// that no play targets any longer is forgotten.
    pub fn remember(&mut self, apply: &Trace, targets: &Targets, scope: Option<&Scope>) {
        if let Some((scope, inventory)) = scope.zip(apply.inventory.as_ref()) {
            let exists =
                |name: &HostName| name == "localhost" || inventory.hosts.contains_key(name);
            self.hosts.retain(|name, _| {
                apply.hosts.contains_key(name) || (!scope.includes(name) && exists(name))
            });
        }
        for (name, host, ending) in apply.endings() {
            if scope.is_none() && !matches!(ending, HostEnding::Finished) {
                continue;
            }
            let identity = targets.get(name).map(|target| target.identity.clone());
            let steps =
                host.outcomes.iter().filter(|each| !each.delegated).flat_map(|each| &each.steps);
            let escalates =
                steps.into_iter().any(|step| step.r#become && step.status != TaskStatus::Skipped);
            let known = self.hosts.entry(name.clone()).or_default();
            // After a failure, the old baseline is still the best guess for the same machine.
            if scope.is_some() || known.identity != identity {
                *known = AppliedHost { identity, escalates, ..AppliedHost::default() };
            }
        }
    }

    /// Unless the lesson covers the `whole` inventory, it only adds to the blind spots.
    pub fn learn(&mut self, lesson: LearnedBaselines, whole: bool) {
        if whole && !lesson.baselines.is_empty() {
            self.blind_spots.clear();
            self.new_blind_spots.clear();
        }
        self.blind_spots.extend(lesson.unchecked);
        for (name, baseline) in lesson.baselines {
            self.hosts.entry(name).or_default().baseline = Some(baseline);
        }
    }

    /// Takes the watched paths as `trace` saw them: all if `replace`, and otherwise the new ones.
    pub fn accept_listings(&mut self, trace: &Trace, paths: &[String], mask: &Mask, replace: bool) {
        for (name, host) in &trace.hosts {
            let Some(known) = self.hosts.get_mut(name) else { continue };
            let old = std::mem::take(&mut known.watched).into_iter();
            known.watched = watch::listings(host, paths, mask).unwrap_or_default();
            known.watched.extend(old.filter(|(path, _)| !replace && paths.contains(path)));
        }
    }

    /// Notes a failed apply, and how far each host got if it came to that.
    pub fn fail(&mut self, hosts: Option<&BTreeMap<HostName, HostProgress>>, problem: &Problem) {
        let total = hosts.and_then(failure::tasks_in_all);
        let stops = hosts
            .into_iter()
            .flatten()
            .filter_map(|(name, host)| Some((name.clone(), host.stop.as_ref()?.describe(total))));
        let mut stops: BTreeMap<_, _> = stops.collect();
        if stops.is_empty() {
            stops.insert(ALL_HOSTS.into(), problem.summary.clone());
        }
        self.failure = Some(stops);
        self.observation = Observation::default();
        self.edits.clear();
    }

    pub fn unchecked(&self) -> BTreeSet<&BlindSpot> {
        self.blind_spots.iter().chain(&self.new_blind_spots).collect()
    }
}
