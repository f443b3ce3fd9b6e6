//! The arguments of the provider block.

use serde::Deserialize;

/// The block's other arguments are read as [`super::Credentials`], the defaults for each resource.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ProviderConfig {
    pub ansible_playbook: Option<String>,
    pub docker_host: Option<String>,
    pub cache_dir: Option<String>,
    pub max_forks: Option<u32>,
}
