//! The environment variables with which a run overrides the user's configuration.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use super::RunRequest;
use crate::ansible::toolchain::{HASH_SEED, REPEATED_PATHS};
use crate::model::hosts::inventory;
use crate::model::run::locations::private;

const TURNED_ON: [&str; 4] = [
    // Otherwise a broken inventory is a warning, and its hosts go unchecked.
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED",
    "ANSIBLE_NOCOLOR",
    "ANSIBLE_NOCOWS",
    "PYTHONUNBUFFERED",
];

const TURNED_OFF: [&str; 6] = [
    "ANSIBLE_ASK_PASS",
    "ANSIBLE_ASK_VAULT_PASS",
    "ANSIBLE_BECOME_ASK_PASS",
    "ANSIBLE_ENABLE_TASK_DEBUGGER",
    "ANSIBLE_FORCE_COLOR",
    "ANSIBLE_RETRY_FILES_ENABLED",
];

pub fn for_run(request: &RunRequest) -> BTreeMap<String, OsString> {
    let toolchain = request.toolchain;
    let mut variables = BTreeMap::<&str, OsString>::new();
    variables.extend(TURNED_ON.map(|name| (name, "1".into())));
    variables.extend(TURNED_OFF.map(|name| (name, "0".into())));
    if !toolchain.sets_pipelining() {
        variables.insert("ANSIBLE_PIPELINING", "1".into());
    }
    if toolchain.setting("DEFAULT_GATHERING") == "smart" {
        // Cached facts would hide what changed since they were gathered.
        variables.insert("ANSIBLE_GATHERING", "implicit".into());
    }
    for (setting, variable, part) in REPEATED_PATHS {
        let installed = request.requirements.map(|folder| Path::new(folder).join(part).into());
        let paths = Vec::from_iter(installed.into_iter().chain(toolchain.symbolic_list(setting)));
        if paths != Vec::from_iter(toolchain.list(setting).iter().map(OsString::from)) {
            variables.insert(variable, paths.join(":".as_ref()));
        }
    }
    variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Returns the variables that Ansible reads only as it starts. The plugins then take them back, so
/// that a task which itself runs Ansible does not inherit them.
pub fn for_startup(request: &RunRequest) -> BTreeMap<String, OsString> {
    let toolchain = request.toolchain;
    // Setting a plugin path replaces the user's own, so theirs are repeated.
    let with_own_plugins = |setting: &str, folder: &str| {
        let mut paths = toolchain.symbolic_list(setting);
        paths.push(private(folder).into());
        paths.join(":".as_ref())
    };
    let mut variables = vec![
        ("ANSIBLE_VARS_PLUGINS", with_own_plugins("DEFAULT_VARS_PLUGIN_PATH", "plugins/vars")),
        ("ANSIBLE_LOCAL_TEMP", private("tmp").into()),
    ];
    let mut parsers = toolchain.list("INVENTORY_ENABLED");
    if !parsers.iter().any(|name| name.rsplit('.').next() == Some("yaml")) {
        // The provider's own inventory needs this parser.
        parsers.push("yaml".to_owned());
    }
    if inventory::undeclared_host_vars(&request.config.run).is_some() {
        parsers.insert(0, "terraform_host_vars".to_owned());
        let paths = with_own_plugins("DEFAULT_INVENTORY_PLUGIN_PATH", "plugins/inventory");
        variables.push(("ANSIBLE_INVENTORY_PLUGINS", paths));
    }
    if parsers != toolchain.list("INVENTORY_ENABLED") {
        variables.push(("ANSIBLE_INVENTORY_ENABLED", parsers.join(",").into()));
    }
    if toolchain.variables.get(HASH_SEED).is_none_or(String::is_empty) {
        // Filters such as `union` would otherwise give another order in each run.
        variables.push((HASH_SEED, "0".into()));
    }
    variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
