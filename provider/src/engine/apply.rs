//! Applies a playbook, and learns what later checks are judged against.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value as Json;

use super::job::{Job, Runner};
use super::locks::Locks;
use super::{Engine, Narrator, random};
use crate::ansible::command::{Look, Purpose};
use crate::ansible::run::Run;
use crate::model::config::arguments::{HostKeyChecking, Reaction, Spec};
use crate::model::hosts::inventory::{self, Scope};
use crate::model::hosts::ssh;
use crate::model::run::failure::{self, Report};
use crate::model::run::progress::{self, Progress};
use crate::model::state::decision::Action;
use crate::model::state::private::Memory;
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
    pub hosts: BTreeMap<String, Progress>,
    pub duration: Duration,
    pub slowest_tasks: Vec<(String, f64)>,
    pub outputs: Option<Json>,
    pub inventory: Option<Json>,
}

impl Engine {
    /// Brings `memory` up to date, whatever the outcome.
    pub async fn apply(
        &self,
        spec: &Spec,
        memory: &mut Memory,
        action: &Action,
        narrator: &Narrator,
    ) -> Applied {
        if memory.key.is_empty() {
            memory.key = random(32);
        }
        let mut job = Job::new(self, spec);
        if job.spec.credentials.ssh.host_key_checking == Some(HostKeyChecking::Off) {
            memory.pins.clear();
        }
        let mut applied = Applied::default();
        let result = match action.scope() {
            Some(scope) => job.converge(scope, memory, narrator, &mut applied).await,
            None if *action == Action::Survey => {
                applied.warnings.extend(job.survey(memory).await.err());
                Ok(())
            }
            None => Ok(()),
        };
        match &result {
            Ok(()) => action.settle(spec, memory),
            Err(problem) => memory.fail(applied.run.as_ref().map(|run| &run.hosts), problem),
        }
        Applied { error: result.err(), ..applied }
    }
}

impl Job<'_> {
    async fn converge(
        &mut self,
        scope: &Scope,
        memory: &mut Memory,
        narrator: &Narrator,
        applied: &mut Applied,
    ) -> Result<(), Problem> {
        let problems = self.locate(memory).await;
        if let Some((_, problem)) = problems.into_iter().find(|(name, _)| scope.includes(name)) {
            return Err(problem);
        }
        let absent = self.absent(scope, memory);
        memory.forget_all_but(&self.targets);
        ssh::prune(&mut memory.pins, &self.targets);

        let runner = self.runner(&self.spec.run.playbook, "playbook").await?;
        let Some(present) = self.present(scope, memory) else {
            memory.sources = runner.sources(&[], &memory.sources, false);
            return self.conclude(None, absent, applied);
        };
        let known = memory.known_hosts(&self.targets);
        let (report, locks) = runner.execute(&present, known, memory, narrator, applied).await?;
        let result = self.conclude(Some(&report), absent, applied);
        memory.remember(&report.trace, &self.targets, result.is_ok().then_some(scope));

        let mut check = None;
        if result.is_ok() && self.spec.policy.on_drift != Reaction::Ignore {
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
    async fn survey(&mut self, memory: &mut Memory) -> Result<(), Problem> {
        self.locate(memory).await;
        self.shun_recreated(memory);
        let Some(scope) = self.present(&Scope::default(), memory) else { return Ok(()) };
        let runner = self.runner(&self.spec.run.playbook, "playbook").await?;
        let report = runner.check(&scope, memory, Look::Survey).await?;
        memory.accept_listings(&report.trace, &self.spec.policy.watch, &report.mask, false);
        Ok(())
    }

    pub(super) fn absent(&self, scope: &Scope, memory: &Memory) -> BTreeMap<String, Progress> {
        let missed = self.missed(memory).filter(|(name, _)| scope.includes(name));
        missed.map(|(name, absence)| (name.clone(), Progress::absent(absence))).collect()
    }

    /// Notes how far each host got, and fails unless all of them finished.
    pub(super) fn conclude(
        &self,
        report: Option<&Report>,
        absent: BTreeMap<String, Progress>,
        applied: &mut Applied,
    ) -> Result<(), Problem> {
        let (mut run, mut interruption) = (LastRun::default(), None);
        if let Some(report @ Report { trace, mask, .. }) = report {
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
        let log_file = self.spec.policy.log_file.as_deref();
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
        known_hosts: BTreeSet<String>,
        memory: &mut Memory,
        narrator: &Narrator,
        applied: &mut Applied,
    ) -> Result<(Report, Locks), Problem> {
        let (job, timeouts) = (self.job, self.job.spec.policy.timeouts);
        let access = job.access(&memory.pins)?;
        let request = self.request(scope, Purpose::Apply { known_hosts });
        let mut run = Run::start(&request, &access, &job.engine.stop, Some(narrator))?;
        let mut locks = Locks::default();
        if let Some(trace) = run.until_gate(timeouts.connect + timeouts.apply).await
            && job.spec.policy.lock.0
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

fn no_baseline(apply: &Report, check: Option<&Report>, memory: &Memory) -> Option<Problem> {
    let lacks =
        |name: &&String| memory.hosts.get(*name).is_some_and(|host| host.baseline.is_none());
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
