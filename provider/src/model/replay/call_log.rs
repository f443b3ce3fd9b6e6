//! What the recorder inside Ansible reports, beside the usual events.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::model::support::names::{HostName, TaskId};

#[derive(Debug, Default)]
pub struct CallLog {
    /// By host, in order.
    pub calls: BTreeMap<HostName, Vec<Call>>,
    pub hazards: Vec<Hazard>,
    /// The environment variables that lookups read.
    pub variables: BTreeSet<String>,
    /// Volatile keys that were seen in a rendered file or in a module's arguments.
    pub dumped: BTreeSet<String>,
    pub decrypted: BTreeSet<String>,
    pub recorded: Option<Recorded>,
    routes: BTreeMap<String, Arc<Route>>,
}

#[derive(Debug, Deserialize)]
pub struct CallEvent {
    host: HostName,
    task: TaskId,
    /// The same for calls whose routes differ only in random markers.
    setting: String,
    line: Vec<String>,
    folder: String,
    prompt: Option<Prompt>,
    real: bool,
    action: CallKind,
}

#[derive(Debug)]
pub struct Call {
    pub task: TaskId,
    pub setting: String,
    pub route: Arc<Route>,
    /// Check mode was off, so it may change something.
    pub real: bool,
    pub action: CallKind,
}

/// A command on the controller that starts a process on a host.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Route {
    pub line: Vec<String>,
    pub folder: String,
    pub prompt: Option<Prompt>,
}

/// If `question` comes before `success`, `answer` is to be sent.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Prompt {
    pub question: String,
    pub answer: String,
    pub success: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallKind {
    Module(ModuleCall),
    Shell(ShellCall),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ModuleCall {
    /// Only `replay.py` looks inside.
    pub module: Json,
    /// Digests of the result: under each volatile key its own, and under "" that of the rest.
    pub expected: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ShellCall {
    pub input: String,
    pub code: i32,
    pub stdout: String,
    /// `None` if it does not matter.
    pub stderr: Option<String>,
}

/// It concerns every host unless it names one.
#[derive(Debug, Deserialize)]
pub struct Hazard {
    pub host: Option<HostName>,
    pub task: Option<TaskId>,
    pub why: String,
}

#[derive(Debug, Deserialize)]
pub struct Recorded {
    /// A zip of the modules' code, in base 64.
    pub bundle: String,
    /// The `ansible-playbook` that really ran.
    pub program: String,
    /// Those that change when Ansible or Jinja is upgraded.
    pub files: Vec<String>,
}

impl CallLog {
    pub fn add(&mut self, call: CallEvent) {
        let CallEvent { host, task, setting, line, folder, prompt, real, action } = call;
        let own = Arc::new(Route { line, folder, prompt });
        let route = match action {
            CallKind::Module(_) => self.routes.entry(setting.clone()).or_insert(own).clone(),
            // Its output can hold the markers.
            CallKind::Shell(_) => own,
        };
        self.calls.entry(host).or_default().push(Call { task, setting, route, real, action });
    }
}
