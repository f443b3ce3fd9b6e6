//! The arguments of the `provider` block. `docs/index.md` is generated from these descriptions.

use proto::{Attribute, Nesting, Schema, Type};

use crate::terraform::arguments::schema::{
    WITH_PINS, credentials, nested, number, secret_vars, string, strings,
};

pub fn schema() -> Schema {
    let execution_environment = vec![
        Attribute::required("image", Type::String, "An image with `python3`, Ansible and `ssh`."),
        string("pull", "When to pull it: `missing` (the default), `always` or `never`."),
        strings("mounts", "More local files and folders to mount, each at its own path."),
    ];
    let worker = vec![Attribute::required(
        "command",
        Type::list(Type::String),
        "A program and its arguments, which lead to `ansible-runner worker`.",
    )];
    let own = vec![
        string(
            "ansible_playbook",
            "The `ansible-playbook` executable. Default: the one on `PATH`. This, \
             `ansible_version`, `execution_environment` and `workers` exclude each other.",
        ),
        string(
            "ansible_version",
            "A release of ansible-core from `2.17` to `2.22`. The provider installs it, with a \
             Python, into `cache_dir`.",
        ),
        strings("python_packages", "Requirements for pip to install beside `ansible_version`."),
        nested(
            "execution_environment",
            Nesting::Single,
            execution_environment,
            "Runs Ansible in a container, on the engine of `docker_host`.",
        ),
        nested("workers", Nesting::Map, worker, "Runs Ansible on other machines, by their names."),
        string(
            "docker_host",
            "The Docker engine, in the form of `DOCKER_HOST`, which is the default.",
        ),
        string(
            "cache_dir",
            "Holds what the provider installs, and the encrypted recordings of the fast check. \
             Default: `terraform-provider-ansible` in `XDG_CACHE_HOME` or `~/.cache`.",
        ),
        number(
            "max_forks",
            "The most hosts that all runs of this provider block work on at once, on each worker.",
        ),
        secret_vars(),
    ];
    Schema {
        version: 0,
        description: "Runs Ansible playbooks, and shows drift inside machines in the plan. \
                      Credentials set here are defaults for every run, accept ephemeral values and \
                      are never stored.",
        attributes: [own, credentials(WITH_PINS)].concat(),
    }
}
