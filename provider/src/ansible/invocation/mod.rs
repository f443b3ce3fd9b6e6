//! One run of `ansible-playbook` as a plain value: its files, arguments and environment.
//!
//! Making a plan touches nothing, and its paths are symbolic. See [`crate::model::run::locations`].

pub mod access;
mod arguments;
mod debts;
mod environment;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value as Json, json};

use self::access::AccessPlan;
use super::executor::Project;
use super::paths::{Playbook, PlaybookSource};
use super::plugins;
use super::toolchain::{Launch, Toolchain};
use crate::model::config::Config;
use crate::model::drift::attribution;
use crate::model::hosts::pins::Pins;
use crate::model::hosts::scope::Scope;
use crate::model::hosts::ssh::escape_config_path;
use crate::model::hosts::targets::Targets;
use crate::model::inputs::edits::VARIABLE_FOLDERS;
use crate::model::inputs::layout::ProjectFiles;
use crate::model::lifecycle::selection;
use crate::model::replay::origin::Origin;
use crate::model::run::locations::{self, Locations, private};
use crate::model::run::settings::{
    LeftOutSettings, LockSettings, ReachSettings, Settings, SshSettings, WatchSettings,
    WorkerSettings,
};
use crate::model::state::private::PrivateState;

/// The file in the private folder that events are appended to.
pub const EVENTS: &str = "events";

const VAULT: &str = "vault";

/// Ansible is told to start at this task, which no playbook has, and the plugins take that back.
/// So no task runs unless they have loaded, whatever kept them from it.
const INTERLOCK_TASK: &str = "(none until the Terraform provider has loaded its plugins)";

/// Locks run out by themselves, so their release is not worth a long wait.
const RELEASE_TIME_LIMIT: Duration = Duration::from_secs(15);

/// A host that was there before is either up or down. Only a new one is worth a long wait.
const KNOWN_HOST_WAIT: Duration = Duration::from_secs(15);

/// All that a plan is made from.
#[derive(Clone)]
pub struct RunRequest<'a> {
    pub purpose: Purpose,
    /// Its credentials include those of the provider block.
    pub config: &'a Config,
    pub files: &'a ProjectFiles,
    pub toolchain: &'a Toolchain,
    pub playbook: &'a Playbook,
    /// The symbolic path of the folder that `requirements_file` is installed into.
    pub requirements: Option<&'a OsStr>,
    pub targets: &'a Targets,
    pub scope: &'a Scope,
    /// See [`Settings::applied`].
    pub applied: &'a Scope,
    pub private: &'a PrivateState,
    /// The keys to trust. An earlier run may have added to those of `private`.
    pub pins: &'a Pins,
    pub forks: u32,
    /// Whether the hosts that an apply leaves out take part in it, in check mode.
    pub has_bystanders: bool,
    pub lock: Option<LockSettings>,
    /// If this is set, the run's calls are reported, so that they can be replayed.
    pub recorded_at: Option<&'a Origin>,
    pub open_sockets: Option<&'a Path>,
    /// The worker that it is for, and its share if others have one too.
    pub worker: Option<&'a str>,
    pub share: Option<&'a WorkerSettings>,
    /// The text that `ansible_vault` is to open.
    pub vault: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Apply,
    Check,
    /// What is watched or tracked is listed, and none of the playbook runs.
    ListWatchedPaths,
    /// The hosts are asked who changed what their findings are about.
    Attribute,
    /// The locks that an earlier run has kept are released, and none of the playbook runs.
    ReleaseLocks,
    /// The locks are claimed and kept, so that all workers have theirs before any starts.
    ClaimLocks,
    /// The playbook is only read, to split it among workers.
    Survey,
    /// The vault is opened, and no host is contacted.
    OpenVault,
}

/// It has no `Debug`, since it holds every secret.
pub struct Invocation {
    pub purpose: Purpose,
    pub launch: Launch,
    /// Values reach Ansible in files. The command line holds only paths, tags and numbers.
    pub arguments: Vec<OsString>,
    /// These variables come on top of those of the launch.
    pub environment: BTreeMap<String, OsString>,
    /// The files to write before the start, by symbolic path. Those of `access` are among them.
    pub files: BTreeMap<String, Content>,
    pub access: AccessPlan,
    /// A folder with the SSH masters of the replay before this run, which trusted the same keys.
    pub open_sockets: Option<PathBuf>,
    /// These matter only where Ansible does not run on the provider's machine. See [`local_paths`].
    pub local_paths: Vec<PathBuf>,
    pub project: Project,
    pub requirements_file: Option<PathBuf>,
    pub search_paths: Vec<OsString>,
    /// It is the same for all the runs of a resource, and tells nothing of it.
    pub resource: String,
    /// How long the run may take to reach and lock its hosts, if it waits for that first.
    pub start_limit: Option<Duration>,
    /// How long the playbook may take.
    pub time_limit: Duration,
}

/// The content of a file, which says how the markers in it are filled in.
#[derive(Clone)]
pub enum Content {
    /// It has no markers, whatever it holds.
    Exact(SecretString),
    Json(Json),
    SshConfig(String),
}

impl Purpose {
    /// The field of `timeouts` that applies.
    pub fn timeout_name(self) -> &'static str {
        if self == Purpose::Apply { "apply" } else { "check" }
    }
}

impl Invocation {
    pub fn new(request: &RunRequest) -> Invocation {
        let policy = &request.config.policy;
        let claims_locks = request.lock.as_ref().is_some_and(|lock| !lock.resumes);
        let waits_first = request.purpose == Purpose::Apply || claims_locks;
        let access = AccessPlan::new(request.config, request.files, request.targets, request.pins);
        let command_line = arguments::command_line(request, &access);
        let startup_variables = environment::for_startup(request);
        let settings = settings(request, &access, startup_variables.keys());

        let mut files = access.files.clone();
        files.extend(command_line.files);
        files
            .extend(plugins::files().map(|(name, source)| (private(name), Content::exact(source))));
        files.extend(request.vault.map(|text| (private(VAULT), Content::exact(text))));
        files.insert(private(EVENTS), Content::exact(""));
        files.insert(private("settings.json"), Content::Json(json!(settings)));

        let mut environment = environment::for_run(request);
        environment.extend(startup_variables);
        let timeouts = policy.timeouts;
        let time_limit = match request.purpose {
            Purpose::Apply => timeouts.apply,
            Purpose::ReleaseLocks => RELEASE_TIME_LIMIT,
            _ => timeouts.check,
        };
        let RunRequest { toolchain, files: project, .. } = request;
        let inventories = toolchain.inventories(&request.config.run, project);
        let mut local_paths = local_paths(project, &request.playbook.path, &inventories);
        local_paths.extend(toolchain.shared_paths.iter().cloned());
        Invocation {
            purpose: request.purpose,
            launch: request.toolchain.launch.clone(),
            arguments: command_line.arguments,
            environment,
            files,
            access,
            open_sockets: request.open_sockets.map(Into::into),
            local_paths,
            project: Project {
                files: ProjectFiles {
                    playbook: request.playbook.path.clone(),
                    ..request.files.clone()
                },
                arguments: request.config.run.clone(),
                earlier_inputs: request.private.applied.inputs.dependencies.clone(),
            },
            requirements_file: project.requirements_file.clone(),
            search_paths: toolchain
                .search_paths()
                .iter()
                .map(|it| toolchain.symbolic(it))
                .collect(),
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

/// The files and folders on the provider's machine that a run needs, as far as its arguments tell.
pub fn local_paths(
    project: &ProjectFiles,
    playbook: &Path,
    inventories: &[PathBuf],
) -> Vec<PathBuf> {
    let beside =
        inventories.iter().flat_map(|it| VARIABLE_FOLDERS.map(|name| it.with_file_name(name)));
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
    access: &AccessPlan,
    startup_variables: impl Iterator<Item = &'a String>,
) -> Settings {
    let policy = &request.config.policy;
    let value_before =
        |name: &String| (name.clone(), request.toolchain.variables.get(name).cloned());
    let as_text = |path: &PathBuf| locations::local(path).to_string_lossy().into_owned();
    let movable = request.recorded_at.into_iter().flat_map(Origin::movable_folders);
    let looks_at_hosts = matches!(request.purpose, Purpose::Check | Purpose::ListWatchedPaths);
    let rules_in_force = policy.ignore_drift.iter().filter(|rule| !rule.has_ended);
    let mut settings = Settings {
        events: private(EVENTS),
        folders: locations::PARENTS.map(Into::into).into(),
        sockets: locations::SOCKETS.to_owned(),
        restore_environment: startup_variables.map(value_before).collect(),
        show_content: policy.diff,
        ssh: SshSettings {
            options: access.options.clone(),
            sockets: locations::SOCKETS.to_owned(),
            password_environment: access.environment.clone(),
        },
        interlock_task: INTERLOCK_TASK.to_owned(),
        start_at_task: request.config.run.start_at_task.clone(),
        inline_playbook: matches!(request.playbook.source, PlaybookSource::Inline(_))
            .then(|| as_text(&request.playbook.path)),
        vault: request.vault.map(|_| private(VAULT)),
        scope: request.scope.into(),
        applied: request.applied.into(),
        ignore_rules: rules_in_force.map(Into::into).collect(),
        debts: debts::settings(request),
        left_out: None,
        vars_directories: request.files.vars_directories.iter().map(as_text).collect(),
        lock: request.lock.clone(),
        reach: None,
        watch: None,
        track: Vec::new(),
        questions: BTreeMap::new(),
        become_hosts: Default::default(),
        prologue_only: !matches!(request.purpose, Purpose::Apply | Purpose::Check),
        runners: policy.fast_check.0 && looks_at_hosts,
        record: request.recorded_at.is_some(),
        movable_folders: movable.map(|(place, path)| (place, as_text(&path.into()))).collect(),
        probes: policy.probes.clone(),
        surveys: request.purpose == Purpose::Survey,
        worker: request.share.cloned(),
    };
    if request.purpose == Purpose::Apply {
        settings.left_out = Some(LeftOutSettings {
            take_part: request.has_bystanders,
            down: selection::down(request.targets, request.private),
            held: request.private.held(policy),
            values: request.private.applied.needs.sources.clone(),
            has_run_once: request.private.applied.needs.has_run_once,
        });
        let wait = policy.timeouts.connect;
        settings.reach = Some(ReachSettings {
            known_hosts: request.private.known_hosts(request.targets),
            known_seconds: wait.min(KNOWN_HOST_WAIT).as_secs(),
            new_seconds: wait.as_secs(),
        });
    } else if request.lock.is_some() {
        // The run needs a route to each host, and the run before it has done the waiting.
        settings.reach = Some(ReachSettings::default());
    }
    let has_accepted = !request.private.applied.hosts.is_empty();
    if looks_at_hosts
        || (request.purpose == Purpose::Apply && policy.keeps_unmanaged() && has_accepted)
    {
        let watch = WatchSettings { paths: policy.watch.clone(), salt: request.private.salt() };
        settings.watch = Some(watch).filter(|it| !it.paths.is_empty());
        settings.track = policy.kinds().into_iter().map(Into::into).collect();
    }
    if request.purpose == Purpose::Attribute {
        settings.questions = attribution::questions(&request.private.observed.check, policy);
    }
    if !policy.roots().is_empty() || policy.attribution {
        settings.become_hosts = request.private.escalating_hosts();
    }
    settings
}
