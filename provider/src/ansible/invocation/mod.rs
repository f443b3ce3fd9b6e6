//! One run of `ansible-playbook` as a plain value: its files, arguments and environment.
//!
//! Making an invocation touches nothing, and its paths are symbolic. See [`locations`].

pub mod access;
mod arguments;
mod environment;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value as Json, json};
use tokio_util::sync::CancellationToken;

use self::access::SshAccess;
use super::executor::Project;
use super::paths::{Playbook, PlaybookSource};
use super::plugins;
use super::progress::Narrator;
use super::toolchain::{Launch, Toolchain};
use crate::model::config::{Config, RELEASES};
use crate::model::hosts::ssh::escape_config_path;
use crate::model::hosts::{Pins, Scope, Targets};
use crate::model::inputs::ProjectFiles;
use crate::model::inputs::edits::VARIABLE_FOLDERS;
use crate::model::replay::Replayed;
use crate::model::run::locations::private;
use crate::model::run::{
    CompiledCode, Locations, RunKind, Settings, SshSettings, WorkerSettings, locations,
};
use crate::model::state::PrivateState;

/// The file in the private folder that events are appended to.
pub const EVENTS: &str = "events";

/// Ansible is told to start at this task, which no playbook has, and the plugins take that back.
/// So no task runs unless they have loaded, whatever kept them from it.
const INTERLOCK_TASK: &str = "(none until the Terraform provider has loaded its plugins)";

/// Locks run out by themselves, so their release is not worth a long wait.
const RELEASE_TIME_LIMIT: Duration = Duration::from_secs(15);

/// One run that the engine asks for. Its invocation is made from these values.
#[derive(Clone)]
pub struct RunRequest<'a> {
    pub kind: &'a RunKind,
    /// The credentials here include those of the provider block.
    pub config: &'a Config,
    pub files: &'a ProjectFiles,
    pub toolchain: &'a Toolchain,
    pub playbook: &'a Playbook,
    /// The symbolic path of the folder that `requirements_file` is installed into.
    pub requirements: Option<&'a OsStr>,
    pub targets: &'a Targets,
    pub scope: &'a Scope,
    pub private: &'a PrivateState,
    /// The keys to trust. An earlier run may have added to those of `private`.
    pub pins: &'a Pins,
    pub forks: u32,
    pub open_sockets: Option<&'a Path>,
    /// The replay that has just left these hosts to Ansible.
    pub replayed: Option<&'a Replayed>,
    /// The worker that carries the run out, and its share of the hosts if others have one too.
    pub worker: Option<&'a str>,
    pub share: Option<&'a WorkerSettings>,
    pub compiled_code: Option<CompiledCode>,
    /// Without a narrator, the run's progress goes to the terminal and the log.
    pub narrator: Option<&'a Narrator>,
    pub stop: &'a CancellationToken,
}

/// An invocation has no `Debug`, since it holds every secret.
pub struct Invocation {
    pub kind: RunKind,
    pub launch: Launch,
    /// Values reach Ansible in files. The command line holds only paths, tags and numbers.
    pub arguments: Vec<OsString>,
    /// The variables that come on top of those of the launch.
    pub environment: BTreeMap<String, OsString>,
    /// The files to write before the start, by symbolic path. Those of `access` are among them.
    pub files: BTreeMap<String, Content>,
    pub access: SshAccess,
    /// A folder with the SSH masters of the replay before this run, which trusted the same keys.
    pub open_sockets: Option<PathBuf>,
    /// The result of [`local_paths`], which only an executor on another machine needs.
    pub local_paths: Vec<PathBuf>,
    pub project: Project,
    pub search_paths: Vec<OsString>,
    /// An identifier that all the runs of a resource share, and that tells nothing about it.
    pub resource: String,
    /// How long the run may take to reach and lock its hosts, if it waits for that first.
    pub start_limit: Option<Duration>,
    /// How long the playbook may take.
    pub time_limit: Duration,
}

/// The content of a file, which says how the markers in it are filled in.
#[derive(Clone)]
pub enum Content {
    /// The text is written as it is, even where it looks like a marker.
    Exact(SecretString),
    Json(Json),
    SshConfig(String),
}

impl Invocation {
    pub fn new(request: &RunRequest) -> Invocation {
        let RunRequest { kind, toolchain, files: project, .. } = *request;
        let access = SshAccess::new(request.config, request.files, request.targets, request.pins);
        let command_line = arguments::command_line(request, &access);
        let startup_variables = environment::for_startup(request);
        let settings = settings(request, &access, startup_variables.keys());

        let mut files = access.files.clone();
        files.extend(command_line.files);
        files
            .extend(plugins::files().map(|(name, source)| (private(name), Content::exact(source))));
        if let RunKind::Vault { file, text } = kind {
            files.insert(file.clone(), Content::exact(&**text));
        }
        files.insert(private(EVENTS), Content::exact(""));
        files.insert(private("settings.json"), Content::Json(json!(settings)));

        let mut environment = environment::for_run(request);
        environment.extend(startup_variables);
        let timeouts = request.config.policy.timeouts;
        let time_limit = match kind {
            _ if kind.changes_hosts() => timeouts.apply,
            _ if kind.is_release() => RELEASE_TIME_LIMIT,
            _ => timeouts.check,
        };
        let waits_first = kind.is_apply() || kind.new_lock().is_some();
        let inventories = toolchain.inventories(&request.config.run, project);
        let mut local_paths = local_paths(project, &request.playbook.path, &inventories);
        local_paths.extend(toolchain.shared_paths.iter().cloned());
        let search_paths = toolchain.search_paths();
        Invocation {
            kind: kind.clone(),
            launch: toolchain.launch.clone(),
            arguments: command_line.arguments,
            environment,
            files,
            access,
            open_sockets: request.open_sockets.map(Into::into),
            local_paths,
            project: Project {
                files: ProjectFiles { playbook: request.playbook.path.clone(), ..project.clone() },
                arguments: request.config.run.clone(),
                earlier_inputs: request.private.applied.inputs.dependencies.clone(),
            },
            search_paths: search_paths.iter().map(|path| toolchain.symbolic(path)).collect(),
            resource: request.private.salt().into(),
            start_limit: waits_first.then_some(timeouts.connect + timeouts.lock + time_limit),
            time_limit,
        }
    }
}

impl Content {
    pub fn exact(text: impl Into<SecretString>) -> Content {
        Content::Exact(text.into())
    }

    pub fn render(&self, locations: &Locations) -> String {
        match self {
            Content::Exact(text) => text.expose_secret().to_owned(),
            Content::Json(value) => locations.fill_json(value).to_string(),
            Content::SshConfig(text) => locations.escaped(escape_config_path).fill_text(text),
        }
    }
}

/// Returns the files and folders on the provider's machine that a run needs, by its arguments.
pub fn local_paths(
    project: &ProjectFiles,
    playbook: &Path,
    inventories: &[PathBuf],
) -> Vec<PathBuf> {
    let beside =
        inventories.iter().flat_map(|path| VARIABLE_FOLDERS.map(|name| path.with_file_name(name)));
    let lists = [
        inventories,
        &project.vars_files,
        &project.vars_directories,
        &project.source_paths,
        &project.vault_password_files,
        project.requirements_file.as_slice(),
        project.private_key_file.as_slice(),
        project.proxy_private_key_file.as_slice(),
    ];
    playbook.parent().map(Into::into).into_iter().chain(lists.concat()).chain(beside).collect()
}

fn settings<'a>(
    request: &RunRequest,
    access: &SshAccess,
    startup_variables: impl Iterator<Item = &'a String>,
) -> Settings {
    let value_before =
        |name: &String| (name.clone(), request.toolchain.variables.get(name).cloned());
    let is_inline = matches!(request.playbook.source, PlaybookSource::Inline(_));
    Settings {
        run: request.kind.clone(),
        events: private(EVENTS),
        folders: locations::PARENTS.map(Into::into).into(),
        sockets: locations::SOCKETS.to_owned(),
        restore_environment: startup_variables.map(value_before).collect(),
        show_content: request.config.policy.diff,
        ssh: SshSettings {
            options: access.options.clone(),
            sockets: locations::SOCKETS.to_owned(),
            password_environment: access.environment.clone(),
        },
        interlock_task: INTERLOCK_TASK.to_owned(),
        tested_releases: RELEASES.map(Into::into).into(),
        start_at_task: request.config.run.start_at_task.clone(),
        inline_playbook: is_inline.then(|| local_text(&request.playbook.path)),
        scope: request.scope.clone(),
        vars_directories: request.files.vars_directories.iter().map(local_text).collect(),
        worker: request.share.cloned(),
        compiled_code: request.compiled_code.clone(),
        answers: request.replayed.map(|it| it.answers_at(request.worker)).unwrap_or_default(),
    }
}

/// Returns the symbolic form of a path on the provider's machine, as text for the settings.
pub fn local_text(path: impl AsRef<Path>) -> String {
    locations::local(path.as_ref()).to_string_lossy().into_owned()
}
