//! Runs `ansible-playbook --check`, and has `model` judge it.

use super::fast::Fast;
use super::job::Runner;
use crate::ansible::command::{CheckKind, Purpose, Watch};
use crate::ansible::run::Run;
use crate::model::drift::baseline;
use crate::model::drift::findings::Disclosure;
use crate::model::drift::verdict::{Judge, Verdict};
use crate::model::hosts::scope::Scope;
use crate::model::run::finished::FinishedRun;
use crate::model::state::private::PrivateState;
use crate::model::support::problem::Problem;

impl Runner<'_> {
    /// Keys that were seen for the first time are pinned in `memory`.
    pub async fn check(
        &self,
        scope: &Scope,
        memory: &mut PrivateState,
        look: CheckKind,
    ) -> Result<FinishedRun, Problem> {
        let access = self.job.access(&memory.pins)?;
        let escalating = memory.hosts.iter().filter(|(_, host)| host.escalates);
        let watch =
            Watch { salt: &memory.salt(), escalating: escalating.map(|(name, _)| name).collect() };
        let run = Run::start(
            &self.request(scope, Purpose::Look(look, watch)),
            &access,
            &self.job.engine.stop,
            None,
        )?;
        let report = run.finish(self.job.config.policy.timeouts.check).await;
        memory.pins = access.pins();
        Ok(report)
    }

    /// The check that follows an apply. What it reports is the baseline, and is not drift.
    pub async fn learn(
        &self,
        apply: &FinishedRun,
        scope: &Scope,
        memory: &mut PrivateState,
    ) -> Option<FinishedRun> {
        let fast = Fast::open(self.job, memory).await;
        let look = if fast.is_some() { CheckKind::Record } else { CheckKind::Check };
        let check = self.check(scope, memory, look).await.ok()?;
        let lesson = baseline::learn(&apply.trace, &check.trace, |name| scope.includes(name));
        memory.learn(lesson, scope.is_everything());
        memory.accept_listings(&check.trace, &self.job.config.policy.watch, &check.mask, true);
        if let Some(mut fast) = fast {
            let verdict = self.judge(&check, scope, memory);
            fast.record(self, (&check, &verdict), scope, memory, scope.is_everything());
        }
        Some(check)
    }

    pub fn judge(&self, report: &FinishedRun, scope: &Scope, memory: &PrivateState) -> Verdict {
        let policy = &self.job.config.policy;
        let judge = Judge {
            trace: &report.trace,
            memory,
            watch: &policy.watch,
            disclosure: Disclosure { mask: &report.mask, content: policy.diff },
            interruption: &report.interruption("check").1,
        };
        let mut verdict = judge.verdict(|name| scope.includes(name));
        if !report.trace.is_complete() && verdict.observation.unknown().next().is_none() {
            verdict.observation.failure = Some(judge.interruption.to_owned());
        }
        verdict
    }
}
