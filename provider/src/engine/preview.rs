//! Preview: tells what a deploy, a create or a destroy would do, and stores nothing.

use std::fs;
use std::time::Duration;

use rustix::process::{Pid, test_kill_process};

use super::Engine;
use super::job::Job;
use crate::ansible::cache_folder::create_cache_folder;
use crate::model::config::{Config, HostKeyChecking};
use crate::model::drift::Observation;
use crate::model::hosts::Scope;
use crate::model::ledger::Footprint;
use crate::model::lifecycle::outline::outlines;
use crate::model::lifecycle::{OrphansByHost, Outlines, RefreshResult, Selection, orphans};
use crate::model::state::PrivateState;
use crate::model::support::{Digest, Hosts, Problem};
use crate::model::verdict;

/// No prompt of Terraform's waits longer for its answer, so older notes of previews are removed.
const LONGEST_COMMAND: Duration = Duration::from_secs(24 * 3600);

impl Engine {
    /// Returns what a check with the new arguments finds, and the orphans that only it foresees.
    pub async fn preview(
        &self,
        config: &Config,
        private: &PrivateState,
    ) -> (Observation, OrphansByHost) {
        let job = Job { foresees_orphans: true, ..self.preview_job(config) };
        let selection = Selection::for_preview(config, job.locate(private).await, private);
        let private = private.clone().without_removed_hosts(&selection.targets);
        let check = async {
            let Some(scope) = &selection.present else { return Ok(RefreshResult::default()) };
            let run = job.driver(&selection.targets).await?.check(scope, &private).await?;
            let verdict = verdict::judge(&run, scope, &private, &job.config.policy);
            self.store_footprint(Footprint::named_by(&run.trace), &private);
            let orphans = orphans::foreseen(&run, config, &private);
            Ok(RefreshResult { verdict, orphans, ..RefreshResult::default() })
        };
        let mut result = check.await.unwrap_or_else(|problem| RefreshResult::failed(&problem));
        let found = orphans::not_shown(std::mem::take(&mut result.orphans), &private);
        let found =
            orphans::without_those_of_others(found, || self.other_footprints(&private), &private);
        (result.into_preview(&selection, &config.policy, &private), found)
    }

    /// Checks the hosts of a create that are local or already trusted, and outlines the others. Unless
    /// it `may_check`, it outlines all of them.
    pub async fn preview_create(
        &self,
        config: &Config,
        may_check: bool,
    ) -> Result<(Observation, Outlines), Problem> {
        let (mut job, private) = (self.preview_job(config), &PrivateState::default());
        job.is_first_plan = true;
        job.config.credentials.ssh.host_key_checking = Some(HostKeyChecking::Strict);
        let selection = Selection::for_first_preview(config, job.locate(private).await);
        let (driver, scope) = (job.driver(&selection.targets).await?, &Scope::default());
        let held = private.held(&config.policy);
        if !may_check {
            let survey = driver.survey(scope, private).await?;
            return Ok((Observation::default(), outlines(&survey, |name| !held.contains(name))));
        }
        let run = driver.check(scope, private).await?;
        let outlines =
            outlines(&run, |name| run.trace.hosts[name].was_not_contacted && !held.contains(name));
        let mut verdict = verdict::judge(&run, scope, private, &job.config.policy);
        verdict.observation.hosts.retain(|name, _| !outlines.contains_key(name));
        let result = RefreshResult { verdict, ..RefreshResult::default() };
        Ok((result.into_preview(&selection, &config.policy, private), outlines))
    }

    /// Outlines `destroy_playbook`. It contacts no host, so that a dead one cannot hold up the plan.
    pub async fn preview_destroy(
        &self,
        config: &Config,
        private: &PrivateState,
    ) -> Result<Outlines, Problem> {
        let config = &self.in_this_checkout(config, &private.applied.inputs);
        let Some((job, playbook)) = self.destroy_job(config) else { return Ok(Outlines::new()) };
        let located = job.locate(private).await;
        let selection = Selection::for_single_run(&job.config, located, private, &Hosts::new())?;
        let Some(scope) = &selection.present else { return Ok(Outlines::new()) };
        let driver = job.driver_for(playbook?, &selection.targets).await?;
        Ok(outlines(&driver.survey(scope, private).await?, |_| true))
    }

    /// Tells whether a provider process that has since ended has claimed the preview `name`, and else
    /// claims it. Terraform plans a create again during the apply, in a new process, and gives that
    /// process nothing by which to tell. If the note cannot be kept, the preview is only made twice.
    pub fn was_previewed(&self, name: &Digest) -> bool {
        let Ok(folder) = create_cache_folder(&self.cache_dir, "previews") else { return false };
        let note = folder.join(name.to_string());
        let claimant =
            fs::read_to_string(&note).ok().and_then(|id| Pid::from_raw(id.parse().ok()?));
        if let Some(claimant) = claimant {
            return test_kill_process(claimant).is_err();
        }
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let age = entry.metadata().ok().and_then(|file| file.modified().ok()?.elapsed().ok());
            if age.is_some_and(|age| age > LONGEST_COMMAND) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let _ = fs::write(note, std::process::id().to_string());
        false
    }

    /// A preview shows only what the tasks would change, so its job lists nothing.
    fn preview_job(&self, config: &Config) -> Job<'_> {
        let mut job = Job::new(self, config);
        job.config.policy.watch.clear();
        job.config.policy.track.clear();
        job
    }
}
