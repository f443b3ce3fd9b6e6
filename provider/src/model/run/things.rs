//! The events that tell how the things on a host stood, in an apply and in a check.
//!
//! A thing is named by its path, or as `KIND:NAME`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::support::{Digest, HostName};

/// The `state` of a thing and whatever else is compared, such as `mode` or the keyed digest of
/// `content`. A thing that could not be looked at has no aspects.
pub type Aspects = BTreeMap<String, String>;

/// An apply has run a module, or an action that could not be observed.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Handled {
    pub host: HostName,
    /// The keyed digest of the task as it was written.
    pub entry: String,
    /// The keyed digest of a command's arguments. It is empty for any other module.
    pub arguments: Digest,
    /// An action that could not be observed has no window.
    pub window: Option<ModuleWindow>,
    pub things: Vec<HandledThing>,
    /// The task has `no_log`.
    pub is_private: bool,
    /// The module does more than the stated aspects of `things` show.
    pub is_partial: bool,
    /// The places that were too large to scan, or on a network filesystem.
    pub uncovered: Vec<String>,
}

/// When a module ran, in seconds since 1970 by the clock of its machine.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModuleWindow {
    pub machine: String,
    pub started: f64,
    pub ended: f64,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HandledThing {
    pub name: String,
    /// The aspects that a run of the task sets, whatever they were. This is `None` for a file that the
    /// same command wrote in an earlier apply, and that it now told nothing new of.
    pub stated: Option<BTreeSet<String>>,
    pub before: Aspects,
    pub after: Aspects,
}

/// A check has looked at the things of the task under way, since check mode cannot judge it.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Witnessed {
    pub host: HostName,
    pub entry: String,
    pub things: BTreeMap<String, Sighting>,
    /// The task's action plugin is not Ansible's own, and gave its result without asking the host.
    pub is_silent: bool,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Sighting {
    pub aspects: Aspects,
    /// The `ctime` of a path that exists.
    pub changed_at: Option<f64>,
}

/// The part of the ledger that a run needs.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LedgerSettings {
    /// The salt goes into each digest, so that state does not give away a guessable file.
    pub salt: Digest,
    /// The index of each host's variant. Like hosts share one.
    pub hosts: BTreeMap<HostName, usize>,
    pub variants: Vec<BTreeMap<String, EntrySettings>>,
    /// By host, the signatures of the tasks whose only findings are the ledger's, and are matched by
    /// `ignore_drift`. A repair does not run them.
    pub spared: BTreeMap<HostName, BTreeSet<Digest>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct EntrySettings {
    /// Check mode misjudged the task after the last apply, so even its "ok" proves nothing.
    pub needs_witness: bool,
    /// By name, the digest of the arguments of the command that wrote the thing.
    pub things: BTreeMap<String, Digest>,
}
