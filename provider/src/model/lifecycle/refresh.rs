//! Whether a refresh or a preview looks at the hosts, and what it makes of what it saw.

use serde_json::Value as Json;

use super::decision::deploy_scope;
use super::selection::Selection;
use crate::model::config::{Policy, Reaction};
use crate::model::drift::findings::FindingKind;
use crate::model::drift::observation::{HostObservation, Observation, Obstacle};
use crate::model::hosts::pins::Pins;
use crate::model::hosts::targets::Absence;
use crate::model::inputs::builds::BuiltFiles;
use crate::model::inputs::edits::Edits;
use crate::model::inputs::layout::Layout;
use crate::model::inputs::reach::blame_edits;
use crate::model::replay::routing::Replayed;
use crate::model::run::causes::VAULT_HINT;
use crate::model::run::compatibility;
use crate::model::run::finished::FinishedRun;
use crate::model::run::warnings::AnsibleWarnings;
use crate::model::state::private::PrivateState;
use crate::model::support::problem::{Problem, ProblemKind};
use crate::model::verdict::Verdict;

/// What looking at the hosts gave.
#[derive(Debug, Default)]
pub struct RefreshResult {
    pub verdict: Verdict,
    /// The keys that Ansible ended with, if it ran.
    pub pins: Option<Pins>,
    /// The inventory, if Ansible resolved it.
    pub inventory: Option<Json>,
    pub warnings: Vec<Problem>,
    pub ansible_warnings: AnsibleWarnings,
}

/// The result of a refresh that contacts no host, if this is one. `obstacle` is a reason from
/// outside not to.
pub fn without_check(
    policy: &Policy,
    private: &PrivateState,
    obstacle: Option<&str>,
) -> Option<RefreshResult> {
    // With no key, no apply has got far enough for a check to be judged.
    if policy.on_drift == Reaction::Ignore || private.key().is_none() {
        return Some(RefreshResult::default());
    }
    obstacle.map(|why| RefreshResult::not_checked(why.to_owned()))
}

/// A recording is of a clean check, which an edit, a failed apply or a debt has made void.
pub fn may_use_recording(private: &PrivateState, edits: &Edits) -> bool {
    edits.is_empty() && private.applied.failure.is_none() && private.applied.debts.is_empty()
}

impl RefreshResult {
    /// `verdict` is that of `check`. What the `edits` explain is not drift.
    pub fn of_check(
        check: FinishedRun,
        mut verdict: Verdict,
        edits: &Edits,
        built: &BuiltFiles,
        layout: &Layout,
    ) -> RefreshResult {
        let mut inventory = check.inventory();
        if !edits.is_empty() {
            blame_edits(&mut verdict.observation, &check.trace, edits, built, layout);
            // An edited inventory is published once it has been applied.
            inventory = None;
        }
        let warnings = compatibility::warnings(&check.trace);
        RefreshResult {
            verdict,
            pins: Some(check.pins),
            inventory,
            warnings,
            ansible_warnings: check.warnings,
        }
    }

    pub fn with_replayed(self, replayed: Replayed, private: &PrivateState) -> RefreshResult {
        RefreshResult { verdict: replayed.join(self.verdict, private), ..self }
    }

    pub fn failed(problem: &Problem) -> RefreshResult {
        let why = format!("{}.\n{}", problem.summary, problem.detail);
        if problem.kind != ProblemKind::LockedVault {
            return RefreshResult::not_checked(why);
        }
        RefreshResult::not_checked(format!("{why}\n{VAULT_HINT}")).behind(Obstacle::LockedVault)
    }

    /// `problem` is that a file which the arguments name cannot be used.
    pub fn without_file(problem: &Problem) -> RefreshResult {
        RefreshResult::failed(problem).behind(Obstacle::MissingFile)
    }

    /// Adds what is to be said of the hosts that were not contacted.
    pub fn with_absent_hosts(mut self, selection: &Selection) -> RefreshResult {
        for (name, absence) in &selection.absent {
            let seen = match absence {
                Absence::Recreated => HostObservation::new_machine(&absence.to_string()),
                _ => HostObservation::unknown(absence.to_string()),
            };
            self.verdict.observation.insert(name, seen);
        }
        self
    }

    /// What an apply of the new arguments would change.
    pub fn into_preview(
        mut self,
        selection: &Selection,
        policy: &Policy,
        private: &PrivateState,
    ) -> Observation {
        let scope = deploy_scope(policy, private);
        self.verdict.observation.hosts.retain(|name, _| scope.includes(name));
        // That the playbook has not run on a host is no news when it is about to.
        for host in self.verdict.observation.hosts.values_mut() {
            host.findings.retain(|finding| finding.kind != FindingKind::NewMachine);
        }
        let mut seen = self.with_absent_hosts(selection).verdict.observation;
        for name in &selection.new {
            seen.insert(
                name,
                HostObservation::new_machine("new, so not looked at before the apply"),
            );
        }
        seen.trim(policy);
        seen
    }

    fn behind(mut self, obstacle: Obstacle) -> RefreshResult {
        self.verdict.observation.obstacle = Some(obstacle);
        self
    }

    fn not_checked(why: String) -> RefreshResult {
        let verdict = Verdict { observation: Observation::failed(why), ..Verdict::default() };
        RefreshResult { verdict, ..RefreshResult::default() }
    }
}
