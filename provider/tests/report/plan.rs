//! Writes the JSON of a plan, and runs `report` on it.

use std::path::Path;
use std::process::Command;

use serde_json::{Value as Json, json};

pub const ADDRESS: &str = "ansible_run.app";

pub struct Plan(pub Json);

pub struct Report {
    pub code: i32,
    /// Both streams.
    pub text: String,
}

impl Plan {
    /// The plan updates one `ansible_run`. `refreshed` is how it differs from one that is in sync,
    /// and `planned` is what the plan changes.
    pub fn update(refreshed: Json, planned: Json) -> Plan {
        let in_sync = json!({
            "playbook": "site.yml",
            "status": "in_sync",
            "source_digest": "1",
            "will_run_json": null,
            "details": r#"{"version": 1}"#,
        });
        let before = merged(&in_sync, &refreshed);
        let after = merged(&before, &planned);
        let stored = json!({"address": ADDRESS, "type": "ansible_run", "values": before});
        let mut change = change(ADDRESS, &["update"]);
        change["change"]["before"] = before;
        change["change"]["after"] = after;
        Plan(json!({
            "format_version": "1.2",
            "timestamp": "2030-01-31T12:00:05Z",
            "planned_values": {},
            "prior_state": {"values": {"root_module": {"resources": [stored]}}},
            "resource_changes": [change],
        }))
    }

    pub fn no_op(refreshed: Json) -> Plan {
        Plan::update(refreshed, json!({})).with_actions(&["no-op"])
    }

    pub fn repair() -> Plan {
        let drifted = json!({"status": "drifted", "drifted_hosts": ["web"]});
        Plan::update(drifted, json!({"status": "in_sync", "drifted_hosts": []}))
            .with_unknown(json!({"details": true, "last_run": true}))
            .running(json!({"web": {}}))
    }

    /// The hosts are in sync, and a changed variable runs the playbook.
    pub fn new_variable() -> Plan {
        let variable = |value: &str| json!({"extra_vars": {"token": value}});
        Plan::update(variable("old-canary"), variable("new-canary"))
            .with_unknown(json!({"details": true, "pinned_keys": true}))
            .running(json!({"web1": {"reason": "the arguments have changed"}}))
    }

    /// The plan runs the playbook. `hosts` is in the form of `details.will_run`.
    pub fn running(mut self, hosts: Json) -> Plan {
        let planned = json!({"apply": 2, "hosts": hosts}).to_string();
        self.0["resource_changes"][0]["change"]["after"]["will_run_json"] = planned.into();
        self
    }

    pub fn with_actions(mut self, actions: &[&str]) -> Plan {
        self.0["resource_changes"][0]["change"]["actions"] = json!(actions);
        self
    }

    pub fn with_unknown(mut self, marks: Json) -> Plan {
        let unknown = &mut self.0["resource_changes"][0]["change"]["after_unknown"];
        *unknown = merged(unknown, &marks);
        self
    }

    pub fn with_change(mut self, change: Json) -> Plan {
        self.0["resource_changes"].as_array_mut().unwrap().push(change);
        self
    }

    pub fn report(&self, options: &str) -> Report {
        self.report_with_log(options, b"")
    }

    /// `log` is in the file `plan.log`.
    pub fn report_with_log(&self, options: &str, log: &[u8]) -> Report {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("plan.json"), self.0.to_string()).unwrap();
        std::fs::write(folder.path().join("plan.log"), log).unwrap();
        Report::of(folder.path(), &format!("plan.json {options}"))
    }

    pub fn report_json(&self) -> Json {
        serde_json::from_str(&self.report("--format json").text).unwrap()
    }
}

impl Report {
    pub fn of(folder: &Path, arguments: &str) -> Report {
        let output = Command::new(env!("CARGO_BIN_EXE_terraform-provider-ansible"))
            .current_dir(folder)
            .arg("report")
            .args(arguments.split_whitespace())
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Report { code: output.status.code().unwrap(), text }
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Report {
        assert_eq!(self.code, code, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn has(&self, expected: &str) -> &Report {
        assert!(self.text.contains(expected), "expected `{expected}` in:\n{}", self.text);
        self
    }

    #[track_caller]
    pub fn lacks(&self, unexpected: &str) -> &Report {
        assert!(!self.text.contains(unexpected), "found `{unexpected}` in:\n{}", self.text);
        self
    }
}

pub fn change(address: &str, actions: &[&str]) -> Json {
    json!({
        "address": address,
        "mode": if address.starts_with("data.") { "data" } else { "managed" },
        "type": address.trim_start_matches("data.").split('.').next(),
        "change": {"actions": actions, "after": {}, "after_unknown": {}},
    })
}

pub fn merged(object: &Json, more: &Json) -> Json {
    let mut object = object.clone();
    for (name, value) in more.as_object().unwrap() {
        object[name] = value.clone();
    }
    object
}
