//! What a saved plan says about the hosts.
//!
//! These types are the JSON of `report --format json`, so fields are only ever added.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value as Json;

use crate::model::support::names::HostName;

#[derive(Debug, Serialize)]
pub struct Summary {
    pub format_version: u32,
    pub clean: bool,
    pub resources: Vec<ResourceSummary>,
}

/// How one `ansible_run` stood after the plan's refresh.
#[derive(Debug, Default, Serialize)]
pub struct ResourceSummary {
    pub address: String,
    pub status: String,
    /// This is `false` under `on_drift = "ignore"`, and if the resource is left out.
    pub checked: bool,
    /// The plan did not refresh the resource, as under `-target`.
    pub left_out: bool,
    /// Each host and task has lines that start with `-` as found, and with `+` as wanted.
    pub drift: BTreeMap<String, BTreeMap<String, String>>,
    pub edited_files: Vec<String>,
    /// Each host has the reason why it was not checked.
    pub unknown_hosts: BTreeMap<String, String>,
    /// Each host has the place where the last apply stopped.
    pub failed_hosts: BTreeMap<String, String>,
    pub holds: BTreeMap<String, Json>,
    #[serde(rename = "unchecked")]
    pub blind_spots: Vec<Json>,
    /// The plan would destroy or recreate these hosts, which Ansible has configured.
    pub rebuilt_hosts: BTreeSet<HostName>,
}

impl Summary {
    pub fn new(mut resources: Vec<ResourceSummary>) -> Summary {
        resources.sort_by(|left, right| left.address.cmp(&right.address));
        let clean = resources.iter().all(ResourceSummary::is_clean);
        Summary { format_version: 1, clean, resources }
    }

    pub fn rebuilds_a_host(&self) -> bool {
        self.resources.iter().any(|resource| !resource.rebuilt_hosts.is_empty())
    }
}

impl ResourceSummary {
    /// What is stored is then as old as the last apply, and proves nothing.
    pub fn mark_as_left_out(&mut self) {
        self.left_out = true;
        self.checked = false;
        if self.status == "in_sync" {
            self.status = "unknown".to_owned();
        }
    }

    /// A resource whose checks the user has turned off is always `unknown`, and fails no pipeline.
    pub fn is_clean(&self) -> bool {
        let checks_are_off = !self.checked && !self.left_out;
        self.status == "in_sync" || (self.status == "unknown" && checks_are_off)
    }
}
