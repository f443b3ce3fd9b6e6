//! Learns, from the check that follows an apply, what the playbook reports on a host that is right.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::drift::blind_spots::{Reason, Unchecked};
use crate::model::drift::signals::{Kind, signs};
use crate::model::run::event::{Listing, Status};
use crate::model::run::progress::Cause;
use crate::model::run::trace::{Ending, HostTrace, Trace};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Baseline {
    /// See [`crate::model::drift::signals::Sign::mark`].
    pub marks: BTreeSet<String>,
    /// No check gets through this host, so applying again would not help.
    pub out_of_reach: bool,
}

#[derive(Debug, Default)]
pub struct Lesson {
    /// A host that the check could not look at has no entry.
    pub baselines: BTreeMap<String, Baseline>,
    pub unchecked: BTreeSet<Unchecked>,
}

/// Learns for the hosts that `applies` selects.
pub fn learn(apply: &Trace, check: &Trace, applies: impl Fn(&str) -> bool) -> Lesson {
    let mut lesson = Lesson::default();
    if !check.is_complete() {
        return lesson;
    }
    let never_ran = HostTrace::default();
    // Such as a host that `add_host` adds only outside check mode.
    let unseen = apply.hosts.keys().filter(|name| !check.hosts.contains_key(*name));
    let unseen = unseen.map(|name| (name, &never_ran, Ending::CutShort));
    let lost = |ending: Ending| matches!(ending, Ending::Stopped(stop) if !Cause::of(stop, false).is_the_playbooks());
    let any_lost = check.endings().any(|(_, _, ending)| lost(ending));

    for (name, host, ending) in check.endings().chain(unseen).filter(|(name, ..)| applies(name)) {
        let cut_short = matches!(ending, Ending::CutShort);
        // A connection that failed this once is no habit of the playbook.
        if lost(ending) || (cut_short && any_lost) {
            continue;
        }
        let applied = apply.hosts.get(name).unwrap_or(&never_ran);
        let failed_in_apply: BTreeSet<_> = applied
            .outcomes
            .iter()
            .filter(|each| each.status == Status::Failed)
            .map(|each| &each.key)
            .collect();
        let mut note = |reason, task: &str| {
            lesson.unchecked.insert(Unchecked { reason, task: task.to_owned() })
        };

        let mut marks = BTreeSet::new();
        for sign in signs(check, host, ending) {
            let reason = match sign.kind {
                Kind::Handler => continue,
                Kind::Blind(reason) => {
                    note(reason, &sign.outcome.label);
                    continue;
                }
                Kind::Changed if sign.step.for_real => None,
                Kind::Changed if sign.contents().next().is_some() => Some(Reason::NeverSettlesFile),
                Kind::Changed => Some(Reason::NeverSettles),
                Kind::Skipped => Some(Reason::Skipped),
                Kind::Failed if failed_in_apply.contains(&sign.outcome.key) => None,
                Kind::Failed | Kind::Fatal => Some(Reason::FailsInCheck),
                Kind::Unreachable => Some(Reason::Unreachable),
            };
            reason.map(|reason| note(reason, &sign.outcome.label));
            marks.insert(sign.mark());
        }
        if !matches!(ending, Ending::Finished) {
            for label in not_reached(applied, host) {
                note(Reason::NotReached, label);
            }
        }
        for (path, listing) in host.watched.iter().flatten().flatten() {
            if let Listing::Error(_) = listing {
                note(Reason::WatchFailed, &format!("watch: {path}"));
            }
        }
        lesson.baselines.insert(name.clone(), Baseline { marks, out_of_reach: cut_short });
    }

    // `meta` tasks have no results, and one of them can end a check early with no sign.
    let evasive =
        check.tasks().filter(|task| task.ends_play && task.depends_on("ansible_check_mode"));
    let evasive =
        evasive.map(|task| Unchecked { reason: Reason::AvoidsCheckMode, task: task.label() });
    lesson.unchecked.extend(evasive);
    lesson
}

/// The tasks that ran in the apply after the last one that the check has in common with it.
fn not_reached<'a>(applied: &'a HostTrace, checked: &HostTrace) -> Vec<&'a str> {
    let seen: BTreeSet<_> = checked.outcomes.iter().map(|outcome| &outcome.key).collect();
    let fatal =
        checked.outcomes.iter().rfind(|each| each.status == Status::Failed && !each.ignored);
    let stop =
        fatal.and_then(|fatal| applied.outcomes.iter().position(|each| each.key == fatal.key));
    let later = applied.outcomes.iter().skip(stop.unwrap_or(0));
    later
        .filter(|each| !seen.contains(&each.key) && each.status != Status::Skipped)
        .filter(|each| !each.task.handler && !each.task.is_local())
        .map(|each| each.label.as_str())
        .collect()
}
