//! Everything on the controller that a check's verdict depends on, as digests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use regex::bytes::Regex;
use serde_json::json;
use walkdir::WalkDir;

use crate::ansible::installation::describe;
use crate::ansible::processes::{self, Command, Environment};
use crate::ansible::{galaxy, paths, plugins};
use crate::engine::job::{Job, Runner};
use crate::engine::sources::{content, files_under, list, matches, modified};
use crate::model::config::Config;
use crate::model::replay::Inputs;
use crate::model::replay::mentions::{Mentions, Reader};
use crate::model::run::event::FileAccess;
use crate::model::run::finished::FinishedRun;
use crate::model::state::inputs::is_litter;
use crate::model::support::digest::digest;
use crate::model::support::names::Digest;
use crate::model::support::problem::Problem;

/// The parsers that read a file and nothing else. `auto` and `script` are judged by the file.
const PLAIN_INVENTORY_PLUGINS: [&str; 6] = ["host_list", "script", "auto", "yaml", "ini", "toml"];

/// The inputs that are known before any run, by the words that the log uses for them.
pub fn key(job: &Job) -> Result<BTreeMap<String, Digest>, Problem> {
    let (Config { run, policy, credentials }, paths, command) =
        (&job.config, &job.paths, job.command()?);
    let ssh = &credentials.ssh;
    let login =
        (&ssh.user, &ssh.private_key_file, &ssh.proxy_jump, &ssh.extra_args, ssh.host_key_checking);
    let vaults = (credentials.vault_passwords.keys(), &credentials.vault_password_files);
    let secrets = [
        format!("{login:?} {vaults:?} {:?}", credentials.secrets()),
        json!(credentials.secret_vars).to_string(),
        files(credentials.vault_password_files.iter().map(|path| paths.resolve(path))).into(),
    ];
    let judging = (policy.diff, &policy.ignore_drift, &policy.watch, policy.verbosity);
    let folders = (&paths.terraform, &paths.working, paths.resolve(&run.playbook));
    let requirements = run.requirements_file.iter().flat_map(|path| fs::read(paths.resolve(path)));
    let code = plugins::files().map(|(_, source)| source);
    let key = [
        ("the provider's release", digest(code.chain([env!("CARGO_PKG_VERSION")]))),
        ("an argument", digest([json!(run).to_string(), format!("{judging:?}")])),
        ("a credential or secret", digest(secrets)),
        ("a host's address or identity", digest([json!(job.targets).to_string()])),
        ("the project's folder", digest([format!("{folders:?}")])),
        ("the Ansible installation", files([command.program.clone()])),
        ("`ansible.cfg`", files(config_candidates(&command))),
        ("an `ANSIBLE_` or `PYTHON` environment variable", settings(&command.environment)),
        (
            "`requirements_file`",
            digest(requirements.map(|text| galaxy::key(&text, &paths.working))),
        ),
    ];
    Ok(key.map(|(what, digest)| (what.to_owned(), digest)).into())
}

fn files(paths: impl IntoIterator<Item = PathBuf>) -> Digest {
    digest(paths.into_iter().map(|path| format!("{path:?} {:?}", content(&path))))
}

fn config_candidates(ansible: &Command) -> Vec<PathBuf> {
    let named = processes::variable(&ansible.environment, "ANSIBLE_CONFIG");
    let named = named.into_iter().flat_map(|path| [format!("{path}/ansible.cfg"), path]);
    let usual = ["ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg"].map(String::from);
    named.chain(usual).map(|path| paths::absolute(&ansible.folder, &path)).collect()
}

/// Of the inherited variables that configure Ansible or Python.
fn settings(environment: &Environment) -> Digest {
    let starts = ["ANSIBLE_", "_ANSIBLE_", "PYTHON"];
    let names = std::env::vars_os().flat_map(|(name, _)| name.into_string());
    let names = names.filter(|name| name == "HOME" || starts.iter().any(|it| name.starts_with(it)));
    let names: BTreeSet<_> = names.collect();
    digest(names.iter().flat_map(|name| [name.clone(), variable(environment, name).into()]))
}

/// Fails with what changed.
pub async fn verify(job: &Job<'_>, inputs: &Inputs) -> Result<(), String> {
    let command = job.command().map_err(|problem| problem.summary)?;
    let changed = |what: &str| Err(format!("{what} changed since the recording"));
    if let Some((_, path, _)) =
        inputs.files.iter().find(|(how, path, was)| state(*how, path.as_ref()) != *was)
    {
        return changed(&format!("`{path}`"));
    }
    if let Some((name, _)) =
        inputs.variables.iter().find(|(name, was)| variable(&command.environment, name) != **was)
    {
        return changed(&format!("the environment variable `{name}`"));
    }
    match &inputs.wrapped {
        Some(folder) if describe(&command, &job.mask).await.as_ref() != Ok(folder) => {
            changed("the Ansible that `ansible_playbook` runs")
        }
        _ => Ok(()),
    }
}

/// What a run used and what its texts mention. The first is an error if an input changed while the
/// run was under way.
pub fn gather(runner: &Runner, report: &FinishedRun) -> (Result<Inputs, String>, Mentions) {
    let (tape, ansible) = (&report.trace.tape, &runner.installation.playbook);
    let (mut inputs, mut reader, mut changed) = (Inputs::default(), Reader::new(tape), None);
    let code = tape.recorded.iter().flat_map(|recorded| &recorded.files);
    let code: BTreeSet<_> = code.map(|path| (FileAccess::Read, PathBuf::from(path))).collect();
    for entry @ (how, path) in used(runner, report).union(&code) {
        let name = path.to_string_lossy().into_owned();
        // Plugins name such things as `hostvars` for reasons of their own.
        let is_code = code.contains(entry) || (name.ends_with(".py") && name.contains("plugins/"));
        if *how == FileAccess::Read && !is_code && path.is_file() {
            reader.read(&format!("`{name}`"), &fs::read(path).unwrap_or_default());
        }
        let now = state(*how, path);
        if has_changed_since_use(*how, path, report) {
            changed.get_or_insert(format!("`{name}` changed during the check"));
        }
        inputs.files.insert((*how, name, now));
    }

    let config = runner.config_file().and_then(|file| fs::read(file).ok()).unwrap_or_default();
    let expanded = Regex::new(r"(?-u)\$\{?(\w+)").expect("valid");
    let in_config = expanded.captures_iter(&config);
    let in_config = in_config.map(|found| String::from_utf8_lossy(&found[1]).into_owned());
    for name in tape.variables.iter().cloned().chain(in_config) {
        inputs.variables.insert(name.clone(), variable(&ansible.environment, &name));
    }

    let ran = tape.recorded.as_ref().map(|recorded| Path::new(&recorded.program));
    let wrapped = ran.filter(|ran| ran.canonicalize().ok() != ansible.program.canonicalize().ok());
    inputs.wrapped = wrapped.and_then(Path::parent).map(Into::into);
    (changed.map_or(Ok(inputs), Err), reader.found)
}

/// Why the inventory could differ though its files do not. Ansible parses it before our hooks are
/// in place.
pub fn inventory_hazard(runner: &Runner) -> Option<String> {
    let files = inventory_files(runner);
    if let Some(file) = files.iter().find(|file| is_dynamic(file)) {
        return Some(format!("the inventory `{}` is dynamic", file.display()));
    }
    let is_plain = |name: &String| {
        PLAIN_INVENTORY_PLUGINS.contains(&name.trim_start_matches("ansible.builtin."))
    };
    let other =
        runner.installation.list("INVENTORY_ENABLED").into_iter().find(|name| !is_plain(name));
    other
        .filter(|_| !files.is_empty())
        .map(|name| format!("the inventory plugin `{name}` is enabled"))
}

/// What the hooks reported, and what Ansible looks at before they are in place.
fn used(runner: &Runner, report: &FinishedRun) -> BTreeSet<(FileAccess, PathBuf)> {
    let job = runner.job;
    let reported = report
        .trace
        .files
        .iter()
        .filter(|file| !matches!(file.how, FileAccess::Write | FileAccess::Role));
    let variables = job.config.run.vars_files.iter().map(|path| job.paths.resolve(path));
    let read = inventory_files(runner).into_iter().chain(variables);
    let inventories =
        runner.inventories().into_iter().flat_map(|path| WalkDir::new(path).follow_links(true));
    let folders = inventories.flatten().filter(|entry| entry.file_type().is_dir());
    let listed = folders.map(|entry| entry.into_path()).chain(runner.installation.search_paths());
    let early = read
        .map(|path| (FileAccess::Read, path))
        .chain(listed.map(|path| (FileAccess::List, path)));
    reported.map(|file| (file.how, file.path.clone().into())).chain(early).collect()
}

fn inventory_files(runner: &Runner) -> Vec<PathBuf> {
    runner.inventories().iter().flat_map(|path| files_under(path, |it| !is_litter(it))).collect()
}

/// Digests are taken after the run, and must be of what the run saw.
fn has_changed_since_use(how: FileAccess, path: &Path, report: &FinishedRun) -> bool {
    let is_new = |path: &PathBuf| {
        !is_litter(path)
            && modified(path).is_some_and(|at| at >= report.started && at.elapsed().is_ok())
    };
    match how {
        FileAccess::Read => is_new(&path.to_owned()),
        FileAccess::List => list(path).iter().any(is_new),
        FileAccess::Glob => matches(path).iter().any(is_new),
        // Ansible makes some empty folders for itself.
        FileAccess::Missing => path.is_file() || !list(path).is_empty(),
        FileAccess::Found | FileAccess::Write | FileAccess::Role => {
            path.symlink_metadata().is_err()
        }
    }
}

/// What using `path` in this way gives now.
fn state(how: FileAccess, path: &Path) -> String {
    let names = |paths: Vec<PathBuf>| {
        digest(
            paths
                .iter()
                .filter(|path| !is_litter(path))
                .map(|path| path.as_os_str().as_encoded_bytes()),
        )
    };
    match how {
        FileAccess::Read => content(path).unwrap_or_default(),
        FileAccess::List => names(list(path)).into(),
        FileAccess::Glob => names(matches(path)).into(),
        // `mode: preserve` copies a file's permissions.
        _ => match path.metadata() {
            Ok(status) if status.is_dir() => "folder".to_owned(),
            Ok(status) => format!("{:o}", status.permissions().mode()),
            Err(_) => String::new(),
        },
    }
}

fn variable(environment: &Environment, name: &str) -> Digest {
    digest(processes::variable(environment, name))
}

/// A script, or the settings of a plugin. Which one Ansible takes it for is not reported.
fn is_dynamic(file: &Path) -> bool {
    let text = fs::read(file).unwrap_or_default();
    let executable = file.metadata().is_ok_and(|status| status.permissions().mode() & 0o111 != 0);
    let names_plugin =
        Regex::new(r#"(?m-u)(^(\xEF\xBB\xBF)?|[{,])\s*["']?plugin["']?\s*:"#).expect("valid");
    let is_variables = file
        .components()
        .any(|part| ["group_vars", "host_vars"].contains(&&*part.as_os_str().to_string_lossy()));
    let is_program = executable && (text.starts_with(b"#!") || text.contains(&0));
    !is_variables
        && (is_program || names_plugin.is_match(&text) || text.starts_with(b"$ANSIBLE_VAULT"))
}
