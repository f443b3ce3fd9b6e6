//! The arguments of the provider block.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The releases of ansible-core that are tested. Only these can be installed or replayed.
pub const RELEASES: [&str; 6] = ["2.17", "2.18", "2.19", "2.20", "2.21", "2.22"];

/// The provider's own arguments. The rest of the block is read as default [`super::Credentials`].
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ProviderConfig {
    pub ansible_playbook: Option<String>,
    pub ansible_version: Option<String>,
    pub python_packages: Option<Vec<String>>,
    pub execution_environment: Option<ExecutionEnvironmentConfig>,
    pub workers: Option<BTreeMap<String, WorkerConfig>>,
    pub docker_host: Option<String>,
    pub cache_dir: Option<String>,
    pub max_forks: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ExecutionEnvironmentConfig {
    pub image: String,
    pub pull: Pull,
    pub mounts: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pull {
    #[default]
    Missing,
    Always,
    Never,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct WorkerConfig {
    pub command: Vec<String>,
}
