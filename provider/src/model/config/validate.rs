//! Rejects arguments that cannot work, or that Ansible or `ssh` would take for something else.
//!
//! The input is JSON in which an unknown value is null. It is checked again once it is known.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value as Json;

use crate::model::config::arguments::parse_duration;
use crate::model::support::problem::{Place, Problem};

pub const MOST_HOSTS: usize = 10_000;
pub const MOST_VARIABLE_BYTES: usize = 16 << 20;
pub const DEEPEST_NESTING: usize = 64;

const VARIABLES: [&str; 4] = ["extra_vars", "secret_vars", "host_vars", "group_vars"];

/// For the arguments of a resource. `known` tells whether an argument holds no unknown.
pub fn resource(arguments: &Json, known: impl Fn(&str) -> bool) -> Vec<Problem> {
    let mut check = Check(Vec::new());
    let root = Node { value: arguments, place: Place::default() };
    check.paths(&root);
    check.hosts(&root);
    check.groups(&root);
    check.variables(&root);
    check.selection(&root);
    check.policy(&root);
    check.credentials(&root);
    let has_files = root.field("inventory_files").items().next().is_some();
    if known("hosts") && known("inventory_files") && !arguments["hosts"].is_null() && !has_files {
        check.references(&root);
    }
    check.0
}

pub fn provider(arguments: &Json) -> Vec<Problem> {
    let mut check = Check(Vec::new());
    let root = Node { value: arguments, place: Place::default() };
    check.paths(&root);
    check.variables(&root);
    check.credentials(&root);
    check.integer(&root.field("max_forks"), 1, 10_000);
    check.0
}

struct Node<'a> {
    value: &'a Json,
    place: Place,
}

impl<'a> Node<'a> {
    fn field(&self, name: &'static str) -> Node<'a> {
        Node { value: &self.value[name], place: self.place.field(name) }
    }

    fn entries(&self) -> impl Iterator<Item = (&'a str, Node<'a>)> + use<'a> {
        let place = self.place.clone();
        let entries = self.value.as_object().into_iter().flatten();
        entries.map(move |(key, value)| (key.as_str(), Node { value, place: place.key(key) }))
    }

    fn items(&self) -> impl Iterator<Item = Node<'a>> + use<'a> {
        let place = self.place.clone();
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(move |(index, value)| Node { value, place: place.index(index) })
    }

    fn is_set(&self) -> bool {
        !self.value.is_null()
    }
}

struct Check(Vec<Problem>);

impl Check {
    fn reject(&mut self, node: &Node, summary: &str, rule: impl std::fmt::Display) {
        let detail = format!("`{}` {rule}.", node.place);
        self.0.push(Problem::new(summary, detail).at(node.place.clone()));
    }

    /// The value is not repeated, since it may be sensitive.
    fn text(&mut self, node: &Node, summary: &str, rule: &str, valid: impl Fn(&str) -> bool) {
        if node.value.as_str().is_some_and(|text| text.contains('\0') || !valid(text)) {
            self.reject(node, summary, rule);
        }
    }

    fn filled(&mut self, node: &Node) {
        self.text(node, "Empty value", "must not be empty", |text| !text.trim().is_empty());
    }

    fn integer(&mut self, node: &Node, least: u64, most: u64) {
        if node.is_set() && !node.value.as_u64().is_some_and(|n| (least..=most).contains(&n)) {
            let rule = format!("must be a whole number from {least} to {most}");
            self.reject(node, "Number out of range", rule);
        }
    }

    fn one_of(&mut self, node: &Node, choices: &[&str]) {
        let rule = format!("must be one of \"{}\"", choices.join("\", \""));
        self.text(node, "Unknown choice", &rule, |text| choices.contains(&text));
    }

    fn paths(&mut self, root: &Node) {
        let single = ["playbook", "destroy_playbook", "working_directory", "requirements_file"];
        for name in single.into_iter().chain(["log_file", "ansible_playbook", "cache_dir"]) {
            self.filled(&root.field(name));
        }
        for name in ["inventory_files", "vars_files", "source_paths", "vault_password_files"] {
            root.field(name).items().for_each(|path| self.filled(&path));
        }
    }

    fn hosts(&mut self, root: &Node) {
        let hosts = root.field("hosts");
        let count = hosts.entries().count();
        if count > MOST_HOSTS {
            let rule = format!("has {count} hosts, and the limit is {MOST_HOSTS}");
            return self.reject(&hosts, "Too many hosts", rule);
        }
        for (name, host) in hosts.entries() {
            self.name(&host, "host", name);
            self.integer(&host.field("port"), 1, 65_535);
            self.user(&host.field("user"));
            let rule = "must be a host name or an IP address, with no user, port or brackets";
            let is_ssh = host.value["connection"].as_str().is_none_or(|name| name == "ssh");
            self.text(&host.field("address"), "Invalid address", rule, |text| {
                is_word(text, "._-:%/")
                    && !(is_ssh && (text.contains('/') || text.matches(':').count() == 1))
            });
            for field in ["connection", "container", "network"] {
                let rule = "must be a name of letters, digits, `.`, `_` and `-`";
                self.text(&host.field(field), "Invalid name", rule, |text| is_word(text, "._-"));
            }
            self.filled(&host.field("instance_id"));
            for key in host.field("host_keys").items() {
                let rule = "must be a public key, such as \"ssh-ed25519 AAAA...\"";
                self.text(&key, "Invalid host key", rule, is_public_key);
            }
            if host.field("container").is_set() && host.field("address").is_set() {
                let rule = "sets both `address` and `container`, whose address is looked up";
                self.reject(&host, "Conflicting arguments", rule);
            }
        }
    }

    /// Names end up in patterns, on `ssh`'s command line and in file names.
    fn name(&mut self, node: &Node, kind: &str, name: &str) {
        if name.is_empty() {
            self.reject(node, &format!("Empty {kind} name"), "needs a name");
        } else if !is_word(name, "._-+=") || name.starts_with('.') {
            let rule = "must be named with letters, digits, `.`, `_` and `-`, and not start with \
                        `-` or `.`: Ansible or SSH would read it as a pattern or an option";
            self.reject(node, &format!("Invalid {kind} name"), rule);
        }
    }

    fn user(&mut self, node: &Node) {
        let rule = "must be a user name, with no quotes or spaces and no leading `-`";
        self.text(node, "Invalid user", rule, |text| is_word(text, "._-+@\\$"));
    }

    fn groups(&mut self, root: &Node) {
        let mut groups = BTreeSet::from(["all", "ungrouped"]);
        let mut children = BTreeMap::new();
        let members =
            root.field("hosts").entries().flat_map(|(_, host)| host.field("groups").items());
        let nested = root.field("group_children").entries().flat_map(|(_, list)| list.items());
        let listed = members.chain(nested).filter_map(|node| Some((node.value.as_str()?, node)));
        let keyed = ["group_children", "group_vars"].map(|name| root.field(name).entries());
        for (name, node) in listed.chain(keyed.into_iter().flatten()) {
            if groups.insert(name) {
                self.name(&node, "group", name);
            }
        }
        for (name, host) in root.field("hosts").entries().filter(|(name, _)| groups.contains(name))
        {
            let rule =
                format!("has the name of the group `{name}`, so a pattern could mean either");
            self.reject(&host, "A host and a group share a name", rule);
        }

        for (name, list) in root.field("group_children").entries() {
            let names: Vec<_> = list.items().filter_map(|child| child.value.as_str()).collect();
            children.insert(name, names);
        }
        // What is left after peeling off groups with no nested children holds a cycle.
        while let Some(leaf) = children
            .iter()
            .find(|(_, names)| names.iter().all(|n| *n != "all" && !children.contains_key(n)))
            .map(|(name, _)| *name)
        {
            children.remove(leaf);
        }
        if let Some(name) = children.keys().next() {
            let rule = format!("makes a group contain itself, by way of `{name}`");
            self.reject(&root.field("group_children"), "Circular groups", rule);
        }
    }

    fn variables(&mut self, root: &Node) {
        let mut bytes = 0;
        for name in VARIABLES {
            let node = root.field(name);
            let by_owner = matches!(name, "host_vars" | "group_vars");
            self.map(&node);
            if by_owner {
                node.entries().for_each(|(_, variables)| self.map(&variables));
            }
            let (depth, reserved) = survey(node.value);
            if depth > DEEPEST_NESTING {
                let rule = format!("has {depth} levels, and the limit is {DEEPEST_NESTING}");
                self.reject(&node, "Variables nest too deeply", rule);
            }
            if reserved {
                let rule = "has a key that starts with `__ansible_`, which Ansible's JSON reserves";
                self.reject(&node, "Reserved key", rule);
            }
            bytes += node.value.to_string().len();
            if bytes > MOST_VARIABLE_BYTES {
                let rule = "takes the variables past the limit of 16 MiB; use `vars_files`";
                return self.reject(&node, "Variables are too large", rule);
            }
        }
        for (name, host) in root.field("host_vars").entries() {
            self.name(&host, "host", name);
        }
        for (name, value) in root.field("environment").entries() {
            if name.is_empty() || name.contains(['=', '\0']) {
                self.reject(&value, "Invalid environment variable", "needs a name without `=`");
            }
            self.text(&value, "Invalid environment variable", "must not hold NUL", |_| true);
        }
    }

    fn map(&mut self, node: &Node) {
        if node.is_set() && !node.value.is_object() {
            self.reject(node, "Variables must be a map", "must be a map or an object");
        }
    }

    fn selection(&mut self, root: &Node) {
        for name in ["tags", "skip_tags", "limit"] {
            for entry in root.field(name).items() {
                // Ansible takes an empty limit for none, and would run on every host.
                let filled =
                    |text: &str| !text.trim_matches([' ', '\t', '\n', ',', ':']).is_empty();
                self.text(&entry, "Empty value", "must not be empty", filled);
            }
        }
    }

    fn policy(&mut self, root: &Node) {
        self.one_of(&root.field("on_drift"), &["update", "warn", "ignore"]);
        self.one_of(&root.field("on_unreachable"), &["update", "warn"]);
        self.one_of(&root.field("remediate"), &["all", "drifted"]);
        self.integer(&root.field("forks"), 1, 10_000);
        self.integer(&root.field("verbosity"), 0, 6);
        for name in ["connect", "check", "apply", "lock"] {
            let may_be_zero = matches!(name, "connect" | "lock");
            let rule = "must be a duration such as \"90s\", \"10m\" or \"1h30m\"";
            self.text(&root.field("timeouts").field(name), "Invalid timeout", rule, |text| {
                parse_duration(text).is_some_and(|duration| may_be_zero || !duration.is_zero())
            });
        }
        for (_, hold) in root.field("hold").entries() {
            let rule = "must be an RFC 3339 time, such as \"2030-01-31T18:00:00Z\"";
            self.text(&hold.field("until"), "Invalid time", rule, |text| {
                text.parse::<jiff::Timestamp>().is_ok()
            });
        }
        for path in root.field("watch").items() {
            let rule = "must be a path on the hosts that starts with `/` or `~`";
            self.text(&path, "Invalid watched path", rule, |text| text.starts_with(['/', '~']));
        }
        for rule in root.field("ignore_drift").items() {
            if rule.value.as_object().is_some_and(|fields| fields.is_empty()) {
                let text = "needs `task`, `path` or `host`; as it is, it would hide all drift";
                self.reject(&rule, "Empty rule", text);
            }
        }
    }

    fn credentials(&mut self, root: &Node) {
        let ssh = root.field("ssh");
        self.user(&ssh.field("user"));
        self.filled(&ssh.field("private_key_file"));
        self.one_of(&ssh.field("host_key_checking"), &["pin", "strict", "off"]);
        let rule = "must be the text of a private key; give a path in `private_key_file`";
        self.text(&ssh.field("private_key"), "Invalid private key", rule, |text| {
            text.contains("PRIVATE KEY-----")
        });
        if ssh.field("private_key").is_set() && ssh.field("private_key_file").is_set() {
            let rule = "sets both `private_key` and `private_key_file`";
            self.reject(&ssh, "Conflicting arguments", rule);
        }
        let rule = "must be `[user@]host[:port]`, or several of those joined by commas";
        self.text(&ssh.field("proxy_jump"), "Invalid jump host", rule, |text| {
            let parts = text.split([',', '@']).map(|part| part.replace(['[', ']'], ""));
            parts.into_iter().all(|part| is_word(&part, "._-:"))
        });
        for password in [ssh.field("password"), root.field("become_password")] {
            self.text(&password, "Invalid password", "must be one line", |text| {
                !text.contains('\n')
            });
        }
        for (id, password) in root.field("vault_passwords").entries() {
            if !is_word(id, "._-") {
                let rule = "must have a vault id of letters, digits, `.`, `_` and `-`";
                self.reject(&password, "Invalid vault id", rule);
            }
            self.filled(&password);
        }
    }

    /// A misspelt name would leave a host without its variables, or without its hold.
    fn references(&mut self, root: &Node) {
        for argument in ["host_vars", "hold"] {
            for (name, node) in root.field(argument).entries() {
                if root.value["hosts"].get(name).is_none() {
                    self.reject(&node, "Unknown host", "names a host that is not in `hosts`");
                }
            }
        }
    }
}

fn is_word(text: &str, punctuation: &str) -> bool {
    let allowed = |c: char| c.is_alphanumeric() || punctuation.contains(c);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(allowed)
}

fn is_public_key(text: &str) -> bool {
    let mut words = text.split_whitespace();
    let (Some(kind), Some(Ok(blob))) =
        (words.next(), words.next().map(|w| BASE64_STANDARD.decode(w)))
    else {
        return false;
    };
    // The key starts with its own type, after four bytes of length.
    !text.trim().contains('\n') && blob.get(4..).is_some_and(|key| key.starts_with(kind.as_bytes()))
}

/// The levels of nesting, and whether any key is one that Ansible's JSON gives a meaning.
fn survey(value: &Json) -> (usize, bool) {
    let (children, reserved): (Vec<&Json>, bool) = match value {
        Json::Array(items) => (items.iter().collect(), false),
        Json::Object(map) => {
            (map.values().collect(), map.keys().any(|k| k.starts_with("__ansible_")))
        }
        _ => return (0, false),
    };
    let below = children.into_iter().map(survey);
    below.fold((1, reserved), |(depth, any), (d, reserved)| (depth.max(d + 1), any || reserved))
}
