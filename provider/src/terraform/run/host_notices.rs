//! The wording of a plan's warnings about hosts that depend on each other.

use std::collections::BTreeSet;

use crate::model::config::Config;
use crate::model::lifecycle::{Membership, Plan, decision, membership};
use crate::model::state::PrivateState;
use crate::model::support::{Problem, first_lines, list};

const MOST_LINES: usize = 20;

/// Says why `plan` leaves out hosts that are not held.
pub fn left_out(config: &Config, plan: &Plan, private: &PrivateState) -> Option<Problem> {
    let hosts = decision::left_out(plan, &config.policy, private);
    if hosts.is_empty() {
        return None;
    }
    let summary = format!("{} leaves out {}", config.run.playbook_name(), list(hosts.keys()));
    let reasons = hosts.iter().map(|(host, need)| format!("{host}: {need}."));
    let reasons = first_lines(reasons, MOST_LINES);
    Some(Problem::new(summary, format!("{reasons}\n\nNo apply runs there until that has changed.")))
}

/// Says why a repair of the drifted hosts runs on others too.
pub fn suppliers(config: &Config, plan: &Plan, private: &PrivateState) -> Option<Problem> {
    let mut hosts = decision::suppliers(plan, &config.policy, private);
    // On such a host a repair of tasks runs only what `will_run` names.
    hosts.retain(|name| plan.run.as_ref().is_some_and(|run| !run.task_repairs.contains_key(name)));
    if hosts.is_empty() {
        return None;
    }
    let summary = format!("{} also runs on {}", config.run.playbook_name(), list(hosts));
    let detail = "The hosts that are repaired need a result there that only a real run gives, or \
                  depend on a task that `run_once` runs there. If such tasks only read, put them in `probes`.";
    Some(Problem::new(summary, detail))
}

/// Names the hosts that depend on those that are added or removed.
pub fn dependents(old: &Config, new: &Config, private: &PrivateState) -> Option<Problem> {
    let changes = membership::dependents(&old.run, &new.run, &private.applied.needs);
    if changes.is_empty() {
        return None;
    }
    let lines = changes.iter().map(|((change, dependents), hosts)| {
        let verb = if dependents.len() == 1 { "depends" } else { "depend" };
        let what = match change {
            Membership::Added => "new",
            Membership::Removed => "removed",
            Membership::Regrouped => "in other groups",
        };
        format!("{} {verb} on {} ({what}).", list(dependents), list(hosts))
    });
    let all: BTreeSet<_> = changes.keys().flat_map(|(_, hosts)| hosts).collect();
    let summary = format!("The change of `hosts` also affects {}", list(all));
    let detail = format!(
        "{}\n\nThe apply can change a host whose tasks read such values or groups.",
        first_lines(lines, MOST_LINES)
    );
    Some(Problem::new(summary, detail).at("hosts"))
}
