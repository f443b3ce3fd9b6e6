//! Reads the output of `terraform show -json PLANFILE`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::summary::{ResourceSummary, Summary};
use crate::model::drift::observation::NOT_CHECKED;
use crate::model::hosts::rebuilds::{is_machine_of, rebuilt};
use crate::model::state::assessment::LAST_APPLY;
use crate::model::support::json::{entries, items, text};
use crate::model::support::names::HostName;
use crate::model::support::text::difference;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PlanError {
    #[error("this is not the JSON of a plan; make it with `terraform show -json PLANFILE`")]
    NotAPlan,
    #[error("the plan has format {0}, and only format 1 is understood")]
    UnknownFormat(String),
    #[error("planning failed, so the plan does not tell how the hosts stand")]
    PlanningFailed,
}

pub fn summarize(plan: &Json) -> Result<Summary, PlanError> {
    check_is_usable(plan)?;

    let changes_by_address: BTreeMap<String, &Json> = items(&plan["resource_changes"])
        .filter(|resource| resource["mode"] == "managed")
        .map(|resource| (text(&resource["address"]), resource))
        .collect();
    let deleted: Vec<&Json> = changes_by_address
        .values()
        .filter(|resource| resource["type"] != "ansible_run" && is_deleted(resource))
        .map(|resource| &resource["change"]["before"])
        .collect();

    let mut resources = Vec::new();
    for stored in refreshed_runs(plan) {
        let change = match changes_by_address.get(&text(&stored["address"])) {
            Some(resource) => &resource["change"],
            None => &Json::Null,
        };
        resources.push(summarize_resource(stored, change, &deleted));
    }
    Ok(Summary::new(resources))
}

fn check_is_usable(plan: &Json) -> Result<(), PlanError> {
    let version = plan["format_version"].as_str().ok_or(PlanError::NotAPlan)?;
    // The JSON of a state has a format version too, but no planned values.
    if !plan["planned_values"].is_object() {
        return Err(PlanError::NotAPlan);
    }
    if !version.starts_with("1.") {
        return Err(PlanError::UnknownFormat(version.to_owned()));
    }
    if plan["errored"] == true {
        return Err(PlanError::PlanningFailed);
    }
    Ok(())
}

/// A replacement counts too, since one of its two actions is `delete`.
fn is_deleted(resource: &Json) -> bool {
    items(&resource["change"]["actions"]).any(|action| action == "delete")
}

/// The prior state is the refreshed one, and unlike the changes it is in every kind of plan.
fn refreshed_runs(plan: &Json) -> Vec<&Json> {
    let mut modules = vec![&plan["prior_state"]["values"]["root_module"]];
    let mut runs = Vec::new();
    while let Some(module) = modules.pop() {
        modules.extend(items(&module["child_modules"]));
        runs.extend(items(&module["resources"]).filter(|stored| stored["type"] == "ansible_run"));
    }
    runs
}

/// `deleted` has the attributes of every resource of another type that the plan deletes.
fn summarize_resource(stored: &Json, change: &Json, deleted: &[&Json]) -> ResourceSummary {
    let refreshed = &stored["values"];
    let planned = &change["after"];
    let holds = if planned.is_null() { &refreshed["hold"] } else { &planned["hold"] };
    let drifted_hosts = items(&refreshed["drifted_hosts"]).map(text);
    let mut resource = ResourceSummary {
        address: text(&stored["address"]),
        status: text(&refreshed["status"]),
        checked: refreshed["on_drift"] != "ignore",
        drift: drifted_hosts.map(|host| (host, BTreeMap::new())).collect(),
        edited_files: items(&refreshed["edited_files"]).map(text).collect(),
        holds: entries(holds).map(|(host, hold)| (host.clone(), hold.clone())).collect(),
        blind_spots: items(&refreshed["unchecked"]).cloned().collect(),
        rebuilt_hosts: rebuilt_hosts(refreshed, change, deleted),
        ..ResourceSummary::default()
    };

    for (host, tasks) in entries(&refreshed["host_state"]) {
        for (task, observed) in entries(tasks) {
            let observed = text(observed);
            if task == NOT_CHECKED {
                resource.unknown_hosts.insert(host.clone(), observed);
            } else if task == LAST_APPLY {
                resource.failed_hosts.insert(host.clone(), observed);
            } else if let Some(drift) = resource.drift.get_mut(host) {
                // Only a drifted host's text is a finding. That of another host was left by an
                // earlier repair, or is explained by the edits.
                let wanted = planned["host_state"][host][task].as_str().unwrap_or(&observed);
                drift.insert(task.clone(), difference(&observed, wanted));
            }
        }
    }
    resource
}

/// A host is rebuilt if the plan changes its identity, or deletes the machine that it stands for.
fn rebuilt_hosts(refreshed: &Json, change: &Json, deleted: &[&Json]) -> BTreeSet<HostName> {
    let unknown = &change["after_unknown"]["hosts"];
    let is_unknown = |host: &str, field: &str| {
        *unknown == true || unknown[host] == true || unknown[host][field] == true
    };
    let mut hosts = rebuilt(&refreshed["hosts"], &change["after"]["hosts"], is_unknown);
    for (name, host) in configured_hosts(refreshed) {
        if deleted.iter().any(|resource| is_machine_of(resource, &host)) {
            hosts.insert(name.into());
        }
    }
    hosts
}

/// Returns the entries of `hosts`, and in the same form the hosts that only an inventory has.
fn configured_hosts(refreshed: &Json) -> Vec<(String, Json)> {
    let declared = &refreshed["hosts"];
    let mut hosts: Vec<_> =
        entries(declared).map(|(name, host)| (name.clone(), host.clone())).collect();
    let inventory: Json = serde_json::from_str(&text(&refreshed["inventory"])).unwrap_or_default();
    for (name, variables) in entries(&inventory["all"]["hosts"]) {
        if declared[name].is_null() {
            let address = variables["ansible_host"].as_str().unwrap_or(name);
            hosts.push((name.clone(), json!({"address": address})));
        }
    }
    hosts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn destroying_a_configured_machine_counts_as_a_rebuild() {
        let run = json!({
            "address": "ansible_run.a",
            "type": "ansible_run",
            "values": {"status": "in_sync", "hosts": {"web": {"instance_id": "i-1"}}},
        });
        let mut plan = json!({
            "format_version": "1.2",
            "planned_values": {},
            "prior_state": {"values": {"root_module": {"child_modules": [{"resources": [run]}]}}},
            "resource_changes": [{
                "address": "vm.a",
                "mode": "managed",
                "type": "vm",
                "change": {"actions": ["delete"], "before": {"id": "i-1"}},
            }],
        });
        let summary = summarize(&plan).unwrap();
        assert!(summary.clean);
        assert!(summary.rebuilds_a_host());

        plan["errored"] = true.into();
        assert_eq!(summarize(&plan).unwrap_err(), PlanError::PlanningFailed);
    }
}
