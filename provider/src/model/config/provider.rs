//! The arguments of the provider block.

use serde::Deserialize;

/// The releases of ansible-core that are tested. Only these can be installed or replayed.
pub const RELEASES: [&str; 6] = ["2.17", "2.18", "2.19", "2.20", "2.21", "2.22"];

/// The block's other arguments are read as [`super::Credentials`], the defaults for each resource.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ProviderConfig {
    pub ansible_playbook: Option<String>,
    pub ansible_version: Option<String>,
    pub python_packages: Option<Vec<String>>,
    pub docker_host: Option<String>,
    pub cache_dir: Option<String>,
    pub max_forks: Option<u32>,
}
