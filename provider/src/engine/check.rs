//! Runs `ansible-playbook --check`, and has `model` judge it.

use super::job::Runner;
use crate::ansible::command::{Purpose, Watch};
use crate::ansible::run::Run;
use crate::model::failure::Report;
use crate::model::finding::Disclosure;
use crate::model::inventory::Scope;
use crate::model::memory::Memory;
use crate::model::problem::Problem;
use crate::model::verdict::{Judge, Verdict};

impl Runner<'_> {
    /// Keys that were seen for the first time are pinned in `memory`.
    pub async fn check(
        &self,
        scope: &Scope,
        memory: &mut Memory,
        purpose: fn(Watch) -> Purpose,
    ) -> Result<Report, Problem> {
        let access = self.job.access(&memory.pins)?;
        let escalating = memory.hosts.iter().filter(|(_, host)| host.escalates);
        let watch =
            Watch { salt: &memory.salt(), escalating: escalating.map(|(name, _)| name).collect() };
        let run =
            Run::start(&self.request(scope, purpose(watch)), &access, &self.job.engine.stop, None)?;
        let report = run.finish(self.job.spec.policy.timeouts.check).await;
        memory.pins = access.pins();
        Ok(report)
    }

    pub fn judge(&self, report: &Report, scope: &Scope, memory: &Memory) -> Verdict {
        let policy = &self.job.spec.policy;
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
