//! The arguments of the `provider` block. `docs/index.md` is generated from these descriptions.

use proto::Schema;

use crate::terraform::arguments::schema::{credentials, number, secret_vars, string, strings};

pub fn schema() -> Schema {
    let own = vec![
        string(
            "ansible_playbook",
            "The `ansible-playbook` executable. Default: the one on `PATH`.",
        ),
        string(
            "ansible_version",
            "A release of ansible-core from `2.17` to `2.22`. The provider installs it, with a \
             Python, into `cache_dir`. It excludes `ansible_playbook`.",
        ),
        strings("python_packages", "Requirements for pip to install beside `ansible_version`."),
        string(
            "docker_host",
            "The Docker engine, in the form of `DOCKER_HOST`, which is the default.",
        ),
        string(
            "cache_dir",
            "Holds what the provider installs, and the encrypted recordings of the fast check. \
             Default: `terraform-provider-ansible` in `XDG_CACHE_HOME` or `~/.cache`.",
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
