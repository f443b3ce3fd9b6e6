//! The fast check's part in a refresh: replay what is recorded, and record what Ansible then does.

mod cache;
mod inputs;

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{FutureExt, StreamExt, stream};

use self::cache::Cache;
use super::job::{Job, Runner};
use crate::ansible::replay::{Replayed, replay};
use crate::log;
use crate::model::drift::blind_spots::BlindSpot;
use crate::model::drift::observation::HostObservation;
use crate::model::drift::verdict::Verdict;
use crate::model::hosts::scope::Scope;
use crate::model::replay::{Entry, RecordedCheck, Recording};
use crate::model::run::finished::FinishedRun;
use crate::model::state::private::PrivateState;
use crate::model::support::names::HostName;
use crate::model::support::problem::Problem;
use crate::model::support::text::{duration, list};

/// A replay costs the controller one `ssh`, where Ansible needs a fork of itself.
const CONCURRENT_HOSTS: u32 = 32;

pub struct Fast<'a> {
    job: &'a Job<'a>,
    cache: Cache,
    recording: Recording,
}

/// The hosts that need no full check.
#[derive(Default)]
pub struct Settled {
    pub clean: BTreeMap<HostName, HostObservation>,
    /// Ansible would only wait for them all over again.
    pub lost: BTreeMap<HostName, HostObservation>,
}

impl<'a> Fast<'a> {
    /// With the stored recording if all its inputs are unchanged, and otherwise an empty one.
    pub async fn open(job: &'a Job<'a>, memory: &PrivateState) -> Option<Fast<'a>> {
        if !job.config.policy.fast_check.0 || memory.key.is_empty() {
            return None;
        }
        let (cache, key) =
            (Cache::new(&job.engine.cache_dir(), &memory.key), inputs::key(job).ok()?);
        let stored = async {
            let recording = cache.load()?;
            if let Some((what, _)) =
                key.iter().find(|(what, it)| recording.key.get(*what) != Some(it))
            {
                return Err(format!("{what} changed since the recording"));
            }
            inputs::verify(job, &recording.inputs).await.map(|()| recording)
        };
        let recording = stored.await.unwrap_or_else(|why| {
            note(job, &format!("full check of all hosts: {why}"));
            Recording { key, ..Recording::default() }
        });
        Some(Fast { job, cache, recording })
    }

    pub async fn replay(&self, scope: &Scope, memory: &PrivateState) -> Result<Settled, Problem> {
        let (job, recording, now) = (self.job, &self.recording, jiff::Timestamp::now().as_second());
        let (mut ready, mut reasons) =
            (Vec::<(&HostName, &Entry)>::new(), BTreeMap::<String, Vec<_>>::new());
        for name in recording.hosts.keys().filter(|name| scope.includes(name)) {
            match recording.entry(name, memory, now) {
                Ok(entry) => ready.push((name, entry)),
                Err(why) => reasons.entry(why).or_default().push(name),
            }
        }
        let mut settled = Settled::default();
        if recording.entangled.is_some() && !(reasons.is_empty() && recording.whole) {
            ready.clear();
        }

        for ((name, entry), replayed) in
            ready.iter().copied().zip(self.replay_all(&ready, memory).await?)
        {
            let why = match replayed {
                Replayed::Same => {
                    settled.clean.insert(name.clone(), entry.view.clone());
                    continue;
                }
                Replayed::Differs(why) => {
                    reasons.entry(why).or_default().push(name);
                    continue;
                }
                Replayed::Lost(message) => format!("unreachable: {}", job.mask.message(&message)),
                Replayed::TimedOut => {
                    format!(
                        "The check did not finish within {} (`timeouts.check`).",
                        duration(job.config.policy.timeouts.check)
                    )
                }
            };
            settled.lost.insert(name.clone(), HostObservation::unknown(why));
        }

        reasons
            .iter()
            .for_each(|(why, hosts)| note(job, &format!("full check of {}: {why}", list(hosts))));
        if let Some(why) =
            recording.entangled.as_ref().filter(|_| !reasons.is_empty() || !settled.lost.is_empty())
        {
            note(job, &format!("full check of all hosts: {why}"));
            settled.clean.clear();
        }
        if !settled.clean.is_empty() {
            note(job, &format!("fast check: no change on {}", list(settled.clean.keys())));
        }
        Ok(settled)
    }

    /// Whether `settled` leaves nothing in `scope` for Ansible.
    pub fn covers(&self, scope: &Scope, settled: &Settled) -> bool {
        let mut hosts = self.recording.hosts.keys().filter(|name| scope.includes(name));
        let names = settled.names();
        self.recording.whole && hosts.all(|name| names.contains(name))
    }

    pub fn blind_spots(&self) -> impl Iterator<Item = BlindSpot> {
        self.recording.blind_spots.iter().cloned()
    }

    /// Stores what `report` recorded. `completes` tells that the recording then has every host.
    ///
    /// Returns whether the run left out hosts that it turned out to depend on.
    pub fn record(
        &mut self,
        runner: &Runner,
        (report, verdict): (&FinishedRun, &Verdict),
        scope: &Scope,
        memory: &PrivateState,
        completes: bool,
    ) -> bool {
        let (inputs, mentions) = inputs::gather(runner, report);
        let take = RecordedCheck {
            trace: &report.trace,
            verdict,
            mentions: &mentions,
            folders: report.folders.each_ref().map(String::as_str),
            hazard: inputs::inventory_hazard(runner),
            partial: !scope.is_everything(),
        };
        let stunted = take.entanglement().filter(|_| take.partial);
        stunted.iter().for_each(|why| note(self.job, &format!("full check of all hosts: {why}")));
        match inputs {
            Err(why) => note(self.job, &format!("nothing recorded: {why}")),
            Ok(_) if stunted.is_some() || !report.trace.is_complete() => {}
            Ok(inputs) => {
                let recording = &mut self.recording;
                recording.inputs.files.extend(inputs.files);
                recording.inputs.variables.extend(inputs.variables);
                recording.inputs.wrapped = inputs.wrapped;
                recording.whole |= completes;
                recording.add(
                    &take,
                    memory,
                    &self.job.config.policy,
                    jiff::Timestamp::now().as_second(),
                );
                if let Err(error) = self.cache.store(recording) {
                    note(
                        self.job,
                        &format!("nothing recorded: cannot write to `cache_dir`: {error}"),
                    );
                }
            }
        }
        stunted.is_some()
    }

    async fn replay_all(
        &self,
        ready: &[(&HostName, &Entry)],
        memory: &PrivateState,
    ) -> Result<Vec<Replayed>, Problem> {
        if ready.is_empty() {
            return Ok(Vec::new());
        }
        let (job, policy) = (self.job, &self.job.config.policy);
        job.paths.verify(&job.config)?;
        let (access, ansible) = (&job.access(&memory.pins)?, &job.command()?);
        let replays = ready.iter().enumerate().map(|(index, (_, entry))| {
            let bundle = self.recording.bundles.get(&entry.bundle).map_or("", String::as_str);
            let one = async move {
                let _share = job.share(1).await;
                (index, replay(&entry.script, bundle, access, ansible, policy.timeouts.check).await)
            };
            one.boxed()
        });
        let width = policy.forks.unwrap_or(CONCURRENT_HOSTS) as usize;
        let all = stream::iter(replays.collect::<Vec<_>>()).buffer_unordered(width).collect();
        let all: BTreeMap<usize, Replayed> = job.engine.unless_stopped(all.map(Ok)).await?;
        Ok(all.into_values().collect())
    }
}

impl Settled {
    pub fn names(&self) -> BTreeSet<&HostName> {
        self.clean.keys().chain(self.lost.keys()).collect()
    }
}

fn note(job: &Job, line: &str) {
    log::info(format_args!("{}: {}", job.config.run.playbook, job.mask.text(line)));
}
