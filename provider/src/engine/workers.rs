//! One run, carried out by several workers at once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use futures_util::FutureExt;
use futures_util::future::{join_all, select_ok};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::driver::Driver;
use super::job::Job;
use crate::ansible::invocation::RunRequest;
use crate::ansible::progress::ProgressLines;
use crate::ansible::toolchain::Toolchain;
use crate::model::hosts::Scope;
use crate::model::run::finished::cancelled;
use crate::model::run::merge::merge;
use crate::model::run::{
    Claims, FinishedRun, LockSettings, Part, ProcessEnd, RunKind, Share, workers,
};
use crate::model::support::Problem;

/// The facts that a driver has learned about its workers.
pub struct Workers {
    /// The first worker that answered, which is the one that runs the survey.
    pub first: String,
    shares: OnceCell<Vec<Share>>,
    /// A lost worker is not tried again, since each attempt could take minutes.
    lost: Mutex<BTreeMap<String, Problem>>,
}

impl Job<'_> {
    /// Finds a worker that answers, and its toolchain. Fails if none answers.
    pub async fn find_worker(&self) -> Result<(Workers, Arc<Toolchain>), Problem> {
        let names = workers::by_preference(&self.config.run, &self.engine.worker_names());
        let ask = |name: &str| {
            let name = name.to_owned();
            async move { Ok::<_, Problem>((self.toolchain(Some(&name), None).await?, name)) }
                .boxed()
        };
        let mut lost = BTreeMap::new();
        let (toolchain, first) = match ask(names[0]).await {
            Ok(found) => found,
            Err(problem) if names.len() == 1 => return Err(problem),
            Err(problem) => {
                lost.insert(names[0].to_owned(), problem.clone());
                select_ok(names[1..].iter().copied().map(ask)).await.map_err(|_| problem)?.0
            }
        };
        Ok((Workers { first, shares: OnceCell::new(), lost: Mutex::new(lost) }, toolchain))
    }
}

impl Driver<'_> {
    pub(super) async fn run_on_workers(
        &self,
        workers: &Workers,
        request: &RunRequest<'_>,
    ) -> Result<FinishedRun, Problem> {
        let shares = workers.shares.get_or_try_init(|| self.split(workers, request)).await;
        let shares = match shares {
            Ok(shares) => workers::within(shares, request.scope),
            Err(outcome) => return outcome.map(|survey| *survey),
        };
        let team = Team { driver: self, workers, shares };
        let first_lock = request.kind.new_lock().filter(|_| team.shares.len() > 1);
        if let Some(lock) = first_lock
            && let Err(refused) = team.claim(request, lock).await
        {
            return Ok(*refused);
        }
        let mut parts = team.run_parts(request).await;
        for part in parts.iter_mut().filter(|_| first_lock.is_some()) {
            part.run.trace.locks.inherit_claims();
        }
        Ok(merge(parts, request.kind.timeout_name()))
    }

    /// Shares the hosts out. The error stands in for the run: a refusal, or an unfinished survey.
    async fn split(
        &self,
        workers: &Workers,
        request: &RunRequest<'_>,
    ) -> Result<Vec<Share>, Result<Box<FinishedRun>, Problem>> {
        let (run, names) = (&self.job.config.run, self.job.engine.worker_names());
        if let Some(worker) = workers::sole_worker(run, &names) {
            return Ok(vec![Share { worker: worker.into(), hosts: [].into(), settings: None }]);
        }
        let request = RunRequest {
            kind: &RunKind::Survey,
            scope: &Scope::default(),
            worker: Some(&workers.first),
            narrator: None,
            replayed: None,
            ..request.clone()
        };
        let survey = self.run_in_one_place(&request).await.map_err(Err)?;
        if !survey.trace.is_complete() {
            return Err(Ok(Box::new(survey)));
        }
        workers::split(&survey.trace, run, &names).map_err(Err)
    }
}

/// The workers that take part in one run.
struct Team<'a> {
    driver: &'a Driver<'a>,
    workers: &'a Workers,
    shares: Vec<Share>,
}

impl Team<'_> {
    /// Gets the locks on all workers or on none, so that no worker starts while another waits. The
    /// error is the attempt that failed last.
    async fn claim(
        &self,
        request: &RunRequest<'_>,
        lock: &LockSettings,
    ) -> Result<(), Box<FinishedRun>> {
        let (stop, never_stopped) = (request.stop, CancellationToken::new());
        let patience = Duration::from_millis(lock.patience_milliseconds);
        let deadline = Instant::now() + patience;
        let at_once = |keeps: bool| LockSettings {
            patience_milliseconds: 0,
            resumes: !keeps,
            keeps_on_success: keeps,
            keeps_on_failure: keeps,
            ..lock.clone()
        };
        let mut progress = ProgressLines::start(request);
        let claim = RunKind::Locks { lock: at_once(true) };
        let release = RunKind::Locks { lock: at_once(false) };
        loop {
            let parts = self.run_parts(&RunRequest { kind: &claim, ..request.clone() }).await;
            let keepers = parts.iter().zip(&self.shares);
            let keepers = keepers.filter(|(part, _)| part.run.trace.locks.claims == Claims::Kept);
            let keepers =
                Team { shares: keepers.map(|(_, share)| share.clone()).collect(), ..*self };
            let mut attempt = merge(parts, "check");
            let waiting = attempt.trace.locks.waiting_line();
            if waiting.is_none() && !stop.is_cancelled() {
                return Ok(());
            }
            let release = RunRequest { kind: &release, stop: &never_stopped, ..request.clone() };
            keepers.run_parts(&release).await;
            if stop.is_cancelled() {
                let (mask, now) = (attempt.mask, SystemTime::now());
                let nothing = FinishedRun::never_started(&cancelled(), mask, now);
                let (end, pins) = (ProcessEnd::Cancelled, attempt.pins);
                return Err(Box::new(FinishedRun { end, pins, ..nothing }));
            }
            if Instant::now() >= deadline {
                attempt.trace.locks.give_up_after(patience);
                return Err(Box::new(attempt));
            }
            if let Some(line) = waiting {
                progress.announce(line);
            }
            // Random pauses break the deadlock of two applies that each got some of the workers.
            let pause = Duration::from_millis(fastrand::u64(500..4000));
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
    }

    /// Returns one part for each share, in the order of the shares.
    async fn run_parts(&self, request: &RunRequest<'_>) -> Vec<Part> {
        let parts = self.shares.iter().map(|share| {
            let run = self.run_share(share, request);
            run.map(|run| Part { worker: share.worker.clone(), hosts: share.hosts.clone(), run })
                .boxed()
        });
        join_all(parts.collect::<Vec<_>>()).await
    }

    async fn run_share(&self, share: &Share, request: &RunRequest<'_>) -> FinishedRun {
        let (job, stop) = (self.driver.job, request.stop);
        let lost = || self.workers.lost.lock().expect("no holder panics");
        let attempt = async {
            lost().get(&share.worker).cloned().map_or(Ok(()), Err)?;
            let toolchain = stop.run_until_cancelled(job.toolchain(Some(&share.worker), None));
            let toolchain = toolchain.await.ok_or_else(cancelled)??;
            let request = RunRequest {
                toolchain: &toolchain,
                worker: Some(&share.worker),
                share: share.settings.as_ref(),
                ..request.clone()
            };
            self.driver.run_in_one_place(&request).await
        };
        let run = attempt.await.unwrap_or_else(|problem| {
            let run = FinishedRun::never_started(&problem, job.mask.clone(), SystemTime::now());
            lost().insert(share.worker.clone(), problem);
            let end = if stop.is_cancelled() { ProcessEnd::Cancelled } else { run.end };
            FinishedRun { end, pins: request.pins.clone(), ..run }
        });
        if let ProcessEnd::Lost(why) = &run.end {
            let summary = format!("The worker `{}` was not tried again", share.worker);
            lost().entry(share.worker.clone()).or_insert(Problem::new(summary, why));
        }
        run
    }
}
