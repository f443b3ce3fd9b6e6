//! Learns, from the check that follows an apply, what the playbook reports on a host that is right.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::drift::blind_spots::{BlindSpot, BlindSpotReason};
use crate::model::drift::signals::{SignalKind, signs};
use crate::model::run::causes::StopCause;
use crate::model::run::event::{Listing, TaskStatus};
use crate::model::run::trace::{HostEnding, HostTrace, Trace};
use crate::model::support::names::{Digest, HostName};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Baseline {
    /// See [`crate::model::drift::signals::Signal::mark`].
    pub marks: BTreeSet<Digest>,
    /// No check gets through this host, so applying again would not help.
    pub out_of_reach: bool,
}

#[derive(Debug, Default)]
pub struct LearnedBaselines {
    /// A host that the check could not look at has no entry.
    pub baselines: BTreeMap<HostName, Baseline>,
    pub unchecked: BTreeSet<BlindSpot>,
}

/// Learns for the hosts that `applies` selects.
pub fn learn(apply: &Trace, check: &Trace, applies: impl Fn(&str) -> bool) -> LearnedBaselines {
    let mut lesson = LearnedBaselines::default();
    if !check.is_complete() {
        return lesson;
    }
    let never_ran = HostTrace::default();
    // Such as a host that `add_host` adds only outside check mode.
    let unseen = apply.hosts.keys().filter(|name| !check.hosts.contains_key(*name));
    let unseen = unseen.map(|name| (name, &never_ran, HostEnding::CutShort));
    let lost = |ending: HostEnding| matches!(ending, HostEnding::Stopped(stop) if !StopCause::of(stop, false).is_the_playbooks());
    let any_lost = check.endings().any(|(_, _, ending)| lost(ending));

    for (name, host, ending) in check.endings().chain(unseen).filter(|(name, ..)| applies(name)) {
        let cut_short = matches!(ending, HostEnding::CutShort);
        // A connection that failed this once is no habit of the playbook.
        if lost(ending) || (cut_short && any_lost) {
            continue;
        }
        let applied = apply.hosts.get(name).unwrap_or(&never_ran);
        let failed_in_apply: BTreeSet<_> = applied
            .outcomes
            .iter()
            .filter(|each| each.status == TaskStatus::Failed)
            .map(|each| &each.key)
            .collect();
        let mut note = |reason, task: &str| {
            lesson.unchecked.insert(BlindSpot { reason, task: task.to_owned() })
        };

        let mut marks = BTreeSet::new();
        for sign in signs(check, host, ending) {
            let reason = match sign.kind {
                SignalKind::Handler => continue,
                SignalKind::Blind(reason) => {
                    note(reason, &sign.outcome.label);
                    continue;
                }
                SignalKind::Changed if sign.step.for_real => None,
                SignalKind::Changed if sign.contents().next().is_some() => {
                    Some(BlindSpotReason::NeverSettlesFile)
                }
                SignalKind::Changed => Some(BlindSpotReason::NeverSettles),
                SignalKind::Skipped => Some(BlindSpotReason::Skipped),
                SignalKind::Failed if failed_in_apply.contains(&sign.outcome.key) => None,
                SignalKind::Failed | SignalKind::Fatal => Some(BlindSpotReason::FailsInCheck),
                SignalKind::Unreachable => Some(BlindSpotReason::Unreachable),
            };
            reason.map(|reason| note(reason, &sign.outcome.label));
            marks.insert(sign.mark());
        }
        if !matches!(ending, HostEnding::Finished) {
            for label in not_reached(applied, host) {
                note(BlindSpotReason::NotReached, label);
            }
        }
        for (path, listing) in host.watched.iter().flatten().flatten() {
            if let Listing::Error(_) = listing {
                note(BlindSpotReason::WatchFailed, &format!("watch: {path}"));
            }
        }
        lesson.baselines.insert(name.clone(), Baseline { marks, out_of_reach: cut_short });
    }

    // `meta` tasks have no results, and one of them can end a check early with no sign.
    let evasive =
        check.tasks().filter(|task| task.ends_play && task.depends_on("ansible_check_mode"));
    let evasive = evasive
        .map(|task| BlindSpot { reason: BlindSpotReason::AvoidsCheckMode, task: task.label() });
    lesson.unchecked.extend(evasive);
    lesson
}

/// The tasks that ran in the apply after the last one that the check has in common with it.
fn not_reached<'a>(applied: &'a HostTrace, checked: &HostTrace) -> Vec<&'a str> {
    let seen: BTreeSet<_> = checked.outcomes.iter().map(|outcome| &outcome.key).collect();
    let fatal =
        checked.outcomes.iter().rfind(|each| each.status == TaskStatus::Failed && !each.ignored);
    let stop =
        fatal.and_then(|fatal| applied.outcomes.iter().position(|each| each.key == fatal.key));
    let later = applied.outcomes.iter().skip(stop.unwrap_or(0));
    later
        .filter(|each| !seen.contains(&each.key) && each.status != TaskStatus::Skipped)
        .filter(|each| !each.task.handler && !each.task.is_local())
        .map(|each| each.label.as_str())
        .collect()
}
