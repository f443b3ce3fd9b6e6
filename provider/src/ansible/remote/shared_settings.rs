//! Works out which paths in a remote Ansible's settings name files on the provider's machine.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::job::RemoteMachine;
use crate::ansible::toolchain::{ConfigDump, Launch, REPEATED_PATHS, Toolchain, is_used_setting};

/// The files in these folders come with a machine or an image, and are never the project's.
const SYSTEM_FOLDERS: [&str; 2] = ["/usr", "/etc"];

/// Builds the toolchain from all the `settings` that Ansible reported on `machine`.
pub fn toolchain(
    launch: &Launch,
    mut settings: ConfigDump,
    machine: RemoteMachine,
    sends_copies: bool,
) -> Toolchain {
    let root = machine.root();
    let mut toolchain = Toolchain { launch: launch.clone(), ..Toolchain::default() };
    for setting in settings.values_mut() {
        let name = setting.name.as_str();
        let is_users = setting.origin != "default";
        // A copy has another path, and a run can redirect only some settings to that path.
        let can_be_shared = match sends_copies {
            true => REPEATED_PATHS.iter().any(|(repeated, ..)| *repeated == name),
            false => ["_PATH", "_PATHS", "_FILE"].iter().any(|ending| name.ends_with(ending)),
        };
        let values = match &mut setting.value {
            Json::Array(values) => values.as_mut_slice(),
            value => std::slice::from_mut(value),
        };
        for value in values {
            let Some(path) = value.as_str().map(Path::new) else { continue };
            let shared = match path.strip_prefix(&root) {
                Ok(relative) => Some(Path::new("/").join(relative)),
                Err(_) if name == "CONFIG_FILE" || (is_users && can_be_shared) => {
                    on_this_machine(path, &machine).filter(|_| can_be_shared)
                }
                Err(_) => None,
            };
            if let Some(path) = shared {
                *value = path.to_string_lossy().into();
                // A log holds what earlier runs printed, so a worker gets no copy and writes its
                // own.
                if !(sends_copies && name == "DEFAULT_LOG_PATH") {
                    toolchain.shared_paths.insert(path);
                }
            } else if name == "CONFIG_FILE" {
                // The file exists only remotely, so the provider cannot read it as a local input.
                *value = Json::Null;
            }
        }
    }
    settings.retain(|name, _| is_used_setting(name));
    Toolchain {
        settings,
        config_text: machine.config_text,
        variables: machine.variables,
        ..toolchain
    }
}

fn on_this_machine(path: &Path, machine: &RemoteMachine) -> Option<PathBuf> {
    let in_home = path.strip_prefix(&machine.home).ok();
    let in_home = in_home.and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let is_system = |path: &Path| SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
    let mut candidates = [path.to_owned()].into_iter().chain(in_home);
    candidates.find(|path| path.is_absolute() && !is_system(path) && path.exists())
}
