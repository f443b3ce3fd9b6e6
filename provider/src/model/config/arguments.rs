//! The arguments that say what to run, and on which hosts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::model::support::names::HostName;

/// Ansible variables, by name.
pub type Variables = Map<String, Json>;

/// A change to any of these arguments runs the playbook again.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct RunArguments {
    pub playbook: String,
    /// `None` and an empty map differ: only `None` can fall back on the inventory in `ansible.cfg`.
    pub hosts: Option<BTreeMap<HostName, DeclaredHost>>,
    pub host_vars: BTreeMap<HostName, Option<Variables>>,
    pub group_vars: BTreeMap<String, Option<Variables>>,
    pub group_children: BTreeMap<String, Vec<String>>,
    pub extra_vars: Variables,
    pub inventory_files: Option<Vec<String>>,
    pub vars_files: Vec<String>,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    pub limit: Vec<String>,
    pub working_directory: Option<String>,
    pub environment: BTreeMap<String, String>,
    pub requirements_file: Option<String>,
    pub triggers: Json,
    pub source_paths: Vec<String>,
    /// These are here only so that a change is noticed. Ansible gets them from the credentials.
    pub secret_vars: Variables,
}

/// An entry of `hosts`. Hosts from inventory files are not declared.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct DeclaredHost {
    pub address: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub groups: Vec<String>,
    pub connection: Option<String>,
    pub instance_id: Option<String>,
    pub host_keys: Vec<String>,
    pub container: Option<String>,
    pub network: Option<String>,
}

impl RunArguments {
    pub fn hosts(&self) -> impl Iterator<Item = (&HostName, &DeclaredHost)> {
        self.hosts.iter().flatten()
    }

    /// A resource that was just imported or moved has no arguments until its first apply.
    pub fn has_playbook(&self) -> bool {
        !self.playbook.is_empty()
    }

    pub fn inventory_files(&self) -> &[String] {
        self.inventory_files.as_deref().unwrap_or_default()
    }
}

impl DeclaredHost {
    pub fn uses_docker_connection(&self) -> bool {
        matches!(self.connection.as_deref(), Some("docker" | "community.docker.docker"))
    }

    pub fn ssh_port(&self) -> u16 {
        self.port.unwrap_or(22)
    }
}
