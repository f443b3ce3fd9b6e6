//! The wording for findings of `watch` and `track`.

use std::collections::BTreeSet;

use proto::Value;

use crate::formats::details::Details;
use crate::formats::preview::differences;
use crate::model::config::{Config, OnUnmanaged, Policy};
use crate::model::drift::{Observation, watch};
use crate::model::state::PrivateState;
use crate::model::support::{Problem, count, entries, first_lines, indent, items, list, printable};

const MOST_LINES: usize = 20;

/// Shows the findings that stand, and tells how to be rid of them.
pub fn standing(config: &Config, private: &PrivateState) -> Option<Problem> {
    let policy = &config.policy;
    let mut standing = Observation::default();
    for (name, seen) in private.observed.check.hosts.iter().filter(|_| policy.keeps_unmanaged()) {
        if seen.has_standing(name, policy) {
            standing.insert(name, seen.clone().after_run(policy, seen.result.clone()));
        }
    }
    let hosts = list(standing.hosts.keys());
    let detail = format!(
        "{}\n\nNo run of {} is planned for this, and an apply does not clear it. Undo it on the \
         host, add a rule to `ignore_drift`, or accept it: give `accept_unmanaged` a new value, \
         such as a ticket's number, and apply.",
        differences(&standing.texts(policy)),
        config.run.playbook_name()
    );
    (!hosts.is_empty()).then(|| Problem::new(format!("Unmanaged changes on {hosts}"), detail))
}

/// Warns of the findings under the entries that a plan takes out of `watch` or `track`.
pub fn dropped(old: &Config, new: &Config, private: &PrivateState) -> Option<Problem> {
    let found = private.observed.check.no_longer_watched(&old.policy, &new.policy);
    if found.is_empty() || new.policy.on_unmanaged == OnUnmanaged::Accept {
        return None;
    }
    let lines = found.iter().map(|(host, finding)| {
        let subject = finding.object.path.as_ref().map(ToString::to_string).unwrap_or_default();
        format!("{host}: {} ({})", printable(&subject), finding.label())
    });
    let detail = format!(
        "{}\n\nThe plan removes the entries of `watch` or `track` that found these. A finding stands \
         if another entry covers its path, and is lost otherwise.",
        indent(&first_lines(lines, MOST_LINES), "  ")
    );
    let hosts = list(found.iter().map(|(host, _)| host).collect::<BTreeSet<_>>());
    Some(Problem::new(format!("Unmanaged changes on {hosts} may be lost"), detail))
}

/// Names what the first refreshes after an upgrade accept, since no earlier release could see it.
pub fn first_seen(private: &PrivateState) -> Option<Problem> {
    let hosts = private.observed.check.hosts.iter();
    let sights: Vec<_> =
        hosts.filter_map(|(name, seen)| Some((name, seen.first_sight.as_ref()?))).collect();
    let lines = sights.iter().map(|(name, sight)| format!("{name}: {}", sight.names.join(", ")));
    let detail = format!(
        "The release that last listed these hosts did not see such things as:\n{}\n\nThey are \
         accepted as they are now. A change to them is a finding once any `terraform apply` has \
         stored this refresh, even one with nothing to do.",
        indent(&first_lines(lines, MOST_LINES), "  ")
    );
    let hosts = list(sights.iter().map(|(name, _)| name));
    (!hosts.is_empty())
        .then(|| Problem::new(format!("`watch` and `track` see more on {hosts}"), detail))
}

/// Tells what was lost with the private state of a resource that has these `attributes`.
pub fn lost_with_private_state(attributes: &Value) -> Option<String> {
    if ["watch", "track"].iter().all(|name| items(&attributes.get(name).to_plain()).count() == 0) {
        return None;
    }
    let mut told = "What `watch` and `track` compare with is lost, so the next apply accepts all \
                    that is on the hosts."
        .to_owned();
    let details = attributes.get("details").as_str().unwrap_or_default();
    let mut lines = Vec::new();
    for (host, seen) in Details::decode(details).unwrap_or_default().hosts {
        for finding in seen.findings.into_iter().filter(|finding| finding.unmanaged) {
            lines.push(format!("{host}: {}", printable(&finding.path.unwrap_or_default())));
        }
    }
    if !lines.is_empty() {
        let findings = count(lines.len(), "unmanaged change");
        let lines = indent(&first_lines(lines, MOST_LINES), "  ");
        told += &format!(" That includes {findings} that nobody had accepted:\n{lines}");
    }
    Some(told)
}

/// Whether two values of `host_state` show other findings of `watch` and `track`.
pub fn are_shown_differently(stored: &Value, fresh: &Value, policy: &Policy) -> bool {
    let labels: Vec<_> = policy.watched_and_tracked().into_iter().map(watch::label).collect();
    let shown = |host_state: &Value| {
        let mut shown = Vec::new();
        for (host, tasks) in entries(&host_state.to_plain()) {
            let roots = entries(tasks).filter(|(task, _)| labels.contains(task));
            shown.extend(roots.map(|(task, found)| (host.clone(), task.clone(), found.clone())));
        }
        shown
    };
    shown(stored) != shown(fresh)
}
