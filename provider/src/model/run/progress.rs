//! How far an apply got on each host, and why it stopped.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use crate::model::hosts::targets::Absence;
use crate::model::run::event::TaskStatus;
use crate::model::run::trace::{HostEnding, HostTrace, TaskOutcome, Trace};
use crate::model::support::mask::Mask;
use crate::model::support::text::{count, list};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StopCause {
    TaskFailure,
    Unreachable,
    ConnectionLost,
    Authentication,
    BecomePassword,
    HostKey,
    NoConnectionPlugin,
    Timeout,
    Cancelled,
    Killed,
    /// Ansible gave up by itself, as on a syntax error in an included file.
    AnsibleError,
    NotReached,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostProgress {
    pub ok: usize,
    pub changed: usize,
    pub skipped: usize,
    pub failed: usize,
    /// Without handlers.
    pub tasks: usize,
    pub stop: Option<HostStop>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HostStop {
    pub cause: StopCause,
    pub task: Option<String>,
    /// File, line and action.
    pub place: Option<String>,
    pub message: String,
    pub tasks_done: usize,
    /// They were notified, and a retry will not notify them unless a task changes again.
    pub handlers_not_run: BTreeSet<String>,
}

/// `interruption` is the cause for hosts that were under way when Ansible ended early.
pub fn progress(
    trace: &Trace,
    interruption: StopCause,
    mask: &Mask,
) -> BTreeMap<String, HostProgress> {
    let casualties = trace.has_casualties();
    let hosts = trace.endings().map(|(name, host, ending)| {
        let tally = |status| host.outcomes.iter().filter(|each| each.status == status).count();
        let tasks = host.outcomes.iter().filter(|each| !each.task.handler).count();
        let stop = |cause| HostStop {
            tasks_done: tasks,
            handlers_not_run: handlers_not_run(host),
            ..HostStop::before_start(cause, String::new())
        };
        let stop = match ending {
            HostEnding::Finished => None,
            // With no failure anywhere, it was the playbook's own `meta: end_play`.
            HostEnding::CutShort if !casualties && host.running.is_none() => None,
            HostEnding::CutShort => Some(stop(StopCause::NotReached)),
            HostEnding::Stopped(outcome) => {
                let before = host.outcomes.iter().take_while(|each| !std::ptr::eq(*each, outcome));
                Some(HostStop {
                    task: Some(outcome.label.clone()),
                    place: Some(format!("{} ({})", outcome.task.place(), outcome.task.action)),
                    message: Some(mask.message(&essence(outcome)))
                        .filter(|message| !message.is_empty())
                        .unwrap_or("The task gave no message.".to_owned()),
                    tasks_done: before.count(),
                    ..stop(StopCause::of(outcome, host.answered() || host.reached.is_some()))
                })
            }
            HostEnding::Interrupted => Some(HostStop {
                task: host.running.as_ref().map(|(task, _)| task.label()),
                ..stop(interruption)
            }),
        };
        let progress = HostProgress {
            ok: tally(TaskStatus::Ok),
            changed: tally(TaskStatus::Changed),
            skipped: tally(TaskStatus::Skipped),
            failed: tally(TaskStatus::Failed) + tally(TaskStatus::Unreachable),
            tasks,
            stop,
        };
        (name.clone(), progress)
    });
    hosts.collect()
}

/// The tasks that took longest on any host, in seconds.
pub fn slowest_tasks(trace: &Trace) -> Vec<(String, f64)> {
    let mut longest = BTreeMap::<&str, f64>::new();
    for outcome in trace.hosts.values().flat_map(|host| &host.outcomes) {
        let seconds = longest.entry(&outcome.label).or_default();
        *seconds = seconds.max(outcome.seconds);
    }
    let mut tasks: Vec<_> =
        longest.into_iter().map(|(task, seconds)| (task.to_owned(), seconds)).collect();
    tasks.sort_by(|a, b| b.1.total_cmp(&a.1));
    tasks.truncate(3);
    tasks
}

/// What `set_stats` published. Values set with `per_host` go under that key, by host.
pub fn outputs(trace: &Trace, mask: &Mask) -> Json {
    let mut by_host = trace.stats.as_ref().map(|stats| stats.published.clone()).unwrap_or_default();
    let mut outputs =
        by_host.remove("_run").filter(Json::is_object).unwrap_or(serde_json::json!({}));
    if !by_host.is_empty() {
        outputs["per_host"] = by_host.into_iter().collect();
    }
    mask.json(&outputs)
}

impl HostProgress {
    pub fn absent(absence: &Absence) -> HostProgress {
        let stop = HostStop::before_start(StopCause::Unreachable, absence.to_string());
        HostProgress { stop: Some(stop), ..HostProgress::default() }
    }
}

impl HostStop {
    fn before_start(cause: StopCause, message: String) -> HostStop {
        HostStop {
            cause,
            task: None,
            place: None,
            message,
            tasks_done: 0,
            handlers_not_run: BTreeSet::new(),
        }
    }

    /// Follows a host's name. `total` is the number of tasks on a host that finished.
    pub fn describe(&self, total: Option<usize>) -> String {
        let done = match total.filter(|total| *total > self.tasks_done) {
            Some(total) => format!("{} of {}", self.tasks_done, count(total, "task")),
            None => count(self.tasks_done, "task"),
        };
        let mut text = match &self.task {
            Some(task) => format!("stopped after {done}, at \"{task}\""),
            None if self.tasks_done == 0 => "did not start".to_owned(),
            None => format!("stopped after {done}"),
        };
        text += &format!(" ({}).", self.cause.name());
        if !self.handlers_not_run.is_empty() {
            let names = list(self.handlers_not_run.iter().map(|name| format!("\"{name}\"")));
            text += &format!(" Notified handlers that never ran: {names}.");
        }
        text
    }
}

impl StopCause {
    /// `answered` tells whether the host had answered any task.
    pub fn of(outcome: &TaskOutcome, answered: bool) -> StopCause {
        let message = outcome.message();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        // A task's own `ssh` or `sudo` could say the same further down, in its standard error.
        let first_line = message.lines().next().unwrap_or("");
        let opens_with =
            |phrases: &[&str]| phrases.iter().any(|phrase| first_line.contains(phrase));
        if outcome.status != TaskStatus::Unreachable {
            let escalation = [
                "Missing sudo password",
                "Incorrect sudo password",
                "Incorrect su password",
                "waiting for privilege escalation prompt",
                "waiting for become success",
            ];
            return if opens_with(&escalation)
                || says(&["\nsudo: a password is required"])
                    && says(&[
                        "MODULE FAILURE",
                        "Module result deserialization failed",
                        "Premature end of stream",
                    ])
            {
                StopCause::BecomePassword
            } else if opens_with(&["connection plugin"]) && opens_with(&["not found"]) {
                StopCause::NoConnectionPlugin
            } else {
                StopCause::TaskFailure
            };
        }
        if says(&["Host key verification failed"]) {
            StopCause::HostKey
        } else if says(&[
            "Permission denied (",
            "Permission denied, please",
            "authentication fail",
            "Invalid/incorrect",
        ]) {
            StopCause::Authentication
        } else if answered {
            StopCause::ConnectionLost
        } else {
            StopCause::Unreachable
        }
    }

    /// Whether the playbook's own logic is what stopped, and not the way to the host.
    pub fn is_the_playbooks(self) -> bool {
        self == StopCause::TaskFailure
    }

    pub fn name(self) -> &'static str {
        match self {
            StopCause::TaskFailure => "task failure",
            StopCause::Unreachable => "unreachable",
            StopCause::ConnectionLost => "connection lost",
            StopCause::Authentication | StopCause::BecomePassword => "authentication",
            StopCause::HostKey => "host key",
            StopCause::NoConnectionPlugin => "missing connection plugin",
            StopCause::Timeout => "timeout",
            StopCause::Cancelled => "cancelled",
            StopCause::Killed => "Ansible killed",
            StopCause::AnsibleError => "Ansible error",
            StopCause::NotReached => "not reached",
        }
    }

    /// What to do about it, where there is more to say than to apply again.
    pub fn hint(self) -> Option<&'static str> {
        Some(match self {
            StopCause::Authentication => {
                "Check `ssh.user`, and `ssh.private_key`, `ssh.private_key_file` or `ssh.password`."
            }
            StopCause::BecomePassword => {
                "Set `become_password` to the password that `become` needs there."
            }
            StopCause::HostKey => {
                "No task or secret was sent. If the machine was rebuilt on purpose, accept it: give \
                 its entry in `hosts` a new `instance_id`, or put its new key in `host_keys`."
            }
            StopCause::NoConnectionPlugin => {
                "Install the collection that has it, by hand or through `requirements_file`. \
                 `connection = \"docker\"` needs `community.docker`."
            }
            _ => return None,
        })
    }

    /// Why a check could not look at a host.
    pub fn explain(self, outcome: &TaskOutcome, mask: &Mask) -> String {
        let message = format!("{}: {}", self.name(), mask.message(&essence(outcome)));
        self.hint().map_or(message.clone(), |hint| format!("{message}\n{hint}"))
    }
}

/// The message, without what would mislead or differ from one attempt to the next.
fn essence(outcome: &TaskOutcome) -> String {
    let message = outcome.message();
    match StopCause::of(outcome, false) {
        // `ssh` goes on to advise editing a temporary file.
        StopCause::HostKey
            if message.contains("has changed") || message.contains("HAS CHANGED") =>
        {
            let key = message.split_whitespace().find(|word| word.starts_with("SHA256:"));
            let key = key.map_or(String::new(), |key| {
                format!(" It now offers {}.", key.trim_end_matches('.'))
            });
            format!("The SSH host key is not the one that is known for this host.{key}")
        }
        StopCause::HostKey => "The SSH host key is not among those that are trusted.".to_owned(),
        _ => {
            let prefixes = ["Task failed: ", "Module failed: ", "Action failed: "];
            let message = prefixes
                .iter()
                .fold(message, |rest, prefix| rest.strip_prefix(prefix).unwrap_or(rest));
            let noise = |line: &&str| {
                line.contains("Warning: Permanently added") || line.starts_with("debug")
            };
            let message = message.replacen("via ssh: ", "via ssh:\n", 1);
            let lines: Vec<_> = message.lines().filter(|line| !noise(line)).collect();
            lines.join("\n").replacen("via ssh:\n", "via ssh: ", 1)
        }
    }
}

fn handlers_not_run(host: &HostTrace) -> BTreeSet<String> {
    let mut pending = BTreeSet::new();
    for outcome in &host.outcomes {
        if outcome.task.handler && outcome.status != TaskStatus::Unreachable {
            pending.retain(|name| !outcome.task.answers_to.contains(name));
        }
        if outcome.status == TaskStatus::Changed {
            pending.extend(outcome.notify.iter().cloned());
        }
    }
    pending
}
