//! The settings that the plugins inside Ansible read once, from `settings.json`.
//!
//! Every path here is symbolic until an executor writes the file. See [`super::locations`].

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::debts::DebtsByHost;
use super::locations::Place;
use super::proposal::PatchSettings;
use super::sources::Sources;
use super::things::{HostLists, LedgerSettings, NoteSettings, OrphanSettings};
use crate::model::config::IgnoreRule;
use crate::model::hosts::{Options, Scope};
use crate::model::support::{Digest, HostName, Hosts};

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Settings {
    pub run: RunKind,
    /// The file that events are appended to.
    pub events: String,
    /// The provider's private folders. Nothing in them is a local input.
    pub folders: Vec<String>,
    /// A private folder whose path is short enough for sockets.
    pub sockets: String,
    /// The user's values of the variables that were set to load the plugins. `None` unsets one.
    pub restore_environment: BTreeMap<String, Option<String>>,
    /// Allows loop items and file contents to be shown.
    pub show_content: bool,
    pub ssh: SshSettings,
    /// Ansible is told to start at this task, which no playbook has. The plugins take that back.
    pub interlock_task: String,
    /// The releases of ansible-core that get runners and are recorded, such as `2.19`.
    pub tested_releases: Vec<String>,
    /// The user's own task to start at.
    pub start_at_task: Option<String>,
    /// The path that Ansible takes an inline playbook to have.
    pub inline_playbook: Option<String>,
    /// The hosts that the run may touch, within the user's `limit`.
    pub scope: Scope,
    pub vars_directories: Vec<String>,
    /// Only a run that is split among workers has these settings.
    pub worker: Option<WorkerSettings>,
    pub compiled_code: Option<CompiledCode>,
    pub answers: Answers,
}

/// By host, the answers of the replay before a check. The check need not ask for them again.
pub type Answers = BTreeMap<HostName, Vec<SessionAnswers>>;

/// The answers of the modules that one process of a replay has run.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SessionAnswers {
    /// The command line that started the process, and the folder that it was started in.
    pub line: Vec<String>,
    pub folder: String,
    /// The answers, in a form that only the provider's Python reads.
    pub packed: String,
}

/// The file in which Python keeps the plugins' bytecode between runs, and the key that signs it.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CompiledCode {
    pub file: String,
    pub key: String,
}

/// The job of one run, with the settings that only this job has.
///
/// Every kind but `Apply` is in check mode, which only the modules of a `Removal` leave. Only `Apply`
/// and `Check` run the user's plays.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RunKind {
    Apply {
        tasks: TaskSettings,
        left_out: LeftOutSettings,
        /// A host in the run's scope that has no entry gets the whole playbook.
        task_repairs: BTreeMap<HostName, TaskRepair>,
        written: WrittenFiles,
        reach: ReachSettings,
        listing: ListingSettings,
        runners: bool,
        lock: Option<LockSettings>,
    },
    /// Only the checks before and after an apply have a `lock`.
    Check {
        /// No host is contacted unless it is local or its key is already trusted.
        only_trusted_hosts: bool,
        /// Only a refresh under `diff = true` works on a patch.
        patches: Option<PatchSettings>,
        tasks: TaskSettings,
        listing: ListingSettings,
        fast: FastSettings,
        lock: Option<LockSettings>,
    },
    /// Lists what is watched or tracked, or inspects orphans.
    Listing { listing: ListingSettings, fast: FastSettings },
    /// Removes the orphans in `listing`, once it has the locks and has listed the rest.
    Removal { listing: ListingSettings, lock: Option<LockSettings> },
    /// Asks each host who changed the subjects in its `questions`, as root on the `become_hosts`.
    Attribution { questions: BTreeMap<HostName, BTreeSet<String>>, become_hosts: Hosts },
    /// Releases the locks that an earlier run has kept, if `lock.resumes`. Otherwise it claims
    /// them, so that all workers have theirs before any starts.
    Locks { lock: LockSettings },
    /// Reads the playbook for its outline, and for what cannot be split among workers.
    Survey,
    /// Opens the vault of `ansible_vault`, and contacts no host. The `text` is written to `file`.
    Vault {
        file: String,
        #[serde(skip)]
        text: String,
    },
}

impl RunKind {
    pub fn is_apply(&self) -> bool {
        matches!(self, RunKind::Apply { .. })
    }

    pub fn changes_hosts(&self) -> bool {
        matches!(self, RunKind::Apply { .. } | RunKind::Removal { .. })
    }

    /// Returns the name of the field of `timeouts` that limits the run.
    pub fn timeout_name(&self) -> &'static str {
        if self.changes_hosts() { "apply" } else { "check" }
    }

    /// Returns the lock settings of a run that claims locks, and does not take over earlier ones.
    pub fn new_lock(&self) -> Option<&LockSettings> {
        let lock = match self {
            RunKind::Apply { lock, .. }
            | RunKind::Check { lock, .. }
            | RunKind::Removal { lock, .. } => lock.as_ref(),
            RunKind::Locks { lock } => Some(lock),
            _ => None,
        };
        lock.filter(|lock| !lock.resumes)
    }

    /// Returns the text that a check of a patch reads in place of the file at the symbolic `path`.
    pub fn patched_text(&self, path: &str) -> Option<&str> {
        let RunKind::Check { patches: Some(patches), .. } = self else { return None };
        patches.files.iter().find(|file| file.path == path).map(|file| file.text.as_str())
    }

    pub fn is_release(&self) -> bool {
        matches!(self, RunKind::Locks { lock } if lock.resumes)
    }
}

/// The settings that decide how the user's tasks and handlers run.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TaskSettings {
    /// The hosts that have had this playbook with these arguments, and are not held. A check writes
    /// on no other host, and an apply overwrites on all others what `ignore_rules` match.
    pub applied: Scope,
    /// The rules of `ignore_drift` that are in force.
    pub ignore_rules: Vec<IgnoreRuleSettings>,
    pub holds: HoldSettings,
    /// Globs on the names of the tasks that really run in check mode.
    pub probes: Vec<String>,
    /// A query has no debts, since it is never applied.
    pub debts: Option<DebtSettings>,
    /// Only a resource's own playbook has a ledger.
    pub ledger: Option<LedgerSettings>,
}

/// The tasks that an apply passes over, and that a check does not really run.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HoldSettings {
    pub hosts: BTreeMap<HostName, HeldTasks>,
    /// No glob holds a task with one of these modules.
    pub harmless_modules: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HeldTasks {
    pub globs: Vec<String>,
    /// The labels of further tasks, such as those that need the result of a held one.
    pub labels: BTreeSet<String>,
}

/// A key for each file as an apply has written it: the keyed digest of its name, and then that of
/// its content. An apply saves no copy of such a file.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WrittenFiles {
    /// The keys that each of the `hosts` has, besides its own.
    pub common: BTreeSet<String>,
    pub hosts: BTreeMap<HostName, BTreeSet<String>>,
}

/// The paths and the kinds that the prologue lists on each host.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ListingSettings {
    pub watch: Option<WatchSettings>,
    pub track: Vec<String>,
    /// The hosts that are listed as root.
    pub become_hosts: Hosts,
    pub orphans: Option<OrphanSettings>,
    pub notes: Option<NoteSettings>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FastSettings {
    /// Sends the module calls to a runner on each host.
    pub runners: bool,
    /// If this is set, the calls are reported so that they can be replayed. The map holds the
    /// folders that can be elsewhere at the replay.
    pub recording: Option<BTreeMap<Place, String>>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WorkerSettings {
    /// The other workers' hosts, whether or not they are in the run's scope.
    pub elsewhere: Hosts,
    /// The rest of the inventory, as the survey found it.
    pub here: Hosts,
    /// The hosts whose `worker` argument names another worker.
    pub assigned_elsewhere: Hosts,
    /// The variables that tasks set, as the survey found them.
    pub set_by_tasks: Vec<String>,
    pub has_group_by: bool,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SshSettings {
    #[serde(flatten)]
    pub options: Options,
    /// The folder for the sockets of SSH masters.
    pub sockets: String,
    /// The variables that make `ssh` ask the provider for `ssh.password`.
    pub password_environment: BTreeMap<String, String>,
}

/// Each field is a glob. `None` matches everything.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct IgnoreRuleSettings {
    pub host: Option<String>,
    pub task: Option<String>,
    pub path: Option<String>,
}

impl From<&IgnoreRule> for IgnoreRuleSettings {
    fn from(rule: &IgnoreRule) -> IgnoreRuleSettings {
        IgnoreRuleSettings {
            host: rule.host.clone(),
            task: rule.task.clone(),
            path: rule.path_glob(),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DebtSettings {
    /// A debt is this playbook's if it has one of these two digests. The first stands for the
    /// resource, and the second for the playbook's place and arguments.
    pub owners: Vec<Digest>,
    /// The digest of the name of the playbook's file.
    pub playbook: Digest,
    /// The debts that state has.
    pub owed: DebtsByHost,
}

/// The treatment of the hosts outside an apply's scope.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LeftOutSettings {
    /// Makes those hosts bystanders, apart from the ones that are `down`.
    pub take_part: bool,
    pub down: Hosts,
    /// No change may be delegated to a held host.
    pub held: Hosts,
    /// By host, the source of each variable that other hosts are known to read.
    pub values: Sources,
    /// An earlier run has met a task with `run_once`.
    pub has_run_once: bool,
}

/// The part of the playbook that a repair of tasks runs on one host. Each digest is the signature of
/// a task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TaskRepair {
    /// The tasks with findings. Before the first of these, tasks are only checked.
    pub drifted: BTreeSet<Digest>,
    /// Findings were cut, so the first drifted task is not known.
    pub starts_at_once: bool,
    /// The tasks that are tagged `always` run. They do not on a host that only supplies results.
    pub runs_tagged: bool,
    /// The routine tasks that run, even before the first drifted one.
    pub kept: BTreeSet<Digest>,
    pub left_out: BTreeSet<Digest>,
    /// The handlers that only the tasks in `left_out` would notify.
    #[serde(skip)]
    pub idle_handlers: BTreeSet<Digest>,
}

/// The run locks each host before a play starts on it.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LockSettings {
    /// All the runs of one apply have the same token.
    pub token: String,
    /// The description of this apply that is shown to another which wants the lock.
    pub holder: String,
    /// How long to wait for another holder.
    pub patience_milliseconds: u64,
    /// Takes over the locks that the run before this one has kept.
    pub resumes: bool,
    /// Keeps the locks for the next run, if this one succeeds.
    pub keeps_on_success: bool,
    /// Keeps the locks even if this run fails. The check before a repair sets this, because drift
    /// can fail a task.
    pub keeps_on_failure: bool,
    /// If this is set, the run's other hosts are only read, and get no lock.
    pub only_hosts: Option<Hosts>,
}

/// How long to wait for each host before the first play.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ReachSettings {
    pub known_hosts: Hosts,
    pub known_seconds: u64,
    pub new_seconds: u64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WatchSettings {
    pub paths: Vec<String>,
    /// The salt goes into each file's digest, so that state does not give away a guessable file.
    pub salt: Digest,
    /// The paths behind `track = ["files"]`, if that is set.
    pub files: Option<HostLists>,
}
