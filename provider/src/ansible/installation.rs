//! Finds Ansible, and asks it for the user's configuration.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value as Json;

use super::paths::Paths;
use super::processes::{self, Command, Environment};
use crate::model::config::RunArguments;
use crate::model::run::finished;
use crate::model::support::mask::Mask;
use crate::model::support::problem::Problem;

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Installation {
    /// `ansible-playbook`, with no arguments yet.
    pub playbook: Command,
    /// The folder of Ansible's other programs.
    programs: PathBuf,
    /// By name: the value, and whether the user set it.
    settings: BTreeMap<String, (Json, bool)>,
}

/// The environment for Ansible: this process's, less what would mislead it, with the user's on top.
pub fn environment(own: &BTreeMap<String, String>, docker_host: Option<&str>) -> Environment {
    let dropped = [
        // Left in a shell, these would make a run skip tasks and still pass.
        "ANSIBLE_RUN_TAGS",
        "ANSIBLE_SKIP_TAGS",
        "PLUGIN_CLIENT_CERT",
        "PLUGIN_PROTOCOL_VERSIONS",
        "TF_PLUGIN_MAGIC_COOKIE",
    ];
    let mut environment: Environment = dropped.map(|name| (name.to_owned(), None)).into();
    environment.extend(docker_host.map(|host| ("DOCKER_HOST".to_owned(), Some(host.to_owned()))));
    environment.extend(own.iter().map(|(name, value)| (name.clone(), Some(value.clone()))));

    // Ansible refuses to start under any other encoding.
    let locales =
        ["LC_ALL", "LC_CTYPE", "LANG"].map(|name| processes::variable(&environment, name));
    let locale = locales.into_iter().flatten().find(|locale| !locale.is_empty());
    if locale.is_some_and(|locale| !locale.to_lowercase().replace('-', "").ends_with("utf8")) {
        let locale = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };
        environment.insert("LC_ALL".to_owned(), Some(locale.to_owned()));
    }
    environment
}

/// `ansible-playbook` as `name` gives it. A relative path starts from `base`.
pub fn locate(name: &str, environment: &Environment, base: &Path) -> Result<PathBuf, Problem> {
    let name = if name.contains('/') { super::paths::absolute(base, name) } else { name.into() };
    which::which_in(&name, processes::variable(environment, "PATH"), base).map_err(|_| {
        let place = if name.is_absolute() { "an executable file" } else { "on `PATH`" };
        let detail = format!(
            "`{}` is not {place}. Install ansible-core 2.17 or later, or set `ansible_playbook` in \
             the provider block.",
            name.display()
        );
        Problem::new("Cannot find Ansible", detail)
    })
}

impl Installation {
    pub async fn probe(playbook: Command, mask: &Mask) -> Result<Installation, Problem> {
        let mut found =
            Installation { playbook, programs: PathBuf::new(), settings: BTreeMap::new() };
        let program = &found.playbook.program;
        let beside = [Some(program.clone()), program.canonicalize().ok()].into_iter().flatten();
        let mut folders = beside.filter_map(|program| Some(program.parent()?.to_owned()));
        found.programs = match folders.find(|folder| folder.join("ansible-config").exists()) {
            Some(folder) => folder,
            // A wrapper script stands apart from the programs that it runs.
            None => describe(&found.playbook, mask).await?,
        };

        let dump = found.program("ansible-config", &["dump", "--format", "json"]);
        let entries = match stdout(&dump, mask).await {
            Ok(dump) => serde_json::from_str::<Vec<Json>>(&dump[dump.find("[\n").unwrap_or(0)..])
                .map_err(|_| cannot_run(&found.playbook, "`ansible-config dump` gave no JSON")),
            Err(problem) => Err(problem),
        };
        let entries = match entries {
            Ok(entries) => entries,
            Err(problem) => {
                return Err(describe(&found.playbook, mask).await.err().unwrap_or(problem));
            }
        };
        for entry in entries {
            let setting = (entry["value"].clone(), entry["origin"] != "default");
            found.settings.extend(entry["name"].as_str().map(|name| (name.to_owned(), setting)));
        }
        Ok(found)
    }

    /// Another of Ansible's programs.
    pub fn program(&self, name: &str, arguments: &[&str]) -> Command {
        let mut command = self.playbook.clone();
        command.program = self.programs.join(name);
        command.arguments = arguments.iter().map(Into::into).collect();
        let plain =
            [("ANSIBLE_NOCOLOR", "1"), ("ANSIBLE_FORCE_COLOR", "0"), ("ANSIBLE_VERBOSITY", "0")];
        command.environment.extend(plain.map(|(name, value)| (name.into(), Some(value.into()))));
        command
    }

    pub fn setting(&self, name: &str) -> &Json {
        self.settings.get(name).map_or(&Json::Null, |(value, _)| value)
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        let items = self.setting(name).as_array().into_iter().flatten();
        items.filter_map(Json::as_str).map(Into::into).collect()
    }

    /// The folders that are searched for plugins, modules, roles and collections.
    pub fn search_paths(&self) -> Vec<PathBuf> {
        let names =
            self.settings.keys().filter(|name| name.ends_with("_PATH") || name.ends_with("_PATHS"));
        names
            .flat_map(|name| self.list(name))
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
            .collect()
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.settings.get(name).is_some_and(|(_, by_user)| *by_user)
    }

    /// The user's own inventories: those of `run`, or if it names no host, those of `ansible.cfg`.
    pub fn inventories(&self, run: &RunArguments, paths: &Paths) -> Vec<PathBuf> {
        if run.hosts.is_none() && run.inventory_files.is_none() && self.is_set("DEFAULT_HOST_LIST")
        {
            return self.list("DEFAULT_HOST_LIST").iter().map(Into::into).collect();
        }
        run.inventory_files().iter().map(|path| paths.resolve(path)).collect()
    }

    pub fn config_file(&self) -> Option<&Path> {
        self.setting("CONFIG_FILE").as_str().map(Path::new)
    }

    /// The dump leaves out the settings of connection plugins, so the file itself is read.
    pub fn sets_pipelining(&self) -> bool {
        let config = self.config_file().and_then(|file| std::fs::read_to_string(file).ok());
        let is_set = |name| processes::variable(&self.playbook.environment, name).is_some();
        is_set("ANSIBLE_PIPELINING")
            || is_set("ANSIBLE_SSH_PIPELINING")
            || config.is_some_and(|text| text.lines().any(|line| line.starts_with("pipelining")))
    }
}

/// Runs `--version`. Fails if that is too old, and otherwise gives the programs' folder.
pub async fn describe(playbook: &Command, mask: &Mask) -> Result<PathBuf, Problem> {
    let command = Command { arguments: vec!["--version".into()], ..playbook.clone() };
    let text = stdout(&command, mask).await?;
    let first = text.lines().next().unwrap_or_default();
    let mut words = first.split([' ', ']']);
    let version = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let location = text.lines().find_map(|line| line.trim().strip_prefix("executable location = "));
    if let Some(problem) = version.and_then(finished::too_old) {
        return Err(problem);
    }
    let folder = location.and_then(|location| Path::new(location).parent());
    folder.map(Into::into).ok_or_else(|| cannot_run(&command, "It is not `ansible-playbook`."))
}

async fn stdout(command: &Command, mask: &Mask) -> Result<String, Problem> {
    let output = command.output(b"", TIMEOUT).await;
    let output = output.map_err(|error| cannot_run(command, &error.to_string()))?;
    if !output.status.success() {
        return Err(cannot_run(command, &mask.message(&String::from_utf8_lossy(&output.stderr))));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn cannot_run(command: &Command, why: &str) -> Problem {
    Problem::new("Cannot run Ansible", format!("`{}` failed.\n{why}", command.program.display()))
}
