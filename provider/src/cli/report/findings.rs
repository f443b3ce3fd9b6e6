//! Reads what the refresh found on the hosts of one `ansible_run`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::fleet;
use super::input::Attributes;
use super::summary::{BlindSpot, HostFinding, HostStatus, ResourceSummary};
use crate::model::drift::attribution::Attribution;
use crate::model::drift::findings::DiffTexts;
use crate::model::drift::observation::{ALL_HOSTS, NOT_CHECKED};
use crate::model::state::assessment::LAST_APPLY;
use crate::model::support::json::{entries, text};
use crate::model::support::text::{count, difference};

const DETAILS_VERSION: u32 = 1;

/// In `drift`, this stands for a task, under a host with findings that were cut.
const NOT_SHOWN: &str = "(not shown)";

/// These are the parts of the attribute `details` that a report needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    version: u32,
    hosts: BTreeMap<String, HostDetails>,
    check_failure: Option<String>,
    failed_hosts: BTreeMap<String, String>,
    blind_spots: Vec<BlindSpot>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HostDetails {
    result: String,
    reason: Option<String>,
    findings: Vec<FindingDetails>,
    omitted_findings: usize,
    edit_findings: Vec<FindingDetails>,
    handlers: Vec<String>,
    outdated: bool,
}

#[derive(Clone, Deserialize)]
struct FindingDetails {
    task: String,
    observed: String,
    wanted: String,
    #[serde(default)]
    unmanaged: bool,
    attribution: Option<Attribution>,
}

/// `resource` already has its edited files, and an empty entry of `drift` for each drifted host.
pub fn add(resource: &mut ResourceSummary, refreshed: &Attributes, planned: Option<&Attributes>) {
    match serde_json::from_str::<Details>(&text(&refreshed.details)) {
        Ok(details) if details.version == DETAILS_VERSION => add_from_details(resource, details),
        // The first release has no `details`, and a later one may have another version of it.
        _ => add_from_other_attributes(resource, refreshed, planned),
    }
    resource.findings = fleet::group(&resource.found);
    let statuses = [
        (HostStatus::Untargeted, Vec::from_iter(&resource.untargeted_hosts)),
        (HostStatus::Unknown, resource.unknown_hosts.keys().collect()),
        (HostStatus::Drifted, resource.drift.keys().collect()),
        (HostStatus::Failed, resource.failed_hosts.keys().collect()),
    ];
    for (status, hosts) in statuses {
        let hosts = hosts.into_iter().filter(|host| *host != ALL_HOSTS);
        resource.hosts.extend(hosts.map(|host| (host.clone(), status)));
    }
}

fn add_from_details(resource: &mut ResourceSummary, details: Details) {
    resource.blind_spots = details.blind_spots;
    resource.failed_hosts = details.failed_hosts;
    for (name, host) in &details.hosts {
        let status = if !resource.checked || host.result != "judged" {
            HostStatus::Unknown
        } else if host.outdated || !host.edit_findings.is_empty() {
            HostStatus::Outdated
        } else {
            HostStatus::InSync
        };
        resource.hosts.insert(name.clone(), status);
    }
    // With checks off, every host has the same reason, which the resource's status gives once.
    if !resource.checked {
        return;
    }
    for (name, host) in details.hosts {
        let findings = host.findings.len() + host.omitted_findings + host.edit_findings.len();
        resource.finding_counts.insert(name.clone(), findings);
        if let Some(drift) = resource.drift.get_mut(&name) {
            resource.found.extend(host.findings.iter().cloned().map(|it| HostFinding {
                host: name.clone(),
                task: it.task,
                texts: DiffTexts { observed: it.observed, wanted: it.wanted },
                is_unmanaged: it.unmanaged,
                attribution: it.attribution,
            }));
            *drift = by_task(host.findings);
            if host.omitted_findings > 0 {
                let more = count(host.omitted_findings, "more finding");
                resource.found.push(HostFinding::drawn(&name, NOT_SHOWN, &more));
                drift.insert(NOT_SHOWN.to_owned(), more);
            }
        }
        if !host.edit_findings.is_empty() {
            resource.edit_effects.insert(name.clone(), by_task(host.edit_findings));
        }
        if !host.handlers.is_empty() {
            resource.handlers.insert(name.clone(), host.handlers);
        }
        if host.result == "no_longer_targeted" {
            resource.untargeted_hosts.push(name);
        } else if host.reason != details.check_failure {
            resource.unknown_hosts.extend(host.reason.map(|reason| (name, reason)));
        }
    }
    if let Some(why) = details.check_failure {
        resource.unknown_hosts.insert(ALL_HOSTS.to_owned(), why);
    }
}

fn by_task(findings: Vec<FindingDetails>) -> BTreeMap<String, String> {
    let mut tasks = BTreeMap::<String, DiffTexts>::new();
    for FindingDetails { task, observed, wanted, .. } in findings {
        tasks.entry(task).or_default().append(&DiffTexts { observed, wanted });
    }
    tasks
        .into_iter()
        .map(|(task, texts)| (task, difference(&texts.observed, &texts.wanted)))
        .collect()
}

/// `host_state` does not say which changes the edits explain, so on a drifted host all are drift.
fn add_from_other_attributes(
    resource: &mut ResourceSummary,
    refreshed: &Attributes,
    planned: Option<&Attributes>,
) {
    resource.blind_spots = Vec::deserialize(&refreshed.unchecked).unwrap_or_default();
    // Nothing here tells of a host with no text, unless the whole resource is in sync.
    let status =
        if resource.status == "in_sync" { HostStatus::InSync } else { HostStatus::Unknown };
    resource.hosts.extend(entries(&refreshed.hosts).map(|(host, _)| (host.clone(), status)));
    for (host, tasks) in entries(&refreshed.host_state) {
        for (task, observed) in entries(tasks) {
            let observed = text(observed);
            let wanted = planned.and_then(|planned| planned.host_state[host][task].as_str());
            let lines = difference(&observed, wanted.unwrap_or(&observed));
            if task == NOT_CHECKED {
                resource.unknown_hosts.insert(host.clone(), observed);
            } else if task == LAST_APPLY {
                resource.failed_hosts.insert(host.clone(), observed);
            } else if let Some(drift) = resource.drift.get_mut(host) {
                resource.found.push(HostFinding::drawn(host, task, &lines));
                drift.insert(task.clone(), lines);
                *resource.finding_counts.entry(host.clone()).or_default() += 1;
            } else if !resource.edited_files.is_empty() {
                // With no edits, the text of such a host is only what an earlier repair left.
                resource.edit_effects.entry(host.clone()).or_default().insert(task.clone(), lines);
                resource.hosts.insert(host.clone(), HostStatus::Outdated);
                *resource.finding_counts.entry(host.clone()).or_default() += 1;
            }
        }
    }
}
