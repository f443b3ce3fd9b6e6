//! Reports what an apply did that its plan did not show.

use std::collections::BTreeMap;

use super::will_run::{HostRun, WillRun};
use crate::model::config::Policy;
use crate::model::drift::{Finding, FindingKind, HostObservation};
use crate::model::graph::{Effect, EffectKind};
use crate::model::run::recap::{self, describe_by_host};
use crate::model::run::{AppliedChange, FinishedRun};
use crate::model::state::PrivateState;
use crate::model::support::{Problem, list};

/// Returns a warning that names each change of `apply` that was neither a finding nor in `will_run`.
/// `planned` is the private state that the plan was made from.
pub fn warning(
    apply: &FinishedRun,
    will_run: &WillRun,
    planned: &PrivateState,
    policy: &Policy,
) -> Option<Problem> {
    let named = will_run.by_host();
    // A plan that could not tell all tasks could not tell all hosts either.
    let unnamed = HostRun {
        incomplete: named.values().any(|run| run.incomplete),
        is_checked: true,
        ..HostRun::default()
    };
    let mut news = BTreeMap::new();
    for (name, changes) in recap::changes(apply) {
        let run = named.get(name).copied().unwrap_or(&unnamed);
        let seen = planned.observed.check.hosts.get(name);
        let findings = seen.map_or(&[][..], |seen| &seen.findings);
        // Otherwise the plan could name the commands and handlers, but not each file.
        let knew_every_change = run.is_checked && seen.is_none_or(tells_every_change);
        let is_news = |change: &&AppliedChange| {
            let (label, path) = (&change.label, change.path.as_deref());
            let is_ignored = policy.ignore_drift.iter().any(|rule| rule.matches(name, label, path));
            let was_shown = findings.iter().any(|finding| foretells(finding, change));
            let was_foreseeable = knew_every_change || Effect::of_text(&change.task).is_some();
            was_foreseeable && !(was_shown || is_ignored || names(run, change))
        };
        let acts = changes.iter().filter(|change| !change.task.is_local());
        let lines: Vec<_> = acts.filter(is_news).map(AppliedChange::to_string).collect();
        if !lines.is_empty() && !run.incomplete {
            news.insert(name, lines);
        }
    }
    if news.is_empty() {
        return None;
    }
    let summary = format!("The apply changed more than its plan showed on {}", list(news.keys()));
    let detail = format!(
        "{}\n\nThis is drift that arose after the plan, or it follows from the other changes. With \
         `on_stale_plan = \"fail\"`, a repair checks again first, and stops at new drift.",
        describe_by_host(news)
    );
    Some(Problem::new(summary, detail))
}

/// Tells whether `run` names the task of `change`, or an include that no check could read.
fn names(run: &HostRun, change: &AppliedChange) -> bool {
    let fingerprint = change.task.fingerprint();
    let is_included = !change.task.includes.is_empty();
    run.tasks.iter().any(|planned| {
        planned.fingerprint == fingerprint || (is_included && planned.kind == EffectKind::Unread)
    })
}

fn tells_every_change(seen: &HostObservation) -> bool {
    let hides_others =
        |finding: &Finding| matches!(finding.kind, FindingKind::Stop | FindingKind::NewMachine);
    seen.omitted == seen.omitted_unmanaged && !seen.findings.iter().any(hides_others)
}

fn foretells(finding: &Finding, change: &AppliedChange) -> bool {
    // A task that is given a folder reports the files in it.
    let is_same_object = match (&finding.object.path, &change.path) {
        (Some(found), Some(changed)) => found.may_overlap(changed),
        _ => true,
    };
    finding.task_label() == Some(&change.label) && is_same_object
}
