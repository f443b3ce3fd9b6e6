//! Tells which routine tasks a repair of tasks cannot do without.
//!
//! A *routine* task has an effect in every apply, as a command with no `creates` does. All other
//! tasks act only where something differs, so a repair has nothing to gain by leaving them out.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::effects::{Effect, EffectKind, Likelihood, is_harmless};
use super::step::{Gate, Step, TaskLink};
use super::{Passes, TaskGraph};
use crate::model::run::{Task, TaskStatus};
use crate::model::support::{Digest, HostName};

/// The repairs of tasks in which an effect takes place. Each level includes the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Relevance {
    Unrelated,
    /// The effect matters if the check stopped early, since any task may then have drifted.
    AfterAStop,
    /// The task is tagged `always`, and so runs on each host that has drifted.
    Tagged,
    Needed,
}

/// The relevance of each task on each host, by the task's signature.
pub(super) type Relevances<'a> = HashMap<(&'a HostName, &'a Digest), Relevance>;

/// The relevance that a step gives to the earlier steps whose results it reads.
#[derive(Clone, Copy)]
struct Demand {
    on_any: Relevance,
    /// A command that only reads costs little, so it runs for more reasons than one that writes.
    on_reads: Relevance,
}

impl<'a> TaskGraph<'a> {
    /// `routine` returns the effect of a step that is routine.
    pub(super) fn relevances<'e>(
        &self,
        routine: impl Fn(&Step) -> Option<&'e Effect>,
        is_drifted: impl Fn(&Step) -> bool,
    ) -> Relevances<'a> {
        let after_drift = self.followers(is_drifted);
        let after_any = self.followers(|step| routine(step).is_none() && !is_harmless(step.task));

        let mut relevances = Relevances::new();
        let mut demands = HashMap::<TaskLink, Demand>::new();
        let mut notifiers = HashMap::<TaskLink, Relevance>::new();
        for step in self.steps.iter().rev() {
            let key = (step.host, &step.task.signature);
            let gates = step.decides().filter(|gate| matches!(gate, Gate::Include(_)));
            let gates = gates.map(|gate| TaskLink::Gate(step.host, gate));
            let outputs = step.values_set().into_iter().chain(gates);
            let of_readers = outputs.filter_map(|link| demands.get(&link).copied());
            let of_readers = of_readers.fold(Demand::of(Relevance::Unrelated), Demand::and);
            // A skipped `set_fact` leaves the earlier value in place.
            if !is_skipped(step) || !step.task.registers.is_empty() {
                step.overwrites().for_each(|link| _ = demands.remove(&link));
            }

            let effect = routine(step);
            let (own, demand) = match () {
                () if after_drift.contains(&key) => Demand::needed(),
                () => own_relevance(step, effect, after_any.contains(&key)),
            };
            let demand = demand.and(of_readers);
            for link in step.inputs(&self.variables) {
                demands
                    .entry(link)
                    .and_modify(|known| *known = known.and(demand))
                    .or_insert(demand);
            }

            let wanted = if is_a_read(step.task) { of_readers.on_reads } else { of_readers.on_any };
            let relevance = effect.map_or(Relevance::Needed, |_| own.max(wanted));
            // A task that a condition has skipped says nothing of a like one that has run.
            if !step.task.handler && (effect.is_some() || !is_skipped(step)) {
                raise(&mut relevances, key, relevance);
            }
            if !step.task.handler {
                self.notified_by(step)
                    .into_iter()
                    .for_each(|to| raise(&mut notifiers, to, relevance));
            }
        }
        self.add_handlers(&mut relevances, notifiers);
        relevances
    }

    /// Returns the steps that `is_source` selects, those that depend on them, and those that later
    /// manage the same things.
    fn followers(&self, is_source: impl Fn(&Step) -> bool) -> HashSet<(&'a HostName, &'a Digest)> {
        let (mut found, mut touched) = (HashSet::new(), HashSet::new());
        self.follow(|step, inherited: Option<&()>| {
            let items = step.outcome.into_iter().flat_map(|outcome| outcome.items.iter());
            let objects = items.filter_map(|item| Some((step.target(), item.object.as_ref()?)));
            let objects: Vec<_> = objects.filter(|_| !is_harmless(step.task)).collect();
            let shares_object = objects.iter().any(|object| touched.contains(object));
            if inherited.is_none() && !shares_object && !is_source(step) {
                return Passes::Nothing;
            }
            found.insert((step.host, &step.task.signature));
            touched.extend(objects);
            Passes::ToDependents(())
        });
        found
    }

    /// A handler is as relevant as the most relevant task or handler that can notify it.
    fn add_handlers(
        &self,
        relevances: &mut Relevances<'a>,
        mut notifiers: HashMap<TaskLink<'a>, Relevance>,
    ) {
        let hosts: HashSet<_> = self.steps.iter().map(|step| step.host).collect();
        for handler in &self.handlers {
            let gate = Gate::Handler(handler.identity());
            for host in &hosts {
                let link = TaskLink::Gate(host, gate.clone());
                let Some(relevance) = notifiers.get(&link).copied() else { continue };
                raise(relevances, (*host, &handler.signature), relevance);
                for next in self.notified_by(&Step::new(host, handler)) {
                    raise(&mut notifiers, next, relevance);
                }
            }
        }
    }
}

/// Returns how relevant a step is for its own sake, and what it demands of the steps before it.
/// `effect` is set if the step is routine.
fn own_relevance(step: &Step, effect: Option<&Effect>, may_follow: bool) -> (Relevance, Demand) {
    use Relevance::{AfterAStop, Needed, Tagged, Unrelated};
    let task = step.task;
    // If such a step were left out, nobody could tell which later tasks would miss it.
    let sets_facts = step.outcome.is_some_and(|outcome| !outcome.evaluation.facts.is_empty());
    let steers_the_play = step.exit.is_some()
        || task.module() == "meta"
        || task.is_include()
        || task.changes_inventory()
        || task.module() == "include_vars"
        || (sets_facts && task.module() != "set_fact");
    match effect {
        _ if steers_the_play => Demand::needed(),
        _ if task.is_only_for_show() => (Unrelated, Demand::of(Unrelated)),
        _ if task.is_tagged_always => (Tagged, Demand::of(Needed)),
        None if matches!(task.module(), "set_fact" | "set_stats") => {
            (Unrelated, Demand::of(Unrelated))
        }
        None => (Needed, Demand { on_any: AfterAStop, on_reads: Needed }),
        Some(effect) if may_follow || effect.kind == EffectKind::AlwaysChanges => {
            (AfterAStop, Demand::of(AfterAStop))
        }
        // A command whose condition reads a probe mends something, as a module would.
        Some(effect) if effect.likelihood == Likelihood::May && effect.depends_on.is_some() => {
            (AfterAStop, Demand { on_any: Unrelated, on_reads: AfterAStop })
        }
        Some(_) => (Unrelated, Demand::of(Unrelated)),
    }
}

fn is_a_read(task: &Task) -> bool {
    // Python gives the text of a `uri` only if it gets a page.
    task.never_changes || (task.module() == "uri" && !task.command.is_empty())
}

fn is_skipped(step: &Step) -> bool {
    step.outcome.is_some_and(|run| run.status == TaskStatus::Skipped && !run.has_made_up_result())
}

fn raise<K: Eq + std::hash::Hash>(levels: &mut HashMap<K, Relevance>, key: K, level: Relevance) {
    let known = levels.entry(key).or_insert(level);
    *known = level.max(*known);
}

impl Demand {
    fn of(relevance: Relevance) -> Demand {
        Demand { on_any: relevance, on_reads: relevance }
    }

    fn needed() -> (Relevance, Demand) {
        (Relevance::Needed, Demand::of(Relevance::Needed))
    }

    fn and(self, other: Demand) -> Demand {
        Demand {
            on_any: self.on_any.max(other.on_any),
            on_reads: self.on_reads.max(other.on_reads),
        }
    }
}
