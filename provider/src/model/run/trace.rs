//! The events of one run, folded into what happened on each host.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::replay::call_log::CallLog;
use crate::model::run::event::{
    self, Event, FileAccess, FileUse, Inventory, ItemResult, Listing, Stats, Task, TaskStatus,
};
use crate::model::support::digest::digest;
use crate::model::support::names::{HostName, TaskId, TaskKey};
use crate::model::support::text::printable;

#[derive(Debug, Default)]
pub struct Trace {
    /// The playbook's folder. Tasks are identified by their place relative to it.
    root: PathBuf,
    tasks: HashMap<TaskId, Arc<Task>>,
    batch: Vec<HostName>,
    aborted: BTreeSet<HostName>,
    makes_groups: bool,
    files_seen: BTreeSet<(FileAccess, String, Option<TaskId>)>,
    pub ansible: Option<String>,
    /// Why the events cannot be trusted.
    pub broken: Option<String>,
    pub prompts: Vec<String>,
    pub inventory: Option<Inventory>,
    pub plays: Vec<Play>,
    /// Every host that a play targets.
    pub hosts: BTreeMap<HostName, HostTrace>,
    /// The lookups that were called, by task id.
    pub lookups: BTreeMap<Option<TaskId>, BTreeSet<String>>,
    pub files: Vec<FileUse>,
    pub tape: CallLog,
    /// The last event of a complete run.
    pub stats: Option<Stats>,
}

#[derive(Debug, Default)]
pub struct Play {
    pub pattern: String,
    pub hosts: BTreeSet<HostName>,
    /// `None` until it starts.
    served: Option<BTreeSet<HostName>>,
}

#[derive(Debug, Default)]
pub struct HostTrace {
    pub outcomes: Vec<TaskOutcome>,
    /// The task under way, and when it started.
    pub running: Option<(Arc<Task>, f64)>,
    pub watched: Option<Result<BTreeMap<String, Listing>, ItemResult>>,
    pub reached: Option<Reached>,
    acted: HashSet<TaskId>,
    occurrences: HashMap<String, usize>,
}

#[derive(Clone, Debug)]
pub struct Reached {
    pub posix: bool,
    pub route: Option<Vec<String>>,
}

#[derive(Debug)]
pub struct TaskOutcome {
    pub task: Arc<Task>,
    /// The same for this task in every run of an unedited playbook.
    pub key: TaskKey,
    /// What users call it. No two outcomes of a host share one.
    pub label: String,
    pub status: TaskStatus,
    pub steps: Vec<ItemResult>,
    pub ignored: bool,
    pub delegated: bool,
    /// Known for `no_log` tasks only.
    pub condition_held: bool,
    pub notify: Vec<String>,
    pub seconds: f64,
}

/// How a run ended for one host.
#[derive(Clone, Copy, Debug)]
pub enum HostEnding<'a> {
    Finished,
    /// By a failure that nothing ignored or rescued, or by a lost connection.
    Stopped(&'a TaskOutcome),
    /// Ansible ended a play or the playbook before it was through with this host.
    CutShort,
    /// Ansible itself did not get to the end.
    Interrupted,
}

impl Trace {
    pub fn new(root: PathBuf) -> Trace {
        Trace { root, ..Trace::default() }
    }

    /// Reads one line of the event stream. A line that makes no sense breaks the whole trace.
    pub fn parse(&mut self, line: &[u8]) -> Option<Event> {
        // The parser's own message could quote the line, and so a secret.
        let broken = |error: serde_json::Error| format!("unreadable at column {}", error.column());
        serde_json::from_slice(line).map_err(|error| self.broken = Some(broken(error))).ok()
    }

    pub fn record(&mut self, event: Event) {
        match event {
            Event::Hello { version: event::VERSION, ansible } => self.ansible = Some(ansible),
            Event::Hello { version, .. } => self.broken = Some(format!("of version {version}")),
            Event::Broken { error } => self.broken = Some(error),
            Event::Prompts { variables } => self.prompts = variables,
            Event::Inventory(inventory) => self.inventory = Some(inventory),
            Event::Play { pattern, hosts } => {
                self.plays.push(Play { pattern, ..Play::default() });
                self.target(self.plays.len() - 1, hosts);
            }
            Event::Batch { play, hosts, play_hosts } => {
                self.target(play, [hosts.clone(), play_hosts].concat());
                if let Some(play) = self.plays.get_mut(play) {
                    play.served.get_or_insert_default().extend(hosts.iter().cloned());
                }
                self.batch = hosts;
            }
            Event::Aborted {} => self.aborted.extend(self.batch.iter().cloned()),
            Event::Reached { host, posix, route } => {
                self.host(host).reached = Some(Reached { posix, route });
            }
            Event::Watched { host, step, listings } => {
                self.host(host).watched = Some(listings.ok_or(step));
            }
            Event::Task(mut task) => {
                task.file = self.relative(&task.file);
                self.makes_groups |= matches!(task.module(), "add_host" | "group_by");
                self.tasks.insert(task.id.clone(), Arc::new(task));
            }
            Event::Start { host, task, at } => {
                self.host(host).running = self.tasks.get(&task).map(|task| (task.clone(), at));
            }
            Event::Acted { host, task } => _ = self.host(host).acted.insert(task),
            Event::Lookup { name, task } => {
                self.lookups.entry(task).or_default().insert(name);
            }
            Event::Result(result) => match self.tasks.get(&result.task).cloned() {
                Some(task) => self.host(result.host.clone()).finish(task, result),
                None => self.broken = Some("a result came for an unknown task".to_owned()),
            },
            Event::File(file) => {
                // Each worker reports anew what it uses.
                if self.files_seen.insert((file.how, file.path.clone(), file.task.clone())) {
                    self.files.push(file);
                }
            }
            Event::Stats(stats) => self.stats = Some(stats),
            Event::Call(call) => self.tape.add(call),
            Event::Hazard(hazard) => self.tape.hazards.push(hazard),
            Event::Variables { names } => self.tape.variables.extend(names),
            Event::Dumped { keys } => self.tape.dumped.extend(keys),
            Event::Recorded(recorded) => self.tape.recorded = Some(recorded),
            Event::Decrypted { text, .. } => _ = self.tape.decrypted.insert(text),
            Event::Waiting { .. } | Event::Gate {} => {}
        }
    }

    pub fn is_complete(&self) -> bool {
        self.ansible.is_some() && self.broken.is_none() && self.stats.is_some()
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.values().map(|task| &**task)
    }

    pub fn task(&self, id: &str) -> Option<&Task> {
        self.tasks.get(id).map(|task| &**task)
    }

    pub fn has_results(&self) -> bool {
        self.hosts.values().any(|host| !host.outcomes.is_empty())
    }

    /// Whether a host failed or was lost, which can end the playbook for the others.
    pub fn has_casualties(&self) -> bool {
        let tallies = self.stats.iter().flat_map(|stats| stats.hosts.values());
        tallies.into_iter().any(|tally| tally.failures + tally.unreachable > 0)
    }

    /// How the run ended for each host.
    pub fn endings(&self) -> impl Iterator<Item = (&HostName, &HostTrace, HostEnding<'_>)> {
        let casualties = self.has_casualties();
        self.hosts.iter().map(move |(name, host)| (name, host, self.ending(name, host, casualties)))
    }

    fn ending<'a>(&self, name: &str, host: &'a HostTrace, casualties: bool) -> HostEnding<'a> {
        let with = |status| host.outcomes.iter().filter(move |each| each.status == status);
        let mut failures = with(TaskStatus::Failed).filter(|outcome| !outcome.ignored);
        let Some(stats) = self.stats.as_ref().filter(|_| self.is_complete()) else {
            // Without the stats, only a failure that nothing followed is known to be fatal.
            let last = host.outcomes.last().filter(|last| {
                matches!(last.status, TaskStatus::Failed | TaskStatus::Unreachable) && !last.ignored
            });
            return last
                .filter(|_| host.running.is_none())
                .map_or(HostEnding::Interrupted, HostEnding::Stopped);
        };

        let tally = stats.hosts.get(name).copied().unwrap_or_default();
        let stop = if tally.failures > 0 {
            failures.clone().nth(tally.rescued).or(failures.next_back())
        } else if tally.unreachable > 0 {
            with(TaskStatus::Unreachable).next_back()
        } else {
            // Under `ignore_unreachable`, the stats call a host that never answered ok.
            with(TaskStatus::Unreachable).find(|outcome| !outcome.delegated && !host.answered())
        };
        let served = |play: &Play| play.served.as_ref().is_some_and(|hosts| hosts.contains(name));
        let passed_over = |play: &Play| {
            let unsettled = self.makes_groups || play.pattern.contains('{');
            !served(play) && (play.hosts.contains(name) || (play.served.is_none() && unsettled))
        };
        match stop {
            Some(outcome) => HostEnding::Stopped(outcome),
            None if tally.failures + tally.unreachable > 0
                || host.running.is_some()
                || self.aborted.contains(name)
                || !self.plays.iter().any(served)
                || (casualties && self.plays.iter().any(passed_over)) =>
            {
                HostEnding::CutShort
            }
            None => HostEnding::Finished,
        }
    }

    fn host(&mut self, name: HostName) -> &mut HostTrace {
        self.hosts.entry(name).or_default()
    }

    fn target(&mut self, play: usize, hosts: Vec<HostName>) {
        for name in hosts {
            self.host(name.clone());
            self.plays.get_mut(play).map(|play| play.hosts.insert(name));
        }
    }

    /// Roles can be installed anywhere, so outside the playbook's folder only the tail is kept.
    fn relative(&self, file: &str) -> String {
        let path = Path::new(file);
        let tail = || path.iter().skip(path.iter().count().saturating_sub(3)).collect();
        path.strip_prefix(&self.root).map_or_else(|_| tail(), Path::to_owned).display().to_string()
    }
}

impl HostTrace {
    /// Whether any task got an answer from the host itself.
    pub fn answered(&self) -> bool {
        self.outcomes.iter().any(|outcome| {
            matches!(outcome.status, TaskStatus::Ok | TaskStatus::Changed | TaskStatus::Failed)
                && !outcome.delegated
                && !outcome.task.is_local()
        })
    }

    fn finish(&mut self, task: Arc<Task>, result: event::TaskResult) {
        let place = format!("{}:{} {} {}", task.file, task.line, task.action, task.name);
        let key = digest([&place, &self.occurrence(&place).to_string()]);
        let label = match self.occurrence(&task.label()) {
            1 => task.label(),
            later => format!("{} ({later})", task.label()),
        };
        self.outcomes.push(TaskOutcome {
            key: key.as_str().into(),
            label,
            status: result.status,
            steps: result.steps,
            ignored: result.ignored,
            delegated: result.delegated,
            condition_held: self.acted.remove(&task.id),
            notify: result.notify,
            seconds: self.running.take().map_or(0.0, |(_, started)| result.at - started),
            task,
        });
    }

    fn occurrence(&mut self, name: &str) -> usize {
        let count = self.occurrences.entry(name.to_owned()).or_default();
        *count += 1;
        *count
    }
}

impl TaskOutcome {
    /// What the first step that failed has to say.
    pub fn message(&self) -> &str {
        let failed = |step: &&ItemResult| {
            matches!(step.status, TaskStatus::Failed | TaskStatus::Unreachable)
        };
        match self.steps.iter().find(failed) {
            Some(step) if step.censored => "The message is hidden by `no_log`.",
            Some(step) => &step.message,
            None => "",
        }
    }
}

impl Task {
    pub fn label(&self) -> String {
        let name = match self.name.trim() {
            "" => format!("{} at {}", self.module(), self.place()),
            name => printable(name),
        };
        self.role.as_ref().map_or(name.clone(), |role| format!("{role} : {name}"))
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }
}
