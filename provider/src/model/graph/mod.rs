//! The task graph says which run of a task on which host depends on which other, and how.
//!
//! Its nodes are [`Step`]s. A step depends on the earlier steps that have one of its inputs among
//! their outputs. The edges are not stored, since there can be one for each pair of hosts.
//! `coverage`, `needs` and the groups of a replay are queries of the graph.

pub mod blind_spots;
pub mod coverage;
pub mod needs;
pub mod probes;
pub mod step;

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use self::step::{Gate, HostLink, Link, Step};
use crate::model::run::event::Task;
use crate::model::run::trace::{TaskOutcome, Trace};
use crate::model::support::names::HostName;

#[derive(Default)]
struct Unreached<'a> {
    /// By gate, the tasks that the playbook has behind it, whether or not a host reached them.
    written: HashMap<Gate<'a>, Vec<&'a Task>>,
    /// By link, the steps behind it that only the apply reached.
    applied: HashMap<Link<'a>, Vec<Step<'a>>>,
}

pub struct TaskGraph<'a> {
    pub trace: &'a Trace,
    apply: Option<&'a Trace>,
    /// The outcomes and exits of all hosts, in the order in which they happened.
    pub steps: Vec<Step<'a>>,
    /// The steps that the apply before this check reached, and the check did not.
    only_applied: Vec<Step<'a>>,
    unreached: Unreached<'a>,
    /// The handlers of each play.
    handlers: HashMap<usize, Vec<&'a Task>>,
    /// The names of all variables that a task sets.
    variables: BTreeSet<&'a str>,
}

/// The steps to which a step passes a mark in [`TaskGraph::follow`].
pub enum Passes<T> {
    /// No step gets a mark, and the values that the step overwrites lose theirs.
    Nothing,
    /// As `Nothing`, but the handlers that the step notifies get the mark.
    ToHandlers(T),
    ToDependents(T),
}

impl<'a> TaskGraph<'a> {
    /// If `trace` is of the check after an apply, `apply` tells of tasks that the check never saw.
    pub fn new(trace: &'a Trace, apply: Option<&'a Trace>) -> TaskGraph<'a> {
        let applied = apply.iter().flat_map(|apply| &apply.hosts);
        let mut applied: HashMap<_, _> = applied
            .flat_map(|(host, run)| run.outcomes.iter().map(move |each| ((host, &each.key), each)))
            .collect();
        let mut steps = Vec::new();
        for (host, run) in &trace.hosts {
            for outcome in &run.outcomes {
                let applied = applied.remove(&(host, &outcome.key));
                steps.push(Step {
                    outcome: Some(outcome),
                    applied,
                    ..Step::new(host, &outcome.task)
                });
            }
            let exits = run.exits.iter();
            steps
                .extend(exits.map(|exit| Step { exit: Some(exit), ..Step::new(host, &exit.task) }));
        }
        steps.sort_by_cached_key(Step::sequence);

        let mut unreached = Unreached::default();
        let mut only_applied = Vec::new();
        for ((host, _), outcome) in applied.into_iter().sorted_by_key(|(_, each)| each.sequence) {
            let step = Step { applied: Some(outcome), ..Step::new(host, &outcome.task) };
            for gate in step.gates().filter(|gate| !matches!(gate, Gate::Handler(_))) {
                unreached.applied.entry(Link::Gate(host, gate)).or_default().push(step);
            }
            only_applied.push(step);
        }

        // A file that is included twice has its tasks described twice.
        let tasks = trace.tasks().sorted_by_cached_key(|task| (task.play, task.identity()));
        let tasks = tasks.unique_by(|task| (task.play, task.identity(), &task.includes));
        let (handlers, tasks): (Vec<_>, Vec<_>) = tasks.partition(|task| task.handler);
        for task in tasks {
            let bodies = task.rescued_by.iter().map(|block| Gate::RestOfBlock(block));
            for gate in bodies.chain(task.rescues.iter().map(|block| Gate::Rescue(block))) {
                unreached.written.entry(gate).or_default().push(task);
            }
        }
        for handler in &handlers {
            unreached.written.entry(Gate::Handler(handler.identity())).or_default().push(handler);
        }
        let handlers = handlers.into_iter().into_group_map_by(|handler| handler.play);

        let runs = || [trace].into_iter().chain(apply);
        let facts = runs().flat_map(Trace::outcomes).flat_map(|outcome| &outcome.evaluation.facts);
        let declared = runs().flat_map(Trace::tasks).flat_map(Task::declared_variables);
        let mut variables = BTreeSet::from(step::INVENTORY_VARIABLES);
        variables.extend(facts.chain(declared).map(String::as_str));
        TaskGraph { trace, apply, steps, only_applied, unreached, handlers, variables }
    }

    /// Returns the hosts of the run, and those that only the apply before it had.
    fn all_hosts(&self) -> impl Iterator<Item = &'a HostName> {
        self.trace.hosts.keys().chain(self.apply.into_iter().flat_map(|apply| apply.hosts.keys()))
    }

    /// Returns the steps that have a result, in order.
    pub fn outcomes(&self) -> impl Iterator<Item = (&Step<'a>, &'a TaskOutcome)> {
        self.steps.iter().filter_map(|step| Some((step, step.outcome?)))
    }

    /// Returns whether what runs on one host can depend on which other hosts are in the run.
    pub fn depends_on_its_hosts(&self) -> bool {
        let mut links = self.steps.iter().flat_map(Step::host_links);
        self.trace.changes_inventory
            || links.any(|link| {
                matches!(link, HostLink::Hostvars | HostLink::HostList { .. } | HostLink::Shared)
            })
    }

    /// Spreads marks from steps to those that depend on them. `visit` gets each step in order, with
    /// the mark on its first marked input. It also gets each unreached task behind a gate that has
    /// just been marked, because a run in which the marked step went differently could reach it.
    pub fn follow<T: Clone>(&self, visit: impl FnMut(&Step<'a>, Option<&T>) -> Passes<T>) {
        let mut walk = Walk { graph: self, visit, marks: HashMap::new(), seen: HashSet::new() };
        for step in &self.steps {
            let mark = step.inputs(&self.variables).find_map(|link| walk.marks.get(&link));
            walk.pass(step, mark.cloned().as_ref());
        }
    }

    /// Returns the gates of the handlers that `step` may notify. Names are known as written, so where
    /// a template keeps the two sides from matching, it stands for any name.
    fn notified_by(&self, step: &Step<'a>) -> Vec<Link<'a>> {
        let is_template = |name: &String| name.contains("{{");
        let handlers = self.handlers.get(&step.task.play).into_iter().flatten();
        let mut links = Vec::new();
        for name in step.notifications() {
            let is_known = handlers.clone().any(|handler| handler.answers_to.contains(name));
            let notified = handlers.clone().filter(|handler| match is_known {
                true => handler.answers_to.contains(name),
                false => is_template(name) || handler.answers_to.iter().any(is_template),
            });
            links
                .extend(notified.map(|task| Link::Gate(step.host, Gate::Handler(task.identity()))));
        }
        links
    }
}

/// The state of one call of [`TaskGraph::follow`].
struct Walk<'g, 'a, T, F> {
    graph: &'g TaskGraph<'a>,
    visit: F,
    marks: HashMap<Link<'a>, T>,
    /// The sequence numbers of the visited steps that only the apply reached.
    seen: HashSet<usize>,
}

impl<'a, T: Clone, F: FnMut(&Step<'a>, Option<&T>) -> Passes<T>> Walk<'_, 'a, T, F> {
    fn pass(&mut self, step: &Step<'a>, inherited: Option<&T>) {
        let passes = (self.visit)(step, inherited);
        if !matches!(passes, Passes::ToDependents(_)) {
            step.overwrites().for_each(|link| _ = self.marks.remove(&link));
        }
        let (links, mark) = match passes {
            Passes::Nothing => return,
            Passes::ToHandlers(mark) => (self.graph.notified_by(step), mark),
            Passes::ToDependents(mark) => {
                let gates = step.decides().map(|gate| Link::Gate(step.host, gate));
                let outputs = step.values_set().into_iter().chain(self.graph.notified_by(step));
                (outputs.chain(gates).collect(), mark)
            }
        };
        for link in links {
            // Many steps can lead to one rescue or handler, and the first mark stands.
            let is_common = matches!(link, Link::Gate(_, Gate::Rescue(_) | Gate::Handler(_)));
            if !(is_common && self.marks.contains_key(&link)) {
                self.marks.insert(link.clone(), mark.clone());
                self.pass_unreached(step, &link, &mark);
            }
        }
    }

    fn pass_unreached(&mut self, from: &Step<'a>, link: &Link<'a>, mark: &T) {
        let Link::Gate(host, gate) = link else { return };
        let TaskGraph { trace, unreached, .. } = self.graph;
        for step in unreached.applied.get(link).into_iter().flatten() {
            // An included handler is reached only by way of the notified handler that includes it.
            if (!step.task.handler || !from.was_reached()) && self.seen.insert(step.sequence()) {
                self.pass(step, Some(mark));
            }
        }
        for task in unreached.written.get(gate).into_iter().flatten() {
            let is_open = match task.handler {
                true => task.play == from.task.play,
                false => !trace.hosts[*host].has_reached(task),
            };
            if is_open {
                self.pass(&Step::new(host, task), Some(mark));
            }
        }
    }
}
