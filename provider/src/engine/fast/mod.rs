//! The fast check's part in an operation: replay what is recorded, and record what Ansible does.

mod cache;
mod controller;

use std::collections::BTreeMap;

use futures_util::FutureExt;
use futures_util::future::join_all;
use itertools::Itertools;
use jiff::Timestamp;
use tokio::task::block_in_place;

use self::cache::Cache;
use super::driver::Driver;
use super::files;
use super::job::Job;
use crate::ansible::executor::{Batch, Connections, Project, ReplayAccess, Replayer};
use crate::ansible::invocation::access::SshAccess;
use crate::ansible::progress::ReplayProgress;
use crate::model::hosts::{Scope, Targets};
use crate::model::replay::{
    Advice, Completeness, Controller, Fallback, HostInputs, HostReplay, Key, Origin, RecordedCheck,
    Recording, Relocation, Replayed, Routing, validity,
};
use crate::model::run::{FinishedRun, forks, workers};
use crate::model::state::PrivateState;
use crate::model::support::Problem;
use crate::model::verdict::Verdict;

pub struct FastCheck<'a> {
    job: &'a Job<'a>,
    targets: &'a Targets,
    replayer: &'a dyn Replayer,
    cache: Cache,
    recording: Recording,
    /// The connections of the replay, which stay open for Ansible until this value is dropped.
    connections: Vec<Box<dyn Connections + 'a>>,
}

/// A run that was recorded, with what is known of it outside its trace.
pub struct RecordedRun<'a> {
    pub run: &'a FinishedRun,
    pub verdict: &'a Verdict,
    pub scope: &'a Scope,
    pub completeness: Completeness,
}

impl<'a> FastCheck<'a> {
    /// Starts with the stored recording if all its inputs are unchanged, and else with an empty
    /// one. Returns `None` if the fast check is off, or cannot work here.
    pub async fn open(
        job: &'a Job<'a>,
        targets: &'a Targets,
        private: &PrivateState,
    ) -> Option<FastCheck<'a>> {
        if !job.config.policy.fast_check.0 {
            return None;
        }
        let replayer = job.engine.any_executor().replayer()?;
        let resource_key = private.key()?;
        job.engine.unless_stopped(job.prepare(job.engine.any_executor())).await.ok()?.ok()?;
        let controller = block_in_place(|| controller::read(job, replayer)).ok()?;
        let secrets = validity::secrets(&job.config.credentials, &controller);
        let cache = Cache::new(&job.engine.cache_dir, resource_key, &secrets);
        let key = Key::new(&job.config, &controller);
        let recording = match load(job, &cache, &key, &controller).await {
            Ok(recording) => recording,
            Err(why) => {
                log_full_check(job, why);
                Recording::empty(key, controller.origin)
            }
        };
        Some(FastCheck { job, targets, replayer, cache, recording, connections: Vec::new() })
    }

    pub fn origin(&self) -> &Origin {
        &self.recording.origin
    }

    /// Returns a driver that reuses the replay's connections and the recorded settings.
    pub async fn driver(&self) -> Result<Driver<'a>, Problem> {
        // A wrapper script can take settings from anywhere.
        let is_direct = self.recording.inputs.wrapped_programs.is_none();
        let recorded = self.recording.settings.as_ref().filter(|_| is_direct);
        let known = recorded.and_then(|json| serde_json::from_str(json).ok());
        if self.job.engine.worker_names().is_empty() {
            self.job.engine.unless_stopped(self.job.toolchain(None, known)).await??;
        }
        let mut driver = self.job.driver(self.targets).await?;
        driver.open_sockets = self.connections.iter().find_map(|open| open.sockets());
        Ok(driver)
    }

    pub async fn replay(
        &mut self,
        scope: &Scope,
        private: &PrivateState,
    ) -> Result<Replayed, Problem> {
        let inputs = self.host_inputs(private);
        let routing = Routing::new(&self.recording, scope, &inputs, Timestamp::now());
        let mut results = Vec::new();
        if !routing.to_replay.is_empty() {
            (results, self.connections) = self.replay_hosts(&routing, private).await?;
        }
        let replayed = routing.with_results(results, &self.job.mask);
        replayed.notes().for_each(|note| self.job.log(&note));
        Ok(replayed)
    }

    /// Adds a check to the stored recording. Returns whether it depends on hosts that it left out.
    pub fn record(
        &mut self,
        driver: &Driver,
        recorded: &RecordedRun,
        private: &PrivateState,
    ) -> bool {
        let job = self.job;
        let inputs = self.host_inputs(private);
        let mut needs_other_hosts = false;
        self.update(driver, recorded, |recording, check| {
            if let Some(why) = check.dependence_on_hosts_left_out() {
                needs_other_hosts = true;
                log_full_check(job, Fallback::DependsOnHost(why));
                return recording;
            }
            recording.with_check(check, &inputs, Timestamp::now())
        });
        needs_other_hosts
    }

    /// Adds a run that only listed the watched paths.
    pub fn record_listing(
        &mut self,
        driver: &Driver,
        listing: &RecordedRun,
        private: &PrivateState,
    ) {
        let inputs = self.host_inputs(private);
        self.update(driver, listing, |recording, check| recording.with_listing(check, &inputs));
    }

    /// Returns the advice on why recorded hosts cannot be replayed.
    pub fn advice(&self) -> Advice {
        Advice::of(self.recording.hosts.values().filter_map(|host| host.as_ref().err()))
    }

    /// Returns the advice on a full check that had `needless` reasons, less any that was given
    /// before. A plan stores no state, so the recording remembers that.
    pub fn new_advice(&mut self, needless: &[&Fallback], private: &PrivateState) -> Advice {
        let false_alarms = self.recording.false_alarms.after(needless);
        let advice = Advice::of(needless.iter().copied().chain(&false_alarms.lasting()));
        let advice = advice.except(&private.applied.shown_warnings).except(&self.recording.told);
        if !advice.is_empty() || false_alarms != self.recording.false_alarms {
            self.recording.false_alarms = false_alarms;
            self.recording.told.extend(advice.digests());
            block_in_place(|| self.store());
        }
        advice
    }

    fn host_inputs(&self, private: &'a PrivateState) -> HostInputs<'a> {
        HostInputs { config: &self.job.config, targets: self.targets, private }
    }

    fn update(
        &mut self,
        driver: &Driver,
        recorded: &RecordedRun,
        change: impl FnOnce(Recording, &RecordedCheck) -> Recording,
    ) {
        let (check, inputs) =
            block_in_place(|| controller::gather(driver, self.replayer, self.origin(), recorded));
        let settings = block_in_place(|| controller::current_settings(driver, self.replayer));
        self.recording = change(std::mem::take(&mut self.recording), &check);
        match inputs {
            Ok(inputs) if check.trace.is_complete() => {
                self.recording.inputs.extend(inputs);
                self.recording.settings = settings;
                return block_in_place(|| self.store());
            }
            Ok(_) => {}
            Err(path) => {
                let path = path.display();
                self.job.log(&format!("nothing recorded: `{path}` changed during the check"));
            }
        }
        // The check's hosts must not be stored later without its inputs.
        self.recording = Recording::empty(self.recording.key.clone(), self.origin().clone());
    }

    fn store(&self) {
        if let Err(error) = self.cache.store(&self.recording) {
            self.job.log(&format!("nothing recorded: cannot write to `cache_dir`: {error}"));
        }
    }

    /// Each host is replayed from where it was recorded. The results are in the order of `routing`.
    async fn replay_hosts(
        &self,
        routing: &Routing<'_>,
        private: &PrivateState,
    ) -> Result<(Vec<HostReplay>, Vec<Box<dyn Connections + 'a>>), Problem> {
        let (job, code) = (self.job, &self.recording.code);
        job.paths.verify(&job.config)?;
        workers::verify(&job.config.run, &job.engine.worker_names())?;
        let scripts = routing.to_replay.iter().map(|(_, host)| &host.script).enumerate();
        let by_worker = scripts.into_group_map_by(|(_, script)| code.worker_of(script));
        let most_forks = job.engine.provider.max_forks.unwrap_or(u32::MAX);
        let width = forks::for_replay(&job.config).min(most_forks);
        let names = routing.to_replay.iter().map(|(name, _)| *name).collect();
        let playbook = job.config.run.playbook_path();
        let progress = &ReplayProgress::start(playbook.as_ref(), names, width as usize);
        let mut replays = Vec::new();
        for (worker, scripts) in by_worker {
            let replayer = job.engine.executor(worker).replayer().expect("it made the recording");
            let connections = replayer.connections(self.replay_plan(private))?;
            let (indexes, scripts): (Vec<_>, Vec<_>) = scripts.into_iter().unzip();
            let replay = async move {
                let batch = Batch {
                    scripts,
                    code,
                    limit: job.config.policy.timeouts.check,
                    width,
                    forks: job.engine.forks.as_ref(),
                    on_end: &|index| progress.end(indexes[index]),
                };
                let results = connections.replay(&batch).await;
                (indexes.into_iter().zip(results), connections)
            };
            replays.push(replay.boxed());
        }
        let done = job.engine.unless_stopped(join_all(replays)).await?;
        let (results, connections): (Vec<_>, Vec<_>) = done.into_iter().unzip();
        let in_order: BTreeMap<_, _> = results.into_iter().flatten().collect();
        Ok((in_order.into_values().collect(), connections))
    }

    fn replay_plan(&self, private: &PrivateState) -> ReplayAccess {
        let job = self.job;
        ReplayAccess {
            launch: job.launch.clone(),
            access: SshAccess::new(&job.config, &job.files, self.targets, &private.pins),
            local_paths: self.recording.inputs.local_paths.clone(),
            project: Project {
                files: job.files.clone(),
                arguments: job.config.run.clone(),
                earlier_inputs: private.applied.inputs.dependencies.clone(),
            },
            resource: private.salt().into(),
        }
    }
}

fn log_full_check(job: &Job, why: Fallback) {
    job.log(&format!("full check of all hosts: {why}"));
}

/// Loads the stored recording, if nothing on the controller has changed since it was made.
async fn load(
    job: &Job<'_>,
    cache: &Cache,
    key: &Key,
    controller: &Controller,
) -> Result<Recording, Fallback> {
    let recording = block_in_place(|| cache.load())?;
    let recorded_at = recording.origin.clone();
    let mut recording = recording.moved_to(key, &controller.origin)?;
    let way = Relocation { from: &recorded_at, to: &controller.origin };
    let inputs = std::mem::take(&mut recording.inputs);
    recording.inputs =
        block_in_place(|| inputs.verified(&way, &controller.variables, files::read))?;
    if let Some(recorded) = &recording.inputs.wrapped_programs {
        let release = job.engine.any_executor().release(&job.launch, &job.mask).await;
        if !release.is_ok_and(|release| release.programs == *recorded) {
            return Err(Fallback::WrappedAnsibleChanged);
        }
    }
    Ok(recording)
}
