//! Child processes with no terminal, so that a prompt fails where it would otherwise wait unseen.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Output, Stdio};
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use crate::model::run::Prompt;
use crate::model::run::finished::complaint;

/// How long pipes are read after a child's exit. An SSH master that it started can hold them open.
pub const PIPE_GRACE: Duration = Duration::from_millis(300);

/// With these variables, a provider that a child starts would take itself for Terraform's plugin.
const NOT_INHERITED: [&str; 3] =
    ["PLUGIN_CLIENT_CERT", "PLUGIN_PROTOCOL_VERSIONS", "TF_PLUGIN_MAGIC_COOKIE"];

pub type Environment = BTreeMap<OsString, OsString>;

#[derive(Clone, Default)]
pub struct Command {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// The child gets these variables and no others.
    pub environment: Environment,
    pub folder: PathBuf,
}

/// A process that leads a session of its own. A drop before its exit kills its process group.
pub struct Child {
    process: Box<dyn ChildWrapper>,
    has_exited: bool,
}

/// A child's pipes, with the output that has been read from them so far.
struct Pipes {
    stdin: ChildStdin,
    stdout: ChildStdout,
    stderr: ChildStderr,
    output: Vec<u8>,
    errors: Vec<u8>,
}

impl Command {
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.insert(name.into(), value.into());
    }

    /// Returns a command for `line`, with this command's environment and folder.
    pub fn with_line(&self, line: impl IntoIterator<Item = impl Into<OsString>>) -> Command {
        let mut words = line.into_iter().map(Into::into);
        let program = words.next().unwrap_or_default().into();
        Command { program, arguments: words.collect(), ..self.clone() }
    }

    pub fn spawn(&self, input: Stdio) -> io::Result<Child> {
        let mut command = tokio::process::Command::new(&self.program);
        command.args(&self.arguments).current_dir(&self.folder).env_clear().envs(&self.environment);
        command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
        let process = CommandWrap::from(command).wrap(ProcessSession).spawn()?;
        Ok(Child { process, has_exited: false })
    }

    /// Runs to the end, with no input.
    pub async fn output(&self, limit: Duration) -> io::Result<Output> {
        self.output_after_prompt(None, b"", limit).await
    }

    /// Runs to the end, and returns standard output. A failure gives Ansible's complaint, unmasked.
    pub async fn stdout(&self, limit: Duration) -> Result<String, String> {
        let output = self.output(limit).await.map_err(|error| error.to_string())?;
        if !output.status.success() {
            return Err(complaint(String::from_utf8_lossy(&output.stderr).lines()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Runs to the end, but sends `input` only after `prompt` was answered or proved unnecessary.
    pub async fn output_after_prompt(
        &self,
        prompt: Option<&Prompt>,
        input: &[u8],
        limit: Duration,
    ) -> io::Result<Output> {
        let mut child = self.spawn(Stdio::piped())?;
        let (stdout, stderr) = child.take_output();
        let stdin = child.take_input();
        let mut pipes = Pipes { stdin, stdout, stderr, output: Vec::new(), errors: Vec::new() };
        let whole = async {
            let got_through = match prompt {
                Some(prompt) => pipes.answer(prompt).await?,
                None => true,
            };
            // After a refused password, the input would be taken for more passwords.
            let input = if got_through { input } else { b"" };
            pipes.exchange(input, &mut child).await
        };
        let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no end in {limit:?}"));
        tokio::time::timeout(limit, whole).await.map_err(late)?
    }
}

impl Child {
    pub fn take_input(&mut self) -> ChildStdin {
        self.process.stdin().take().expect("it is piped, and taken once")
    }

    pub fn take_output(&mut self) -> (ChildStdout, ChildStderr) {
        let stdout = self.process.stdout().take().expect("it is piped, and taken once");
        (stdout, self.process.stderr().take().expect("it is piped, and taken once"))
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.process.wait().await;
        self.has_exited = true;
        status
    }

    /// Signals the group, unless the child has exited and the group's id may have been reused.
    pub fn signal_group(&self, signal: Signal) {
        if !self.has_exited {
            let _ = self.process.signal(signal.as_raw());
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signal_group(Signal::KILL);
    }
}

impl Pipes {
    /// Returns whether the child got past the prompt, with or without asking.
    async fn answer(&mut self, prompt: &Prompt) -> io::Result<bool> {
        let count = |bytes: &[u8], text: &str| String::from_utf8_lossy(bytes).matches(text).count();
        let mut has_answered = false;
        let mut stderr_is_open = true;
        while count(&self.output, &prompt.success) == 0 {
            tokio::select! {
                read = self.stdout.read_buf(&mut self.output) => if read? == 0 {
                    return Ok(false);
                },
                read = self.stderr.read_buf(&mut self.errors), if stderr_is_open => {
                    stderr_is_open = read? > 0;
                }
            }
            match count(&self.errors, &prompt.question) {
                1 if !has_answered => {
                    self.stdin.write_all(format!("{}\n", prompt.answer).as_bytes()).await?;
                    has_answered = true;
                }
                0 | 1 => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn exchange(self, input: &[u8], child: &mut Child) -> io::Result<Output> {
        let Pipes { mut stdin, mut stdout, mut stderr, mut output, mut errors } = self;
        // A write fails if the child stops reading, and its exit status then says why.
        let feed = async move { _ = stdin.write_all(input).await };
        let until_closed = async {
            tokio::join!(feed, stdout.read_to_end(&mut output), stderr.read_to_end(&mut errors))
        };
        let until_after_exit = async {
            let _ = child.wait().await;
            tokio::time::sleep(PIPE_GRACE).await;
        };
        tokio::select! {
            _ = until_closed => {}
            () = until_after_exit => {}
        }
        Ok(Output { status: child.wait().await?, stdout: output, stderr: errors })
    }
}

pub fn inherited_environment() -> Environment {
    std::env::vars_os().filter(|(name, _)| !NOT_INHERITED.iter().any(|own| name == own)).collect()
}

pub fn as_text(environment: &Environment) -> BTreeMap<String, String> {
    let text = |word: &OsString| word.to_string_lossy().into_owned();
    environment.iter().map(|(name, value)| (text(name), text(value))).collect()
}
