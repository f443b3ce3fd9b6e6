//! The whole results of a run's tasks, to compare the provider's run with plain Ansible's.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::time::Duration;

use regex::Regex;
use serde_json::Value as Json;

use crate::process::Running;
use crate::{Output, Project, tools};

/// A first apply of a whole workload takes minutes on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(900);

/// These differ between any two runs of plain Ansible.
const EVER_CHANGING_KEYS: [&str; 20] = [
    "ansible_date_time",
    "ansible_loadavg",
    "ansible_memfree_mb",
    "ansible_memory_mb",
    "ansible_mounts",
    "ansible_interfaces",
    "ansible_swapfree_mb",
    "ansible_uptime_seconds",
    "ansible_virtualization_tech_guest",
    "atime",
    "delta",
    "end",
    "start",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "SUDO_COMMAND",
    "XDG_SESSION_ID",
    // Plain Ansible names a temporary file that a check never makes.
    "invocation",
    // Ansible prints each warning once in a process, and leaves out the repetitions.
    "warnings",
    "deprecations",
];

/// These differ between two real runs, each of which makes its own files and requests.
const KEYS_OF_REAL_RUNS: [&str; 8] =
    ["ctime", "mtime", "inode", "dev", "version", "cache_update_time", "elapsed", "date"];

/// The provider adds keys with this start to a result, for its own callback.
const OWN_KEYS: &str = "terraform_";

/// By host, the place, the status and the result of each task, in order.
#[derive(Debug)]
pub struct TaskResults(BTreeMap<String, Vec<Json>>);

impl TaskResults {
    /// The project needs this before its first apply, since a later plugin would be an edit.
    pub fn prepare(project: &Project) {
        let callback = fs::read(tools::fixture("keep_results.py")).unwrap();
        project.write("callback_plugins/keep_results.py", callback);
    }

    /// `command` has to run exactly one check of every host.
    pub fn of(command: &mut Command) -> (TaskResults, Output) {
        TaskResults::without(command, &[])
    }

    /// `command` has to run the playbook for real exactly once, and may also check it.
    pub fn of_real_run(command: &mut Command) -> (TaskResults, Output) {
        TaskResults::without(command.env("KEEP_NO_CHECK", "1"), &KEYS_OF_REAL_RUNS)
    }

    /// Leaves out what tells two machines apart: some facts, a systemd unit's times, processes and
    /// limits, and the number of requests that it took until a new server answered.
    pub fn of_any_machine(mut self) -> TaskResults {
        let is_of_machine = Regex::new("ipv[46]|_ips$|eth0|ssh_host_key|machine_id").unwrap();
        for result in self.0.values_mut().flatten() {
            if let Some(Json::Object(facts)) = result[3].get_mut("ansible_facts") {
                facts.retain(|name, _| !is_of_machine.is_match(name));
            }
            if let Some(Json::Object(unit)) = result[3].get_mut("status") {
                unit.retain(|name, _| name.ends_with("State"));
            }
            if result[3].get("url").is_some() {
                result[3]["attempts"] = Json::Null;
            }
        }
        self
    }

    fn without(command: &mut Command, other_keys: &[&str]) -> (TaskResults, Output) {
        let kept = tempfile::NamedTempFile::new().unwrap();
        command.env("KEEP_RESULTS", kept.path());
        let output = Running::start_with_limit(command, TIME_LIMIT).wait();
        let scratch = Regex::new(r#"/[^" ]*/ansible-(local|tmp)-[^" \\]*"#).unwrap();
        let mut by_host: BTreeMap<String, Vec<Json>> = BTreeMap::new();
        for line in fs::read_to_string(kept.path()).unwrap().lines() {
            let mut result: Json = serde_json::from_str(&scratch.replace_all(line, "")).unwrap();
            remove_ever_changing_keys(&mut result, other_keys);
            by_host.entry(result[0].as_str().unwrap().to_owned()).or_default().push(result);
        }
        assert!(!by_host.is_empty(), "no task gave a result:\n{}", output.text);
        (TaskResults(by_host), output)
    }

    /// For each host, the first result that differs. The later ones may only follow from it.
    pub fn differences(&self, plain: &TaskResults) -> Vec<String> {
        assert!(self.0.keys().eq(plain.0.keys()), "the two runs had other hosts");
        let first_difference = |(own, plain): (&Vec<Json>, &Vec<Json>)| {
            let index = (0..own.len().max(plain.len())).find(|i| own.get(*i) != plain.get(*i))?;
            let [own, plain] = [own, plain].map(|all| all.get(index).unwrap_or(&Json::Null));
            Some(format!("The provider's run: {own}\nPlain Ansible: {plain}"))
        };
        self.0.values().zip(plain.0.values()).filter_map(first_difference).collect()
    }
}

fn remove_ever_changing_keys(value: &mut Json, other_keys: &[&str]) {
    let is_kept = |key: &str| {
        !(EVER_CHANGING_KEYS.contains(&key)
            || other_keys.contains(&key)
            || key.starts_with(OWN_KEYS))
    };
    let inner: Vec<_> = match value {
        Json::Array(items) => items.iter_mut().collect(),
        Json::Object(fields) => {
            fields.retain(|key, _| is_kept(key));
            fields.values_mut().collect()
        }
        _ => Vec::new(),
    };
    inner.into_iter().for_each(|value| remove_ever_changing_keys(value, other_keys));
}
