//! Ansible, ready to run one playbook on some targets as often as an operation needs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::SemaphorePermit;

use super::job::Job;
use super::workers::Workers;
use crate::ansible::invocation::{Invocation, RunRequest};
use crate::ansible::monitor::Monitor;
use crate::ansible::paths::Playbook;
use crate::ansible::toolchain::Toolchain;
use crate::model::hosts::{Pins, Scope, Targets};
use crate::model::lifecycle::{ApplyOutcome, Selection};
use crate::model::run::{
    Claims, FinishedRun, LockSettings, ProcessEnd, RunKind, forks, locks, workers,
};
use crate::model::state::PrivateState;
use crate::model::support::Problem;

pub struct Driver<'a> {
    pub job: &'a Job<'a>,
    /// With workers, the toolchain is that of the first one that answered.
    pub toolchain: Arc<Toolchain>,
    workers: Option<Workers>,
    pub targets: &'a Targets,
    pub playbook: Playbook,
    requirements: Option<OsString>,
    forks: u32,
    /// The folder in which a replay has left connections open, so that the runs need no new login.
    pub open_sockets: Option<PathBuf>,
    /// The lock settings for the last run of an apply, or `None` under `lock = false`.
    pub lock: Option<LockSettings>,
    /// The forks are held until all the runs are over, so a holder of locks never waits for forks.
    _reserved_forks: Option<SemaphorePermit<'a>>,
}

/// The result of running a playbook for real.
#[derive(Default)]
pub struct PlaybookResult {
    pub outcome: ApplyOutcome,
    /// The run, if Ansible got as far as the hosts.
    pub run: Option<FinishedRun>,
    /// The keys that Ansible ended with, if it ran at all.
    pub pins: Option<Pins>,
    /// Claims that were kept need a check after the run, or else [`Driver::release_locks`].
    pub claims: Claims,
}

impl Job<'_> {
    pub async fn driver<'a>(&'a self, targets: &'a Targets) -> Result<Driver<'a>, Problem> {
        self.driver_for(self.paths.main_playbook(&self.config.run)?, targets).await
    }

    pub async fn driver_for<'a>(
        &'a self,
        playbook: Playbook,
        targets: &'a Targets,
    ) -> Result<Driver<'a>, Problem> {
        self.paths.verify(&self.config)?;
        let worker_names = self.engine.worker_names();
        workers::verify(&self.config.run, &worker_names)?;
        let prepare = async {
            let (workers, toolchain) = match worker_names.is_empty() {
                true => (None, self.toolchain(None, None).await?),
                false => self.find_worker().await.map(|(workers, found)| (Some(workers), found))?,
            };
            let requirements = self.install_requirements(&toolchain).await?;
            let max_forks = self.engine.provider.max_forks;
            let forks = forks::for_ansible(&self.config, toolchain.forks(), max_forks);
            Ok(Driver {
                job: self,
                lock: self.config.policy.lock.0.then(|| super::locks::for_last_run(&playbook.path)),
                toolchain,
                workers,
                targets,
                playbook,
                requirements,
                forks,
                open_sockets: None,
                _reserved_forks: self.engine.reserve_forks(forks).await,
            })
        };
        self.engine.unless_stopped(prepare).await?
    }

    async fn install_requirements(
        &self,
        toolchain: &Toolchain,
    ) -> Result<Option<OsString>, Problem> {
        let Some(path) = &self.config.run.requirements_file else { return Ok(None) };
        let file = self.paths.existing(path, "requirements file", "requirements_file".into())?;
        let executor = self.engine.any_executor();
        executor.install_requirements(toolchain, &file, &self.mask).await.map(Some)
    }
}

impl Driver<'_> {
    /// Reaches the selected hosts, locks them and runs the playbook.
    pub async fn apply(
        &self,
        selection: &Selection,
        private: &PrivateState,
        check_follows: bool,
    ) -> PlaybookResult {
        let policy = &self.job.config.policy;
        let without_run = |outcome| PlaybookResult { outcome, ..PlaybookResult::default() };
        let Some(scope) = &selection.present else {
            return without_run(ApplyOutcome::of(None, &selection.absent, policy));
        };
        let kind = self.apply_kind(private, selection, self.lock_for_playbook(check_follows));
        let mut run = match self.run(self.request(&kind, scope, private)).await {
            Ok(run) => run,
            Err(problem) => return without_run(ApplyOutcome::failed(problem)),
        };
        let (pins, output) = (Some(run.pins.clone()), std::mem::take(&mut run.output));
        let claims = run.trace.locks.claims;
        let conflict = locks::conflict(&run.trace);
        let warning = locks::warning(&run.trace);
        let ansible_warnings = run.warnings.clone();
        let (outcome, run) = match self.unless_refused(run).await {
            Ok(run) => (ApplyOutcome::of(Some(&run), &selection.absent, policy), Some(run)),
            Err(problem) => (ApplyOutcome::failed(problem), None),
        };
        let mut outcome = ApplyOutcome { ansible_warnings, ..outcome }.with_lock_conflict(conflict);
        // The error of a run that never got to the hosts already has all that Ansible said.
        if let Some(error) = outcome.error.as_mut().filter(|_| run.is_some() && !output.is_empty())
        {
            self.job.engine.keep_log(&output, error);
        }
        PlaybookResult { outcome: outcome.with_warnings(warning), run, pins, claims }
    }

    /// Runs a check that takes no lock and is not recorded. Fails if it never got to the hosts.
    pub async fn check(
        &self,
        scope: &Scope,
        private: &PrivateState,
    ) -> Result<FinishedRun, Problem> {
        let kind = self.check_kind(private, &self.job.applied, None, None);
        self.unless_refused(self.run(self.request(&kind, scope, private)).await?).await
    }

    /// Reads the playbook's plays and tasks, and contacts no host.
    pub async fn survey(
        &self,
        scope: &Scope,
        private: &PrivateState,
    ) -> Result<FinishedRun, Problem> {
        let worker = self.workers.as_ref().map(|workers| &*workers.first);
        let request = RunRequest { worker, ..self.request(&RunKind::Survey, scope, private) };
        let run = self.run_in_one_place(&request).await?;
        if run.trace.is_complete() { Ok(run) } else { self.unless_refused(run).await }
    }

    /// Returns `run`, or the reason if it never got as far as the hosts.
    pub async fn unless_refused(&self, run: FinishedRun) -> Result<FinishedRun, Problem> {
        let job = self.job;
        if run.trace.ansible.is_none() && matches!(run.end, ProcessEnd::Exited(_)) {
            // The plugins do not even load in a very old release.
            let worker = self.workers.as_ref().map(|workers| &*workers.first);
            job.engine.executor(worker).release(&job.launch, &run.mask).await?;
        }
        let spellings = |path: &str| job.paths.spellings(path);
        match run.refusal(&job.config.run, self.playbook.argument, &spellings) {
            Some(problem) => Err(self.with_vault_named(problem, &run.trace)),
            None => Ok(run),
        }
    }

    pub async fn run(&self, request: RunRequest<'_>) -> Result<FinishedRun, Problem> {
        match &self.workers {
            Some(workers) => self.run_on_workers(workers, &request).await,
            None => self.run_in_one_place(&request).await,
        }
    }

    pub async fn run_in_one_place(&self, request: &RunRequest<'_>) -> Result<FinishedRun, Problem> {
        let executor = self.job.engine.executor(request.worker);
        let mut monitor = Monitor::open(request)?;
        let exit = executor.run(&Invocation::new(request), &mut monitor, request.stop).await?;
        Ok(monitor.finish(exit))
    }

    /// Returns the request for a run that stops when Terraform does.
    pub fn request<'r>(
        &'r self,
        kind: &'r RunKind,
        scope: &'r Scope,
        private: &'r PrivateState,
    ) -> RunRequest<'r> {
        RunRequest {
            kind,
            config: &self.job.config,
            files: &self.job.files,
            toolchain: &self.toolchain,
            playbook: &self.playbook,
            requirements: self.requirements.as_deref(),
            targets: self.targets,
            scope,
            private,
            pins: &private.pins,
            forks: self.forks,
            open_sockets: self.open_sockets.as_deref(),
            replayed: None,
            worker: None,
            share: None,
            compiled_code: self.job.compiled_code(private),
            narrator: self.job.narrator,
            stop: &self.job.engine.stop,
        }
    }
}
