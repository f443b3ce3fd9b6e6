//! Everything on the controller that a check's verdict depends on, as digests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use regex::bytes::Regex;
use serde_json::json;

use crate::ansible::installation::describe;
use crate::ansible::processes::{self, Environment};
use crate::ansible::{galaxy, paths, plugins};
use crate::engine::job::{Job, Runner};
use crate::engine::sources::{content, files_under, list, matches, modified};
use crate::model::digest::digest;
use crate::model::event::Use;
use crate::model::failure::Report;
use crate::model::fast::Inputs;
use crate::model::fast::mentions::{Mentions, Reader};
use crate::model::problem::Problem;
use crate::model::sources::is_litter;

/// The parsers that read a file and nothing else. `auto` and `script` are judged by the file.
const PLAIN_INVENTORY_PLUGINS: [&str; 6] = ["host_list", "script", "auto", "yaml", "ini", "toml"];

/// The inputs that are known before any run, by the words that the log uses for them.
pub fn key(job: &Job) -> Result<BTreeMap<String, String>, Problem> {
    let (spec, paths, command) = (&job.spec, &job.paths, job.command()?);
    let (policy, ssh, environment) = (&spec.policy, &spec.credentials.ssh, &command.environment);
    let files = |paths: Vec<PathBuf>| {
        digest(paths.iter().map(|path| format!("{path:?} {:?}", content(path))))
    };

    let own = processes::variable(environment, "ANSIBLE_CONFIG")
        .map(|path| paths::absolute(&paths.working, &path));
    let usual = ["ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg"];
    let usual = usual.map(|path| paths::absolute(&paths.working, path));
    let configs = own.into_iter().flat_map(|path| [path.join("ansible.cfg"), path]).chain(usual);

    let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let relevant = |name: &String| {
        ["ANSIBLE_", "_ANSIBLE_", "PYTHON"].iter().any(|it| name.starts_with(it)) || name == "HOME"
    };
    let variables: BTreeMap<_, _> = inherited
        .filter(relevant)
        .map(|name| (variable(environment, &name), name))
        .map(|(value, name)| (name, value))
        .collect();

    let requirements =
        spec.run.requirements_file.iter().filter_map(|path| fs::read(paths.resolve(path)).ok());
    let password_files =
        spec.credentials.vault_password_files.iter().map(|path| paths.resolve(path));
    let login =
        (&ssh.user, &ssh.private_key_file, &ssh.proxy_jump, &ssh.extra_args, ssh.host_key_checking);
    let key = [
        (
            "the provider's release",
            digest([
                env!("CARGO_PKG_VERSION"),
                &digest(plugins::FILES.iter().map(|(_, source)| source)),
            ]),
        ),
        (
            "an argument",
            digest([
                json!(spec.run).to_string(),
                format!(
                    "{:?}",
                    (policy.diff, &policy.ignore_drift, &policy.watch, policy.verbosity)
                ),
            ]),
        ),
        (
            "a credential or secret",
            digest([
                format!("{login:?} {:?}", spec.credentials.secrets()),
                json!(spec.credentials.secret_vars).to_string(),
                format!("{:?}", spec.credentials.vault_passwords.keys()),
                files(password_files.collect()),
            ]),
        ),
        ("a host's address or identity", digest([json!(job.targets).to_string()])),
        (
            "the project's folder",
            digest(
                [&paths.terraform, &paths.working, &paths.resolve(&spec.run.playbook)]
                    .map(|path| path.as_os_str().as_encoded_bytes()),
            ),
        ),
        ("the Ansible installation", files(vec![command.program.clone()])),
        ("`ansible.cfg`", files(configs.collect())),
        ("an `ANSIBLE_` or `PYTHON` environment variable", digest([json!(variables).to_string()])),
        (
            "`requirements_file`",
            digest(requirements.map(|text| galaxy::key(&text, &paths.working))),
        ),
    ];
    Ok(key.map(|(what, digest)| (what.to_owned(), digest)).into())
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

/// What a run used, what its texts mention, and any reason seen here not to replay it.
///
/// The inputs are an error if one changed while the run was under way.
pub fn gather(
    runner: &Runner,
    report: &Report,
) -> (Result<Inputs, String>, Mentions, Option<String>) {
    let (job, trace, installation) = (runner.job, &report.trace, &runner.installation);
    let mut used: BTreeSet<(Use, PathBuf)> =
        trace.files.iter().map(|file| (file.how, file.path.clone().into())).collect();
    used.retain(|(how, _)| !matches!(how, Use::Write | Use::Role));

    // Ansible looks at these before our hooks are in place.
    let inventories = runner.inventories();
    let inventory_files: Vec<_> =
        inventories.iter().flat_map(|path| files_under(path, |it| !is_litter(it))).collect();
    let variable_files = job.spec.run.vars_files.iter().map(|path| job.paths.resolve(path));
    let early = inventory_files
        .iter()
        .cloned()
        .chain(variable_files)
        .chain(runner.config_file().map(Into::into));
    used.extend(early.map(|path| (Use::Read, path)));
    let folders = inventory_files
        .iter()
        .filter_map(|file| file.parent())
        .filter(|folder| inventories.iter().any(|it| folder.starts_with(it)));
    used.extend(
        folders.map(PathBuf::from).chain(installation.search_paths()).map(|path| (Use::List, path)),
    );

    let (mut reader, mut changed) = (Reader::new(&trace.tape), None);
    let mut inputs = Inputs::default();
    let own_code = trace
        .tape
        .recorded
        .iter()
        .flat_map(|recorded| &recorded.files)
        .map(|path| (Use::Read, path.into()));
    let own_code: BTreeSet<(Use, PathBuf)> = own_code.collect();
    for entry @ (how, path) in used.union(&own_code) {
        let now = state(*how, path);
        let is_code = own_code.contains(entry)
            || path.extension().is_some_and(|it| it == "py")
                && path.to_string_lossy().contains("plugins/");
        if *how == Use::Read && !is_code && path.is_file() {
            reader.read(&format!("`{}`", path.display()), &fs::read(path).unwrap_or_default());
        }
        let written = |path: &Path| {
            modified(path).is_some_and(|at| at >= report.started && at.elapsed().is_ok())
        };
        let moved = match how {
            Use::Read => written(path),
            Use::List => list(path).iter().any(|it| !is_litter(it) && written(it)),
            Use::Glob => matches(path).iter().any(|it| !is_litter(it) && written(it)),
            Use::Missing => path.exists(),
            _ => path.symlink_metadata().is_err(),
        };
        let made_by_the_run = || {
            trace.files.iter().any(|file| file.how == Use::Write && Path::new(&file.path) == path)
        };
        if moved
            && !(*how == Use::Missing
                && (path.is_dir() && list(path).is_empty() || made_by_the_run()))
        {
            changed = Some(format!("`{}` changed during the check", path.display()));
        }
        inputs.files.insert((*how, path.to_string_lossy().into_owned(), now));
    }

    let config = runner.config_file().and_then(|file| fs::read(file).ok()).unwrap_or_default();
    let expanded = Regex::new(r"\$\{?(\w+)").expect("valid");
    let in_config = expanded
        .captures_iter(&config)
        .map(|found| String::from_utf8_lossy(&found[1]).into_owned());
    for name in trace.tape.variables.iter().cloned().chain(in_config) {
        inputs.variables.insert(name.clone(), variable(&installation.playbook.environment, &name));
    }
    let ran = trace.tape.recorded.as_ref().map(|recorded| Path::new(&recorded.program));
    let is_direct = ran.and_then(|ran| ran.canonicalize().ok())
        == installation.playbook.program.canonicalize().ok();
    inputs.wrapped = ran.filter(|_| !is_direct).and_then(Path::parent).map(Into::into);

    let parsers = installation.list("INVENTORY_ENABLED");
    let odd_parser = parsers.iter().find(|name| {
        !PLAIN_INVENTORY_PLUGINS.contains(&name.trim_start_matches("ansible.builtin."))
    });
    let hazard = match inventory_files.iter().find(|file| is_dynamic(file)) {
        Some(file) => Some(format!("the inventory `{}` is dynamic", file.display())),
        None => odd_parser
            .filter(|_| !inventories.is_empty())
            .map(|name| format!("the inventory plugin `{name}` is enabled")),
    };
    (changed.map_or(Ok(inputs), Err), reader.found, hazard)
}

/// What using `path` in this way gives now.
fn state(how: Use, path: &Path) -> String {
    let names = |paths: Vec<PathBuf>| {
        digest(
            paths
                .iter()
                .filter(|path| !is_litter(path))
                .map(|path| path.as_os_str().as_encoded_bytes()),
        )
    };
    match how {
        Use::Read => content(path).unwrap_or_default(),
        Use::List => names(list(path)),
        Use::Glob => names(matches(path)),
        // `mode: preserve` copies a file's permissions.
        _ => match path.metadata() {
            Ok(status) if status.is_dir() => "folder".to_owned(),
            Ok(status) => format!("{:o}", status.permissions().mode()),
            Err(_) => String::new(),
        },
    }
}

fn variable(environment: &Environment, name: &str) -> String {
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
