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
use crate::model::replay::{Code, Fallback, HostReplay, ReplayResult, Script, SessionOutput};

pub struct LocalConnections {
    /// Holds the environment for the recorded command lines.
    pub ssh: Command,
    pub folders: RunFolders,
}

#[async_trait]
impl Connections for LocalConnections {
    async fn replay(&self, batch: &Batch<'_>) -> Vec<HostReplay> {
        let slots = &Semaphore::new(batch.width as usize);
        let replays = batch.scripts.iter().enumerate().map(|(index, script)| async move {
            let _permits = (slots.acquire().await, batch.reserve_forks(1).await);
            let replay = self.replay_host(script, batch.code, batch.limit).await;
            (batch.on_end)(index);
            replay
        });
        join_all(replays).await
    }

    fn sockets(&self) -> Option<PathBuf> {
        Some(self.folders.locations.sockets.clone().into())
    }
}

impl LocalConnections {
    async fn replay_host(&self, script: &Script, code: &Code, limit: Duration) -> HostReplay {
        let deadline = Instant::now() + limit;
        let mut replay = HostReplay::default();
        for session in &script.sessions {
            let started = Instant::now();
            let line = session.route.line.iter().map(|word| self.folders.locations.fill(word));
            let folder = session.route.folder.clone().into();
            let command = Command { folder, ..self.ssh.with_line(line) };
            let input = plugins::input_of(session, code).concat();
            let prompt = session.route.prompt.as_ref();
            let output = command.output_after_prompt(prompt, input.as_bytes(), deadline - started);
            match output.await {
                Ok(output) => {
                    let output = SessionOutput {
                        code: output.status.code(),
                        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
                        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
                    };
                    replay.take(session, output, started.elapsed());
                }
                Err(error) if error.kind() == ErrorKind::TimedOut => {
                    replay.end(ReplayResult::TimedOut(limit));
                }
                Err(error) => replay.end(ReplayResult::NeedsAnsible(Fallback::CannotStart {
                    program: command.program,
                    error: error.to_string(),
                })),
            }
            if replay.has_ended() {
                break;
            }
        }
        replay.end(ReplayResult::Same);
        replay
    }
}
