//! Runs a host's recorded calls again, over the routes that Ansible took.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::process::Command;
use super::workspace::RunFolders;
use crate::ansible::executor::Connections;
use crate::ansible::plugins;
use crate::model::replay::fallback::Fallback;
use crate::model::replay::routing::ReplayResult;
use crate::model::replay::script::{Answer, Code, Script, Session, Work};

/// A connection that took this long to fail would only make Ansible wait as long again.
const SLOW_FAILURE: Duration = Duration::from_secs(8);

/// `ssh` exits with this when the connection is what failed.
const SSH_ERROR: i32 = 255;

pub struct LocalConnections {
    /// It gives each route its environment.
    pub ssh: Command,
    pub folders: RunFolders,
}

#[async_trait]
impl Connections for LocalConnections {
    async fn replay(&self, script: &Script, code: &Code, limit: Duration) -> ReplayResult {
        let deadline = Instant::now() + limit;
        for session in &script.sessions {
            let started = Instant::now();
            let command = self.command(session);
            let input = input(session, code);
            let prompt = session.route.prompt.as_ref();
            let output = command.output_after_prompt(prompt, input.as_bytes(), deadline - started);
            let output = match output.await {
                Ok(output) => output,
                Err(error) if error.kind() == ErrorKind::TimedOut => {
                    return ReplayResult::TimedOut(limit);
                }
                Err(error) => {
                    let why = Fallback::CannotStart {
                        program: command.program,
                        error: error.to_string(),
                    };
                    return ReplayResult::NeedsAnsible(why);
                }
            };
            let answer = Answer {
                code: output.status.code(),
                stdout: &String::from_utf8_lossy(&output.stdout),
                stderr: &String::from_utf8_lossy(&output.stderr),
            };
            let Err(difference) = session.compare(&answer) else { continue };
            return match answer.code {
                Some(SSH_ERROR) if started.elapsed() >= SLOW_FAILURE => {
                    ReplayResult::Lost(answer.stderr.to_owned())
                }
                Some(SSH_ERROR) => ReplayResult::NeedsAnsible(Fallback::ConnectionFailed),
                _ => ReplayResult::NeedsAnsible(difference),
            };
        }
        ReplayResult::Same
    }

    fn sockets(&self) -> Option<PathBuf> {
        Some(self.folders.locations.sockets.clone().into())
    }
}

impl LocalConnections {
    fn command(&self, session: &Session) -> Command {
        let line = session.route.line.iter().map(|word| self.folders.locations.fill(word));
        Command { folder: session.route.folder.clone().into(), ..self.ssh.with_line(line) }
    }
}

fn input(session: &Session, code: &Code) -> String {
    match &session.work {
        Work::Shell(call) => call.input.clone(),
        Work::Modules(calls) => {
            plugins::replayer(code.bundle_of(session), &BASE64_STANDARD.encode(code.calls(calls)))
        }
    }
}
