//! Drift that arose after the plan of a repair, and so was not reviewed.

use std::collections::{BTreeMap, HashSet};

use super::outcome::ApplyOutcome;
use crate::model::config::{Config, Policy};
use crate::model::drift::{Finding, FindingKind, HostObservation, HostResult, Observation};
use crate::model::hosts::Scope;
use crate::model::run::recap::describe_by_host;
use crate::model::run::{AppliedChange, FinishedRun, recap};
use crate::model::state::PrivateState;
use crate::model::support::{HostName, Problem, list};

/// Returns an error if `now`, a check just before the repair, has drift in `scope` that the plan
/// lacks.
pub fn refusal(
    planned: &Observation,
    mut now: Observation,
    scope: &Scope,
    policy: &Policy,
) -> Option<Problem> {
    now.trim(policy);
    let mut news = BTreeMap::new();
    for (name, seen) in now.hosts.iter().filter(|(name, _)| scope.includes(name)) {
        let lines = news_of_host(name, planned.hosts.get(name), seen, policy);
        if !lines.is_empty() {
            news.insert(name, lines);
        }
    }
    let (summary, found) = match now.failure {
        Some(why) => ("The plan could not be checked again".to_owned(), why),
        None if news.is_empty() => return None,
        None => (format!("The plan is stale on {}", list(news.keys())), describe_by_host(news)),
    };
    let detail = format!(
        "{found}\n\nThe plan did not show this, and `on_stale_plan` is \"fail\", so nothing was run. \
         Make a new plan."
    );
    Some(Problem::new(summary, detail))
}

/// Returns the warnings with which a repair ends. `planned` is the private state that its plan was
/// made from.
pub fn report_of_repair(
    repair: &FinishedRun,
    outcome: &ApplyOutcome,
    config: &Config,
    scope: &Scope,
    planned: &PrivateState,
) -> Vec<Problem> {
    let changes = recap::changes(repair);
    let mut warnings = Vec::from_iter(unplanned(&changes, planned, &config.policy));
    if outcome.succeeded() {
        warnings.push(recap::recap(&changes, &config.run.playbook_name(), scope));
    }
    warnings
}

/// Returns a warning that names the `changes` which the plan did not show.
fn unplanned(
    changes: &BTreeMap<&HostName, Vec<AppliedChange>>,
    planned: &PrivateState,
    policy: &Policy,
) -> Option<Problem> {
    let listed: HashSet<_> = planned.all_blind_spots().into_iter().map(|spot| &spot.task).collect();
    let mut news = BTreeMap::new();
    for (name, changes) in changes {
        let Some(seen) = planned.observed.check.hosts.get(*name) else { continue };
        if !tells_every_change(seen) || planned.applied.behind.contains(*name) {
            continue;
        }
        let is_news = |change: &&AppliedChange| {
            let is_ignored = || {
                let path = change.path.as_deref();
                policy.ignore_drift.iter().any(|rule| rule.matches(name, &change.task, path))
            };
            let was_shown = seen.findings.iter().any(|finding| foretells(finding, change));
            !(change.is_handler || was_shown || listed.contains(&change.task) || is_ignored())
        };
        let lines: Vec<_> = changes.iter().filter(is_news).map(AppliedChange::to_string).collect();
        if !lines.is_empty() {
            news.insert(*name, lines);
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

fn news_of_host(
    name: &HostName,
    planned: Option<&HostObservation>,
    now: &HostObservation,
    policy: &Policy,
) -> Vec<String> {
    let shown = planned.map_or(&[][..], |planned| &planned.findings);
    // The plan said that the whole playbook would run there.
    if shown.iter().any(|finding| finding.kind == FindingKind::NewMachine) {
        return Vec::new();
    }
    // No run acts on a standing finding, so a new one does not make the plan stale.
    let is_new = |finding: &&Finding| {
        !finding.stands(policy) && !shown.iter().any(|shown| shown.is_same_drift(finding))
    };
    let describe = |finding: &Finding| match &finding.object.path {
        Some(path) => format!("{} ({path})", finding.title()),
        None => finding.title(),
    };
    let mut lines: Vec<_> = now.drift(name, policy).filter(is_new).map(describe).collect();
    let omitted = |seen: &HostObservation| seen.omitted - seen.omitted_standing(policy);
    if omitted(now) > planned.map_or(0, omitted) {
        lines.push("more findings than can be shown".to_owned());
    }
    if let Some(unknown) = now.why_unknown()
        && planned.is_some_and(|planned| planned.why_unknown().is_none())
    {
        lines.push(format!("not checked: {}", unknown.why));
    }
    lines
}

fn tells_every_change(seen: &HostObservation) -> bool {
    let hides_others =
        |finding: &Finding| matches!(finding.kind, FindingKind::Stop | FindingKind::NewMachine);
    matches!(seen.result, HostResult::Judged(_))
        && seen.omitted == seen.omitted_unmanaged
        && !seen.findings.iter().any(hides_others)
}

fn foretells(finding: &Finding, change: &AppliedChange) -> bool {
    // A task that is given a folder reports the files in it.
    let is_same_object = match (&finding.object.path, &change.path) {
        (Some(found), Some(changed)) => found.may_overlap(changed),
        _ => true,
    };
    finding.label() == change.task && is_same_object
}
