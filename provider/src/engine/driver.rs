//! Ansible, ready to run one playbook on some targets as often as an operation needs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::SemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::Narrator;
use super::job::Job;
use super::locks::{AfterPlaybook, LockOwner};
use super::workers::Workers;
use crate::ansible::invocation::{Invocation, Purpose, RunRequest};
use crate::ansible::monitor::Monitor;
use crate::ansible::paths::Playbook;
use crate::ansible::toolchain::Toolchain;
use crate::model::hosts::pins::Pins;
use crate::model::hosts::scope::Scope;
use crate::model::hosts::targets::Targets;
use crate::model::lifecycle::outcome::ApplyOutcome;
use crate::model::lifecycle::selection::Selection;
use crate::model::replay::origin::Origin;
use crate::model::run::finished::{FinishedRun, ProcessEnd};
use crate::model::run::forks;
use crate::model::run::locks::{self, Claims};
use crate::model::run::workers;
use crate::model::state::private::PrivateState;
use crate::model::support::problem::Problem;

const LISTING_AFTER_CANCEL: Duration = Duration::from_secs(30);

pub struct Driver<'a> {
    pub job: &'a Job<'a>,
    /// With workers, it is that of one of them.
    pub toolchain: Arc<Toolchain>,
    workers: Option<Workers>,
    targets: &'a Targets,
    playbook: Playbook,
    requirements: Option<OsString>,
    forks: u32,
    /// Where a replay has left connections open. Its runs then need no login of their own.
    pub open_sockets: Option<PathBuf>,
    /// It is `None` under `lock = false`.
    lock_owner: Option<LockOwner>,
    /// These are held until all the runs are over, so a holder of locks never waits for forks.
    _reserved_forks: Option<SemaphorePermit<'a>>,
}

/// A playbook that was run for real.
#[derive(Default)]
pub struct PlaybookResult {
    pub outcome: ApplyOutcome,
    /// It is `None` unless Ansible got to the hosts.
    pub run: Option<FinishedRun>,
    /// The keys that Ansible ended with, if it ran at all.
    pub pins: Option<Pins>,
    /// If they were kept, they need [`Driver::end_locks`].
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
                lock_owner: self.config.policy.lock.0.then(|| LockOwner::new(&playbook.path)),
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
        self.engine
            .any_executor()
            .install_requirements(toolchain, &file, &self.mask)
            .await
            .map(Some)
    }
}

impl Driver<'_> {
    /// Reaches the selected hosts, locks them and runs the playbook.
    pub async fn apply(
        &self,
        selection: &Selection,
        private: &PrivateState,
        after: AfterPlaybook,
        narrator: &Narrator,
    ) -> PlaybookResult {
        let policy = &self.job.config.policy;
        let Some(scope) = &selection.present else {
            return ApplyOutcome::of(None, &selection.absent, policy).into();
        };
        let mut request = self.request(Purpose::Apply, scope, private, &private.pins);
        request.has_bystanders = selection.has_bystanders;
        request.lock =
            self.lock_owner.as_ref().map(|owner| owner.for_first_run(policy.timeouts.lock, after));
        let run = match self.run(&request, Some(narrator), &self.job.engine.stop).await {
            Ok(run) => run,
            Err(problem) => return ApplyOutcome::failed(problem).into(),
        };
        let pins = Some(run.pins.clone());
        let claims = run.trace.locks.claims;
        let conflict = locks::conflict(&run.trace);
        let warning = locks::warning(&run.trace);
        let ansible_warnings = run.warnings.clone();
        let (outcome, run) = match self.unless_refused(run).await {
            Ok(run) => (ApplyOutcome::of(Some(&run), &selection.absent, policy), Some(run)),
            Err(problem) => (ApplyOutcome::failed(problem), None),
        };
        PlaybookResult {
            outcome: ApplyOutcome { ansible_warnings, ..outcome }
                .with_lock_conflict(conflict)
                .with_warnings(warning),
            run,
            pins,
            claims,
        }
    }

    /// Runs in check mode, which takes no lock.
    pub async fn check(
        &self,
        purpose: Purpose,
        recorded_at: Option<&Origin>,
        scope: &Scope,
        private: &PrivateState,
        pins: &Pins,
    ) -> Result<FinishedRun, Problem> {
        let request = RunRequest { recorded_at, ..self.request(purpose, scope, private, pins) };
        self.run(&request, None, &self.job.engine.stop).await
    }

    /// Lists what is watched and tracked after a playbook that no check has followed. That is done even
    /// if the apply was cancelled, but then only for a short while.
    pub async fn list_after_apply(
        &self,
        scope: &Scope,
        private: &PrivateState,
    ) -> Result<FinishedRun, Problem> {
        let request = self.request(Purpose::ListWatchedPaths, scope, private, &private.pins);
        let stop = CancellationToken::new();
        let mut run = std::pin::pin!(self.run(&request, None, &stop));
        let grace = async {
            self.job.engine.stop.cancelled().await;
            tokio::time::sleep(LISTING_AFTER_CANCEL).await;
        };
        tokio::select! {
            finished = &mut run => return finished,
            () = grace => stop.cancel(),
        }
        run.await
    }

    pub async fn open_vault(&self, text: &str, scope: &Scope) -> Result<FinishedRun, Problem> {
        let nothing = PrivateState::default();
        let request = self.request(Purpose::OpenVault, scope, &nothing, &nothing.pins);
        self.run(&RunRequest { vault: Some(text), ..request }, None, &self.job.engine.stop).await
    }

    /// Locks the hosts in `applied`, and checks `scope`. It keeps the locks for the playbook.
    pub async fn check_before_apply(
        &self,
        applied: &Scope,
        scope: &Scope,
        private: &PrivateState,
    ) -> Result<FinishedRun, Problem> {
        let may_write = self.job.applied.and(applied);
        let mut request = self.request(Purpose::Check, scope, private, &private.pins);
        request.applied = &may_write;
        let known = private.applied.hosts.keys().chain(self.targets.keys());
        let hosts = known.filter(|name| applied.includes(name)).cloned().collect();
        let patience = self.job.config.policy.timeouts.lock;
        request.lock =
            self.lock_owner.as_ref().map(|owner| owner.for_check_before(patience, hosts));
        self.run(&request, None, &self.job.engine.stop).await
    }

    /// Runs in check mode under the locks that `apply` has kept, and releases them.
    pub async fn check_after_apply(
        &self,
        apply: &FinishedRun,
        applied: &Scope,
        recorded_at: Option<&Origin>,
        scope: &Scope,
        private: &PrivateState,
    ) -> Result<FinishedRun, Problem> {
        let held = private.held(&self.job.config.policy);
        let may_write = applied.and(&Scope { only: None, except: held });
        let mut request = self.request(Purpose::Check, scope, private, &private.pins);
        request.recorded_at = recorded_at;
        request.applied = &may_write;
        if apply.trace.locks.claims != Claims::NeverMade {
            request.lock =
                self.lock_owner.as_ref().map(|owner| owner.for_check_after(&apply.trace));
        }
        self.run(&request, None, &self.job.engine.stop).await
    }

    /// Releases the playbook's `claims`, if it kept them and no `check` got as far as to do that.
    /// Returns the error for a lock that was lost after the playbook.
    pub async fn end_locks(
        &self,
        claims: Claims,
        check: Option<&FinishedRun>,
        selection: &Selection,
        private: &PrivateState,
    ) -> Option<Problem> {
        if let Some(check) = check
            && check.trace.locks.claims != Claims::NeverMade
        {
            return locks::conflict(&check.trace);
        }
        if claims != Claims::Kept {
            return None;
        }
        let scope = selection.present.as_ref()?;
        let mut request = self.request(Purpose::ReleaseLocks, scope, private, &private.pins);
        request.lock = self.lock_owner.as_ref().map(LockOwner::for_last_run);
        // An interrupted apply releases its locks too. If this fails, they run out by themselves.
        let _ = self.run(&request, None, &CancellationToken::new()).await;
        None
    }

    /// Passes a run on, unless it never got to the hosts.
    pub async fn unless_refused(&self, run: FinishedRun) -> Result<FinishedRun, Problem> {
        let job = self.job;
        if run.trace.ansible.is_none() && matches!(run.end, ProcessEnd::Exited(_)) {
            // The plugins do not even load in a very old release.
            let worker = self.workers.as_ref().map(|workers| &*workers.first);
            job.engine.executor(worker).release(&job.launch, &run.mask).await?;
        }
        match run
            .refusal(&job.config.run, self.playbook.argument, &|path| job.paths.spellings(path))
        {
            Some(problem) => Err(self.with_vault_named(problem, &run.trace)),
            None => Ok(run),
        }
    }

    async fn run(
        &self,
        request: &RunRequest<'_>,
        narrator: Option<&Narrator>,
        stop: &CancellationToken,
    ) -> Result<FinishedRun, Problem> {
        match &self.workers {
            Some(workers) => self.run_on_workers(workers, request, narrator, stop).await,
            None => self.run_in_one_place(request, narrator, stop).await,
        }
    }

    pub(super) async fn run_in_one_place(
        &self,
        request: &RunRequest<'_>,
        narrator: Option<&Narrator>,
        stop: &CancellationToken,
    ) -> Result<FinishedRun, Problem> {
        let executor = self.job.engine.executor(request.worker);
        let mut monitor = Monitor::open(request, narrator)?;
        let exit = executor.run(&Invocation::new(request), &mut monitor, stop).await?;
        Ok(monitor.finish(exit))
    }

    fn request<'r>(
        &'r self,
        purpose: Purpose,
        scope: &'r Scope,
        private: &'r PrivateState,
        pins: &'r Pins,
    ) -> RunRequest<'r> {
        RunRequest {
            purpose,
            config: &self.job.config,
            files: &self.job.files,
            toolchain: &self.toolchain,
            playbook: &self.playbook,
            requirements: self.requirements.as_deref(),
            targets: self.targets,
            scope,
            private,
            pins,
            forks: self.forks,
            applied: &self.job.applied,
            has_bystanders: false,
            lock: None,
            recorded_at: None,
            open_sockets: self.open_sockets.as_deref(),
            worker: None,
            share: None,
            vault: None,
        }
    }
}

impl From<ApplyOutcome> for PlaybookResult {
    fn from(outcome: ApplyOutcome) -> PlaybookResult {
        PlaybookResult { outcome, ..PlaybookResult::default() }
    }
}
