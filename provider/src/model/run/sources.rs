//! Where each variable comes from that one host reads of another.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::support::HostName;

/// The source of each variable, by the host that has it and by its name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Sources(pub BTreeMap<HostName, BTreeMap<String, Source>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Source {
    // No task sets the variable, so it is the same whether or not its host takes part.
    Inventory,
    // The variable was not set, and its host was not there to tell whether a task would set it.
    Unseen,
    Check,
    Apply,
}

impl Source {
    pub fn is_a_task(self) -> bool {
        self != Source::Inventory
    }
}

impl Sources {
    pub fn of(&self, host: &str, name: &str) -> Option<Source> {
        self.0.get(host)?.get(name).copied()
    }
}
