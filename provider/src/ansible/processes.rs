//! Starts child processes, and finds them again to end them.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal};
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::model::replay::call_log::Prompt;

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
        self.converse(None, input, timeout).await
    }

    /// The same, once `prompt` is answered or has turned out not to be asked.
    pub async fn converse(
        &self,
        prompt: Option<&Prompt>,
        mut input: &[u8],
        timeout: Duration,
    ) -> io::Result<Output> {
        let mut child = self.spawn(Stdio::piped())?;
        let mut group = Group(child.id());
        let process = &mut child.process;
        let pipes = (process.stdin.take(), process.stdout.take(), process.stderr.take());
        let (Some(mut stdin), Some(mut out), Some(mut err)) = pipes else {
            unreachable!("all are piped")
        };
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());

        let whole = async {
            let (mut answers, mut err_open) = (0, true);
            let count =
                |bytes: &[u8], text: &str| String::from_utf8_lossy(bytes).matches(text).count();
            while let Some(prompt) = prompt.filter(|prompt| count(&stdout, &prompt.success) == 0) {
                let ended = tokio::select! {
                    read = out.read_buf(&mut stdout) => read? == 0,
                    read = err.read_buf(&mut stderr), if err_open => {
                        err_open = read? > 0;
                        false
                    }
                };
                let questions = count(&stderr, &prompt.question);
                if ended || questions > 1 {
                    // The input must not be taken for more passwords.
                    input = b"";
                    break;
                }
                if questions > std::mem::replace(&mut answers, questions) {
                    stdin.write_all(format!("{}\n", prompt.answer).as_bytes()).await?;
                }
            }
            // If it stops reading, its exit status tells why.
            let feed = async move { _ = stdin.write_all(input).await };
            let exchange = async {
                tokio::join!(feed, out.read_to_end(&mut stdout), err.read_to_end(&mut stderr))
            };
            // An SSH master that it started can hold the pipes open.
            let exit = async {
                let _ = process.wait().await;
                tokio::time::sleep(Duration::from_millis(300)).await;
            };
            tokio::select! { _ = exchange => {} () = exit => {} }
            process.wait().await
        };
        let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no end in {timeout:?}"));
        let status = tokio::time::timeout(timeout, whole).await.map_err(late)??;
        group.0 = None;
        Ok(Output { status, stdout, stderr })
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
