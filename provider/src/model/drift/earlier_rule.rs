//! How a host is judged until its next apply, if its baseline is from private state 1.
//!
//! That baseline does not say which tasks the apply reached, so an upgrade alone would otherwise
//! change `status` and `unchecked`. This rule looks for names in the text of conditions.

use std::collections::{BTreeSet, HashSet};

use super::blind_spots::{BlindSpot, BlindSpotReason};
use super::signals::{Signal, SignalKind, skipped_by_condition, what_is_on_the_host};
use crate::model::run::event::{Task, TaskStatus};
use crate::model::run::trace::HostTrace;
use crate::model::support::digest::digest;
use crate::model::support::names::Digest;

/// The mark under which such a baseline has a signal.
pub fn mark(signal: &Signal) -> Digest {
    let start = [signal.kind.tag(), &signal.outcome.key, &signal.position.to_string()];
    digest(start.map(String::from).into_iter().chain(what_is_on_the_host(signal.item)))
}

/// The tasks that were skipped on a condition which names a made-up result.
pub fn blind_spots(host: &HostTrace, signals: &[Signal]) -> BTreeSet<BlindSpot> {
    let skips = signals.iter().filter(|signal| signal.kind == SignalKind::Skipped);
    let skipped_by_check_mode: HashSet<_> = skips.map(|signal| signal.outcome.sequence).collect();
    let mut unreliable_vars = BTreeSet::new();
    let mut blind_spots = BTreeSet::new();
    for outcome in &host.outcomes {
        let mut skipped = outcome.items.iter().filter(|item| item.status == TaskStatus::Skipped);
        let mut is_made_up = skipped_by_check_mode.contains(&outcome.sequence);
        if skipped.any(|item| skipped_by_condition(outcome, item))
            && let Some(reason) = unreliable_condition(&outcome.task, &unreliable_vars)
        {
            blind_spots.insert(BlindSpot::new(reason, &outcome.label));
            is_made_up = true;
        }
        for variable in &outcome.task.registers {
            if is_made_up {
                unreliable_vars.insert(variable.as_str());
            } else {
                unreliable_vars.remove(variable.as_str());
            }
        }
    }
    blind_spots
}

fn unreliable_condition(task: &Task, unreliable_vars: &BTreeSet<&str>) -> Option<BlindSpotReason> {
    let mut words = task.when.split(|c: char| !c.is_alphanumeric() && c != '_');
    if task.handler || task.is_only_for_show() {
        None
    } else if words.clone().any(|word| word == "ansible_check_mode") {
        Some(BlindSpotReason::AvoidsCheckMode)
    } else if words.any(|word| unreliable_vars.contains(word)) {
        Some(BlindSpotReason::DependsOnRoot)
    } else {
        None
    }
}
