//! How far an apply got on each host.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::model::hosts::Absence;
use crate::model::run::causes::{StopCause, stop_message};
use crate::model::run::debts;
use crate::model::run::endings::HostEnding;
use crate::model::run::event::TaskStatus;
use crate::model::run::trace::{HostTrace, TaskOutcome, Trace};
use crate::model::support::{HostName, Mask, count, list};

const SLOWEST_TASKS: usize = 3;

/// The results of one host's tasks, counted by status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostProgress {
    pub ok: usize,
    pub changed: usize,
    pub skipped: usize,
    pub failed: usize,
    /// The number of tasks of any status. Unlike the other numbers, it leaves out handlers.
    pub tasks: usize,
    /// A host that finished has no stop.
    pub stop: Option<HostStop>,
}

/// Where and why a host stopped before the end of the playbook.
#[derive(Clone, Debug, PartialEq)]
pub struct HostStop {
    pub cause: StopCause,
    /// The label of the task that failed or that was under way.
    pub task: Option<String>,
    /// The file, the line and the action of the task that failed.
    pub place: Option<String>,
    /// The message is masked. It is empty if nothing went wrong on this host itself.
    pub message: String,
    pub tasks_done: usize,
    /// The handlers that were notified and have not succeeded, so the next apply runs them.
    pub handlers_not_run: BTreeSet<String>,
}

/// Returns the progress of each host. `interruption` is the cause for the hosts that were under way
/// when Ansible ended early.
pub fn progress(
    trace: &Trace,
    interruption: StopCause,
    mask: &Mask,
) -> BTreeMap<HostName, HostProgress> {
    let any_host_failed = trace.has_stopped_hosts();
    let mut hosts = BTreeMap::new();
    for (name, host, ending) in trace.endings() {
        let stop = match ending {
            HostEnding::Finished => None,
            // With no failure anywhere, it was the playbook's own `meta: end_play`.
            HostEnding::CutShort if !any_host_failed && host.running.is_none() => None,
            HostEnding::CutShort => {
                Some(HostStop::after_last_task(host, StopCause::NotReached, mask))
            }
            HostEnding::Stopped(outcome) => Some(HostStop::at_failed_task(host, outcome, mask)),
            HostEnding::Interrupted => Some(HostStop {
                task: host.running.as_ref().map(|(task, _started)| task.label()),
                ..HostStop::after_last_task(host, interruption, mask)
            }),
            HostEnding::Abandoned(abandonment) => Some(HostStop {
                task: host.running.as_ref().map(|(task, _started)| task.label()),
                message: abandonment.why.clone(),
                ..HostStop::after_last_task(host, abandonment.cause, mask)
            }),
        };
        hosts.insert(name.clone(), HostProgress::new(host, stop));
    }
    hosts
}

/// Returns the labels of the tasks that took longest on any host, each with its seconds.
pub fn slowest_tasks(trace: &Trace) -> Vec<(String, f64)> {
    let mut longest = BTreeMap::<&str, f64>::new();
    for outcome in trace.hosts.values().flat_map(|host| &host.outcomes) {
        let seconds = longest.entry(&outcome.label).or_default();
        *seconds = seconds.max(outcome.seconds);
    }
    longest
        .into_iter()
        .sorted_by(|(_, first), (_, second)| second.total_cmp(first))
        .take(SLOWEST_TASKS)
        .map(|(label, seconds)| (label.to_owned(), seconds))
        .collect()
}

/// Returns what `set_stats` published. Values set with `per_host` go under that key, by host.
pub fn outputs(trace: &Trace, mask: &Mask) -> Json {
    let Some(stats) = &trace.stats else { return json!({}) };
    let mask = mask_for_values(trace, mask);
    let mut by_host = stats.published.clone();
    let of_run = by_host.remove("_run").filter(Json::is_object).unwrap_or(json!({}));
    let mut outputs = mask.json(&of_run).into_attribute();
    if !by_host.is_empty() {
        outputs["per_host"] = mask.json(&by_host.into_iter().collect()).into_attribute();
    }
    outputs
}

/// Returns the mask for values that other resources use, which leaves the hosts' addresses whole.
pub fn mask_for_values(trace: &Trace, mask: &Mask) -> Mask {
    let mut mask = mask.clone();
    if let Some(inventory) = &trace.inventory {
        mask.spare_hosts(inventory);
    }
    mask
}

impl HostProgress {
    /// Makes the progress of a host that was left out because its container cannot be used.
    pub fn absent(absence: &Absence) -> HostProgress {
        let stop = HostStop {
            message: absence.to_string(),
            ..HostStop::before_first_task(StopCause::Unreachable)
        };
        HostProgress { stop: Some(stop), ..HostProgress::default() }
    }

    fn new(host: &HostTrace, stop: Option<HostStop>) -> HostProgress {
        let tally =
            |status| host.outcomes.iter().filter(|outcome| outcome.status == status).count();
        HostProgress {
            ok: tally(TaskStatus::Ok),
            changed: tally(TaskStatus::Changed),
            skipped: tally(TaskStatus::Skipped),
            failed: tally(TaskStatus::Failed) + tally(TaskStatus::Unreachable),
            tasks: count_tasks(host),
            stop,
        }
    }
}

impl HostStop {
    /// Returns the rest of a sentence that starts with the host's name. `total` is the number of
    /// tasks on a host that finished.
    pub fn describe(&self, total: Option<usize>) -> String {
        let done = match total {
            Some(total) if total > self.tasks_done => {
                format!("{} of {}", self.tasks_done, count(total, "task"))
            }
            _ => count(self.tasks_done, "task"),
        };
        let mut text = match &self.task {
            Some(task) => format!("stopped after {done}, at \"{task}\""),
            None if self.tasks_done == 0 => "did not start".to_owned(),
            None => format!("stopped after {done}"),
        };
        text += &format!(" ({}).", self.cause.name());
        if !self.handlers_not_run.is_empty() {
            let names = list(self.handlers_not_run.iter().map(|name| format!("\"{name}\"")));
            text += &format!(" Handlers that are still owed: {names}.");
        }
        text
    }

    fn before_first_task(cause: StopCause) -> HostStop {
        HostStop {
            cause,
            task: None,
            place: None,
            message: String::new(),
            tasks_done: 0,
            handlers_not_run: BTreeSet::new(),
        }
    }

    fn after_last_task(host: &HostTrace, cause: StopCause, mask: &Mask) -> HostStop {
        HostStop {
            tasks_done: count_tasks(host),
            handlers_not_run: debts::handlers(host.owed(), mask),
            ..HostStop::before_first_task(cause)
        }
    }

    /// `failed` is one of the outcomes of `host`. Tasks in an `always` block can follow it.
    fn at_failed_task(host: &HostTrace, failed: &TaskOutcome, mask: &Mask) -> HostStop {
        let host_answered = host.answered() || host.reached;
        let earlier = host.outcomes.iter().take_while(|outcome| !std::ptr::eq(*outcome, failed));
        let mut message = stop_message(failed, mask);
        if message.is_empty() {
            message = "The task gave no message.".to_owned();
        }
        HostStop {
            cause: StopCause::of(failed, host_answered),
            task: Some(failed.label.clone()),
            place: Some(format!("{} ({})", failed.task.place(), failed.task.action)),
            message,
            tasks_done: earlier.count(),
            handlers_not_run: debts::handlers(host.owed(), mask),
        }
    }
}

fn count_tasks(host: &HostTrace) -> usize {
    host.outcomes.iter().filter(|outcome| !outcome.task.handler).count()
}
