//! An installation of Ansible with the user's configuration, as a plain value.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::model::config::RunArguments;
use crate::model::inputs::ProjectFiles;
use crate::model::run::finished::too_old;
use crate::model::run::locations::local;
use crate::model::support::{Problem, json};

/// The variable that decides the order of Python's sets.
pub const HASH_SEED: &str = "PYTHONHASHSEED";

/// With these variables, Ansible's programs print nothing but their result.
pub const PLAIN_OUTPUT: [(&str, &str); 3] =
    [("ANSIBLE_NOCOLOR", "1"), ("ANSIBLE_FORCE_COLOR", "0"), ("ANSIBLE_VERBOSITY", "0")];

/// The search paths that a run repeats in its environment, each as its setting, its variable and
/// its folder among the requirements.
pub const REPEATED_PATHS: [(&str, &str, &str); 2] = [
    ("DEFAULT_ROLES_PATH", "ANSIBLE_ROLES_PATH", "roles"),
    ("COLLECTIONS_PATHS", "ANSIBLE_COLLECTIONS_PATH", "collections"),
];

/// The settings that the provider reads, besides the search paths.
const USED_SETTINGS: [&str; 5] =
    ["CONFIG_FILE", "DEFAULT_FORKS", "DEFAULT_GATHERING", "DEFAULT_HOST_LIST", "INVENTORY_ENABLED"];

/// With these arguments, `ansible-config` gives the settings of the `ssh` connection plugin.
pub const DUMP_SSH_SETTINGS: [&str; 6] =
    ["dump", "--format", "json", "--type", "connection", "ssh"];

/// The `ssh` plugin reads this setting from the most places, so its value speaks for all plugins.
const PIPELINING: &str = "pipelining";

/// The used settings from `ansible-config dump`, by name. The rest can hold secrets and is dropped.
pub type ConfigDump = BTreeMap<String, Setting>;

/// How Ansible is started, which decides the configuration that it finds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Launch {
    pub folder: PathBuf,
    /// The argument `environment`.
    pub variables: BTreeMap<String, String>,
}

/// The answer of `ansible-playbook --version`.
#[derive(Debug)]
pub struct Release {
    pub version: Option<String>,
    /// The folder of Ansible's programs.
    pub programs: PathBuf,
}

#[derive(Debug, Default)]
pub struct Toolchain {
    pub launch: Launch,
    /// The folder of Ansible's programs.
    pub programs: PathBuf,
    pub settings: ConfigDump,
    /// The text of `ansible.cfg`. The dump leaves out the settings of connection plugins.
    pub config_text: String,
    /// The `ANSIBLE_` variables that Ansible finds in its environment, and [`HASH_SEED`].
    pub variables: BTreeMap<String, String>,
    /// For a worker or a container, the paths in the settings that are on the provider's machine.
    pub shared_paths: BTreeSet<PathBuf>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Setting {
    pub name: String,
    #[serde(default)]
    pub value: Json,
    #[serde(default)]
    pub origin: Json,
}

/// Reads the output of `ansible-config dump --format json`.
pub fn parse_settings(dump: &str) -> Option<ConfigDump> {
    let entries = parse_dump(dump)?;
    // Some entries, such as the Galaxy servers, are groups and have no name.
    let settings = entries.iter().filter_map(|entry| Setting::deserialize(entry).ok());
    Some(settings.map(|setting| (setting.name.clone(), setting)).collect())
}

pub fn is_used_setting(name: &str) -> bool {
    USED_SETTINGS.contains(&name) || is_search_path(name)
}

fn parse_dump(dump: &str) -> Option<Vec<Json>> {
    serde_json::from_str(&dump[dump.find("[\n").unwrap_or(0)..]).ok()
}

fn is_search_path(setting: &str) -> bool {
    setting.ends_with("_PATH") || setting.ends_with("_PATHS")
}

impl Release {
    /// Parses `--version`. Fails if the release is too old, and gives `None` for another program.
    pub fn parse(text: &str) -> Result<Option<Release>, Problem> {
        let mut words = text.lines().next().unwrap_or_default().split([' ', ']']);
        let version = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        if let Some(problem) = version.and_then(too_old) {
            return Err(problem);
        }
        let mut lines = text.lines();
        let location = lines.find_map(|line| line.trim().strip_prefix("executable location = "));
        let folder = location.and_then(|location| Path::new(location).parent());
        Ok(folder
            .map(|folder| Release { version: version.map(Into::into), programs: folder.into() }))
    }
}

impl Toolchain {
    pub fn setting(&self, name: &str) -> &Json {
        debug_assert!(is_used_setting(name), "{name} is not kept");
        self.settings.get(name).map_or(&Json::Null, |setting| &setting.value)
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        json::items(self.setting(name)).filter_map(Json::as_str).map(Into::into).collect()
    }

    /// Returns a path from the settings in the form that an invocation needs.
    pub fn symbolic(&self, path: impl AsRef<Path>) -> OsString {
        let path = path.as_ref();
        if self.shared_paths.contains(path) { local(path) } else { path.into() }
    }

    pub fn symbolic_list(&self, name: &str) -> Vec<OsString> {
        self.list(name).iter().map(|path| self.symbolic(path)).collect()
    }

    pub fn config_file(&self) -> Option<&Path> {
        self.setting("CONFIG_FILE").as_str().map(Path::new)
    }

    pub fn forks(&self) -> Option<u32> {
        self.setting("DEFAULT_FORKS").as_u64().map(|forks| forks as u32)
    }

    /// Lists the folders that are searched for plugins, modules, roles and collections.
    pub fn search_paths(&self) -> Vec<PathBuf> {
        let names = self.settings.keys().filter(|name| is_search_path(name));
        let paths = names.flat_map(|name| self.list(name));
        paths.map(PathBuf::from).filter(|path| path.is_absolute()).collect()
    }

    /// Lists the user's inventories: those of `run`, or those of `ansible.cfg` if `run` has no
    /// host.
    pub fn inventories(&self, run: &RunArguments, files: &ProjectFiles) -> Vec<PathBuf> {
        let names_no_host =
            run.hosts.is_none() && run.inventory_files.is_none() && run.inventory_content.is_none();
        let configured = self.settings.get("DEFAULT_HOST_LIST");
        if names_no_host && configured.is_some_and(|setting| setting.origin != "default") {
            return self.list("DEFAULT_HOST_LIST").iter().map(Into::into).collect();
        }
        files.inventory_files.clone()
    }

    /// Tells whether Ansible must be asked with [`DUMP_SSH_SETTINGS`]. That costs a process, so it
    /// is skipped if neither `ansible.cfg` nor the environment mentions pipelining.
    pub fn needs_ssh_settings(&self) -> bool {
        let mut texts = self.variables.keys().chain([&self.config_text]);
        !self.settings.contains_key(PIPELINING)
            && texts.any(|text| text.to_lowercase().contains(PIPELINING))
    }

    /// Takes the answer to [`DUMP_SSH_SETTINGS`], and fails if `dump` is not one.
    pub fn add_ssh_settings(&mut self, dump: &str) -> Result<(), &'static str> {
        let plugins = parse_dump(dump).unwrap_or_default();
        let entries = plugins.iter().flat_map(|plugin| json::items(&plugin["ssh"]));
        let mut settings = entries.filter_map(|entry| Setting::deserialize(entry).ok());
        let pipelining = settings.find(|setting| setting.name == PIPELINING);
        let pipelining = pipelining.ok_or("`ansible-config dump` gave no settings for `ssh`.")?;
        self.settings.insert(PIPELINING.to_owned(), pipelining);
        Ok(())
    }

    /// Tells whether the user has turned pipelining on or off.
    pub fn sets_pipelining(&self) -> bool {
        self.settings.get(PIPELINING).is_some_and(|setting| setting.origin != "default")
    }
}
