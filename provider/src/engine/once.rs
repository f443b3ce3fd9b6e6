//! Runs a playbook with no check after it and nothing to remember: on destroy, or for an action.

use super::job::Job;
use super::{Applied, Engine, Narrator};
use crate::model::config::{Config, Reaction};
use crate::model::hosts::scope::Scope;
use crate::model::hosts::targets::Absence;
use crate::model::run::causes::StopCause;
use crate::model::state::decision;
use crate::model::state::private::PrivateState;
use crate::model::support::names::HostName;
use crate::model::support::problem::Problem;
use crate::model::support::text::list;

impl Engine {
    pub async fn destroy(
        &self,
        config: &Config,
        memory: &PrivateState,
        narrator: &Narrator,
    ) -> Applied {
        let Some(playbook) = &config.policy.destroy_playbook else { return Applied::default() };
        let (mut job, mut applied) = (Job::new(self, config), Applied::default());
        // They select among the tasks of the other playbook.
        job.config.run.tags.clear();
        job.config.run.skip_tags.clear();
        let result = job.once(playbook, "destroy_playbook", memory.clone(), narrator, &mut applied);
        let Err(mut error) = result.await else { return applied };

        let hosts = applied.run.iter().flat_map(|run| &run.hosts);
        let stops: Vec<_> =
            hosts.filter_map(|(name, host)| Some((name, host.stop.as_ref()?))).collect();
        let only_unreachable =
            !stops.is_empty() && stops.iter().all(|(_, stop)| stop.cause == StopCause::Unreachable);
        if only_unreachable && config.policy.on_unreachable == Reaction::Warn {
            let hosts = list(stops.iter().map(|(name, _)| name));
            let summary = format!("`destroy_playbook` did not run on {hosts}");
            let detail = "They cannot be reached, and `on_unreachable` is \"warn\".";
            applied.warnings.push(Problem::new(summary, detail));
            return applied;
        }
        error.detail += "\nTo destroy without it, remove `destroy_playbook` and apply first, or use \
                         `terraform state rm`.";
        Applied { error: Some(error), ..applied }
    }

    pub async fn run_once(&self, config: &Config, narrator: &Narrator) -> Applied {
        let (mut job, mut applied) = (Job::new(self, config), Applied::default());
        let result = job.once(
            &config.run.playbook,
            "playbook",
            PrivateState::default(),
            narrator,
            &mut applied,
        );
        Applied { error: result.await.err(), ..applied }
    }
}

impl Job<'_> {
    /// `argument` is the one that names `playbook`.
    async fn once(
        &mut self,
        playbook: &str,
        argument: &'static str,
        mut memory: PrivateState,
        narrator: &Narrator,
        applied: &mut Applied,
    ) -> Result<(), Problem> {
        let problems = self.locate(&memory).await;
        if let Some((_, problem)) = problems.into_iter().next()
            && self.config.policy.on_unreachable != Reaction::Warn
        {
            return Err(problem);
        }
        self.shun_recreated(&memory);
        let scope = Scope { only: None, except: decision::held(&self.config.policy, &memory) };
        let mut absent = self.absent(&scope, &memory);
        // A machine that is gone has nothing left to undo.
        let is_gone = |name: &HostName| {
            matches!(self.targets[name].absence, Some(Absence::Missing | Absence::Recreated))
        };
        absent.retain(|name, _| !(memory.hosts.contains_key(name) && is_gone(name)));

        let Some(present) = self.present(&scope, &memory) else {
            return self.conclude(None, absent, applied);
        };
        let runner = self.runner(playbook, argument).await?;
        let known = memory.known_hosts(&self.targets);
        let (report, locks) =
            runner.execute(&present, known, &mut memory, narrator, applied).await?;
        locks.release().await;
        self.conclude(Some(&report), absent, applied)
    }
}
