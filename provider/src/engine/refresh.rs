//! Finds out how the hosts stand, and changes nothing on them.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::Engine;
use super::fast::{Fast, Settled};
use super::job::Job;
use crate::ansible::command::CheckKind;
use crate::model::config::{Config, Reaction};
use crate::model::drift::findings::FindingKind;
use crate::model::drift::observation::{HostObservation, Observation};
use crate::model::drift::verdict::Verdict;
use crate::model::hosts::inventory;
use crate::model::hosts::scope::Scope;
use crate::model::hosts::targets::Absence;
use crate::model::state::inputs::Edits;
use crate::model::state::private::PrivateState;
use crate::model::support::names::HostName;
use crate::model::support::problem::Problem;

impl Engine {
    /// Stores what it sees in `memory`. Returns the inventory, if Ansible resolved it.
    ///
    /// `obstacle` is a reason not to look at the hosts at all.
    pub async fn refresh(
        &self,
        config: &Config,
        memory: &mut PrivateState,
        obstacle: Option<&str>,
    ) -> Option<Json> {
        memory.note_expiry(&config.policy, jiff::Timestamp::now());
        let mut job = Job::new(self, config);
        let edits = job.edits(&memory.sources);

        let (mut verdict, mut resolved) = (Verdict::default(), None);
        match obstacle {
            _ if config.policy.on_drift == Reaction::Ignore => {}
            // No apply has got far enough for a check to be judged.
            _ if memory.key.is_empty() => {}
            Some(why) => verdict.observation = Observation::failed(why.to_owned()),
            None => {
                job.locate(memory).await;
                job.shun_recreated(memory);
                match job.observe(memory, &edits).await {
                    Ok(seen) => (verdict, resolved) = seen,
                    Err(problem) => verdict.observation = failed(&problem),
                }
                job.report_absent(memory, &mut verdict.observation);
            }
        }
        verdict.observation.trim(&config.policy);
        memory.observation = verdict.observation;
        // The tasks of an edited playbook are listed once it has been applied.
        if edits.is_empty() && memory.failure.is_none() {
            memory.new_blind_spots = verdict.blind_spots;
        }
        memory.edits = edits;
        resolved.filter(|_| memory.edits.is_empty())
    }

    /// What applying `spec` would change. A machine that is new to the resource is not contacted,
    /// since whatever answers at its address now need not be it.
    pub async fn preview(
        &self,
        config: &Config,
        memory: &PrivateState,
        scope: &Scope,
    ) -> Observation {
        let (mut job, mut memory, mut scope) =
            (Job::new(self, config), memory.clone(), scope.clone());
        job.config.policy.watch.clear();
        job.locate(&memory).await;
        let adopted = memory.hosts.is_empty();
        let is_new = |name: &HostName, identity: &String| {
            !adopted
                && memory
                    .hosts
                    .get(name)
                    .is_none_or(|host| host.identity.as_ref() != Some(identity))
        };
        let new = job.targets.iter().filter(|(name, target)| is_new(name, &target.identity));
        let new: BTreeSet<_> =
            new.map(|(name, _)| name.clone()).filter(|name| scope.includes(name)).collect();
        scope.except.extend(new.iter().cloned());
        let stays = |name: &HostName| job.targets.contains_key(name);
        memory.hosts.retain(|name, host| host.identity.is_none() || stays(name));

        let seen = async {
            let Some(scope) = job.present(&scope, &memory) else {
                return Ok(Observation::default());
            };
            let runner = job.runner(&config.run.playbook, "playbook").await?;
            let report = runner.check(&scope, &mut memory, CheckKind::Check).await?;
            Ok(runner.judge(&runner.accept(report).await?, &scope, &memory).observation)
        };
        let mut seen = seen.await.unwrap_or_else(|problem| failed(&problem));
        for view in seen.hosts.values_mut() {
            view.findings.retain(|finding| finding.kind != FindingKind::NewMachine);
        }
        job.report_absent(&memory, &mut seen);
        for name in new {
            seen.insert(
                &name,
                HostObservation::new_machine("new, so not looked at before the apply"),
            );
        }
        seen.trim(&config.policy);
        seen
    }
}

impl Job<'_> {
    async fn observe(
        &self,
        memory: &mut PrivateState,
        edits: &Edits,
    ) -> Result<(Verdict, Option<Json>), Problem> {
        let Some(scope) = self.present(&Scope::default(), memory) else {
            return Ok(Default::default());
        };
        let mut fast = match edits.is_empty() && memory.failure.is_none() {
            true => Fast::open(self, memory).await,
            false => None,
        };
        let mut settled = Settled::default();
        if let Some(fast) = &fast {
            settled = fast.replay(&scope, memory).await?;
        }

        let (mut verdict, mut resolved) = (Verdict::default(), None);
        if !fast.as_ref().is_some_and(|fast| fast.covers(&scope, &settled)) {
            (verdict, resolved) =
                self.check_the_rest(&scope, &mut settled, fast.as_mut(), memory, edits).await?;
        }
        if let Some(fast) = fast.filter(|_| !settled.clean.is_empty()) {
            verdict
                .blind_spots
                .extend(fast.blind_spots().filter(|it| !memory.blind_spots.contains(it)));
        }
        for (name, view) in settled.clean.into_iter().chain(settled.lost) {
            verdict.observation.insert(&name, view);
        }
        Ok((verdict, resolved))
    }

    /// Has Ansible check the hosts that are not `settled`. If it cannot do without the clean ones,
    /// they are settled no longer.
    async fn check_the_rest(
        &self,
        scope: &Scope,
        settled: &mut Settled,
        mut fast: Option<&mut Fast<'_>>,
        memory: &mut PrivateState,
        edits: &Edits,
    ) -> Result<(Verdict, Option<Json>), Problem> {
        let runner = self.runner(&self.config.run.playbook, "playbook").await?;
        loop {
            let mut rest = scope.clone();
            rest.except.extend(settled.names().into_iter().cloned());
            let look = if fast.is_some() { CheckKind::Record } else { CheckKind::Check };
            let report = match runner.accept(runner.check(&rest, memory, look).await?).await {
                Err(_) if !std::mem::take(&mut settled.clean).is_empty() => continue,
                report => report?,
            };
            let mut verdict = runner.judge(&report, &rest, memory);
            let completes = settled.lost.is_empty();
            let stunted = fast.as_mut().is_some_and(|fast| {
                fast.record(&runner, (&report, &verdict), &rest, memory, completes)
            });
            if stunted && !std::mem::take(&mut settled.clean).is_empty() {
                continue;
            }
            if !edits.is_empty() {
                let tasks = self.layout(&[]).readers(&report.trace, edits);
                verdict.observation.blame_edits(tasks.as_ref());
            }
            let resolved = report.trace.inventory.as_ref().map(inventory::published);
            return Ok((verdict, resolved.map(|inventory| report.mask.json(&inventory))));
        }
    }

    fn report_absent(&self, memory: &PrivateState, observation: &mut Observation) {
        for (name, absence) in self.missed(memory) {
            let view = match absence {
                Absence::Recreated => HostObservation::new_machine(&absence.to_string()),
                _ => HostObservation::unknown(absence.to_string()),
            };
            observation.insert(name, view);
        }
    }
}

fn failed(problem: &Problem) -> Observation {
    Observation::failed(format!("{}.\n{}", problem.summary, problem.detail))
}
