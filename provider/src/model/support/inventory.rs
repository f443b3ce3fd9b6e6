//! An inventory as Ansible has resolved it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use super::names::HostName;

#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Inventory {
    /// Each host has only the variables that say where it is.
    pub hosts: BTreeMap<HostName, Json>,
    pub groups: BTreeMap<String, Group>,
}

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Group {
    pub hosts: Vec<String>,
    pub children: Vec<String>,
}
