//! Learns which kind of run it takes to get each variable that one host reads of another.

use std::collections::{HashMap, HashSet};

use crate::model::graph::TaskGraph;
use crate::model::graph::coverage::{Coverage, HostCoverage};
use crate::model::run::{HostEnding, Source, Sources, TaskOutcome, Trace};

impl Sources {
    /// A variable that an apply sets takes an apply, until a check shows that it gives the same.
    pub(super) fn learn_from_apply(&mut self, apply: &Trace) {
        self.add_names_read(apply);
        for (host, sources) in &mut self.0 {
            let Some(applied) = apply.hosts.get(host) else { continue };
            let set: HashSet<_> =
                applied.outcomes.iter().flat_map(TaskOutcome::names_set).collect();
            for (name, source) in sources {
                *source = if set.contains(name) { Source::Apply } else { Source::Inventory };
            }
        }
    }

    pub(super) fn learn_from_check(&mut self, check: &TaskGraph, coverage: &Coverage) {
        self.add_names_read(check.trace);
        // Each variable that a task sets, and whether its host would really give it as a bystander.
        let mut given = HashMap::new();
        let mut shared = HashSet::new();
        for (step, outcome) in check.outcomes() {
            let is_shared = outcome.evaluation.shared;
            shared.extend(outcome.names_set().filter(|_| is_shared));
            let is_made_up = !is_real_as_bystander(outcome, &coverage[step.host])
                || step
                    .reads()
                    .iter()
                    .any(|name| given.get(&(step.host, name)) == Some(&Source::Apply));
            // Under `run_once`, another host of the play would run the task.
            let has_stand_in = is_shared && check.trace.hosts_in(step.task.play).len() > 1;
            for name in outcome.names_set() {
                let source = given.entry((step.host, name)).or_insert(Source::Check);
                if is_made_up && !has_stand_in {
                    *source = Source::Apply;
                }
            }
        }
        for (host, _, ending) in check.trace.endings().filter(|(.., ending)| !ending.is_a_loss()) {
            let has_finished = matches!(ending, HostEnding::Finished);
            for (name, source) in self.0.get_mut(host).into_iter().flatten() {
                *source = match (given.get(&(host, name)).copied(), *source) {
                    (Some(given), _) => given,
                    (None, _) if shared.contains(name) => Source::Check,
                    (None, Source::Check | Source::Unseen) if has_finished => Source::Inventory,
                    // As a bystander, the host would not get that far either.
                    (None, Source::Check) => Source::Apply,
                    (None, earlier) => earlier,
                };
            }
        }
    }

    fn add_names_read(&mut self, run: &Trace) {
        let reads = run.outcomes().flat_map(|outcome| &outcome.evaluation.other_hosts.values);
        for (host, names) in reads {
            let sources = self.0.entry(host.clone()).or_default();
            for (name, is_set) in names {
                let guess = if *is_set { Source::Inventory } else { Source::Unseen };
                sources.entry(name.clone()).or_insert(guess);
            }
        }
    }
}

/// Returns whether a bystander would get the real result of the task. `outcome` is that of a check.
pub(super) fn is_real_as_bystander(outcome: &TaskOutcome, coverage: &HostCoverage) -> bool {
    // A bystander runs nothing for real that could write.
    let is_withheld = outcome.task.runs_a_command()
        && !outcome.task.never_changes
        && outcome.items.iter().any(|item| item.for_real);
    !(is_withheld || outcome.has_made_up_result() || coverage.cause_of(outcome).is_some())
}
