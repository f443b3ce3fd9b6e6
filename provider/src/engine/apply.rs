//! Applies a playbook, and learns what later checks are judged against.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value as Json;

use super::job::{Job, Runner};
use super::locks::Locks;
use super::{Engine, Narrator, random};
use crate::ansible::command::{CheckKind, Purpose};
use crate::ansible::run::Run;
use crate::model::config::{Config, HostKeyChecking, Reaction};
use crate::model::hosts::inventory;
use crate::model::hosts::pins;
use crate::model::hosts::scope::Scope;
use crate::model::run::failure;
use crate::model::run::finished::FinishedRun;
use crate::model::run::progress::{self, HostProgress};
use crate::model::state::decision::PlannedAction;
use crate::model::state::private::PrivateState;
use crate::model::support::names::HostName;
use crate::model::support::problem::Problem;
use crate::model::support::text::list;

#[derive(Debug, Default)]
pub struct Applied {
    /// `None` if the playbook did not run.
    pub run: Option<LastRun>,
    pub warnings: Vec<Problem>,
    pub error: Option<Problem>,
}

#[derive(Debug, Default)]
pub struct LastRun {
    pub hosts: BTreeMap<HostName, HostProgress>,
    pub duration: Duration,
    pub slowest_tasks: Vec<(String, f64)>,
    pub outputs: Option<Json>,
    pub inventory: Option<Json>,
}

impl Engine {
    /// Brings `memory` up to date, whatever the outcome.
    pub async fn apply(
        &self,
        config: &Config,
        memory: &mut PrivateState,
        action: &PlannedAction,
        narrator: &Narrator,
    ) -> Applied {
        if memory.key.is_empty() {
            memory.key = random(32);
        }
        let mut job = Job::new(self, config);
        if job.config.credentials.ssh.host_key_checking == Some(HostKeyChecking::Off) {
            memory.pins.clear();
        }
        let mut applied = Applied::default();
        let result = match action.scope() {
            Some(scope) => job.converge(scope, memory, narrator, &mut applied).await,
            None if *action == PlannedAction::Survey => {
                applied.warnings.extend(job.survey(memory).await.err());
                Ok(())
            }
            None => Ok(()),
        };
        match &result {
            Ok(()) => action.settle(config, memory),
            Err(problem) => memory.fail(applied.run.as_ref().map(|run| &run.hosts), problem),
        }
        Applied { error: result.err(), ..applied }
    }
}

impl Job<'_> {
    async fn converge(
        &mut self,
        scope: &Scope,
        memory: &mut PrivateState,
        narrator: &Narrator,
        applied: &mut Applied,
    ) -> Result<(), Problem> {
        let problems = self.locate(memory).await;
        if let Some((_, problem)) = problems.into_iter().find(|(name, _)| scope.includes(name)) {
            return Err(problem);
        }
        let absent = self.absent(scope, memory);
        memory.forget_all_but(&self.targets);
        pins::prune(&mut memory.pins, &self.targets);

        let runner = self.runner(&self.config.run.playbook, "playbook").await?;
        let Some(present) = self.present(scope, memory) else {
            memory.sources = runner.sources(&[], &memory.sources, false);
            return self.conclude(None, absent, applied);
        };
        let known = memory.known_hosts(&self.targets);
        let (report, locks) = runner.execute(&present, known, memory, narrator, applied).await?;
        let result = self.conclude(Some(&report), absent, applied);
        memory.remember(&report.trace, &self.targets, result.is_ok().then_some(scope));

        let mut check = None;
        if result.is_ok() && self.config.policy.on_drift != Reaction::Ignore {
            let _ = narrator.send("checking what the playbook reports once applied".to_owned());
            check = runner.learn(&report, &present, memory).await;
            applied.warnings.extend(no_baseline(&report, check.as_ref(), memory));
        }
        locks.release().await;
        if result.is_ok() {
            let reports: Vec<_> = [&report].into_iter().chain(&check).collect();
            memory.sources = runner.sources(&reports, &memory.sources, scope.is_everything());
        }
        result
    }

    /// Lists newly watched paths. Those watched before keep their listing, and so their drift.
    async fn survey(&mut self, memory: &mut PrivateState) -> Result<(), Problem> {
        self.locate(memory).await;
        self.shun_recreated(memory);
        let Some(scope) = self.present(&Scope::default(), memory) else { return Ok(()) };
        let runner = self.runner(&self.config.run.playbook, "playbook").await?;
        let report = runner.check(&scope, memory, CheckKind::Survey).await?;
        memory.accept_listings(&report.trace, &self.config.policy.watch, &report.mask, false);
        Ok(())
    }

    pub(super) fn absent(
        &self,
        scope: &Scope,
        memory: &PrivateState,
    ) -> BTreeMap<HostName, HostProgress> {
        let missed = self.missed(memory).filter(|(name, _)| scope.includes(name));
        missed.map(|(name, absence)| (name.clone(), HostProgress::absent(absence))).collect()
    }

    /// Notes how far each host got, and fails unless all of them finished.
    pub(super) fn conclude(
        &self,
        report: Option<&FinishedRun>,
        absent: BTreeMap<HostName, HostProgress>,
        applied: &mut Applied,
    ) -> Result<(), Problem> {
        let (mut run, mut interruption) = (LastRun::default(), None);
        if let Some(report @ FinishedRun { trace, mask, .. }) = report {
            let why = report.interruption("apply");
            run = LastRun {
                hosts: progress::progress(trace, why.0, mask),
                duration: report.duration,
                slowest_tasks: progress::slowest_tasks(trace),
                outputs: trace.stats.as_ref().map(|_| progress::outputs(trace, mask)),
                inventory: trace
                    .inventory
                    .as_ref()
                    .map(|all| mask.json(&inventory::published(all))),
            };
            interruption = (!trace.is_complete()).then_some(why);
        }
        run.hosts.extend(absent);
        let log_file = self.config.policy.log_file.as_deref();
        let problem = failure::unfinished(&run.hosts, interruption.as_ref(), log_file);
        applied.run = Some(run);
        problem.map_or(Ok(()), Err)
    }
}

impl Runner<'_> {
    /// Reaches the hosts, locks them and runs the playbook. The locks are still held at the end.
    pub(super) async fn execute(
        &self,
        scope: &Scope,
        known_hosts: BTreeSet<HostName>,
        memory: &mut PrivateState,
        narrator: &Narrator,
        applied: &mut Applied,
    ) -> Result<(FinishedRun, Locks), Problem> {
        let (job, timeouts) = (self.job, self.job.config.policy.timeouts);
        let access = job.access(&memory.pins)?;
        let request = self.request(scope, Purpose::Apply { known_hosts });
        let mut run = Run::start(&request, &access, &job.engine.stop, Some(narrator))?;
        let mut locks = Locks::default();
        if let Some(trace) = run.until_gate(timeouts.connect + timeouts.apply).await
            && job.config.policy.lock.0
        {
            locks = Locks::acquire(self, trace, &access, narrator).await?;
            applied.warnings.extend(locks.warning());
        }
        let report = run.finish(timeouts.apply).await;
        memory.pins = access.pins();
        locks.keep(access);
        match self.accept(report).await {
            Ok(report) => Ok((report, locks)),
            Err(problem) => {
                locks.release().await;
                Err(problem)
            }
        }
    }
}

fn no_baseline(
    apply: &FinishedRun,
    check: Option<&FinishedRun>,
    memory: &PrivateState,
) -> Option<Problem> {
    let lacks =
        |name: &&HostName| memory.hosts.get(*name).is_some_and(|host| host.baseline.is_none());
    let hosts =
        Some(list(apply.trace.hosts.keys().filter(lacks))).filter(|names| !names.is_empty())?;
    let why = match check.filter(|check| !check.trace.is_complete()) {
        Some(check) => check.interruption("check").1,
        None => "It could not look at them.".to_owned(),
    };
    let detail = format!(
        "{why}\n\nThe playbook was applied. Until a later apply's check gets through, tasks that \
         always report a change show as drift there."
    );
    Some(Problem::new(format!("The check after the apply did not finish on {hosts}"), detail))
}
