//! What it takes to get each variable that one host reads of another.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::model::drift::signals::has_made_up_result;
use crate::model::graph::coverage::HostCoverage;
use crate::model::run::endings::HostEnding;
use crate::model::run::sources::{Source, Sources};
use crate::model::run::trace::{HostTrace, TaskOutcome, Trace};
use crate::model::support::names::HostName;

impl Sources {
    /// What an apply sets takes an apply, until a check shows that it gives the same.
    pub(super) fn learn_from_apply(&mut self, apply: &Trace) {
        self.add_names_read(apply);
        for (host, sources) in &mut self.0 {
            let Some(applied) = apply.hosts.get(host) else { continue };
            let set: HashSet<_> = applied.outcomes.iter().flat_map(names_set_by).collect();
            for (name, source) in sources {
                *source = if set.contains(name) { Source::Apply } else { Source::Inventory };
            }
        }
    }

    pub(super) fn learn_from_check(
        &mut self,
        check: &Trace,
        coverage: &BTreeMap<&HostName, HostCoverage>,
    ) {
        self.add_names_read(check);
        let shared = check.outcomes().filter(|outcome| outcome.evaluation.shared);
        let shared: HashSet<_> = shared.flat_map(names_set_by).collect();
        for (host, checked, ending) in check.endings() {
            let Some(sources) = self.0.get_mut(host) else { continue };
            if ending.is_a_loss() {
                continue;
            }
            let given = names_given(check, checked, &coverage[host]);
            let has_finished = matches!(ending, HostEnding::Finished);
            for (name, source) in sources {
                *source = match (given.get(name), *source) {
                    (Some(given), _) => *given,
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

pub(super) fn names_set_by(outcome: &TaskOutcome) -> impl Iterator<Item = &String> {
    outcome.task.declared_variables().chain(&outcome.evaluation.facts)
}

/// Whether a bystander would get the real result of the task. `outcome` is that of a check.
pub(super) fn is_real_as_bystander(outcome: &TaskOutcome, coverage: &HostCoverage) -> bool {
    // A bystander runs nothing for real that could write.
    let is_withheld = outcome.task.runs_a_command()
        && !outcome.task.never_changes
        && outcome.items.iter().any(|item| item.for_real);
    !(is_withheld || has_made_up_result(outcome) || coverage.root_of(outcome).is_some())
}

/// The variables that the host's tasks set, and whether it would really give each as a bystander.
fn names_given<'a>(
    check: &Trace,
    host: &'a HostTrace,
    coverage: &HostCoverage,
) -> HashMap<&'a String, Source> {
    let mut given = HashMap::new();
    for outcome in &host.outcomes {
        let task = &outcome.task;
        let mut reads = outcome.evaluation.reads.iter();
        let is_made_up = !is_real_as_bystander(outcome, coverage)
            || reads.any(|name| given.get(name) == Some(&Source::Apply));
        // Under `run_once`, another host of the play would run it.
        let has_stand_in = outcome.evaluation.shared && check.hosts_of_play(task).count() > 1;
        for name in names_set_by(outcome) {
            if is_made_up && !has_stand_in {
                given.insert(name, Source::Apply);
            } else {
                given.entry(name).or_insert(Source::Check);
            }
        }
    }
    given
}
