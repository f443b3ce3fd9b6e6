//! The inventory, variables and limit that Ansible is given, and the inventory that users get back.

use std::collections::BTreeSet;

use secrecy::ExposeSecret;
use serde_json::{Value as Json, json};

use crate::model::config::arguments::{Credentials, RunArguments, Variables};
use crate::model::hosts::targets::Targets;
use crate::model::run::event::Inventory;

/// Which hosts a run may touch, within the user's `limit`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// `None` for all.
    pub only: Option<BTreeSet<String>>,
    pub except: BTreeSet<String>,
}

impl Scope {
    pub fn includes(&self, host: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(host)) && !self.except.contains(host)
    }

    pub fn is_everything(&self) -> bool {
        *self == Scope::default()
    }

    /// The patterns for `--limit`. None if nothing is left out.
    pub fn patterns(&self, limit: &[String]) -> Vec<String> {
        let mut patterns: Vec<String> = match &self.only {
            Some(hosts) => hosts.iter().map(|host| literal(host)).collect(),
            None => limit.iter().flat_map(|entry| split_pattern(entry)).collect(),
        };
        if patterns.is_empty() && !self.except.is_empty() {
            // Under any limit, the implicit localhost takes part only if it is named.
            patterns.extend(["all", "localhost"].map(String::from));
        }
        patterns.extend(self.except.iter().map(|host| format!("!{}", literal(host))));
        patterns
    }
}

/// For Ansible's `yaml` inventory plugin, which also reads JSON.
pub fn inventory(run: &RunArguments, targets: &Targets, credentials: &Credentials) -> Json {
    let mut groups = json!({"all": {"hosts": {}}});
    for (name, host) in run.hosts() {
        let target = &targets[name];
        let connection = match host.connection.as_deref() {
            Some("docker") => Some("community.docker.docker"),
            other => other,
        };
        let mut variables = json!({
            "ansible_host": target.address,
            "ansible_port": target.port,
            "ansible_user": host.user,
            "ansible_connection": connection,
            "container_address": target.container_address,
        });
        variables.as_object_mut().into_iter().for_each(|map| map.retain(|_, v| !v.is_null()));
        variables = as_text(&variables);
        if matches!(connection, Some("local" | "ansible.builtin.local")) && !sets_interpreter(run) {
            // As for the implicit localhost. Discovery can pick a Python that does not work.
            variables["ansible_python_interpreter"] = "{{ ansible_playbook_python }}".into();
        }
        groups["all"]["hosts"][name] = variables;
        for group in host.groups.iter().filter(|group| *group != "all") {
            groups[group]["hosts"][name] = json!({});
        }
    }
    for (group, children) in &run.group_children {
        groups[group]["children"] = children.iter().map(|child| (child, json!({}))).collect();
    }
    if let Some(password) = &credentials.become_password {
        groups["all"]["vars"]["ansible_become_password"] =
            as_text(&password.expose_secret().into());
    }
    for (group, variables) in &run.group_vars {
        for (name, value) in variables.iter().flatten() {
            groups[group]["vars"][name] = as_text(value);
        }
    }
    for (host, variables) in &run.host_vars {
        for (name, value) in variables.iter().flatten() {
            groups["all"]["hosts"][host][name] = as_text(value);
        }
    }
    groups
}

pub fn extra_vars(run: &RunArguments, credentials: &Credentials) -> Json {
    let all = run.extra_vars.iter().chain(&credentials.secret_vars);
    all.map(|(name, value)| (name, as_text(value))).collect()
}

/// The `inventory` attribute, in a form that `ansible -i` reads.
pub fn published(resolved: &Inventory) -> Json {
    let names = |names: &[String]| names.iter().map(|name| (name, json!({}))).collect::<Json>();
    let groups = resolved.groups.iter().map(|(name, group)| {
        let parts = [("hosts", &group.hosts), ("children", &group.children)];
        let parts = parts.into_iter().filter(|(_, members)| !members.is_empty());
        (name, parts.map(|(key, members)| (key, names(members))).collect::<Json>())
    });
    json!({"all": {"hosts": resolved.hosts, "children": groups.collect::<Json>()}})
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

fn sets_interpreter(run: &RunArguments) -> bool {
    let sets = |variables: &Variables| variables.contains_key("ansible_python_interpreter");
    run.group_vars.values().flatten().any(sets)
}

/// A pattern for exactly this host. Names from the user's own inventories can be anything.
fn literal(host: &str) -> String {
    if host.chars().all(|c| c.is_alphanumeric() || "._-".contains(c)) {
        return host.to_owned();
    }
    format!("~{}$", regex::escape(host))
}

/// Ansible splits on colons only in text without commas, so entries cannot just be joined.
fn split_pattern(entry: &str) -> Vec<String> {
    let whole = entry.starts_with(['~', '@'])
        || entry.trim_start_matches(['!', '&']).parse::<std::net::Ipv6Addr>().is_ok();
    let mut in_range = false;
    let separator = |c: char| {
        in_range = c == '[' || (in_range && c != ']');
        c == ',' || (c == ':' && !in_range && !whole && !entry.contains(','))
    };
    entry.split(separator).map(str::trim).filter(|part| !part.is_empty()).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_narrows_the_users_limit() {
        let set = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        let limit = ["web:&prod".to_owned(), "db[0:2]".to_owned(), "::1".to_owned()];
        let held = Scope { only: None, except: set(&["web1"]) };
        let drifted = Scope { only: Some(set(&["web2", "odd*"])), except: set(&[]) };

        assert!(Scope::default().patterns(&[]).is_empty());
        assert_eq!(held.patterns(&[]), ["all", "localhost", "!web1"]);
        assert_eq!(held.patterns(&limit), ["web", "&prod", "db[0:2]", "::1", "!web1"]);
        assert_eq!(drifted.patterns(&limit), [r"~odd\*$", "web2"]);
    }
}
