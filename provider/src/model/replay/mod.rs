//! The fast check: a clean full check is recorded, and later refreshes replay its calls.
//!
//! A check is a function of its inputs on the controller and of what the hosts answer. If both are
//! as they were, so is its verdict. Anything that breaks that argument is a hazard, and leaves the
//! host to Ansible.

pub mod call_log;
pub mod mentions;
pub mod script;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use self::mentions::Mentions;
use self::script::Script;
use crate::model::config::Policy;
use crate::model::drift::blind_spots::BlindSpot;
use crate::model::drift::observation::HostObservation;
use crate::model::drift::verdict::Verdict;
use crate::model::run::event::{FileAccess, TaskStatus};
use crate::model::run::trace::{HostTrace, Trace};
use crate::model::state::private::PrivateState;
use crate::model::support::digest::digest;
use crate::model::support::names::{Digest, HostName};

pub const LIFETIME_SECONDS: i64 = 24 * 3600;

/// Recording relies on private parts of Ansible, so only these releases of it are trusted.
pub const TESTED_RELEASES: [&str; 3] = ["2.17", "2.19", "2.22"];

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Recording {
    /// By what they cover, digests of the inputs that are known before any run.
    pub key: BTreeMap<String, Digest>,
    /// The inputs that the runs turned out to use.
    pub inputs: Inputs,
    /// Whether `hosts` has every host that a play targets.
    pub whole: bool,
    /// Why one host's check depends on another's, if it does.
    pub entangled: Option<String>,
    /// Each host's script, or why it has none.
    pub hosts: BTreeMap<HostName, Result<Entry, String>>,
    /// The modules' code, by digest.
    pub bundles: BTreeMap<Digest, String>,
    pub blind_spots: BTreeSet<BlindSpot>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Inputs {
    /// How each path was used, and a digest of what that gave.
    pub files: BTreeSet<(FileAccess, String, String)>,
    /// Digests of environment variables.
    pub variables: BTreeMap<String, Digest>,
    /// If `ansible_playbook` is a wrapper: the folder of the programs that it ran.
    pub wrapped: Option<std::path::PathBuf>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Entry {
    /// In seconds since 1970.
    made: i64,
    /// Of what the host was judged against.
    standard: Digest,
    pub bundle: Digest,
    pub script: Script,
    /// Findings that `ignore_drift` covers.
    pub view: HostObservation,
}

/// A full check that was recorded.
pub struct RecordedCheck<'a> {
    pub trace: &'a Trace,
    pub verdict: &'a Verdict,
    pub mentions: &'a Mentions,
    /// The run's private folders, which a replay has others of.
    pub folders: [&'a str; 2],
    /// A reason, found outside the run, that no host can be replayed.
    pub hazard: Option<String>,
    /// Whether it left out any host.
    pub partial: bool,
}

impl Recording {
    /// The host's entry, or why it must go to Ansible.
    pub fn entry(&self, host: &str, memory: &PrivateState, now: i64) -> Result<&Entry, String> {
        let entry = self.hosts.get(host).ok_or("it has not been recorded yet")?.as_ref()?;
        if !(0..LIFETIME_SECONDS).contains(&(now - entry.made)) {
            return Err("its recording is more than a day old".to_owned());
        }
        if entry.standard != standard(host, memory) {
            return Err("it was applied to since it was recorded".to_owned());
        }
        Ok(entry)
    }

    pub fn add(&mut self, take: &RecordedCheck, memory: &PrivateState, policy: &Policy, now: i64) {
        let bundle = take.trace.tape.recorded.as_ref().map(|recorded| &recorded.bundle);
        let id = digest(bundle);
        self.bundles.extend(bundle.map(|bundle| (id.clone(), bundle.clone())));
        self.entangled = self.entangled.take().or(take.entanglement());
        self.blind_spots.extend(take.verdict.blind_spots.iter().cloned());

        let views = &take.verdict.observation.hosts;
        let is_clean = |name: &str, view: &HostObservation| {
            view.unknown.is_none() && !view.is_drifted(name, policy)
        };
        let all_clean = !take.partial && views.iter().all(|(name, view)| is_clean(name, view));
        let common = take.common_hazard();
        // The verdict can also speak of hosts that the check never got to.
        for name in take.trace.hosts.keys().chain(views.keys()).collect::<BTreeSet<_>>() {
            let view = views.get(name).cloned().unwrap_or_default();
            let usable = is_clean(name, &view) && (self.entangled.is_none() || all_clean);
            let Some(host) = take.trace.hosts.get(name).filter(|_| usable) else {
                // An earlier entry still holds, for when the change is undone.
                let why = "the last full check did not find it, and all that it depends on, clean";
                self.hosts.entry(name.clone()).or_insert(Err(why.to_owned()));
                continue;
            };
            let entry = match common.clone().or_else(|| take.hazard(name, host)) {
                Some(why) => Err(why),
                None => Ok(Entry {
                    made: now,
                    standard: standard(name, memory),
                    bundle: id.clone(),
                    script: Script::of(take, name),
                    view,
                }),
            };
            self.hosts.insert(name.clone(), entry);
        }
        let used: BTreeSet<_> = self.hosts.values().flatten().map(|entry| &entry.bundle).collect();
        self.bundles.retain(|id, _| used.contains(id));
    }
}

impl RecordedCheck<'_> {
    pub fn entanglement(&self) -> Option<String> {
        let mut judged = self.verdict.observation.hosts.keys();
        let has_others = self.partial
            || self.trace.hosts.len() > 1
            || judged.any(|name| !self.trace.hosts.contains_key(name));
        let word = self.mentions.entangling.as_ref().filter(|_| has_others)?;
        Some(format!("the playbook uses {word}, so its hosts depend on each other"))
    }

    fn common_hazard(&self) -> Option<String> {
        let (trace, tape) = (self.trace, &self.trace.tape);
        let version = trace.ansible.as_deref().unwrap_or_default();
        let release = version.rsplit_once('.').map_or(version, |(release, _)| release);
        let everywhere = tape.hazards.iter().find(|hazard| hazard.host.is_none());
        let runs_for_real = || tape.calls.values().flatten().any(|call| call.real);
        if !TESTED_RELEASES.contains(&release) {
            Some(format!("ansible-core {version} is not one of {}", TESTED_RELEASES.join(", ")))
        } else if let Some(why) = self.hazard.as_ref().or(everywhere.map(|hazard| &hazard.why)) {
            Some(why.clone())
        } else if let Some(word) = &self.mentions.unrepeatable {
            Some(format!("the playbook uses {word}, which can differ each time"))
        } else if !trace.is_complete() || tape.recorded.is_none() {
            Some("the last full check did not finish".to_owned())
        } else {
            // Such a task must not run on one host before the others are known to be unchanged.
            let why = self.entanglement().filter(|_| runs_for_real());
            why.map(|why| format!("{why}, and a task has `check_mode: false`"))
        }
    }

    fn hazard(&self, name: &str, host: &HostTrace) -> Option<String> {
        let (trace, tape) = (self.trace, &self.trace.tape);
        if let Some(hazard) =
            tape.hazards.iter().find(|hazard| hazard.host.as_deref() == Some(name))
        {
            let task = hazard.task.as_ref().and_then(|id| trace.task(id));
            return Some(format!(
                "task \"{}\": {}",
                task.map_or("watch".into(), |it| it.label()),
                hazard.why
            ));
        }
        let called: BTreeSet<_> =
            tape.calls.get(name).into_iter().flatten().map(|call| &call.task).collect();
        let silent = host.outcomes.iter().find(|outcome| {
            outcome.status == TaskStatus::Unreachable
                || (matches!(outcome.status, TaskStatus::Ok | TaskStatus::Changed)
                    && !outcome.task.is_local()
                    && !called.contains(&outcome.task.id))
        });
        silent.map(|outcome| {
            format!("task \"{}\" made no call that could be recorded", outcome.label)
        })
    }
}

fn standard(host: &str, memory: &PrivateState) -> Digest {
    digest(serde_json::to_vec(&memory.hosts.get(host)))
}
