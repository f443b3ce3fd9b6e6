//! The nodes of the task graph, and each way in which one can depend on another.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::model::run::{ExitScope, TakenExit, Task, TaskOutcome, TaskStatus};
use crate::model::support::HostName;

/// `add_host` and `group_by` change these variables for every host.
pub(super) const INVENTORY_VARIABLES: [&str; 2] = ["groups", "group_names"];

/// The starts of the names of the variables that list the hosts of the run.
const HOST_LISTS: [&str; 5] = [
    "ansible_play_hosts",
    "ansible_play_batch",
    "play_hosts",
    "ansible_current_hosts",
    "ansible_failed_hosts",
];

/// One task on one host. A step with neither `outcome` nor `exit` was not reached.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub host: &'a HostName,
    pub task: &'a Task,
    pub outcome: Option<&'a TaskOutcome>,
    pub exit: Option<&'a TakenExit>,
    /// The outcome of the same step in the apply that this check follows.
    pub applied: Option<&'a TaskOutcome>,
}

/// An output of one step that can be an input of later steps.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum TaskLink<'a> {
    /// A registered result or a fact of one host.
    Variable(&'a HostName, &'a str),
    /// A variable that other hosts get too, as under `run_once`, `delegate_facts` or `add_host`.
    SharedVariable(&'a str),
    /// A variable of whichever host, which a task that reads `hostvars` may have seen.
    VariableOfAnyHost(&'a str),
    Gate(&'a HostName, Gate<'a>),
}

/// A decision of one step on whether its host reaches other tasks.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Gate<'a> {
    /// The include at this place.
    Include(Cow<'a, str>),
    /// The `rescue` of this block, which any task of the block can start by failing.
    Rescue(&'a str),
    /// The tasks of this block that come after a failure.
    RestOfBlock(&'a str),
    /// The handler with this identity.
    Handler(String),
    /// An exit from the play with this index. Any task that the host missed there may be behind it.
    RestOfPlay(usize),
    RestOfRole(usize, &'a Option<String>),
}

/// A way in which a step involves other hosts than its own.
pub enum HostLink<'a> {
    /// The step read these variables of these hosts. The flag tells whether each was set.
    Values(&'a BTreeMap<HostName, BTreeMap<String, bool>>),
    /// The step read `hostvars`, if only for its own host.
    Hostvars,
    /// The step read a list of the run's hosts, if only of those in its batch.
    HostList,
    /// The list that the step read has every host of its play.
    PlayHosts,
    /// The step read who is in these groups.
    Groups(&'a [String]),
    Delegation(&'a [HostName]),
    ChangesInventory,
    /// Other hosts get the step's result.
    Shared,
    EndsBatch,
}

impl<'a> Step<'a> {
    pub(super) fn new(host: &'a HostName, task: &'a Task) -> Step<'a> {
        Step { host, task, outcome: None, exit: None, applied: None }
    }

    pub fn label(&self) -> Cow<'a, str> {
        let known = self.outcome.or(self.applied).map(|outcome| Cow::from(&outcome.label));
        known.unwrap_or_else(|| self.task.label().into())
    }

    /// Returns the host that the step acts on, which is another if the task is delegated.
    pub fn target(&self) -> &'a HostName {
        let delegate = self.outcome.and_then(|run| run.evaluation.other_hosts.delegates.first());
        delegate.unwrap_or(self.host)
    }

    pub fn was_reached(&self) -> bool {
        self.outcome.is_some() || self.exit.is_some()
    }

    /// Returns the names of the variables that the step read.
    pub fn reads(&self) -> &'a [String] {
        let of_outcome = self.outcome.map(|outcome| &outcome.evaluation.reads);
        of_outcome.or(self.exit.map(|exit| &exit.reads)).map_or(&[], Vec::as_slice)
    }

    /// Returns each variable that the step is known to have read, with the host that has it.
    pub fn values_read(&self) -> impl Iterator<Item = (&'a HostName, &'a String)> + use<'a> {
        let own = self.exit.map_or(self.host, |exit| &exit.evaluated_on);
        let others = self.outcome.into_iter().flat_map(|run| &run.evaluation.other_hosts.values);
        let others = others.flat_map(|(on, names)| names.keys().map(move |name| (on, name)));
        self.reads().iter().map(move |name| (own, name)).chain(others)
    }

    /// Returns whether `run_once` picked the host. A handler runs on a host that has notified it.
    pub fn is_run_once(&self) -> bool {
        self.task.run_once && !self.task.handler
    }

    pub fn host_links(&self) -> impl Iterator<Item = HostLink<'a>> + use<'a> {
        let (task, reads) = (self.task, self.reads());
        let of_outcome = self.outcome.into_iter().flat_map(move |outcome| {
            let used = &outcome.evaluation.other_hosts;
            let lists_hosts = |name: &String| HOST_LISTS.iter().any(|list| name.starts_with(list));
            [
                (!used.values.is_empty()).then_some(HostLink::Values(&used.values)),
                reads.iter().any(|name| name == "hostvars").then_some(HostLink::Hostvars),
                reads.iter().any(lists_hosts).then_some(HostLink::HostList),
                used.play_hosts.then_some(HostLink::PlayHosts),
                (!used.groups.is_empty()).then_some(HostLink::Groups(&used.groups)),
                (!used.delegates.is_empty()).then_some(HostLink::Delegation(&used.delegates)),
                task.changes_inventory().then_some(HostLink::ChangesInventory),
                outcome.evaluation.shared.then_some(HostLink::Shared),
            ]
        });
        let ends_batch = self.exit.is_some_and(|exit| exit.scope == ExitScope::Batch);
        of_outcome.flatten().chain(ends_batch.then_some(HostLink::EndsBatch))
    }

    pub fn sequence(&self) -> usize {
        let of_outcome = self.outcome.or(self.applied).map(|outcome| outcome.sequence);
        of_outcome.or(self.exit.map(|exit| exit.sequence)).unwrap_or_default()
    }

    /// Returns all that the step depends on. `variables` are those that any task sets.
    pub(super) fn inputs(
        &self,
        variables: &BTreeSet<&'a str>,
    ) -> impl Iterator<Item = TaskLink<'a>> {
        let has_read = |name: &str| self.reads().iter().any(|read| read == name);
        let names = match has_read("vars") {
            // That dictionary holds every variable, and what is taken from it cannot be seen.
            true => Vec::from_iter(variables.iter().copied()),
            false => self.reads().iter().map(String::as_str).collect(),
        };
        let own = self.exit.map_or(self.host, |exit| &exit.evaluated_on);
        let mut links: Vec<_> = names.iter().map(|name| TaskLink::Variable(own, name)).collect();
        links.extend(names.iter().copied().map(TaskLink::SharedVariable));
        if has_read("hostvars") {
            links.extend(names.into_iter().map(TaskLink::VariableOfAnyHost));
        }
        links.into_iter().chain(self.gates().map(|gate| TaskLink::Gate(self.host, gate)))
    }

    /// Returns the gates that the step is behind.
    pub(super) fn gates(&self) -> impl Iterator<Item = Gate<'a>> + use<'a> {
        let task = self.task;
        let mut gates: Vec<_> = task.includes.iter().map(|at| Gate::Include(at.into())).collect();
        gates.extend(task.rescues.iter().map(|block| Gate::Rescue(block)));
        gates.extend(task.handler.then(|| Gate::Handler(task.identity())));
        // A failure or an exit can only have kept a host from the task.
        if !self.was_reached() {
            gates.extend(task.rescued_by.iter().map(|block| Gate::RestOfBlock(block)));
            gates.extend([Gate::RestOfPlay(task.play), Gate::RestOfRole(task.play, &task.role)]);
        }
        gates.into_iter()
    }

    /// Returns the gates that the step decides, apart from those of handlers.
    pub(super) fn decides(&self) -> impl Iterator<Item = Gate<'a>> + use<'a> {
        let task = self.task;
        let includes = task.is_include() && (self.was_reached() || task.handler);
        let mut gates = Vec::from_iter(includes.then(|| Gate::Include(task.place().into())));
        gates.extend(self.exit.map(|exit| match exit.scope {
            ExitScope::Role => Gate::RestOfRole(task.play, &task.role),
            ExitScope::Host | ExitScope::Batch => Gate::RestOfPlay(task.play),
        }));
        if let (Some(outcome), Some(block)) = (self.outcome, task.rescued_by.first()) {
            let has_failed = outcome.status == TaskStatus::Failed && !outcome.ignored;
            gates.extend(has_failed.then_some(Gate::RestOfBlock(block)));
            gates.extend(task.rescued_by.iter().map(|block| Gate::Rescue(block)));
        }
        gates.into_iter()
    }

    /// Returns the variables that the step sets, or would set if it were reached.
    pub(super) fn values_set(&self) -> Vec<TaskLink<'a>> {
        let mut links = Vec::new();
        let mut set = |name: &'a str, is_shared: bool| {
            let own = TaskLink::Variable(self.host, name);
            links.push(if is_shared { TaskLink::SharedVariable(name) } else { own });
            links.push(TaskLink::VariableOfAnyHost(name));
        };
        // An unreached handler is known only by its text, whether or not another includes it.
        let applied = self.applied.filter(|_| self.was_reached() || !self.task.handler);
        for outcome in self.outcome.into_iter().chain(applied) {
            let is_shared = outcome.evaluation.shared || self.task.changes_inventory();
            outcome.names_set().for_each(|name| set(name, is_shared));
            if self.task.changes_inventory() {
                INVENTORY_VARIABLES.into_iter().for_each(|name| set(name, true));
            }
        }
        if !self.was_reached() {
            self.task.declared_variables().for_each(|name| set(name, false));
        }
        links
    }

    /// Returns the outputs on which no earlier step has any bearing once this step has run.
    pub(super) fn overwrites(&self) -> impl Iterator<Item = TaskLink<'a>> + use<'a> {
        let Step { host, task, .. } = *self;
        // Facts from other modules rank below a registered result, and would not replace it.
        let set_fact = self.outcome.filter(|_| task.module() == "set_fact");
        let facts = set_fact.into_iter().flat_map(|outcome| &outcome.evaluation.facts);
        let names =
            task.registers.iter().chain(facts).map(move |name| TaskLink::Variable(host, name));
        let include = task.is_include().then(|| Gate::Include(task.place().into()));
        names.chain(include.map(|gate| TaskLink::Gate(host, gate)))
    }

    /// Returns the names that the step notifies when it reports a change.
    pub(super) fn notifications(&self) -> &'a [String] {
        if self.task.never_changes || self.exit.is_some() {
            return &[];
        }
        self.outcome.map_or(&self.task.notifies, |outcome| &outcome.notify)
    }
}
