//! What a saved plan says about the hosts, read from the output of `terraform show -json`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value as Json;

use crate::model::drift::observation::NOT_CHECKED;
use crate::model::hosts::rebuilds::{is_machine_of, rebuilt};
use crate::model::state::decision::LAST_APPLY;
use crate::model::support::json::{entries, items, text};
use crate::model::support::text::difference;

/// This is the JSON of `report --format json`, so fields are only ever added.
#[derive(Debug, Serialize)]
pub struct Summary {
    pub format_version: u32,
    pub clean: bool,
    pub resources: Vec<Resource>,
}

#[derive(Debug, Default, Serialize)]
pub struct Resource {
    pub address: String,
    pub status: String,
    /// `false` under `on_drift = "ignore"`.
    pub checked: bool,
    /// By host and task: lines that start with `-` as found, and with `+` as wanted.
    pub drift: BTreeMap<String, BTreeMap<String, String>>,
    pub edited_files: Vec<String>,
    /// Why each host was not checked.
    pub unknown_hosts: BTreeMap<String, String>,
    /// Where the last apply stopped on each host.
    pub failed_hosts: BTreeMap<String, String>,
    pub holds: BTreeMap<String, Json>,
    pub unchecked: Vec<Json>,
    /// Configured hosts that the plan would destroy or recreate.
    pub rebuilt_hosts: BTreeSet<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NotAPlan {
    #[error("this is not the JSON of a plan; make it with `terraform show -json PLANFILE`")]
    Other,
    #[error("the plan has format {0}, and only format 1 is understood")]
    Version(String),
    #[error("planning failed, so the plan does not tell how the hosts stand")]
    Errored,
}

impl Summary {
    pub fn of(plan: &Json) -> Result<Summary, NotAPlan> {
        let version =
            plan["format_version"].as_str().filter(|_| plan["planned_values"].is_object());
        match version.ok_or(NotAPlan::Other)? {
            other if !other.starts_with("1.") => return Err(NotAPlan::Version(other.to_owned())),
            _ if plan["errored"] == true => return Err(NotAPlan::Errored),
            _ => {}
        }

        let changes = items(&plan["resource_changes"]).filter(|each| each["mode"] == "managed");
        let changes: BTreeMap<_, _> = changes.map(|each| (text(&each["address"]), each)).collect();
        let deleted = changes.values().filter(|each| {
            each["type"] != "ansible_run"
                && items(&each["change"]["actions"]).any(|action| action == "delete")
        });
        let deleted: Vec<_> = deleted.map(|each| &each["change"]["before"]).collect();

        // The prior state is the refreshed one, and unlike the changes it is in every kind of plan.
        let (mut modules, mut resources) =
            (vec![&plan["prior_state"]["values"]["root_module"]], Vec::new());
        while let Some(module) = modules.pop() {
            modules.extend(items(&module["child_modules"]));
            for stored in items(&module["resources"]).filter(|each| each["type"] == "ansible_run") {
                let change = changes
                    .get(&text(&stored["address"]))
                    .map_or(&Json::Null, |each| &each["change"]);
                resources.push(Resource::of(stored, change, &deleted));
            }
        }
        resources.sort_by(|a, b| a.address.cmp(&b.address));
        Ok(Summary {
            format_version: 1,
            clean: resources.iter().all(Resource::is_clean),
            resources,
        })
    }

    pub fn rebuilds(&self) -> bool {
        self.resources.iter().any(|resource| !resource.rebuilt_hosts.is_empty())
    }
}

impl Resource {
    pub fn is_clean(&self) -> bool {
        self.status == "in_sync" || (self.status == "unknown" && !self.checked)
    }

    fn of(stored: &Json, change: &Json, deleted: &[&Json]) -> Resource {
        let (values, after) = (&stored["values"], &change["after"]);
        let holds = if after.is_null() { &values["hold"] } else { &after["hold"] };
        let mut resource = Resource {
            address: text(&stored["address"]),
            status: text(&values["status"]),
            checked: values["on_drift"] != "ignore",
            edited_files: items(&values["edited_files"]).map(text).collect(),
            holds: entries(holds).map(|(host, hold)| (host.clone(), hold.clone())).collect(),
            unchecked: items(&values["unchecked"]).cloned().collect(),
            rebuilt_hosts: rebuilt_hosts(values, change, deleted),
            ..Resource::default()
        };
        resource
            .drift
            .extend(items(&values["drifted_hosts"]).map(|host| (text(host), BTreeMap::new())));

        for (host, tasks) in entries(&values["host_state"]) {
            for (task, observed) in entries(tasks).map(|(task, observed)| (task, text(observed))) {
                match (task.as_str(), resource.drift.get_mut(host)) {
                    (NOT_CHECKED, _) => _ = resource.unknown_hosts.insert(host.clone(), observed),
                    (LAST_APPLY, _) => _ = resource.failed_hosts.insert(host.clone(), observed),
                    (_, Some(drift)) => {
                        let wanted = after["host_state"][host][task].as_str().unwrap_or(&observed);
                        drift.insert(task.clone(), difference(&observed, wanted));
                    }
                    // Left by an earlier repair, or explained by the edits.
                    (_, None) => {}
                }
            }
        }
        resource
    }
}

fn rebuilt_hosts(values: &Json, change: &Json, deleted: &[&Json]) -> BTreeSet<String> {
    let unknown = &change["after_unknown"]["hosts"];
    let is_unknown = |host: &str, field: &str| {
        [unknown, &unknown[host], &unknown[host][field]].contains(&&Json::Bool(true))
    };
    let mut hosts = rebuilt(&values["hosts"], &change["after"]["hosts"], is_unknown);

    let inventory: Json = serde_json::from_str(&text(&values["inventory"])).unwrap_or_default();
    let listed =
        entries(&inventory["all"]["hosts"]).filter(|(name, _)| values["hosts"][name].is_null());
    let listed = listed.map(|(name, host)| {
        (name, serde_json::json!({"address": host["ansible_host"].as_str().unwrap_or(name)}))
    });
    for (name, host) in
        entries(&values["hosts"]).map(|(name, host)| (name, host.clone())).chain(listed)
    {
        if deleted.iter().any(|resource| is_machine_of(resource, &host)) {
            hosts.insert(name.clone());
        }
    }
    hosts
}
