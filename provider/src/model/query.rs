//! Judges the check of a type that only reads: no apply came before it, and nothing is stored.

use serde_json::{Map, Value as Json};

use crate::model::config::{Credentials, HostKeyChecking, Policy};
use crate::model::graph::{TaskGraph, probes};
use crate::model::hosts::scope::Scope;
use crate::model::inputs::Edits;
use crate::model::lifecycle::{RefreshResult, Selection};
use crate::model::run::event::TaskStatus;
use crate::model::run::finished::FinishedRun;
use crate::model::run::progress;
use crate::model::state::private::PrivateState;
use crate::model::support::mask::Mask;
use crate::model::support::problem::Problem;
use crate::model::verdict::judge;

#[derive(Default)]
pub struct QueryResult {
    /// The observation and the blind spots, as they would be after a refresh.
    pub private: PrivateState,
    pub outputs: Json,
    pub unmasked_outputs: Json,
    /// The mask for values that are picked from `unmasked_outputs`, or `None` if no check ran.
    pub mask: Option<Mask>,
    pub warnings: Vec<Problem>,
}

/// Picks the mode for a query. With nowhere to keep a pin, `pin` would trust any key. So that mode
/// counts only if the block itself asks for it, and not as the provider's default.
pub fn host_key_checking(own: &Credentials, defaults: &Credentials) -> HostKeyChecking {
    let default = defaults.ssh.host_key_checking.filter(|mode| *mode != HostKeyChecking::Pin);
    own.ssh.host_key_checking.or(default).unwrap_or(HostKeyChecking::Strict)
}

impl QueryResult {
    /// Judges `check`, which is `None` if every host is absent.
    pub fn of(
        check: Option<(FinishedRun, &Scope)>,
        selection: &Selection,
        policy: &Policy,
        playbook: &str,
    ) -> Result<QueryResult, Problem> {
        let nothing = Json::from(Map::new());
        let mut query = QueryResult {
            outputs: nothing.clone(),
            unmasked_outputs: nothing,
            ..Default::default()
        };
        let mut result = RefreshResult::default();
        if let Some((check, scope)) = check {
            verify_outputs(&check)?;
            query.private = PrivateState::for_query(&check.trace);
            result.verdict = judge(&check, scope, &query.private, policy);
            query.outputs = progress::outputs(&check.trace, &check.mask);
            query.unmasked_outputs = progress::outputs(&check.trace, &Mask::new([]));
            query.mask = Some(progress::mask_for_values(&check.trace, &check.mask));
            query.warnings.extend(probes::warn_if_idle(&policy.probes, &check.trace));
            query.warnings.extend(check.warnings.besides(&Default::default(), playbook));
        }
        query.private =
            query.private.after_refresh(policy, Edits::new(), result.with_absent_hosts(selection));
        Ok(query)
    }
}

/// A skipped command registers an empty output, which must not pass for the host's answer.
fn verify_outputs(check: &FinishedRun) -> Result<(), Problem> {
    let coverage = TaskGraph::new(&check.trace, None).coverage();
    for (name, host) in &check.trace.hosts {
        for outcome in host.outcomes.iter().filter(|outcome| outcome.task.module() == "set_stats") {
            let task = format!("On {name}, task \"{}\" at {}", outcome.label, outcome.task.place());
            if let Some(cause) = coverage[name].cause_of(outcome) {
                let detail = format!(
                    "{task} depends on task \"{}\", which does not run in a check as it would in an \
                     apply. If that task only reads, give it `check_mode: false`, or `changed_when: \
                     false` and an entry in `probes`.",
                    cause.task
                );
                return Err(Problem::new("An output comes from a skipped task", detail));
            }
            if outcome.status == TaskStatus::Failed && !outcome.ignored {
                let detail = format!("{task} failed:\n{}", check.mask.message(outcome.message()));
                return Err(Problem::new("An output cannot be computed", detail));
            }
        }
    }
    Ok(())
}
