//! Says whether an adoption has succeeded, and what its check has found.
//!
//! Only a run can tell a task that always reports a change from drift. So an adoption takes every
//! change for drift, and names the tasks that look as if they always change.

use std::collections::{BTreeMap, HashSet};

use super::selection::Selection;
use crate::model::config::{Config, Policy, Reaction};
use crate::model::drift::{FindingKind, Observation};
use crate::model::graph::{DoubtKind, HostCoverage, TaskGraph};
use crate::model::run::{
    Diff, FinishedRun, HostProgress, StopCause, TaskOutcome, TaskStatus, failure, progress,
};
use crate::model::state::PrivateState;
use crate::model::support::{HostName, Problem, count, first_lines, indent, list};

/// The attributes that only the check of an adoption can tell.
pub const UNKNOWN_ATTRIBUTES: [&str; 8] = [
    "status",
    "drifted_hosts",
    "host_state",
    "unchecked",
    "outputs",
    "inventory",
    "pinned_keys",
    "details",
];

const MOST_TASKS_SHOWN: usize = 20;

/// A reason to think that a task reports a change in every run. The first is the strongest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum AlwaysChangesSign {
    State(&'static str),
    ChangedWhen,
    UnsteadyContent,
    /// The task depends on the task with this label, whose result the check made up.
    MadeUpInput(String),
    EveryHost,
}

/// Returns the error of a create, if a host that is not held was absent or lost, or if Ansible did not
/// get to its end. A task that fails is no error, but drift. There is no `check` if all hosts were absent.
pub fn error(
    check: Option<&FinishedRun>,
    selection: &Selection,
    private: &PrivateState,
    policy: &Policy,
) -> Option<Problem> {
    let mut hosts = BTreeMap::new();
    let mut interruption = None;
    if let Some(check) = check {
        let (cause, why) = check.interruption("check");
        hosts = progress::progress(&check.trace, cause, &check.mask);
        interruption = (!check.trace.is_complete()).then_some((cause, why));
    }
    let absent = selection.absent.iter();
    hosts.extend(absent.map(|(name, why)| (name.clone(), HostProgress::absent(why))));

    let held = private.held(policy);
    hosts.retain(|name, host| {
        let cause = host.stop.as_ref().map(|stop| stop.cause);
        let can_be_done_without = held.contains(name) && check.is_some();
        !can_be_done_without
            && !matches!(cause, Some(StopCause::TaskFailure | StopCause::NotReached))
    });
    let mut error = failure::unfinished(&hosts, interruption.as_ref(), policy.log_file.as_deref())?;
    error.detail += "\nThis was the check of an adoption. No host was changed or adopted.";
    Some(error)
}

/// Tells whether a second check could show that a file's wanted content differs from run to run.
pub fn wants_second_check(seen: &Observation, check: &FinishedRun) -> bool {
    changes(seen, check).any(|(_, outcome)| wanted_contents(outcome).next().is_some())
}

/// Returns the warning that names the hosts on which the adoption has found drift.
pub fn drift_warning(seen: &Observation, config: &Config) -> Option<Problem> {
    let differs = |name: &&HostName| {
        seen.hosts[*name].drift(name, &config.policy).any(|finding| !finding.is_unmanaged())
    };
    let hosts = Some(list(seen.hosts.keys().filter(differs))).filter(|names| !names.is_empty())?;
    let sequel = match config.policy.on_drift {
        Reaction::Update => {
            "The next plan shows the drift, and repairs the hosts that are not held."
        }
        Reaction::Warn => "The next plan shows the drift.",
        Reaction::Ignore => "No plan will show the drift, since `on_drift` is \"ignore\".",
    };
    let summary = format!("Adopted with drift from {}: {hosts}", config.run.playbook_name());
    Some(Problem::new(summary, format!("The playbook has not run. {sequel}")))
}

/// Returns the warning that names the drifted tasks which look as if they always change. `seen` is
/// what `check` found, and `second` is a later check of the same hosts.
pub fn always_changes_warning(
    seen: &Observation,
    check: &FinishedRun,
    second: Option<&FinishedRun>,
    playbook: &str,
) -> Option<Problem> {
    let coverage = TaskGraph::new(&check.trace, None).coverage();
    // By task, how many hosts have run it, and how many of those report a change.
    let mut tallies = BTreeMap::<_, (usize, usize)>::new();
    for outcome in check.trace.outcomes().filter(|outcome| outcome.status != TaskStatus::Skipped) {
        let (ran, changed) = tallies.entry(&outcome.key).or_default();
        *ran += 1;
        *changed += usize::from(outcome.status == TaskStatus::Changed);
    }

    let mut signs = BTreeMap::new();
    for (name, outcome) in changes(seen, check) {
        let later = second.and_then(|second| second.trace.hosts.get(name));
        let later = later.and_then(|host| host.outcomes.iter().find(|own| own.key == outcome.key));
        let (ran, changed) = tallies.get(&outcome.key).copied().unwrap_or_default();
        let is_everywhere = (ran > 1 && changed == ran).then_some(AlwaysChangesSign::EveryHost);
        if let Some(sign) = sign_of(outcome, later, &coverage[name]).or(is_everywhere) {
            let strongest = signs.entry(&outcome.label).or_insert(sign.clone());
            *strongest = sign.min(strongest.clone());
        }
    }
    if signs.is_empty() {
        return None;
    }
    let lines = signs.iter().map(|(task, sign)| format!("\"{task}\" {}", sign.wording()));
    let detail = format!(
        "{}\n\nBefore a first run, such a task cannot be told from drift. If it still reports a \
         change after a host's first repair, it is no longer drift there. Until then, a rule of \
         `ignore_drift` hides it.",
        indent(&first_lines(lines, MOST_TASKS_SHOWN), "  ")
    );
    let tasks = count(signs.len(), "task");
    Some(Problem::new(format!("{tasks} of {playbook} may report a change in every run"), detail))
}

/// Returns the outcomes of `check` that report a change, and that have a finding in `seen`.
fn changes<'a>(
    seen: &'a Observation,
    check: &'a FinishedRun,
) -> impl Iterator<Item = (&'a HostName, &'a TaskOutcome)> {
    check.trace.hosts.iter().flat_map(|(name, host)| {
        let findings = seen.hosts.get(name).into_iter().flat_map(|host| &host.findings);
        let findings = findings.filter(|finding| finding.kind == FindingKind::Change);
        let keys: HashSet<_> =
            findings.filter_map(|finding| finding.task.as_ref()?.key.as_ref()).collect();
        let changed = host.outcomes.iter().filter(move |outcome| {
            outcome.status == TaskStatus::Changed && keys.contains(&outcome.key)
        });
        changed.map(move |outcome| (name, outcome))
    })
}

/// `later` is the same task on the same host in a second check.
fn sign_of(
    outcome: &TaskOutcome,
    later: Option<&TaskOutcome>,
    coverage: &HostCoverage,
) -> Option<AlwaysChangesSign> {
    let wants = |state: &&str| {
        outcome.items.iter().any(|item| item.wanted.get("state").is_some_and(|own| own == state))
    };
    if let Some(state) = ["restarted", "reloaded", "touch"].into_iter().find(wants) {
        return Some(AlwaysChangesSign::State(state));
    }
    if !outcome.evaluation.module_changed {
        return Some(AlwaysChangesSign::ChangedWhen);
    }
    if later.is_some_and(|later| !wanted_contents(later).eq(wanted_contents(outcome))) {
        return Some(AlwaysChangesSign::UnsteadyContent);
    }
    let cause = coverage.cause_of(outcome).filter(|cause| cause.kind != DoubtKind::Notifies)?;
    Some(AlwaysChangesSign::MadeUpInput(cause.task.clone()))
}

fn wanted_contents(outcome: &TaskOutcome) -> impl Iterator<Item = &str> {
    outcome.items.iter().flat_map(|item| &item.diffs).filter_map(|diff| match diff {
        Diff::Content { after, .. } => Some(after.as_str()),
        _ => None,
    })
}

impl AlwaysChangesSign {
    /// Returns the words that follow the name of the task.
    fn wording(&self) -> String {
        match self {
            AlwaysChangesSign::State(state) => format!("has `state: {state}`"),
            AlwaysChangesSign::ChangedWhen => "changes only by its `changed_when`".to_owned(),
            AlwaysChangesSign::UnsteadyContent => "wants other content in each check".to_owned(),
            AlwaysChangesSign::MadeUpInput(task) => {
                format!("depends on \"{task}\", which goes differently in a check")
            }
            AlwaysChangesSign::EveryHost => "would change every host that has it".to_owned(),
        }
    }
}
