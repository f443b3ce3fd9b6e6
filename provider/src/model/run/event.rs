//! What the plugins inside Ansible report, one JSON object to a line.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::model::replay::call_log::{CallEvent, Hazard, Recorded};
use crate::model::support::names::{HostName, TaskId};

pub const VERSION: u32 = 1;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Hello {
        version: u32,
        ansible: String,
    },
    /// A plugin raised an exception, so an event may be missing.
    Broken {
        error: String,
    },
    /// No variable answers these `vars_prompt`s. Ansible exits after this.
    Prompts {
        variables: Vec<String>,
    },
    Inventory(Inventory),
    /// One for each play, before the first starts.
    Play {
        pattern: String,
        hosts: Vec<HostName>,
    },
    Waiting {
        host: HostName,
    },
    /// `route`, with a shell command added as its last argument, runs that command on the host.
    Reached {
        host: HostName,
        posix: bool,
        route: Option<Vec<String>>,
    },
    Watched {
        host: HostName,
        step: ItemResult,
        listings: Option<BTreeMap<String, Listing>>,
    },
    /// Ansible waits for leave to start the first play.
    Gate {},
    /// A play starts on `hosts`, which under `serial` are some of `play_hosts`.
    Batch {
        play: usize,
        hosts: Vec<HostName>,
        play_hosts: Vec<HostName>,
    },
    /// The play stops for the whole batch, as under `any_errors_fatal`.
    Aborted {},
    Task(Task),
    Start {
        host: HostName,
        task: TaskId,
        at: f64,
    },
    /// The condition of a `no_log` task held.
    Acted {
        host: HostName,
        task: TaskId,
    },
    Lookup {
        name: String,
        task: Option<TaskId>,
    },
    Result(TaskResult),
    File(FileUse),
    Decrypted {
        text: String,
        values: Vec<String>,
    },
    Stats(Stats),
    // The rest come only while a check is recorded. See [`crate::model::replay::call_log::CallLog`].
    Call(CallEvent),
    Hazard(Hazard),
    Variables {
        names: Vec<String>,
    },
    Dumped {
        keys: Vec<String>,
    },
    Recorded(Recorded),
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Inventory {
    pub hosts: BTreeMap<HostName, Json>,
    pub groups: BTreeMap<String, Group>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Group {
    pub hosts: Vec<HostName>,
    pub children: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Listing {
    /// From path to `MODE UID:GID DIGEST`.
    Entries(BTreeMap<String, String>),
    Error(String),
}

/// A task as written, with no template evaluated.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Task {
    /// Differs from run to run.
    pub id: TaskId,
    pub name: String,
    pub action: String,
    pub role: Option<String>,
    pub file: String,
    pub line: u32,
    pub handler: bool,
    /// What a task can notify to run this handler.
    pub answers_to: Vec<String>,
    /// Names only.
    pub arguments: Vec<String>,
    pub registers: Vec<String>,
    pub when: String,
    pub ends_play: bool,
}

#[derive(Debug, Deserialize)]
pub struct TaskResult {
    pub host: HostName,
    pub task: TaskId,
    pub at: f64,
    pub status: TaskStatus,
    /// One for each item of a loop, or just one.
    pub steps: Vec<ItemResult>,
    pub ignored: bool,
    pub notify: Vec<String>,
    pub delegated: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    #[default]
    Ok,
    Changed,
    Skipped,
    Failed,
    Unreachable,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ItemResult {
    pub status: TaskStatus,
    /// Check mode was off.
    pub for_real: bool,
    pub r#become: bool,
    /// By `no_log`.
    pub censored: bool,
    /// Skipped by `when` or an empty loop.
    pub by_condition: bool,
    pub message: String,
    pub path: Option<String>,
    /// Arguments such as `name` and `state`.
    pub wanted: BTreeMap<String, String>,
    pub diffs: Vec<Diff>,
}

/// `digest` is that of the whole file on the host.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "shape", rename_all = "snake_case")]
pub enum Diff {
    Content {
        path: Option<String>,
        before: String,
        after: String,
        /// Equal lines that were cut from the start of a large file.
        skipped_lines: usize,
        digest: String,
    },
    /// Binary, or too large.
    Opaque { path: Option<String>, binary: bool, digest: Option<String> },
    Attributes {
        path: Option<String>,
        before: BTreeMap<String, String>,
        after: BTreeMap<String, String>,
    },
    /// Text that the module wrote itself.
    Prepared { text: String },
}

#[derive(Clone, Debug, Deserialize)]
pub struct FileUse {
    pub how: FileAccess,
    pub path: String,
    /// Part of a collection that was installed along with Ansible.
    pub installed: bool,
    /// The task whose worker used it.
    pub task: Option<TaskId>,
    pub at: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileAccess {
    Read,
    Write,
    List,
    Glob,
    Role,
    Found,
    Missing,
}

#[derive(Debug, Default, Deserialize)]
pub struct Stats {
    pub hosts: BTreeMap<HostName, Tally>,
    /// From `set_stats`: by host, and under `_run` for the whole run.
    pub published: BTreeMap<String, Json>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Tally {
    pub failures: usize,
    pub unreachable: usize,
    pub rescued: usize,
}

impl Task {
    /// The action without its collection.
    pub fn module(&self) -> &str {
        self.action.rsplit('.').next().unwrap_or(&self.action)
    }

    /// Whether it runs on the controller, and so proves nothing about a host.
    pub fn is_local(&self) -> bool {
        const LOCAL: [&str; 14] = [
            "add_host",
            "assert",
            "debug",
            "fail",
            "group_by",
            "import_role",
            "include_role",
            "include_tasks",
            "include_vars",
            "meta",
            "pause",
            "set_fact",
            "set_stats",
            "validate_argument_spec",
        ];
        LOCAL.contains(&self.module())
    }

    pub fn has_argument(&self, names: &[&str]) -> bool {
        self.arguments.iter().any(|argument| names.contains(&argument.as_str()))
    }

    pub fn manages_packages(&self) -> bool {
        const MANAGERS: [&str; 12] = [
            "apk", "apt", "dnf", "dnf5", "homebrew", "opkg", "package", "pacman", "pip", "pkgng",
            "yum", "zypper",
        ];
        MANAGERS.contains(&self.module())
    }

    /// Whether its condition names `variable`.
    pub fn depends_on(&self, variable: &str) -> bool {
        self.when.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == variable)
    }
}
