//! The arguments of the `provider` block. `docs/index.md` is generated from these descriptions.

use proto::Schema;

use crate::terraform::arguments::schema::{credentials, number, secret_vars, string};

pub fn schema() -> Schema {
    let own = vec![
        string(
            "ansible_playbook",
            "The `ansible-playbook` executable. Default: the one on `PATH`.",
        ),
        string(
            "docker_host",
            "The Docker engine, in the form of `DOCKER_HOST`, which is the default.",
        ),
        string(
            "cache_dir",
            "Holds installed requirements and the encrypted recordings of the fast check. Default: \
             `terraform-provider-ansible` in `XDG_CACHE_HOME` or `~/.cache`.",
        ),
        number("max_forks", "The most hosts that all runs of this provider block work on at once."),
        secret_vars(),
    ];
    Schema {
        version: 0,
        description: "Runs Ansible playbooks, and shows drift inside machines in the plan. \
                      Credentials set here are defaults for every run, accept ephemeral values and \
                      are never stored.",
        attributes: [own, credentials()].concat(),
    }
}
