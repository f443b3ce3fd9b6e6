//! Replays each host's recorded calls from this machine, with the command lines that Ansible used.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::sync::Semaphore;

use super::workspace::RunFolders;
use crate::ansible::executor::{Batch, Connections};
use crate::ansible::plugins;
use crate::ansible::process::Command;
use crate::model::replay::{Code, Fallback, ReplayResult, Script, SessionOutput};

pub struct LocalConnections {
    /// Holds the environment for the recorded command lines.
    pub ssh: Command,
    pub folders: RunFolders,
}

#[async_trait]
impl Connections for LocalConnections {
    async fn replay(&self, batch: &Batch<'_>) -> Vec<ReplayResult> {
        let slots = Semaphore::new(batch.width as usize);
        let replays = batch.scripts.iter().map(|script| async {
            let _permits = (slots.acquire().await, batch.reserve_forks(1).await);
            self.replay_host(script, batch.code, batch.limit).await
        });
        join_all(replays).await
    }

    fn sockets(&self) -> Option<PathBuf> {
        Some(self.folders.locations.sockets.clone().into())
    }
}

impl LocalConnections {
    async fn replay_host(&self, script: &Script, code: &Code, limit: Duration) -> ReplayResult {
        let deadline = Instant::now() + limit;
        for session in &script.sessions {
            let started = Instant::now();
            let line = session.route.line.iter().map(|word| self.folders.locations.fill(word));
            let folder = session.route.folder.clone().into();
            let command = Command { folder, ..self.ssh.with_line(line) };
            let input = plugins::input_of(session, code).concat();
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
            let answer = SessionOutput {
                code: output.status.code(),
                stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
                stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            };
            if let Some(result) = ReplayResult::unless_same(session, answer, started.elapsed()) {
                return result;
            }
        }
        ReplayResult::Same
    }
}
