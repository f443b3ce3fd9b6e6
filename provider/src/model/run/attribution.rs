//! What a host's logs say of when a subject changed, and of who changed it.

use serde::Deserialize;

/// The answer of a host about one path or tracked name.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Answer {
    /// The time of the change, in seconds since 1970.
    pub at: i64,
    pub is_exact: bool,
    pub evidence: Vec<Evidence>,
}

/// One entry of a host's logs. A field that is not known is empty.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Evidence {
    pub kind: EvidenceKind,
    pub user: String,
    pub program: String,
    pub address: String,
    pub key: String,
    pub holder: String,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum EvidenceKind {
    /// A command under sudo named the subject.
    Command,
    PackageHistory,
    /// The provider was applying a playbook there, for the `holder` of the lock.
    Apply,
    /// Some other Ansible was at work.
    Ansible,
    /// A command under sudo was under way, and did not name the subject.
    Running,
    Login,
}
