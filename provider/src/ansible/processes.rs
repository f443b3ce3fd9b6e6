//! Starts child processes, and finds them again to end them.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal};
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tokio::io::AsyncWriteExt;

/// Changes to this process's environment. `None` removes a variable.
pub type Environment = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, Default)]
pub struct Command {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    pub environment: Environment,
    pub folder: PathBuf,
}

/// A process that leads a group of its own.
pub struct Child {
    pub process: tokio::process::Child,
}

/// Kills a process group when it is dropped.
struct Group(Option<Pid>);

impl Command {
    /// The child has no terminal, so a prompt fails where it would otherwise wait unseen.
    pub fn spawn(&self, input: Stdio) -> io::Result<Child> {
        let mut command = tokio::process::Command::new(&self.program);
        command.args(&self.arguments).current_dir(&self.folder).kill_on_drop(true);
        command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        // SAFETY: the function makes one system call, and allocates nothing.
        unsafe { command.pre_exec(leave_session) };
        Ok(Child { process: command.spawn()? })
    }

    /// Runs to the end, with `input` on standard input.
    pub async fn output(&self, input: &[u8], timeout: Duration) -> io::Result<Output> {
        let mut child = self.spawn(Stdio::piped())?;
        let (stdin, mut group) = (child.process.stdin.take(), Group(child.id()));
        let feed = async {
            if let Some(mut stdin) = stdin {
                // If it stops reading, its exit status tells why.
                let _ = stdin.write_all(input).await;
            }
        };
        let both = async { tokio::join!(feed, child.process.wait_with_output()).1 };
        let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no end in {timeout:?}"));
        let output = tokio::time::timeout(timeout, both).await.map_err(late)?;
        group.0 = None;
        output
    }
}

impl Child {
    pub fn signal_group(&self, signal: Signal) {
        if let Some(leader) = self.id() {
            let _ = rustix::process::kill_process_group(leader, signal);
        }
    }

    fn id(&self) -> Option<Pid> {
        Pid::from_raw(self.process.id()?.try_into().ok()?)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = rustix::process::kill_process_group(leader, Signal::KILL);
        }
    }
}

pub fn leave_session() -> io::Result<()> {
    Ok(rustix::process::setsid().map(drop)?)
}

/// The value that a child would see.
pub fn variable(environment: &Environment, name: &str) -> Option<String> {
    environment.get(name).cloned().unwrap_or_else(|| std::env::var(name).ok())
}

/// Kills each Ansible and `ssh` process that was started on `folders`, and all below them.
///
/// A process group will not do: workers and SSH masters start sessions of their own. Nor will
/// ancestry, since a master's parent exits.
pub fn end_users_of(folders: &[&Path]) {
    let marks: Vec<_> = folders.iter().map(|folder| format!("{}/", folder.display())).collect();
    let is_user = |process: &Process| {
        let is_ssh = process.name().to_string_lossy().starts_with("ssh");
        process.cmd().iter().map(|argument| argument.to_string_lossy()).any(|argument| {
            (is_ssh || argument.starts_with("--inventory="))
                && marks.iter().any(|mark| argument.contains(mark))
        })
    };
    // A process can fork between the listing and its death.
    for _ in 0..5 {
        let mut system = System::new();
        let commands = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, commands);
        let alive = || system.processes().values().filter(|p| p.status() != ProcessStatus::Zombie);
        let mut doomed: HashSet<_> = alive().filter(|p| is_user(p)).map(Process::pid).collect();
        if doomed.is_empty() {
            return;
        }
        while let Some(child) = alive().find(|process| {
            !doomed.contains(&process.pid())
                && process.parent().is_some_and(|parent| doomed.contains(&parent))
        }) {
            doomed.insert(child.pid());
        }
        for process in doomed.iter().filter_map(|id| system.process(*id)) {
            process.kill();
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}
