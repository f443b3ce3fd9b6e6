//! Follows doubt through the tasks of one host.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::HostCoverage;
use super::structure::Structure;
use super::variables::{Reach, UnreliableVars};
use crate::model::drift::probes::Offers;
use crate::model::drift::signals::has_made_up_result;
use crate::model::graph::blind_spots::{BlindSpot, BlindSpotReason, Root, RootKind};
use crate::model::run::endings::HostEnding;
use crate::model::run::event::{ExitScope, Task, TaskStatus};
use crate::model::run::trace::{HostTrace, TakenExit, TaskOutcome};
use crate::model::support::names::{HostName, TaskKey};

/// `add_host` and `group_by` change these for every host.
const INVENTORY_VARIABLES: [&str; 2] = ["groups", "group_names"];

pub struct HostWalk<'a> {
    name: &'a HostName,
    structure: &'a Structure<'a>,
    /// The outcomes of the apply, if this check follows one.
    applied: HashMap<&'a TaskKey, &'a TaskOutcome>,
    /// The outcomes of the apply that the check lacks, until something explains why.
    missing: Vec<&'a TaskOutcome>,
    /// The identities of the tasks that the check reached.
    reached: HashSet<String>,

    // What is in doubt, by place, by block and by identity.
    doubted_includes: HashMap<String, Root>,
    doubted_rescues: HashMap<&'a str, Root>,
    doubted_handlers: HashMap<String, Root>,

    // What real results decided.
    real_includes: HashSet<String>,
    really_failed_blocks: HashSet<&'a str>,
    real_exits: Vec<&'a TakenExit>,

    coverage: HostCoverage,
}

impl<'a> HostWalk<'a> {
    pub fn new(
        name: &'a HostName,
        checked: Option<&'a HostTrace>,
        applied: Option<&'a HostTrace>,
        structure: &'a Structure<'a>,
        offers: &Arc<Offers>,
    ) -> HostWalk<'a> {
        let checked = checked.map_or(&[][..], |host| &host.outcomes);
        let applied = applied.map_or(&[][..], |host| &host.outcomes);
        let checked_keys: HashSet<_> = checked.iter().map(|outcome| &outcome.key).collect();
        HostWalk {
            name,
            structure,
            applied: applied.iter().map(|outcome| (&outcome.key, outcome)).collect(),
            missing: applied.iter().filter(|it| !checked_keys.contains(&it.key)).collect(),
            reached: checked.iter().map(|outcome| outcome.task.identity()).collect(),
            doubted_includes: HashMap::new(),
            doubted_rescues: HashMap::new(),
            doubted_handlers: HashMap::new(),
            real_includes: HashSet::new(),
            really_failed_blocks: HashSet::new(),
            real_exits: Vec::new(),
            coverage: HostCoverage { offers: offers.clone(), ..HostCoverage::default() },
        }
    }

    pub fn pass_outcome(&mut self, outcome: &'a TaskOutcome, variables: &mut UnreliableVars) {
        let inherited = variables
            .root_of(self.name, &outcome.evaluation.reads, &outcome.label)
            .or_else(|| self.root_of_position(&outcome.task));
        if let Some(root) = &inherited {
            self.coverage.roots.insert(outcome.sequence, root.clone());
            let was_skipped = outcome.items.iter().any(|item| item.status == TaskStatus::Skipped);
            if matters(&outcome.task, was_skipped) {
                self.list(BlindSpot::depending_on(root, &outcome.label));
            }
        }
        match inherited.or_else(|| self.own_root(outcome)) {
            Some(root) => self.spread_from(outcome, &root, variables),
            None => self.trust(outcome, variables),
        }
    }

    pub fn pass_exit(&mut self, exit: &'a TakenExit, variables: &mut UnreliableVars) {
        let label = exit.task.label();
        let root = variables.root_of(&exit.evaluated_on, &exit.reads, &label);
        let Some(root) = root.or_else(|| self.root_of_position(&exit.task)) else {
            self.real_exits.push(exit);
            return;
        };
        self.list(BlindSpot::depending_on(&root, &label));
        self.doubt_missing(|task| is_cut_off_by(exit, task), &root, variables);
    }

    /// Lists what the apply reached, unless real results tell why the check did not. The check has
    /// no `ending` for a host that it never had.
    pub fn finish(mut self, ending: Option<HostEnding>) -> HostCoverage {
        let stop = match ending {
            Some(HostEnding::Stopped(outcome)) => Some(outcome),
            _ => None,
        };
        let root = stop.map(|stop| match self.coverage.root_of(stop) {
            Some(root) => root.clone(),
            None => Root { task: stop.label.clone(), kind: RootKind::Fails },
        });
        // Past the point at which the check ended, it has decided nothing.
        let last_decided = match ending {
            Some(HostEnding::Finished) => usize::MAX,
            _ => stop.and_then(|stop| self.applied.get(&stop.key)).map_or(0, |it| it.sequence),
        };
        for outcome in std::mem::take(&mut self.missing) {
            let task = &outcome.task;
            let is_explained =
                outcome.sequence < last_decided && self.was_rightly_passed_over(task);
            if !is_explained && !task.handler && (task.is_include() || !task.is_local()) {
                let blind_spot = BlindSpot::new(BlindSpotReason::NotReached, &outcome.label);
                self.list(blind_spot.with_root(root.as_ref()));
            }
        }
        self.coverage
    }

    /// The root of the doubt whether an apply would get to this task in the same way.
    fn root_of_position(&self, task: &Task) -> Option<Root> {
        let include = task.includes.iter().find_map(|place| self.doubted_includes.get(place));
        let rescue = || task.rescues.iter().find_map(|block| self.doubted_rescues.get(&**block));
        let handler = || self.doubted_handlers.get(&task.identity());
        include.or_else(rescue).or_else(handler).cloned()
    }

    fn own_root(&self, outcome: &TaskOutcome) -> Option<Root> {
        let in_apply = self.applied.get(&outcome.key);
        let passed_in_apply = in_apply.is_some_and(|it| it.status != TaskStatus::Failed);
        let kind = if has_made_up_result(outcome) && outcome.was_held_back {
            RootKind::HeldBack
        } else if has_made_up_result(outcome) {
            RootKind::Skipped { offer: self.coverage.offers.for_task(&outcome.task) }
        } else if outcome.status == TaskStatus::Failed && passed_in_apply {
            RootKind::Fails
        } else {
            return None;
        };
        Some(Root { task: outcome.label.clone(), kind })
    }

    fn trust(&mut self, outcome: &'a TaskOutcome, variables: &mut UnreliableVars) {
        let task = &*outcome.task;
        // Other facts rank below these, and would not replace an unreliable value.
        let is_set_fact = task.module() == "set_fact";
        let facts = if is_set_fact { outcome.evaluation.facts.as_slice() } else { &[] };
        for name in task.registers.iter().chain(facts) {
            variables.clear(self.name, name);
        }
        if task.is_include() {
            self.doubted_includes.remove(&task.place());
            self.real_includes.insert(task.place());
        }
        if outcome.status == TaskStatus::Failed && !outcome.ignored {
            self.really_failed_blocks.extend(task.rescued_by.first().map(String::as_str));
        }
        if outcome.status == TaskStatus::Changed && !task.handler {
            let root = Root { task: outcome.label.clone(), kind: RootKind::Notifies };
            self.doubt_handlers(task, &outcome.notify, &root, variables);
        }
    }

    /// An apply could give this task any result, so all that follows from its result is in doubt.
    fn spread_from(
        &mut self,
        outcome: &'a TaskOutcome,
        root: &Root,
        variables: &mut UnreliableVars,
    ) {
        let task = &*outcome.task;
        self.mark_results(outcome, root, variables);
        if let Some(applied) = self.applied.get(&outcome.key) {
            self.mark_results(applied, root, variables);
        }
        self.doubt_handlers(task, &outcome.notify, root, variables);

        if task.is_include() {
            let place = task.place();
            self.doubt_missing(|task| task.includes.contains(&place), root, variables);
            self.doubted_includes.insert(place, root.clone());
        }
        if outcome.status == TaskStatus::Failed
            && !outcome.ignored
            && let Some(block) = task.rescued_by.first()
        {
            self.doubt_missing(|task| task.rescued_by.contains(block), root, variables);
            self.doubt_unreached(self.structure.body_of(block), root, variables);
        }
        for block in &task.rescued_by {
            if !self.doubted_rescues.contains_key(&**block) {
                self.doubted_rescues.insert(block, root.clone());
                self.doubt_missing(|task| task.rescues.contains(block), root, variables);
                self.doubt_unreached(self.structure.rescue_of(block), root, variables);
            }
        }
    }

    /// Casts doubt on the tasks that only the apply reached, and that `is_affected` selects.
    fn doubt_missing(
        &mut self,
        is_affected: impl Fn(&Task) -> bool,
        root: &Root,
        variables: &mut UnreliableVars,
    ) {
        let affected = self.missing.extract_if(.., |it| !it.task.handler && is_affected(&it.task));
        for outcome in affected.collect::<Vec<_>>() {
            self.mark_results(outcome, root, variables);
            self.doubt_task(&outcome.task, &outcome.label, root, variables);
        }
    }

    fn doubt_unreached(&mut self, tasks: &[&Task], root: &Root, variables: &mut UnreliableVars) {
        for task in tasks {
            if !task.handler && !self.reached.contains(&task.identity()) {
                self.doubt_task(task, &task.label(), root, variables);
            }
        }
    }

    fn doubt_handlers(
        &mut self,
        notifier: &Task,
        notifications: &[String],
        root: &Root,
        variables: &mut UnreliableVars,
    ) {
        if notifier.never_changes {
            return;
        }
        for notification in notifications {
            for handler in self.structure.handlers_for(notifier.play, notification) {
                if self.doubted_handlers.contains_key(&handler.identity()) {
                    continue;
                }
                self.doubted_handlers.insert(handler.identity(), root.clone());
                self.doubt_task(handler, &handler.label(), root, variables);
                if handler.is_include() {
                    self.doubt_included_handlers(handler, root, variables);
                }
            }
        }
    }

    fn doubt_included_handlers(&mut self, include: &Task, root: &Root, vars: &mut UnreliableVars) {
        let place = include.place();
        let included = self.missing.extract_if(.., |it| it.task.includes.contains(&place));
        for outcome in included.collect::<Vec<_>>() {
            self.doubt_task(&outcome.task, &outcome.label, root, vars);
        }
    }

    /// An apply may run this task, whatever the check did with it.
    fn doubt_task(&mut self, task: &Task, label: &str, root: &Root, vars: &mut UnreliableVars) {
        if task.is_include() || !task.is_local() {
            self.list(BlindSpot::depending_on(root, label));
        }
        for name in task.declared_variables() {
            vars.mark(self.name, name, root, Reach::OwnHost);
        }
        self.doubt_handlers(task, &task.notifies, root, vars);
    }

    fn mark_results(&self, outcome: &TaskOutcome, root: &Root, variables: &mut UnreliableVars) {
        let task = &outcome.task;
        let is_shared = outcome.evaluation.shared || task.changes_inventory();
        let reach = if is_shared { Reach::EveryHost } else { Reach::OwnHost };
        for name in task.declared_variables().chain(&outcome.evaluation.facts) {
            variables.mark(self.name, name, root, reach);
        }
        if task.changes_inventory() {
            for name in INVENTORY_VARIABLES {
                variables.mark(self.name, name, root, reach);
            }
        }
    }

    /// Had anything in doubt decided about the task, it would have been listed by now.
    fn was_rightly_passed_over(&self, task: &Task) -> bool {
        !task.rescues.is_empty()
            || task.includes.iter().any(|place| self.real_includes.contains(place))
            || task.rescued_by.iter().any(|block| self.really_failed_blocks.contains(&**block))
            || self.real_exits.iter().any(|exit| is_cut_off_by(exit, task))
    }

    /// The first reason for a task stands.
    fn list(&mut self, blind_spot: BlindSpot) {
        self.coverage.doubted.entry(blind_spot.task.clone()).or_insert(blind_spot);
    }
}

/// Whether a task in doubt is worth listing. One that runs on the controller changes no host, and
/// the tasks that read its result are listed in its place.
fn matters(task: &Task, was_skipped: bool) -> bool {
    let decides_what_runs = task.is_include() || task.changes_inventory();
    !task.is_only_for_show() && (!task.is_local() || was_skipped || decides_what_runs)
}

fn is_cut_off_by(exit: &TakenExit, task: &Task) -> bool {
    task.play == exit.task.play && (exit.scope != ExitScope::Role || task.role == exit.task.role)
}
