//! How many hosts one run works on at once.

use crate::model::config::Config;

const ANSIBLES_DEFAULT: u32 = 5;

/// A replay costs the controller one `ssh`, where Ansible needs a fork of itself.
const REPLAY_DEFAULT: u32 = 32;

/// `configured` is the number in `ansible.cfg`, and `max_forks` that of the provider block.
pub fn for_ansible(config: &Config, configured: Option<u32>, max_forks: Option<u32>) -> u32 {
    let wanted = config.policy.forks.or(configured).unwrap_or(ANSIBLES_DEFAULT);
    let Some(most) = max_forks else { return wanted };
    // A fork that no host can use is better left to another run.
    let usable = match &config.run.hosts {
        Some(hosts) if config.run.inventory_files().is_empty() => hosts.len() as u32,
        _ => most,
    };
    wanted.min(most).min(usable).max(1)
}

pub fn for_replay(config: &Config) -> u32 {
    config.policy.forks.unwrap_or(REPLAY_DEFAULT)
}
