//! The inventory and the variables that Ansible is given, and the inventory that users get back.

use secrecy::ExposeSecret;
use serde_json::{Value as Json, json};

use crate::model::config::{Credentials, DeclaredHost, RunArguments, Variables};
use crate::model::hosts::targets::{Target, Targets};
use crate::model::support::{Group, HostName, Inventory};

const INTERPRETER: &str = "ansible_python_interpreter";

/// Names the private file for an entry of `inventory_content`. The name has no extension, so that
/// Ansible tries its parsers for both YAML and INI.
pub fn inline_inventory_name(index: usize) -> String {
    format!("inventory_content-{index}")
}

/// Builds the declared hosts' inventory for Ansible's `yaml` plugin, which also reads JSON.
pub fn inventory(run: &RunArguments, targets: &Targets, credentials: &Credentials) -> Json {
    let mut groups = json!({"all": {"hosts": {}}});
    for (name, host) in run.hosts() {
        groups["all"]["hosts"][name.as_str()] = connection_variables(run, host, &targets[name]);
        for group in host.groups.iter().filter(|group| *group != "all") {
            groups[group]["hosts"][name.as_str()] = json!({});
        }
    }
    for (group, children) in &run.group_children {
        groups[group]["children"] = members(children);
    }
    if let Some(password) = &credentials.become_password {
        let password = Json::from(password.expose_secret());
        groups["all"]["vars"]["ansible_become_password"] = as_text(&password);
    }

    // The user's own variables come last, so that they replace those above.
    for (group, variables) in &run.group_vars {
        for (name, value) in variables.iter().flatten() {
            groups[group]["vars"][name] = as_text(value);
        }
    }
    for (host, variables) in run.host_vars.iter().filter(|(host, _)| is_declared(run, host)) {
        for (name, value) in variables.iter().flatten() {
            groups["all"]["hosts"][host.as_str()][name] = as_text(value);
        }
    }
    groups
}

/// Returns the part of `host_vars` that is not for declared hosts, if there is any. Ansible's own
/// parsers would make a host of each name, so an inventory plugin of the provider's reads this part.
pub fn undeclared_host_vars(run: &RunArguments) -> Option<Json> {
    let undeclared = run.host_vars.iter().filter(|(host, _)| !is_declared(run, host));
    let by_host: Variables = undeclared
        .map(|(host, variables)| (host.to_string(), variables.clone().unwrap_or_default().into()))
        .collect();
    (!by_host.is_empty()).then(|| as_text(&by_host.into()))
}

/// Builds the content of the file for `--extra-vars`.
pub fn extra_vars(run: &RunArguments, credentials: &Credentials) -> Json {
    let variables = run.extra_vars.iter().chain(&credentials.secret_vars);
    variables.map(|(name, value)| (name, as_text(value))).collect()
}

/// Builds the `inventory` attribute, in a form that `ansible -i` reads.
pub fn published(resolved: &Inventory) -> Json {
    let groups: Json =
        resolved.groups.iter().map(|(name, group)| (name, published_group(group))).collect();
    json!({"all": {"hosts": resolved.hosts, "children": groups}})
}

/// Marks each string so that Ansible never evaluates it as Jinja.
pub fn as_text(value: &Json) -> Json {
    match value {
        Json::String(text) => json!({"__ansible_unsafe": text}),
        Json::Array(items) => items.iter().map(as_text).collect(),
        Json::Object(entries) => entries.iter().map(|(key, item)| (key, as_text(item))).collect(),
        other => other.clone(),
    }
}

fn is_declared(run: &RunArguments, host: &HostName) -> bool {
    run.hosts.as_ref().is_some_and(|hosts| hosts.contains_key(host))
}

/// Returns the variables that tell Ansible where a host is and how to connect to it.
fn connection_variables(run: &RunArguments, host: &DeclaredHost, target: &Target) -> Json {
    let connection = match host.connection.as_deref() {
        Some("docker") => Some("community.docker.docker"),
        other => other,
    };
    let candidates = [
        ("ansible_host", json!(target.address)),
        ("ansible_port", json!(target.port)),
        ("ansible_user", json!(host.user)),
        ("ansible_connection", json!(connection)),
        ("container_address", json!(target.container_address)),
    ];
    let mut variables: Json = candidates
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (*name, as_text(value)))
        .collect();

    let is_local = matches!(connection, Some("local" | "ansible.builtin.local"));
    if is_local && !any_group_sets_interpreter(run) {
        // Ansible does the same for its implicit localhost. Discovery can pick a Python that does
        // not work.
        variables[INTERPRETER] = "{{ ansible_playbook_python }}".into();
    }
    variables
}

fn any_group_sets_interpreter(run: &RunArguments) -> bool {
    let sets_interpreter = |variables: &Variables| variables.contains_key(INTERPRETER);
    run.group_vars.values().flatten().any(sets_interpreter)
}

fn published_group(group: &Group) -> Json {
    let mut published = json!({});
    if !group.hosts.is_empty() {
        published["hosts"] = members(&group.hosts);
    }
    if !group.children.is_empty() {
        published["children"] = members(&group.children);
    }
    published
}

/// A YAML inventory lists the members of a group as the keys of an object.
fn members(names: &[impl AsRef<str>]) -> Json {
    names.iter().map(|name| (name.as_ref(), json!({}))).collect()
}
