//! Reads the output of `terraform state pull`.

use serde_json::Value as Json;

use crate::model::support::json::items;

/// One instance of an `ansible_run` in a state file.
pub struct StoredRun<'a> {
    pub address: String,
    instance: &'a Json,
}

pub fn stored_runs(state: &Json) -> Vec<StoredRun<'_>> {
    let mut runs = Vec::new();
    for resource in items(&state["resources"]) {
        if resource["type"] != "ansible_run" {
            continue;
        }
        for instance in items(&resource["instances"]) {
            // A deposed instance has been replaced, and only waits to be destroyed.
            if instance["deposed"].is_null() {
                runs.push(StoredRun { address: address(resource, instance), instance });
            }
        }
    }
    runs
}

impl StoredRun<'_> {
    /// Tells whether `address` names this instance, its resource, or a module above it.
    pub fn is_at_or_under(&self, address: &str) -> bool {
        self.address
            .strip_prefix(address)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }

    /// Returns the resolved inventory, which is null before the first apply.
    pub fn inventory(&self) -> Json {
        let text = self.instance["attributes"]["inventory"].as_str().unwrap_or_default();
        serde_json::from_str(text).unwrap_or_default()
    }

    /// Returns `host_vars` or `group_vars`, or null if Terraform marked any part as sensitive.
    pub fn variables(&self, argument: &str) -> &Json {
        let mut sensitive_paths = items(&self.instance["sensitive_attributes"]);
        if sensitive_paths.any(|path| path[0]["value"] == argument) {
            return &Json::Null;
        }
        &self.instance["attributes"][argument]["value"]
    }

    /// Returns the settings of `ssh` that are no secret, as Ansible's variables.
    pub fn login_variables(&self) -> Json {
        let ssh = &self.instance["attributes"]["ssh"];
        let mut variables = Json::Null;
        if let Some(user) = ssh["user"].as_str() {
            variables["ansible_user"] = user.into();
        }
        if let Some(file) = ssh["private_key_file"].as_str() {
            variables["ansible_ssh_private_key_file"] = file.into();
        }
        if let Some(bastion) = ssh["proxy_jump"].as_str() {
            variables["ansible_ssh_common_args"] = format!("-o ProxyJump={bastion}").into();
        }
        variables
    }
}

fn address(resource: &Json, instance: &Json) -> String {
    let name = resource["name"].as_str().unwrap_or_default();
    let mut address = match resource["module"].as_str() {
        Some(module) => format!("{module}.ansible_run.{name}"),
        None => format!("ansible_run.{name}"),
    };
    if let Some(key) = instance.get("index_key") {
        address += &format!("[{key}]");
    }
    address
}
