//! What the plugins inside Ansible are told. They get it once, as `settings.json`.
//!
//! Every path here is symbolic until an executor writes the file. See [`super::locations`].

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::debts::DebtsByHost;
use super::locations::Place;
use super::sources::Sources;
use crate::model::config::IgnoreRule;
use crate::model::hosts::scope::Scope;
use crate::model::hosts::ssh::Options;
use crate::model::support::names::{Digest, HostName};

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Settings {
    /// The file that events are appended to.
    pub events: String,
    /// Nothing under these folders is an input of the run.
    pub folders: Vec<String>,
    /// A private folder whose path is short enough for sockets.
    pub sockets: String,
    /// The values to give back to the variables that loaded the plugins. `None` unsets one.
    pub restore_environment: BTreeMap<String, Option<String>>,
    /// Whether loop items and file contents may be shown.
    pub show_content: bool,
    pub ssh: SshSettings,
    /// Ansible is told to start at this task, which no playbook has. The plugins take that back.
    pub interlock_task: String,
    /// The user's own task to start at.
    pub start_at_task: Option<String>,
    /// The path that a playbook which is given as text passes for.
    pub inline_playbook: Option<String>,
    /// The file with the text that `ansible_vault` is to open.
    pub vault: Option<String>,
    pub scope: ScopeSettings,
    /// Only a run that changes the hosts has these.
    pub left_out: Option<LeftOutSettings>,
    /// The hosts that have had this playbook with these arguments, and are not held. A check writes
    /// on no other host, and an apply overwrites on all others what `ignore_rules` match.
    pub applied: ScopeSettings,
    /// The rules of `ignore_drift` that are in force.
    pub ignore_rules: Vec<IgnoreRuleSettings>,
    /// It is `None` in a run that neither pays nor looks for owed handlers.
    pub debts: Option<DebtSettings>,
    pub vars_directories: Vec<String>,
    pub lock: Option<LockSettings>,
    pub reach: Option<ReachSettings>,
    pub watch: Option<WatchSettings>,
    /// The kinds to list.
    pub track: Vec<String>,
    /// By host, the subjects whose change is to be attributed.
    pub questions: BTreeMap<HostName, BTreeSet<String>>,
    /// The hosts on which all of that is done as root.
    pub become_hosts: BTreeSet<HostName>,
    /// None of the user's plays runs.
    pub prologue_only: bool,
    /// The check's module calls go to a Python that stays on each host.
    pub runners: bool,
    /// The check's calls are reported, so that they can be replayed.
    pub record: bool,
    /// The folders that can be elsewhere when the recording is replayed.
    pub movable_folders: BTreeMap<Place, String>,
    /// Globs on the names of the tasks that really run in this check.
    pub probes: Vec<String>,
    /// The playbook is read for what cannot be split among workers.
    pub surveys: bool,
    /// Only a run that is split among workers has these.
    pub worker: Option<WorkerSettings>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WorkerSettings {
    /// The other workers' hosts, whether or not they are in the run's scope.
    pub elsewhere: BTreeSet<HostName>,
    /// The rest of the inventory, as the survey found it.
    pub here: BTreeSet<HostName>,
    /// The hosts whose `worker` names another.
    pub pinned_elsewhere: BTreeSet<HostName>,
    /// These two are from the survey.
    pub set_by_tasks: Vec<String>,
    pub has_group_by: bool,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SshSettings {
    #[serde(flatten)]
    pub options: Options,
    pub sockets: String,
    /// These variables make `ssh` ask the provider for `ssh.password`.
    pub password_environment: BTreeMap<String, String>,
}

/// The hosts that the run may touch, within the user's `limit`. These are names, not patterns.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ScopeSettings {
    /// If this is set, every other host is left out.
    pub only: Option<BTreeSet<HostName>>,
    pub excluded: BTreeSet<HostName>,
}

impl From<&Scope> for ScopeSettings {
    fn from(scope: &Scope) -> ScopeSettings {
        ScopeSettings { only: scope.only.clone(), excluded: scope.except.clone() }
    }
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

/// What an apply does about the hosts outside its scope.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LeftOutSettings {
    /// They are bystanders, apart from those that are `down`.
    pub take_part: bool,
    pub down: BTreeSet<HostName>,
    /// No change may be delegated to these.
    pub held: BTreeSet<HostName>,
    pub values: Sources,
    /// Whether the playbook is known to have `run_once`.
    pub has_run_once: bool,
}

/// The run locks each host before a play starts on it.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LockSettings {
    /// All the runs of one apply have the same token.
    pub token: String,
    /// What a contender is told.
    pub holder: String,
    /// How long to wait for another holder.
    pub patience_milliseconds: u64,
    /// Whether the run before this one has left its locks to it.
    pub resumes: bool,
    /// Whether another run follows this one, unless it fails.
    pub keeps_on_success: bool,
    /// Whether one follows even then, as after a check that drift has failed.
    pub keeps_on_failure: bool,
    /// If it is set, the run's other hosts are only read, and get no lock.
    pub only_hosts: Option<BTreeSet<HostName>>,
}

/// How long to wait for each host before the first play.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ReachSettings {
    pub known_hosts: BTreeSet<HostName>,
    pub known_seconds: u64,
    pub new_seconds: u64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WatchSettings {
    pub paths: Vec<String>,
    /// It goes into each file's digest, so that state does not give away a guessable file.
    pub salt: Digest,
}
