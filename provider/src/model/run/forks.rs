//! How many hosts one run works on at once.

use crate::model::config::Config;

const ANSIBLES_DEFAULT: u32 = 5;

/// A replay costs the controller one `ssh`, where Ansible needs a fork of itself.
const REPLAY_DEFAULT: u32 = 32;

/// Returns the number of Ansible's forks. `configured` is the number in `ansible.cfg`, and
/// `max_forks` that of the provider block.
pub fn for_ansible(config: &Config, configured: Option<u32>, max_forks: Option<u32>) -> u32 {
    let wanted = config.policy.forks.or(configured).unwrap_or(ANSIBLES_DEFAULT);
    let Some(most) = max_forks else { return wanted };
    // A fork that no host can use is better left to another run.
    let run = &config.run;
    let has_other_hosts = !run.inventory_files().is_empty() || !run.inventory_content().is_empty();
    let usable = match &run.hosts {
        Some(hosts) if !has_other_hosts => hosts.len() as u32,
        _ => most,
    };
    wanted.min(most).min(usable).max(1)
}

pub fn for_replay(config: &Config) -> u32 {
    config.policy.forks.unwrap_or(REPLAY_DEFAULT)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_declared_hosts_bound_the_forks_only_if_there_are_no_others() {
        let forks = |arguments| for_ansible(&Config::parse(&arguments).unwrap(), Some(20), Some(8));

        assert_eq!(forks(json!({"hosts": {"a": {}, "b": {}}})), 2);
        assert_eq!(forks(json!({"hosts": {"a": {}}, "inventory_files": ["hosts.ini"]})), 8);
        assert_eq!(forks(json!({"hosts": {}, "inventory_content": ["web[1:30]"]})), 8);
        assert_eq!(forks(json!({"inventory_content": ["web[1:30]"]})), 8);
    }
}
