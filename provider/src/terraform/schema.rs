//! The public interface. The reference pages in `docs/` are generated from these descriptions.

use proto::{Attribute, Nesting, Presence, Schema, Schemas, Shape, Type};

/// Of the resource's attributes. Adding an optional one needs no new version.
pub const VERSION: i64 = 1;

pub fn schemas() -> Schemas {
    Schemas {
        provider: provider(),
        resource: ("ansible_run", resource()),
        action: ("ansible_playbook", action()),
    }
}

fn provider() -> Schema {
    let own = [
        text("ansible_playbook", "The `ansible-playbook` executable. Default: the one on `PATH`."),
        text(
            "docker_host",
            "The Docker engine, in the form of `DOCKER_HOST`, which is the default.",
        ),
        text(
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
        attributes: [&own[..], &credentials()].concat(),
    }
}

fn resource() -> Schema {
    Schema {
        version: VERSION,
        description: "Applies a playbook, and checks it on every refresh, so that drift on the \
                      hosts shows in the plan. No argument forces replacement.",
        attributes: [run(), policy(), operation(), credentials(), computed()].concat(),
    }
}

fn action() -> Schema {
    let arguments = [run(), operation(), credentials()].concat().into_iter();
    let arguments = arguments.filter(|each| !matches!(each.name, "triggers" | "source_paths"));
    Schema {
        version: 0,
        description: "Runs a playbook once, with no state and no drift detection, and streams its \
                      progress. Needs Terraform 1.14 or later.",
        attributes: arguments.map(keep_out_of_plan).collect(),
    }
}

/// The arguments whose change runs the playbook.
pub fn run() -> Vec<Attribute> {
    let host = vec![
        text("address", "Host name or IP address. Default: the inventory name."),
        number("port", "SSH port."),
        text("user", "Login user. Default: `ssh.user`."),
        texts("groups", "Inventory groups."),
        text("connection", "`ssh` (the default), `local`, `docker`, or any connection plugin."),
        text(
            "instance_id",
            "Names the machine, such as by a cloud instance's id. A new value means a new machine, \
             and resets the pinned host key. Default: address and port.",
        ),
        texts("host_keys", "Public SSH host keys to trust, in place of pinning at first contact."),
        text(
            "container",
            "Name or id of a Docker container, whose address is looked up each time.",
        ),
        text("network", "Which of the container's Docker networks to use, if it has several."),
    ];
    vec![
        Attribute::required(
            "playbook",
            Type::String,
            "Path of the playbook. Like every local path, it starts from Terraform's folder, or \
             from `working_directory` if it exists only there.",
        ),
        nested(
            "hosts",
            Nesting::Map,
            host,
            "Hosts by inventory name. With neither this nor `inventory_files`, the inventory of \
             `ansible.cfg` is used.",
        ),
        any("host_vars", "Variables by host name."),
        any("group_vars", "Variables by group name."),
        Attribute::optional(
            "group_children",
            Type::map(Type::list(Type::String)),
            "The groups inside each group.",
        ),
        any(
            "extra_vars",
            "Variables for all hosts. Types are kept, and no string is evaluated as Jinja.",
        ),
        secret_vars(),
        texts(
            "inventory_files",
            "Inventories of your own: files, folders, scripts or plugin settings.",
        ),
        texts("vars_files", "Variable files, vaulted or not. `extra_vars` overrides them."),
        texts("tags", "Run only the tasks with these tags."),
        texts("skip_tags", "Leave out the tasks with these tags."),
        texts("limit", "Host patterns, as for `--limit`."),
        text(
            "working_directory",
            "Where Ansible runs and finds `ansible.cfg`. Default: Terraform's folder.",
        ),
        Attribute::optional(
            "environment",
            Type::map(Type::String),
            "Environment variables for Ansible.",
        ),
        text(
            "requirements_file",
            "Galaxy roles and collections to install into `cache_dir` first.",
        ),
        any("triggers", "Any value. A change runs the playbook."),
        texts(
            "source_paths",
            "More local files or folders whose edits count as edits of the playbook.",
        ),
    ]
}

/// The arguments that a plan's decision depends on, other than [`run`].
pub fn policy() -> Vec<Attribute> {
    let rule = vec![
        text("task", "Glob on the task's name as written, with or without its role."),
        text("path", "Glob on the path that would change."),
        text("host", "Glob on the inventory name."),
    ];
    let hold = vec![
        Attribute::required("reason", Type::String, "Shown while the host is held."),
        text("until", "RFC 3339 time at which the hold ends. Default: never."),
    ];
    vec![
        flag(
            "diff",
            "`true` shows and stores changed lines of files, masked as far as possible. Default: \
             `false`, which shows path, kind of change and line counts.",
        ),
        text(
            "on_drift",
            "`update` (the default) plans a run. `warn` reports and plans nothing. `ignore` runs no \
             check, so `status` is `unknown`.",
        ),
        text(
            "on_unreachable",
            "For a host that cannot be checked: `update` (the default) plans a run, and `warn` \
             reports and plans nothing.",
        ),
        nested(
            "ignore_drift",
            Nesting::List,
            rule,
            "A finding that matches all the fields of a rule is not drift. Its task still runs on apply.",
        ),
        nested(
            "hold",
            Nesting::Map,
            hold,
            "By host name. A held host is checked and reported, but left out of applies.",
        ),
        texts(
            "watch",
            "Paths or globs on the hosts. What was added, removed or changed under them since the \
             last apply is drift. An apply accepts it, and does not undo it.",
        ),
        text(
            "remediate",
            "Where a run for drift alone goes: `all` hosts (the default), or the `drifted` ones.",
        ),
        flag(
            "fast_check",
            "`false` always runs the full `ansible-playbook --check`. Default: `true`.",
        ),
        text(
            "destroy_playbook",
            "Runs on destroy, with the same hosts and variables, and no tags.",
        ),
    ]
}

fn operation() -> Vec<Attribute> {
    let timeouts = vec![
        text("connect", "How long an apply waits for a new host. Default: `5m`."),
        text("check", "Limit for one check. Default: `10m`."),
        text("apply", "Limit for one run of the playbook. Default: `1h`."),
        text("lock", "How long an apply waits for another one's lock. Default: `10m`."),
    ];
    vec![
        flag(
            "lock",
            "One apply at a time on each POSIX host, across states and machines. Default: `true`.",
        ),
        number("forks", "How many hosts to work on at once. Default: as in `ansible.cfg`."),
        text("log_file", "Ansible's output is masked and appended here as it comes. Mode 0600."),
        number("verbosity", "From 0 to 6: how many times to pass `-v`."),
        nested("timeouts", Nesting::Single, timeouts, "Durations such as `90s` or `1h30m`."),
    ]
}

fn credentials() -> Vec<Attribute> {
    let ssh = vec![
        text("user", "Login user for hosts that name none."),
        text("private_key", "Text of a private key with no passphrase.").sensitive(),
        text("private_key_file", "Path of such a key."),
        text("password", "Login password. Needs OpenSSH 8.4 or later, and no `sshpass`.")
            .sensitive(),
        text("proxy_jump", "Bastion, as `[user@]host[:port]`. Join several with commas."),
        texts("extra_args", "More arguments for `ssh`, one to an element."),
        text(
            "host_key_checking",
            "`pin` (the default) keeps each host's first key in state. `strict` trusts only \
             `host_keys` and your `known_hosts`. `off` checks nothing but `host_keys`.",
        ),
    ];
    vec![
        nested(
            "ssh",
            Nesting::Single,
            ssh,
            "How to log in. Your SSH configuration and agent apply too.",
        ),
        text("become_password", "Password for `become`.").sensitive(),
        Attribute::optional("vault_passwords", Type::map(Type::String), "Passwords by vault id.")
            .sensitive(),
        texts("vault_password_files", "Files or scripts that give vault passwords."),
    ]
}

fn secret_vars() -> Attribute {
    any(
        "secret_vars",
        "Like `extra_vars`, which they override, and masked wherever they would show.",
    )
    .sensitive()
}

fn computed() -> Vec<Attribute> {
    let strings = || Type::list(Type::String);
    let unchecked = Type::object(["task", "reason", "hint"].map(|name| (name, Type::String)));
    let counts = ["ok", "changed", "skipped", "failed"].map(|name| (name, Type::Number));
    let stop =
        [("cause", Type::String), ("stopped_at", Type::String), ("handlers_not_run", strings())];
    let last_run = Type::object([
        ("duration", Type::String),
        ("hosts", Type::map(Type::object(counts.into_iter().chain(stop)))),
        ("slowest_tasks", Type::map(Type::String)),
    ]);
    vec![
        Attribute::computed("id", Type::String, "Stable for the life of the resource."),
        Attribute::computed(
            "status",
            Type::String,
            "The first that holds: `failed` (the last apply did not finish), `outdated` (playbook \
             files changed since), `drifted` (a host changed), `unknown` (a host was not checked), \
             `in_sync`.",
        ),
        Attribute::computed("drifted_hosts", strings(), "Sorted names."),
        Attribute::computed(
            "edited_files",
            strings(),
            "Local files that changed since the last apply.",
        ),
        Attribute::computed(
            "host_state",
            Type::map(Type::map(Type::String)),
            "Text by host and task. A refresh stores what it found and a plan sets what is wanted, \
             so Terraform draws the difference. The wanted text stays after a repair: go by `status`.",
        ),
        Attribute::computed(
            "unchecked",
            Type::list(unchecked),
            "What a check cannot vouch for: `task`, `reason`, and a `hint` on how to mend that.",
        ),
        Attribute::computed(
            "outputs",
            Type::Dynamic,
            "What the last apply published with `set_stats`, with known secrets masked. Values set \
             with `per_host` are under that key, by host.",
        ),
        Attribute::computed(
            "inventory",
            Type::String,
            "The resolved inventory as JSON that `ansible -i` reads: hosts, groups, and each host's \
             address, port, user and connection. Other variables could be secrets, and are left out.",
        ),
        Attribute::computed(
            "last_run",
            last_run,
            "Of the last apply: `duration`, `slowest_tasks`, and under `hosts` the counts `ok`, \
             `changed`, `skipped` and `failed`. A host that did not finish also has `cause`, \
             `stopped_at` and `handlers_not_run`.",
        ),
        Attribute::computed(
            "pinned_keys",
            Type::String,
            "The pinned SSH host keys. They are no secret, and are marked sensitive only to keep \
             plans short.",
        )
        .sensitive(),
        Attribute::computed(
            "source_digest",
            Type::String,
            "Ties a saved plan to the playbook that it was made for, so that it cannot apply another.",
        ),
    ]
}

fn keep_out_of_plan(mut attribute: Attribute) -> Attribute {
    debug_assert!(attribute.presence != Presence::Computed);
    attribute.write_only = attribute.sensitive;
    if let Shape::Nested(_, attributes) = &mut attribute.shape {
        *attributes = attributes.drain(..).map(keep_out_of_plan).collect();
    }
    attribute
}

fn text(name: &'static str, description: &'static str) -> Attribute {
    Attribute::optional(name, Type::String, description)
}

fn texts(name: &'static str, description: &'static str) -> Attribute {
    Attribute::optional(name, Type::list(Type::String), description)
}

fn number(name: &'static str, description: &'static str) -> Attribute {
    Attribute::optional(name, Type::Number, description)
}

fn flag(name: &'static str, description: &'static str) -> Attribute {
    Attribute::optional(name, Type::Bool, description)
}

fn any(name: &'static str, description: &'static str) -> Attribute {
    Attribute::optional(name, Type::Dynamic, description)
}

fn nested(
    name: &'static str,
    nesting: Nesting,
    attributes: Vec<Attribute>,
    description: &'static str,
) -> Attribute {
    Attribute::optional(name, Shape::Nested(nesting, attributes), description)
}
