//! Refresh: finds out how the hosts stand, and changes nothing on them.

use std::mem::take;

use jiff::Timestamp;
use serde_json::Value as Json;

use super::Engine;
use super::checkout::Checkout;
use super::driver::Driver;
use super::fast::{FastCheck, RecordedRun};
use super::job::Job;
use crate::ansible::invocation::RunRequest;
use crate::model::config::Config;
use crate::model::drift::attribution;
use crate::model::hosts::{Pins, Scope};
use crate::model::lifecycle::refresh::{may_use_recording, without_check};
use crate::model::lifecycle::{RefreshResult, Selection, decision, orphans};
use crate::model::patch::Secrecy;
use crate::model::replay::Replayed;
use crate::model::run::{FinishedRun, RunKind};
use crate::model::state::PrivateState;
use crate::model::support::Problem;
use crate::model::verdict::{self, Verdict};

pub struct Refreshed {
    pub private: PrivateState,
    /// The inventory, if Ansible resolved it.
    pub inventory: Option<Json>,
    pub warnings: Vec<Problem>,
}

/// Ansible's check of the hosts that a replay could not call unchanged.
struct FullCheck {
    run: FinishedRun,
    verdict: Verdict,
    /// The playbook turned out to depend on hosts that this check left out.
    needs_other_hosts: bool,
}

impl Engine {
    /// Refreshes `private`. An `obstacle` is a reason not to look at the hosts at all.
    pub async fn refresh(
        &self,
        config: &Config,
        private: PrivateState,
        obstacle: Option<&str>,
    ) -> Refreshed {
        let private = private.at_time(&config.policy, Timestamp::now());
        let config = &Config { policy: private.policy_in_force(&config.policy), ..config.clone() };
        let mut checkout = self.checkout(config, &private.applied.inputs);
        let mut job = Job::new(self, &self.in_this_checkout(config, &private.applied.inputs));

        let mut result = match without_check(&config.policy, &private, obstacle) {
            Some(result) => result,
            None => job.observe(&private, &mut checkout).await,
        };
        let (shown, playbook) = (&private.applied.shown_warnings, config.run.playbook_name());
        let (inventory, mut warnings) = (result.inventory.take(), take(&mut result.warnings));
        warnings.retain(|warning| !warning.is_among(shown));
        warnings.extend(result.ansible_warnings.besides(shown, &playbook));
        let mut shown = result.ansible_warnings.digests();
        shown.extend(warnings.iter().filter_map(Problem::memo));

        self.store_footprint(take(&mut result.named), &private);
        let foreseen = take(&mut result.orphans);
        let private = checkout.with_builds_in(private);
        let private = private.after_refresh(&config.policy, checkout.edits, result);
        let private = job.inspect_orphans(foreseen, private).await;
        let private = private.with_shown_warnings(shown, config).with_shown_writes(&warnings);
        Refreshed { inventory, warnings, private: job.attribute(private).await }
    }
}

impl Job<'_> {
    /// Looks at the hosts. If every file that seemed edited turns out to be built by the playbook
    /// itself, the check has held tasks back for no reason, and is made again.
    async fn observe(&mut self, private: &PrivateState, checkout: &mut Checkout) -> RefreshResult {
        let seemed_edited = !checkout.edits.is_empty();
        let result = self.look_at_hosts(private, checkout).await;
        if !seemed_edited || !checkout.edits.is_empty() {
            return result;
        }
        self.look_at_hosts(&checkout.with_builds_in(private.clone()), checkout).await
    }

    /// Asks the hosts with findings who made the changes. A failure costs only the answers.
    async fn attribute(&self, private: PrivateState) -> PrivateState {
        let policy = &self.config.policy;
        let questions =
            policy.attribution.then(|| attribution::questions(&private.observed.check, policy));
        let Some(questions) = questions.filter(|by_host| !by_host.is_empty()) else {
            return private;
        };
        let selection = Selection::for_check(&self.config, self.locate(&private).await, &private);
        let Some(present) = selection.present else { return private };
        let scope = Scope { only: Some(questions.keys().cloned().collect()), ..present };
        let ask = async {
            let driver = self.driver(&selection.targets).await?;
            let become_hosts = driver.become_hosts(&private);
            let kind = RunKind::Attribution { questions, become_hosts };
            driver.run(driver.request(&kind, &scope, &private)).await
        };
        match ask.await {
            Ok(run) => private.with_attributions(&run),
            Err(problem) => {
                self.log(&format!("no attribution: {}", problem.summary));
                private
            }
        }
    }

    async fn look_at_hosts(
        &mut self,
        private: &PrivateState,
        checkout: &mut Checkout,
    ) -> RefreshResult {
        if let Err(problem) = self.verify_files() {
            return RefreshResult::without_file(&problem);
        }
        self.applied = decision::applied_hosts(&self.config.policy, private, &checkout.edits);
        self.foresees_orphans = !checkout.edits.is_empty();
        let selection = Selection::for_check(&self.config, self.locate(private).await, private);
        let result = self.replay_then_check(&selection, private, checkout).await;
        let result = result.unwrap_or_else(|problem| RefreshResult::failed(&problem));
        result.with_absent_hosts(&selection)
    }

    /// Replays the hosts that can be replayed, and has Ansible check the others.
    async fn replay_then_check(
        &self,
        selection: &Selection,
        private: &PrivateState,
        checkout: &mut Checkout,
    ) -> Result<RefreshResult, Problem> {
        let Selection { targets, present: Some(scope), .. } = selection else {
            return Ok(RefreshResult::default());
        };
        let mut fast = None;
        if may_use_recording(private, &checkout.edits) {
            fast = FastCheck::open(self, targets, private).await;
        }
        let mut replayed = match &mut fast {
            Some(fast) => fast.replay(scope, private).await?,
            None => Replayed::default(),
        };
        if replayed.covers_every_host() {
            return Ok(RefreshResult::default().with_replayed(replayed, private));
        }

        let driver = match &fast {
            Some(fast) => fast.driver().await?,
            None => self.driver(targets).await?,
        };
        let pins = &private.pins;
        let mut check = driver.check_rest(scope, &replayed, &mut fast, private, pins).await;
        let lacked_hosts = check.as_ref().map_or(true, |check| check.needs_other_hosts);
        if lacked_hosts && replayed.has_clean_hosts() {
            replayed.send_clean_hosts_to_ansible();
            let pins = check.map_or(pins.clone(), |check| check.run.pins);
            check = driver.check_rest(scope, &replayed, &mut fast, private, &pins).await;
        }
        let FullCheck { run, verdict, .. } = check?;
        checkout.learn_builds(self, &run.trace);
        let needless = replayed.needless_reasons(&verdict, &self.config.policy);
        let advice = fast.map(|mut fast| fast.new_advice(&needless, private)).unwrap_or_default();
        let Checkout { inputs, edits } = checkout;
        let foreseen = (self.foresees_orphans && !edits.is_empty())
            .then(|| orphans::foreseen(&run, &self.config, private));
        let patching = self.config.policy.diff.then(|| (Secrecy::of(&run), run.pins.clone()));
        let mut result =
            RefreshResult::of_check(run, verdict, edits, &inputs.built, &self.layout());
        result.orphans = foreseen.unwrap_or_default();
        result.warnings.extend(advice.warning(&self.config.run.playbook_name(), &self.mask));
        let mut result = result.with_replayed(replayed, private).with_absent_hosts(selection);
        if let Some((secrecy, pins)) = patching {
            driver.add_patch(&mut result.verdict.observation, secrecy, scope, private, &pins).await;
        }
        Ok(result)
    }
}

impl Driver<'_> {
    async fn check_rest(
        &self,
        scope: &Scope,
        replayed: &Replayed,
        fast: &mut Option<FastCheck<'_>>,
        private: &PrivateState,
        pins: &Pins,
    ) -> Result<FullCheck, Problem> {
        let rest = replayed.rest_of(scope);
        let origin = fast.as_ref().map(FastCheck::origin);
        let kind = self.refresh_kind(private, origin);
        let request = self.request(&kind, &rest, private);
        let run = self.run(RunRequest { pins, replayed: Some(replayed), ..request }).await?;
        let run = self.unless_refused(run).await?;
        let verdict = verdict::judge(&run, &rest, private, &self.job.config.policy);
        let completeness = replayed.completeness();
        let recorded = RecordedRun { run: &run, verdict: &verdict, scope: &rest, completeness };
        let reads_other_hosts =
            fast.as_mut().is_some_and(|fast| fast.record(self, &recorded, private));
        let needs_other_hosts = reads_other_hosts || verdict.lacks_other_hosts();
        Ok(FullCheck { run, verdict, needs_other_hosts })
    }
}
