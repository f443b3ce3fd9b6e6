//! Decides which claims are over. A thing that an apply made, and that has no claim left, is an orphan.
//!
//! Absence from a run is not enough, since a run can pass over a task that the playbook still has.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::entering::AppliedRun;
use super::things::{self, hidden_name};
use super::{HostLedger, LedgerEntry};
use crate::model::run::modules::lookup_has_effects;
use crate::model::run::{HostTrace, ItemResult, Task, TaskOutcome, TaskStatus};
use crate::model::support::Digest;

impl HostLedger {
    /// Puts the `entered` entries in the place of the earlier ones, and keeps those that may hold.
    pub(super) fn with_entries(
        mut self,
        mut entered: BTreeMap<String, LedgerEntry>,
        run: &AppliedRun,
    ) -> HostLedger {
        let host = &run.trace.hosts[run.name];
        let is_conclusive = run.is_whole && host.exits.is_empty();
        let open = open_tasks(host, run);
        let left_alone = host.outcomes.iter().filter(|outcome| outcome.left_drift_alone);
        let left_alone: HashSet<_> = left_alone.map(|outcome| outcome.task.fingerprint()).collect();

        let mut released = BTreeMap::new();
        for (id, mut earlier) in std::mem::take(&mut self.entries) {
            if !entered.contains_key(&id) {
                // A new task that did not run could be this one under another name.
                let successors = open.iter().filter(|(fingerprint, task)| {
                    !run.known_tasks.contains(*fingerprint)
                        && (task.is_include() || task.module() == earlier.module)
                });
                earlier.gates.extend(successors.map(|(fingerprint, _)| fingerprint.clone()));
            }
            let may_hold = !is_conclusive
                || entered.get(&id).is_some_and(LedgerEntry::is_full)
                || earlier.gates.iter().any(|gate| open.contains_key(gate));
            if !may_hold {
                let names = earlier.claims.keys();
                released.extend(names.map(|name| (name.clone(), earlier.label.clone())));
            } else if let Some(entry) = entered.get_mut(&id) {
                let may_run_again = earlier.gates.iter().any(|gate| left_alone.contains(gate));
                for (name, claim) in &earlier.claims {
                    entry.keep_claim(name, claim, may_run_again);
                }
            } else {
                entered.insert(id, earlier);
            }
        }
        self.entries = entered;

        let claimed: HashSet<_> =
            self.entries.values().flat_map(|entry| entry.claims.keys()).collect();
        self.things.retain(|name, thing| {
            if claimed.contains(name) {
                return true;
            }
            let is_orphan = thing.is_made
                && !things::is_hidden(name)
                && !claimed.contains(&hidden_name(name, run.salt))
                && !claimed.iter().any(|other| other.starts_with(&format!("{name}/")))
                && !is_mentioned(name, run);
            thing.orphan_of = released.get(name).cloned().filter(|_| is_orphan);
            thing.orphan_of.is_some()
        });
        self
    }
}

/// Returns, by fingerprint, the tasks that could manage things on `host` which this run did not show.
fn open_tasks<'a>(host: &'a HostTrace, run: &AppliedRun<'a>) -> BTreeMap<Digest, &'a Task> {
    let is_for_host = |task: &&Task| {
        run.trace.changes_inventory || run.trace.hosts_in(task.play).contains(run.name)
    };
    let unreached = run.trace.tasks().filter(is_for_host).filter(|task| !host.has_reached(task));
    let mut open: Vec<_> = unreached.collect();

    // These variables tell how the host stood, which the task itself may have changed since.
    let mut results = BTreeSet::new();
    for outcome in &host.outcomes {
        let (task, evaluation) = (&*outcome.task, &outcome.evaluation);
        let mut lookups = run.trace.lookups.get(&task.id).into_iter().flatten();
        let is_in_doubt = evaluation.reads.iter().any(|name| results.contains(name))
            || !evaluation.other_hosts.values.is_empty()
            || evaluation.other_hosts.play_hosts
            || lookups.any(|name| lookup_has_effects(name));
        results.extend(&task.registers);
        let has_plain_facts = task.is_local() || matches!(task.module(), "setup" | "gather_facts");
        if is_in_doubt || !has_plain_facts {
            results.extend(&evaluation.facts);
        }
        if is_in_doubt || task.handler || task.run_once || !has_shown_all(outcome) {
            open.push(task);
        }
    }
    open.into_iter().map(|task| (task.fingerprint(), task)).collect()
}

/// Tells whether each item of the task really ran and was observed, or was ruled out by its condition.
fn has_shown_all(outcome: &TaskOutcome) -> bool {
    let is_observed = !outcome.handled.is_empty()
        && outcome.handled.iter().all(|handled| handled.window.is_some());
    let has_shown = |item: &ItemResult| match item.status {
        TaskStatus::Ok | TaskStatus::Changed => is_observed || outcome.task.is_include(),
        TaskStatus::Skipped => outcome.skipped_by_condition(item),
        TaskStatus::Failed | TaskStatus::Unreachable => false,
    };
    !outcome.left_drift_alone && outcome.items.iter().all(has_shown)
}

/// Tells whether a task that the ledger cannot follow names the thing, as a delegated one can.
fn is_mentioned(name: &str, run: &AppliedRun) -> bool {
    let word = things::path_of(name).or(name.rsplit(':').next()).unwrap_or(name);
    let delegated = run
        .trace
        .outcomes()
        .filter(|outcome| outcome.evaluation.other_hosts.delegates.contains(run.name));
    let own = run.trace.hosts[run.name].outcomes.iter();
    let mut unfollowed = own
        .filter(|outcome| {
            outcome.task.runs_a_command()
                || outcome.handled.iter().any(|handled| handled.window.is_none())
        })
        .chain(delegated);
    unfollowed.any(|outcome| {
        let mut objects = outcome.items.iter().filter_map(|item| item.object.as_deref());
        outcome.task.command.contains(word) || objects.any(|object| object == word)
    })
}
