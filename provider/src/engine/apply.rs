//! Apply: runs the playbook, and learns what later checks are judged against.

use std::collections::BTreeSet;

use super::driver::{Applied, Driver};
use super::fast::{FastCheck, RecordedRun};
use super::job::Job;
use super::locks::AfterPlaybook;
use super::{Engine, Narrator};
use crate::ansible::plan::Purpose;
use crate::model::config::{Config, Reaction, StalePlan};
use crate::model::drift::verdict::Verdict;
use crate::model::drift::{baseline, stale, verdict, watch};
use crate::model::hosts::replacements::Created;
use crate::model::hosts::scope::Scope;
use crate::model::replay::recording::Completeness;
use crate::model::run::finished::FinishedRun;
use crate::model::run::locks;
use crate::model::run::outcome::ApplyOutcome;
use crate::model::state::decision::{self, PlannedAction};
use crate::model::state::private::PrivateState;
use crate::model::state::selection::Selection;
use crate::model::support::names::HostName;
use crate::model::support::problem::Problem;
use crate::random;

const KEY_BYTES: usize = 32;

impl Engine {
    /// Returns the private state to store, whatever the outcome.
    pub async fn apply(
        &self,
        config: &Config,
        private: PrivateState,
        action: &PlannedAction,
        narrator: &Narrator,
    ) -> (PrivateState, ApplyOutcome) {
        let mut job = Job::new(self, config);
        job.applied = match action.scope() {
            Some(_) => decision::only_repaired(action, &config.policy, &private),
            None => decision::applied_hosts(&config.policy, &private, &private.edits),
        };
        let is_new = private.key().is_none();
        let private = private.at_start_of_apply(&job.config, random::hex(KEY_BYTES));
        let everywhere = &Scope::default();
        let (private, mut outcome) = match action {
            PlannedAction::Save => (private, ApplyOutcome::default()),
            PlannedAction::SaveUnchecked => {
                (private, job.verify_files().err().map(ApplyOutcome::refused).unwrap_or_default())
            }
            PlannedAction::ListWatchedPaths => {
                job.look(Purpose::ListWatchedPaths, everywhere, private).await
            }
            PlannedAction::TryProbes => job.look(Purpose::Check, everywhere, private).await,
            PlannedAction::Repair(scope) | PlannedAction::Deploy(scope) => {
                job.converge(action, scope, private, narrator).await
            }
        };
        let mut private = private.at_end_of_apply(action, &config.policy, &outcome);
        if let Some(scope) = action.scope().filter(|_| outcome.succeeded()) {
            let looked;
            (private, looked) = job.look_at_hosts_left_out(scope, private).await;
            outcome.warnings.extend(looked.warnings);
        }
        if is_new && outcome.succeeded() {
            self.created.lock().expect("no holder panics").push(Created::new(config, &private));
        }
        (private, outcome.with_ansible_warnings_shown(&config.run))
    }
}

impl Job<'_> {
    async fn converge(
        &self,
        action: &PlannedAction,
        scope: &Scope,
        private: PrivateState,
        narrator: &Narrator,
    ) -> (PrivateState, ApplyOutcome) {
        let located = self.locate(&private).await;
        let selection = match Selection::for_apply(&self.config, located, &private, action, scope) {
            Ok(selection) => selection,
            Err(problem) => return (private, ApplyOutcome::failed(problem)),
        };
        let private = private.with_targets(&selection.targets);
        let driver = match self.driver(&selection.targets).await {
            Ok(driver) => driver,
            Err(problem) => return (private, ApplyOutcome::failed(problem)),
        };

        let is_repair = matches!(action, PlannedAction::Repair(_));
        if is_repair && self.config.policy.on_stale_plan == StalePlan::Fail {
            let _ = narrator.send("checking for drift that arose after the plan".to_owned());
            if let Err(problem) = driver.verify_plan(&selection, &private).await {
                return (private, ApplyOutcome::refused(problem));
            }
        }

        let after = AfterPlaybook::of(&self.config.policy, &selection);
        let Applied { mut outcome, run, pins, claims } =
            driver.apply(&selection, &private, after, narrator).await;
        let mut recap = Vec::new();
        if is_repair && let Some(run) = &run {
            recap = stale::report_of_repair(run, &outcome, &self.config, scope, &private);
        }
        let mut private = private.with_pins(pins).after_playbook(
            run.as_ref(),
            &outcome,
            &selection.targets,
            scope,
        );

        let mut check = None;
        if let (Some(run), Some(present)) = (&run, &selection.present)
            && baseline::is_needed(&outcome, &self.config.policy)
        {
            let _ = narrator.send("checking what the playbook reports once applied".to_owned());
            (private, check) =
                driver.learn_baseline(run, &selection, present, private, &mut outcome).await;
            outcome.warnings.extend(baseline::warn_if_missing(
                &run.trace,
                &outcome.unknown_hosts,
                &private,
            ));
        }
        if let Some(run) = &run {
            private = driver.accept_unlisted_changes(run, check.as_ref(), private).await;
        }
        let lost_lock = driver.end_locks(claims, check.as_ref(), &selection, &private).await;
        outcome = outcome.with_lock_conflict(lost_lock).with_warnings(recap);
        if let Some(check) = &check {
            outcome.ansible_warnings.extend(&check.warnings);
        }

        if outcome.succeeded() {
            let runs: Vec<_> = run.iter().chain(&check).map(|run| &run.trace).collect();
            let earlier = private.inputs.without_gone(&private.edits);
            let inputs = driver.applied_inputs(&runs, &earlier, scope);
            private = private.with_inputs(inputs);
        }
        (private, outcome)
    }

    /// A run has learned new `watch`, `track` and `probes` only on the hosts that it was `applied` to.
    async fn look_at_hosts_left_out(
        &self,
        applied: &Scope,
        private: PrivateState,
    ) -> (PrivateState, ApplyOutcome) {
        let policy = &self.config.policy;
        let down = private.observation.down();
        let is_left_out = |name: &HostName| {
            policy.on_drift != Reaction::Ignore && !applied.includes(name) && !down.contains(name)
        };
        let lacks_probes = private.hosts.keys().filter(|name| is_left_out(name)).any(|name| {
            private.baseline(name).is_some_and(|known| !known.was_learned_with_probes_of(policy))
        });
        let mut unlisted = private.unlisted_hosts(policy);
        unlisted.retain(is_left_out);
        if lacks_probes {
            // A check of only some hosts may report other things than a refresh will.
            self.look(Purpose::Check, &Scope { only: None, except: down }, private).await
        } else if !unlisted.is_empty() {
            let scope = Scope { only: Some(unlisted), ..Scope::default() };
            self.look(Purpose::ListWatchedPaths, &scope, private).await
        } else {
            (private, ApplyOutcome::default())
        }
    }

    /// Looks at the hosts for new `watch` or `probes`. A failure is only a warning, since the next
    /// refresh reports whatever is then missing.
    async fn look(
        &self,
        purpose: Purpose,
        scope: &Scope,
        private: PrivateState,
    ) -> (PrivateState, ApplyOutcome) {
        match self.try_to_look(purpose, scope, &private).await {
            Ok(new) => (new.unwrap_or(private), ApplyOutcome::default()),
            Err(problem) => (private, ApplyOutcome::default().with_warnings([problem])),
        }
    }

    /// It is `None` if no host is there.
    async fn try_to_look(
        &self,
        purpose: Purpose,
        scope: &Scope,
        private: &PrivateState,
    ) -> Result<Option<PrivateState>, Problem> {
        let policy = &self.config.policy;
        let selection = Selection::for_check(&self.config, self.locate(private).await, private);
        let Some(present) = &selection.present else { return Ok(None) };
        let scope = &Scope { only: scope.only.clone(), except: &scope.except | &present.except };
        let driver = self.driver(&selection.targets).await?;
        let mut fast = None;
        if purpose == Purpose::ListWatchedPaths {
            fast = FastCheck::open(self, &selection.targets, private).await;
        }
        let origin = fast.as_ref().map(FastCheck::origin);
        let run = driver.check(purpose, origin, scope, private, &private.pins).await?;

        let mut private = private.clone().after_listing_new_roots(&run, policy);
        if purpose == Purpose::Check {
            private = private.after_trying_probes(&run, policy);
        }
        if let Some(mut fast) = fast {
            let (verdict, completeness) = (&Verdict::default(), Completeness::SomeHosts);
            let listing = RecordedRun { run: &run, verdict, scope, completeness };
            fast.record_listing(&driver, &listing, &private);
        }
        Ok(Some(private.with_pins(Some(run.pins))))
    }
}

impl Driver<'_> {
    /// Fails if the hosts have drift that the plan did not show. Otherwise they stay locked.
    async fn verify_plan(
        &self,
        selection: &Selection,
        private: &PrivateState,
    ) -> Result<(), Problem> {
        let Some(applied) = &selection.present else { return Ok(()) };
        let policy = &self.job.config.policy;
        let scope = selection.all_but_down(applied, private);
        let check = self.check_before_apply(applied, &scope, private).await?;
        let claims = check.trace.locks.claims;
        let problem = match self.unless_refused(check).await {
            Ok(check) => locks::conflict(&check.trace).or_else(|| {
                let now = verdict::judge(&check, &scope, private, policy).observation;
                stale::refusal(&private.observation, now, applied, policy)
            }),
            Err(problem) => Some(problem),
        };
        let Some(problem) = problem else { return Ok(()) };
        self.end_locks(claims, None, selection, private).await;
        Err(problem)
    }

    /// Accepts what `apply` has changed on the hosts that no `check` has listed after it. Without this,
    /// the work of a failed or cancelled apply would stand as someone else's doing.
    async fn accept_unlisted_changes(
        &self,
        apply: &FinishedRun,
        check: Option<&FinishedRun>,
        mut private: PrivateState,
    ) -> PrivateState {
        let policy = &self.job.config.policy;
        if !policy.keeps_unmanaged() {
            return private;
        }
        let is_listed = |run: Option<&FinishedRun>, name: &HostName| {
            run.is_some_and(|run| watch::of_run(run, name, policy).is_some())
        };
        let endings = [apply].into_iter().chain(check).flat_map(|run| run.trace.endings());
        let lost: BTreeSet<_> =
            endings.filter(|(.., ending)| ending.is_a_loss()).map(|(name, ..)| name).collect();
        let touched = apply.trace.hosts.iter().filter(|(name, host)| {
            private.hosts.contains_key(*name) && (host.answered() || is_listed(Some(apply), name))
        });
        let mut unlisted: Vec<_> = touched.map(|(name, _)| name).collect();
        unlisted.retain(|name| !is_listed(check, name));
        let reachable: BTreeSet<_> =
            unlisted.iter().copied().filter(|name| !lost.contains(name)).cloned().collect();
        if !reachable.is_empty() {
            let scope = Scope { only: Some(reachable), ..Scope::default() };
            if let Ok(after) = self.list_after_apply(&scope, &private).await {
                private = private.after_listing_changes(apply, &after, &scope, policy);
                unlisted.retain(|name| !is_listed(Some(&after), name));
            }
        }
        private.with_written_paths(apply, &unlisted)
    }

    /// Runs the check that follows an apply to `applied`. What it reports there is the baseline, and is
    /// not drift. `outcome` gains the hosts that it could not judge, and the advice.
    async fn learn_baseline(
        &self,
        apply: &FinishedRun,
        selection: &Selection,
        applied: &Scope,
        private: PrivateState,
        outcome: &mut ApplyOutcome,
    ) -> (PrivateState, Option<FinishedRun>) {
        let policy = &self.job.config.policy;
        let scope = &selection.for_baseline(applied, &apply.trace, &private);
        let fast = FastCheck::open(self.job, &selection.targets, &private).await;
        let origin = fast.as_ref().map(FastCheck::origin);
        let check = match self.check_after_apply(apply, applied, origin, scope, &private).await {
            Ok(check) => check,
            Err(problem) => {
                outcome.unknown_hosts = baseline::all_unknown(&apply.trace, &problem);
                return (private, None);
            }
        };
        let private = private.with_pins(Some(check.pins.clone()));
        let private = private.after_baseline_check(&apply.trace, &check, applied, policy);
        let private = private.after_listing_changes(apply, &check, applied, policy);
        let verdict = verdict::judge(&check, scope, &private, policy);
        if let Some(mut fast) = fast {
            let completeness = Completeness::of(scope);
            let recorded = RecordedRun { run: &check, verdict: &verdict, scope, completeness };
            fast.record(self, &recorded, &private);
            outcome.advice = fast.advice();
            let untold = fast.advice().except(&private.shown_warnings);
            let playbook = self.job.config.run.playbook_name();
            outcome.warnings.extend(untold.warning(&playbook, &self.job.mask));
        }
        outcome.unknown_hosts = verdict.unknown_hosts(applied);
        outcome.checked = verdict.observation;
        outcome
            .checked
            .hosts
            .retain(|name, seen| applied.includes(name) && seen.why_unknown().is_none());
        (private, Some(check))
    }
}
