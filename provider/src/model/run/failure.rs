//! How a run ended, and what to tell the user if it ended badly.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::model::config::arguments::RunArguments;
use crate::model::run::progress::{HostProgress, HostStop, StopCause};
use crate::model::run::rejection::{Spellings, rejection};
use crate::model::run::trace::Trace;
use crate::model::support::mask::Mask;
use crate::model::support::problem::Problem;
use crate::model::support::text::{count, duration, first_lines, list, printable};

/// All that is known of a run that is over.
#[derive(Debug)]
pub struct FinishedRun {
    pub end: ProcessEnd,
    pub trace: Trace,
    /// Has learned the secrets of the vaults that were opened.
    pub mask: Mask,
    /// The last lines of standard error, masked.
    pub errors: Vec<String>,
    /// The private folders that it had.
    pub folders: [String; 2],
    pub started: SystemTime,
    pub duration: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessEnd {
    Exited(i32),
    /// By this signal, which the provider did not send.
    Killed(i32),
    TimedOut(Duration),
    Cancelled,
}

const MOST_CAUSES: usize = 5;

impl FinishedRun {
    /// Why Ansible did not get to its end. `timeout` names the argument that bounded it.
    pub fn interruption(&self, timeout: &str) -> (StopCause, String) {
        let dead_worker = self.errors.iter().any(|line| line.contains("found in a dead state"));
        match (self.end, &self.trace.broken) {
            (ProcessEnd::TimedOut(limit), _) => (
                StopCause::Timeout,
                format!(
                    "Ansible did not finish within {} (`timeouts.{timeout}`).",
                    duration(limit)
                ),
            ),
            (_, Some(why)) => {
                let why = self.mask.message(why);
                (StopCause::AnsibleError, format!("The events from Ansible are incomplete: {why}."))
            }
            (ProcessEnd::Cancelled, _) => {
                (StopCause::Cancelled, "Terraform was interrupted.".to_owned())
            }
            (ProcessEnd::Killed(signal), _) => {
                (StopCause::Killed, format!("Ansible was killed by signal {signal}."))
            }
            _ if dead_worker => (StopCause::Killed, "A worker of Ansible was killed.".to_owned()),
            (ProcessEnd::Exited(code), _) => {
                let complaint = complaint(self.errors.iter().map(String::as_str));
                let silent = || format!("Ansible exited with status {code} before it was through.");
                let text = Some(self.mask.excerpt(&complaint, 24)).filter(|text| !text.is_empty());
                (StopCause::AnsibleError, text.unwrap_or_else(silent))
            }
        }
    }

    /// What kept the run from doing anything, if something did. `playbook` names that argument.
    pub fn refusal(
        &self,
        run: &RunArguments,
        playbook: &'static str,
        paths: Spellings,
    ) -> Option<Problem> {
        let trace = &self.trace;
        if let Some(problem) = trace.ansible.as_deref().and_then(too_old) {
            return Some(problem);
        }
        if !trace.prompts.is_empty() {
            let detail = format!(
                "Nobody can answer a `vars_prompt` under Terraform. Set {} in `extra_vars` or \
                 `secret_vars`.",
                list(trace.prompts.iter().map(|name| format!("`{}`", printable(name))))
            );
            return Some(Problem::new("The playbook prompts for a variable", detail).at(playbook));
        }
        let started =
            trace.has_results() || trace.hosts.values().any(|host| host.running.is_some());
        if started || !matches!(self.end, ProcessEnd::Exited(_)) {
            None
        } else if !trace.is_complete() {
            Some(rejection(self.interruption("").1, run, playbook, paths))
        } else if trace.hosts.is_empty() {
            let patterns =
                list(trace.plays.iter().map(|play| format!("`{}`", printable(&play.pattern))));
            let known = trace.inventory.iter().flat_map(|inventory| inventory.hosts.keys());
            let known = Some(list(known)).filter(|names| !names.is_empty());
            let limited = if run.limit.is_empty() { "" } else { " within `limit`" };
            let detail = format!(
                "No host{limited} matches {patterns}, so nothing ran. The inventory has {}.",
                known.as_deref().unwrap_or("no hosts")
            );
            let place = if run.limit.is_empty() { playbook } else { "limit" };
            Some(Problem::new("The playbook matched no host", self.mask.text(&detail)).at(place))
        } else if trace.has_casualties() {
            None
        } else {
            let place = if run.tags.is_empty() { playbook } else { "tags" };
            let detail = "It has no task for its hosts, or `tags` and `skip_tags` leave none.";
            Some(Problem::new("The playbook ran no task", detail).at(place))
        }
    }
}

pub fn too_old(version: &str) -> Option<Problem> {
    let mut numbers = version.split('.').map(|part| part.parse::<u32>().unwrap_or(0));
    let detail = format!(
        "This is ansible-core {version}, and 2.17 or later is needed. Upgrade it, or point \
         `ansible_playbook` in the provider block at another."
    );
    ((numbers.next(), numbers.next()) < (Some(2), Some(17)))
        .then(|| Problem::new("Ansible is too old", detail))
}

/// The part of Ansible's standard error that tells why it gave up.
pub fn complaint<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let lines: Vec<_> = lines.collect();
    let is_error = |line: &&str| {
        ["ERROR!", "[ERROR]", "ERROR:", "Traceback ("].iter().any(|start| line.starts_with(start))
    };
    // Why an inventory or a download failed is only ever a warning.
    let explains = |line: &&str| {
        line.starts_with("[WARNING]")
            && ["Failed to parse", "NOT installed"].iter().any(|phrase| line.contains(phrase))
    };
    let first = lines.iter().position(|line| is_error(line) || explains(line));
    let lines = lines[first.unwrap_or(0)..].iter().map(|line| {
        ["ERROR! ", "[ERROR]: ", "[WARNING]: "]
            .iter()
            .fold(*line, |rest, start| rest.strip_prefix(start).unwrap_or(rest))
    });
    lines.filter(|line| !line.starts_with("<<< caused by")).collect::<Vec<_>>().join("\n")
}

/// One error for all the hosts that did not finish. `interruption` is from [`FinishedRun::interruption`].
pub fn unfinished(
    hosts: &BTreeMap<String, HostProgress>,
    interruption: Option<&(StopCause, String)>,
    log_file: Option<&str>,
) -> Option<Problem> {
    let stops = || hosts.iter().filter_map(|(name, host)| Some((name, host.stop.as_ref()?)));
    let causes = group(stops().filter(|(_, stop)| !stop.message.is_empty()), |stop| {
        (stop.cause, stop.task.clone(), stop.place.clone(), stop.message.clone())
    });
    let mut paragraphs: Vec<String> = interruption.iter().map(|(_, why)| why.clone()).collect();
    let summary = match (interruption, causes.first_key_value()) {
        (Some((cause, _)), _) => headline(*cause, None, ""),
        (None, Some(((cause, task, ..), _))) => {
            let alike = stops().filter(|(_, stop)| stop.cause == *cause && stop.task == *task);
            headline(*cause, task.as_deref(), &list(alike.map(|(name, _)| name)))
        }
        (None, None) => {
            format!("The playbook did not finish on {}", list(stops().map(|(name, _)| name)))
        }
    };
    if interruption.is_none() && stops().next().is_none() {
        return None;
    }

    for ((cause, _, place, message), names) in causes.iter().take(MOST_CAUSES) {
        let owner =
            (causes.len() > 1 || interruption.is_some()).then(|| format!("On {}:", list(names)));
        let place = place.clone().filter(|_| cause.is_the_playbooks());
        let lines: Vec<_> = owner.into_iter().chain(place).chain([message.clone()]).collect();
        paragraphs.push(lines.join("\n"));
    }
    if causes.len() > MOST_CAUSES {
        paragraphs.push(format!("... and {}", count(causes.len() - MOST_CAUSES, "more cause")));
    }

    let finished = hosts.iter().filter(|(_, host)| host.stop.is_none());
    let finished = Some(list(finished.map(|(name, _)| name))).filter(|names| !names.is_empty());
    let total = tasks_in_all(hosts);
    let ends = group(stops(), |stop| stop.describe(total));
    let ends = ends.iter().map(|(end, names)| format!("{} {end}", list(names)));
    let mut closing =
        vec![finished.map_or("No host finished.".into(), |names| format!("{names} finished."))];
    closing.extend(Some(first_lines(ends, 20)).filter(|text| !text.is_empty()));
    if stops().any(|(_, stop)| !stop.handlers_not_run.is_empty()) {
        closing.push("A retry notifies a handler only if its task changes something again.".into());
    }
    let mut hints: Vec<_> = causes.keys().filter_map(|(cause, ..)| cause.hint()).collect();
    hints.dedup();
    closing.extend(hints.into_iter().map(Into::into));
    closing.push(match log_file {
        Some(path) => {
            format!("Fix the cause and apply again. Ansible's full output is in `{path}`.")
        }
        None => {
            "Fix the cause and apply again. Set `log_file` to keep Ansible's full output.".into()
        }
    });
    paragraphs.push(closing.join("\n"));
    Some(Problem::new(summary, paragraphs.join("\n\n")))
}

/// How many tasks a host that finished had.
pub fn tasks_in_all(hosts: &BTreeMap<String, HostProgress>) -> Option<usize> {
    hosts.values().filter(|host| host.stop.is_none()).map(|host| host.tasks).max()
}

fn headline(cause: StopCause, task: Option<&str>, hosts: &str) -> String {
    match cause {
        StopCause::TaskFailure => {
            format!("Task \"{}\" failed on {hosts}", task.unwrap_or_default())
        }
        StopCause::Unreachable => format!("Cannot reach {hosts}"),
        StopCause::ConnectionLost => format!("Lost the connection to {hosts}"),
        StopCause::Authentication => format!("Cannot log in to {hosts}"),
        StopCause::BecomePassword => format!("Cannot become another user on {hosts}"),
        StopCause::HostKey => format!("The SSH host key of {hosts} is not the expected one"),
        StopCause::NoConnectionPlugin => {
            format!("The connection plugin for {hosts} is not installed")
        }
        StopCause::Timeout => "The playbook timed out".to_owned(),
        StopCause::Cancelled => "The playbook was cancelled".to_owned(),
        StopCause::Killed => "Ansible was killed".to_owned(),
        StopCause::AnsibleError | StopCause::NotReached => {
            "Ansible stopped with an error".to_owned()
        }
    }
}

fn group<'a, K: Ord>(
    stops: impl Iterator<Item = (&'a String, &'a HostStop)>,
    key: impl Fn(&HostStop) -> K,
) -> BTreeMap<K, Vec<&'a String>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    for (name, stop) in stops {
        groups.entry(key(stop)).or_default().push(name);
    }
    groups
}
