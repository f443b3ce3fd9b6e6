//! The contract with the launcher, the Python that carries out a *job* in a container or on a
//! worker. The launcher's side is `remote/job.py`.
//!
//! Only the launcher can pick its private folder, the *slot*. So a job is written with a random
//! placeholder for that path, which the launcher replaces.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;

use crate::ansible::executor::Project;
use crate::ansible::invocation::Content;
use crate::ansible::invocation::access::{PASSWORD_FILE_VARIABLE, PROXY_PASSWORD_FILE_VARIABLE};
use crate::ansible::monitor::Stream;
use crate::ansible::paths::absolute;
use crate::ansible::toolchain::Launch;
use crate::model::replay::SessionOutput;
use crate::model::run::locations::{local, private};
use crate::model::run::{Locations, ProcessEnd, Route};
use crate::random;

/// One request to the launcher. The type has no `Debug`, since a job holds every secret.
pub struct RemoteJob {
    /// The name by which another job can stop this one.
    pub id: String,
    /// The places where Ansible looks for the project's configuration.
    pub config_files: Vec<PathBuf>,
    /// The provider's files and folders that the arguments and the settings name. Some may not exist.
    pub paths: Vec<PathBuf>,
    /// The project, if the job needs the playbook's files.
    pub project: Option<Project>,
    /// The paths that must not be copied, even if they are inside a folder that is.
    pub withheld: Vec<PathBuf>,
    /// The working folder, which must exist remotely even if nothing in it is needed.
    pub folder: PathBuf,
    /// Jobs with the same seed get the same slot.
    pub seed: String,
    /// The variables that only Ansible gets, on top of the argument `environment`.
    pub overrides: BTreeMap<String, String>,
    pub work: JobKind,
    placeholder: String,
    locations: Locations,
    variables: BTreeMap<String, String>,
    files: BTreeMap<String, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    /// Runs this command line, and answers with its output.
    Ask(Vec<String>),
    Run(Run),
    Replay(Replay),
    /// Stops the job `id`. `machine` is empty if that job has not reported where it runs.
    Stop {
        id: String,
        machine: String,
    },
}

#[derive(Serialize)]
pub struct Run {
    pub arguments: Vec<String>,
    pub events: String,
    pub known_hosts: String,
    pub search_paths: Vec<String>,
    pub requirements: Option<Requirements>,
    pub start_seconds: Option<f64>,
    pub seconds: f64,
}

#[derive(Serialize)]
pub struct Requirements {
    pub file: String,
    pub folder: String,
    pub link: String,
}

#[derive(Serialize)]
pub struct Replay {
    pub states: Vec<String>,
    pub texts: Vec<String>,
    pub hosts: Vec<Vec<RemoteSession>>,
    pub width: u32,
    pub seconds: f64,
}

#[derive(Serialize)]
pub struct RemoteSession {
    #[serde(flatten)]
    pub route: Route,
    /// The indexes of the entries of [`Replay::texts`] that, joined, make the process's input.
    pub input: Vec<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Heard {
    #[serde(skip)]
    Event(Vec<u8>),
    #[serde(skip)]
    Printed(Stream, Vec<u8>),
    /// The link is closed or silent. The text gives the reason, and is not masked yet.
    #[serde(skip)]
    Nothing(String),
    /// The launcher's first message.
    Started(RemoteMachine),
    /// `ssh` has added these lines to `known_hosts`.
    Pins(Vec<String>),
    EndingEarly,
    Session {
        host: usize,
        #[serde(rename = "seconds", deserialize_with = "duration")]
        took: Duration,
        output: SessionOutput,
    },
    SessionTimedOut {
        host: usize,
    },

    // Each of the messages below ends the job.
    Answer(SessionOutput),
    Ended(#[serde(with = "End")] ProcessEnd),
    /// The run was ended because it looked for these paths, which only the provider's machine has.
    Lacks(Vec<PathBuf>),
    Replayed,
    /// The answer to a request to stop a job: true if that job is known to be over.
    Stopped(bool),
    MachineChanged,
    CannotInstall(String),
    Failed(String),
}

#[derive(Default, Deserialize)]
pub struct RemoteMachine {
    slot: String,
    /// Two jobs that report the same id see the same files and processes.
    pub id: String,
    /// The folder that holds the copies, or empty if Ansible sees the provider's own files.
    pub root_of_copies: String,
    pub home: PathBuf,
    pub variables: BTreeMap<String, String>,
    pub config_text: String,
}

#[derive(Deserialize)]
#[serde(remote = "ProcessEnd", rename_all = "snake_case")]
enum End {
    Exited(i32),
    Killed(i32),
    TimedOut(#[serde(deserialize_with = "duration")] Duration),
    Cancelled,
}

impl RemoteJob {
    pub fn new(launch: &Launch, sends_copies: bool, seed: &str) -> RemoteJob {
        let placeholder = format!("/slot-{}", random::hex(16));
        let machine = RemoteMachine { slot: placeholder.clone(), ..RemoteMachine::default() };
        let mut job = RemoteJob {
            id: format!("job-{}", random::hex(16)),
            config_files: vec![launch.folder.join("ansible.cfg")],
            paths: Vec::new(),
            project: None,
            withheld: Vec::new(),
            folder: launch.folder.clone(),
            seed: seed.to_owned(),
            overrides: BTreeMap::new(),
            work: JobKind::Ask(Vec::new()),
            locations: machine.locations(sends_copies),
            placeholder,
            variables: launch.variables.clone(),
            files: BTreeMap::new(),
        };
        job.overrides.insert("ANSIBLE_LOCAL_TEMP".to_owned(), job.fill(private("tmp")));
        let named =
            launch.variables.get("ANSIBLE_CONFIG").map(|name| absolute(&launch.folder, name));
        if let Some(path) = named.filter(|path| path.exists()) {
            let file = if path.is_dir() { path.join("ansible.cfg") } else { path };
            job.variables.insert("ANSIBLE_CONFIG".to_owned(), job.fill(local(&file)));
            job.config_files.push(file);
        }
        job
    }

    pub fn add_files(&mut self, files: &BTreeMap<String, Content>) {
        for (path, content) in files {
            self.files.insert(self.fill(path), content.render(&self.locations));
        }
    }

    pub fn set_all(&mut self, overrides: &BTreeMap<String, impl AsRef<OsStr>>) {
        for (name, value) in overrides {
            self.overrides.insert(name.clone(), self.fill(value));
        }
    }

    /// Lets the job have the files that the playbook of `project` uses.
    pub fn add_project(&mut self, project: &Project, named_paths: &[PathBuf]) {
        self.paths.extend(named_paths.iter().cloned());
        self.withheld.extend(project.files.log_file.clone());
        self.project = Some(project.clone());
    }

    pub fn add_file(&mut self, name: &str, content: String) {
        self.files.insert(self.fill(private(name)), content);
    }

    /// Returns the prefix that the provider's paths have remotely, which is empty in a container.
    pub fn root(&self) -> &str {
        &self.locations.local_root
    }

    pub fn fill(&self, symbolic: impl AsRef<OsStr>) -> String {
        self.locations.fill(symbolic).to_string_lossy().into_owned()
    }

    /// Returns the lines of the job's file at the symbolic `path`.
    pub fn lines_of(&self, path: &str) -> impl Iterator<Item = String> {
        self.files.get(&self.fill(path)).into_iter().flat_map(|text| text.lines()).map(Into::into)
    }

    /// Writes the job for the launcher, which makes its slot in the first writable of `parents`.
    /// `mounted` has the folders in which the launcher sees the provider's own files.
    pub fn encode(&self, parents: &[&str], mounted: &[PathBuf]) -> Vec<u8> {
        let root = &self.locations.local_root;
        let mut shared: Vec<_> = mounted.iter().map(|path| path.to_string_lossy()).collect();
        let mut copied_at = None;
        if !root.is_empty() {
            shared.push(root.into());
            copied_at = SystemTime::now().duration_since(UNIX_EPOCH).ok();
        }
        let heading = json!({"id": self.id, "parents": parents, "seed": self.seed, "placeholder": self.placeholder});
        let job = json!({
            "shared": shared,
            "root": root,
            "copied_at": copied_at.map(|time| time.as_secs_f64()),
            "folder": self.fill(local(&self.folder)),
            "variables": self.variables,
            "overrides": self.overrides,
            "files": self.files,
            "programs": {&self.locations.askpass: askpass()},
            "work": self.work,
        });
        format!("{heading}\n{job}\n").into_bytes()
    }
}

impl RemoteMachine {
    /// Returns the folder under which the copies of the provider's files go.
    pub fn root(&self) -> String {
        format!("{}/r", self.slot)
    }

    /// Returns the paths in the slot. The names are short because a socket's path has to be.
    pub fn locations(&self, sends_copies: bool) -> Locations {
        Locations {
            files: format!("{}/p/f", self.slot),
            sockets: format!("{}/p/s", self.slot),
            askpass: format!("{}/p/askpass", self.slot),
            local_root: if sends_copies { self.root() } else { String::new() },
        }
    }
}

fn duration<'de, D: Deserializer<'de>>(seconds: D) -> Result<Duration, D::Error> {
    Ok(Duration::try_from_secs_f64(f64::deserialize(seconds)?).unwrap_or_default())
}

/// Returns a script that answers `ssh`'s prompts as `local/askpass.rs` does on this machine.
fn askpass() -> String {
    format!(
        r#"#!/bin/sh
case $1 in *[Pp][Aa][Ss][Ss][Ww][Oo][Rr][Dd]*) ;; *) exit 1 ;; esac
words=$(tr '\0' '\n' </proc/$PPID/cmdline) || exit
case $words in
  *'
-W
'*) exec cat -- "${PROXY_PASSWORD_FILE_VARIABLE}" ;;
  *) exec cat -- "${PASSWORD_FILE_VARIABLE}" ;;
esac
"#
    )
}
