//! The fast check's part in an operation: replay what is recorded, and record what Ansible does.

mod cache;
mod controller;

use std::collections::BTreeMap;

use futures_util::{FutureExt, StreamExt, stream};
use itertools::Itertools;
use jiff::Timestamp;
use tokio::task::block_in_place;

use self::cache::Cache;
use super::files;
use super::job::Job;
use super::runner::Runner;
use crate::ansible::executor::Replayer;
use crate::ansible::plan::Purpose;
use crate::ansible::plan::access::AccessPlan;
use crate::model::drift::verdict::Verdict;
use crate::model::hosts::scope::Scope;
use crate::model::hosts::targets::Targets;
use crate::model::replay::fallback::Fallback;
use crate::model::replay::hazards::{RecordedCheck, inventory_hazard};
use crate::model::replay::recording::{Completeness, Recording};
use crate::model::replay::routing::{ReplayResult, Replayed, Routing, note_for_all_hosts};
use crate::model::replay::validity::{self, Key, RecordedInputs};
use crate::model::run::finished::FinishedRun;
use crate::model::run::forks;
use crate::model::state::private::PrivateState;
use crate::model::support::problem::Problem;

pub struct FastCheck<'a> {
    job: &'a Job<'a>,
    targets: &'a Targets,
    replayer: &'a dyn Replayer,
    cache: Cache,
    recording: Recording,
}

/// What recording a check has shown of it.
pub struct RecordingReport {
    /// The playbook depends on hosts that the check left out.
    pub needs_other_hosts: bool,
}

impl<'a> FastCheck<'a> {
    /// It starts with the stored recording if all its inputs are unchanged, and else with an empty
    /// one. It is `None` if the fast check is off, or cannot work here.
    pub async fn open(
        job: &'a Job<'a>,
        targets: &'a Targets,
        private: &PrivateState,
    ) -> Option<FastCheck<'a>> {
        if !job.config.policy.fast_check.0 {
            return None;
        }
        let replayer = job.engine.executor.replayer()?;
        let resource_key = private.key()?;
        let controller = block_in_place(|| controller::read(job, replayer)).ok()?;
        let secrets = validity::secrets(&job.config.credentials, &controller);
        let cache = Cache::new(&job.engine.cache_dir, resource_key, &secrets);
        let key = Key::new(&job.config, &job.files, targets, &controller);
        let recording = match load(job, &cache, &key, &controller.variables).await {
            Ok(recording) => recording,
            Err(why) => {
                job.log(&note_for_all_hosts(&why));
                Recording::empty(key)
            }
        };
        Some(FastCheck { job, targets, replayer, cache, recording })
    }

    /// A check is recorded only if there is a fast check to keep it.
    pub fn purpose(fast: Option<&FastCheck>) -> Purpose {
        if fast.is_some() { Purpose::RecordedCheck } else { Purpose::Check }
    }

    pub async fn replay(&self, scope: &Scope, private: &PrivateState) -> Result<Replayed, Problem> {
        let routing = Routing::new(&self.recording, scope, private, Timestamp::now());
        let results = self.replay_hosts(&routing, private).await?;
        let replayed = routing.with_results(results, &self.job.mask);
        for note in &replayed.notes {
            self.job.log(note);
        }
        Ok(replayed)
    }

    /// Adds a check of `scope` to the stored recording.
    pub fn record(
        &mut self,
        runner: &Runner,
        run: &FinishedRun,
        verdict: &Verdict,
        scope: &Scope,
        private: &PrivateState,
        completeness: Completeness,
    ) -> RecordingReport {
        let (inputs, mentions) = block_in_place(|| controller::gather(runner, self.replayer, run));
        let check = RecordedCheck {
            trace: &run.trace,
            verdict,
            scope,
            completeness,
            locations: &run.locations,
            mentions: &mentions,
            inventory_hazard: inventory_hazard(
                &mentions,
                runner.toolchain.list("INVENTORY_ENABLED"),
            ),
        };
        let needs_other_hosts = check.needs_hosts_left_out();
        if let Some(mention) = &needs_other_hosts {
            self.job.log(&note_for_all_hosts(&Fallback::NeedsOtherHosts(mention.clone())));
        }
        match inputs {
            Ok(inputs) if check.can_be_kept() => {
                block_in_place(|| self.store(&check, inputs, private))
            }
            Ok(_) => {}
            Err(path) => {
                let path = path.display();
                self.job.log(&format!("nothing recorded: `{path}` changed during the check"));
            }
        }
        RecordingReport { needs_other_hosts: needs_other_hosts.is_some() }
    }

    fn store(&mut self, check: &RecordedCheck, inputs: RecordedInputs, private: &PrivateState) {
        let policy = &self.job.config.policy;
        let earlier = std::mem::take(&mut self.recording);
        self.recording = earlier.with_check(check, private, policy, Timestamp::now());
        self.recording.inputs.extend(inputs);
        if let Err(error) = self.cache.store(&self.recording) {
            self.job.log(&format!("nothing recorded: cannot write to `cache_dir`: {error}"));
        }
    }

    async fn replay_hosts(
        &self,
        routing: &Routing<'_>,
        private: &PrivateState,
    ) -> Result<Vec<ReplayResult>, Problem> {
        if routing.to_replay.is_empty() {
            return Ok(Vec::new());
        }
        let job = self.job;
        job.paths.verify(&job.config)?;
        let access = AccessPlan::new(&job.config, &job.files, self.targets, &private.pins);
        let connections = &*self.replayer.connections(&job.launch, &access)?;

        let replays = routing.to_replay.iter().enumerate().map(|(index, (_, host))| {
            let bundle = self.recording.bundles.get(&host.bundle).map_or("", String::as_str);
            let limit = job.config.policy.timeouts.check;
            let replay = async move {
                let _fork = job.engine.reserve_forks(1).await;
                (index, connections.replay(&host.script, bundle, limit).await)
            };
            replay.boxed()
        });
        let width = forks::for_replay(&job.config) as usize;
        let all = stream::iter(replays.collect_vec()).buffer_unordered(width).collect();
        let in_order: BTreeMap<usize, ReplayResult> = job.engine.unless_stopped(all).await?;
        Ok(in_order.into_values().collect())
    }
}

/// The stored recording, if nothing on the controller has changed since it was made.
async fn load(
    job: &Job<'_>,
    cache: &Cache,
    key: &Key,
    variables: &BTreeMap<String, String>,
) -> Result<Recording, Fallback> {
    let recording = block_in_place(|| cache.load())?;
    key.verify(&recording.key)?;
    block_in_place(|| recording.inputs.verify(variables, files::read))?;
    if let Some(recorded) = &recording.inputs.wrapped_programs {
        let release = job.engine.executor.release(&job.launch, &job.mask).await;
        if !release.is_ok_and(|release| release.programs == *recorded) {
            return Err(Fallback::WrappedAnsibleChanged);
        }
    }
    Ok(recording)
}
