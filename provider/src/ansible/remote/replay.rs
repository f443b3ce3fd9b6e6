//! Replays recorded calls from a worker or a container, with the command lines that Ansible used.
//!
//! A session with a real call may run only once the host's earlier sessions have matched, and a
//! running job cannot be told to go on. So a replay goes in rounds of one job each. Most need one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::conversation::Conversation;
use super::job::{self, Heard, JobKind, RemoteJob};
use super::{RemoteExecutor, Transport};
use crate::ansible::executor::{Batch, Connections, Installed, ReplayAccess, Replayer};
use crate::ansible::plugins;
use crate::ansible::toolchain::Launch;
use crate::model::replay::{Fallback, HostReplay, ReplayResult, ReplaySession, SessionOutput};
use crate::model::support::Problem;

struct RemoteConnections<'a, T> {
    transport: &'a T,
    access: ReplayAccess,
}

/// How far one host's script has got.
struct Progress<'a> {
    sessions_left: &'a [ReplaySession],
    replay: HostReplay,
}

impl<T: Transport> Replayer for RemoteExecutor<T> {
    fn installed(&self, _: &Launch) -> Result<Installed, Problem> {
        Ok(Installed { program: None, identity: self.0.identity() })
    }

    /// Returns only the user's variables. The launcher compares those of its own machine.
    fn variables(&self, launch: &Launch) -> BTreeMap<String, String> {
        launch.variables.clone()
    }

    fn connections(&self, access: ReplayAccess) -> Result<Box<dyn Connections + '_>, Problem> {
        Ok(Box::new(RemoteConnections { transport: &self.0, access }))
    }
}

#[async_trait]
impl<T: Transport> Connections for RemoteConnections<'_, T> {
    async fn replay(&self, batch: &Batch<'_>) -> Vec<HostReplay> {
        let _forks = batch.reserve_forks(batch.width).await;

        let sessions = batch.scripts.iter().map(|script| &script.sessions[..]);
        let mut hosts: Vec<_> = sessions
            .map(|sessions_left| Progress { sessions_left, replay: HostReplay::default() })
            .collect();
        while hosts.iter().any(|host| !host.replay.has_ended()) {
            if let Err(why) = self.round(&mut hosts, batch).await {
                for host in &mut hosts {
                    host.replay.end(ReplayResult::NeedsAnsible(why.clone()));
                }
            }
        }
        hosts.into_iter().map(|host| host.replay).collect()
    }
}

impl<T: Transport> RemoteConnections<'_, T> {
    async fn round<'s>(
        &self,
        hosts: &mut [Progress<'s>],
        batch: &Batch<'s>,
    ) -> Result<(), Fallback> {
        let failed = || Fallback::NoReplayThere(self.transport.name());
        let mut unanswered: Vec<_> = hosts.iter().map(|host| host.next_sessions().len()).collect();
        let waves = hosts.len().div_ceil(batch.width as usize) as u32;
        let (job, never) = (self.job(hosts, batch), CancellationToken::new());
        let conversation = Conversation::start(self.transport, job, batch.limit * waves, &never);
        let mut conversation = conversation.await.map_err(|_| failed())?;
        let end = loop {
            match conversation.next().await {
                Heard::Session { host, took, output } => {
                    let Some(left) = unanswered.get_mut(host).filter(|left| **left > 0) else {
                        break Err(failed());
                    };
                    *left -= 1;
                    hosts[host].take(output, took);
                    if hosts[host].next_sessions().is_empty() {
                        (batch.on_end)(host);
                    }
                }
                Heard::SessionTimedOut { host } if host < hosts.len() => {
                    hosts[host].replay.end(ReplayResult::TimedOut(batch.limit));
                }
                Heard::Started(_) => {}
                Heard::Replayed => break Ok(()),
                Heard::MachineChanged => {
                    break Err(Fallback::MachineChanged(self.transport.name()));
                }
                _ => break Err(failed()),
            }
        };
        conversation.finish().await;
        end?;
        for (host, unanswered) in hosts.iter_mut().zip(unanswered) {
            if unanswered > 0 {
                host.replay.end(ReplayResult::NeedsAnsible(Fallback::ReplayUnfinished));
            } else if host.sessions_left.is_empty() {
                host.replay.end(ReplayResult::Same);
            }
        }
        Ok(())
    }

    fn job<'s>(&self, hosts: &[Progress<'s>], batch: &Batch<'s>) -> RemoteJob {
        let ReplayAccess { launch, access, local_paths, project, resource } = &self.access;
        let mut job = RemoteJob::new(launch, self.transport.sends_copies(), resource);
        job.add_project(project, local_paths);
        job.add_files(&access.files);
        job.set_all(&access.environment);

        // The hosts have most of their input in common, so each part is sent once.
        let mut texts = Vec::new();
        let mut indexes = HashMap::new();
        let mut describe = |session: &'s ReplaySession| {
            let parts = plugins::input_of(session, batch.code).into_iter().map(|part| {
                *indexes.entry(part).or_insert_with_key(|part| {
                    texts.push(part.to_string());
                    texts.len() - 1
                })
            });
            let mut route = session.route.clone();
            route.line.iter_mut().for_each(|word| *word = job.fill(&word));
            job::RemoteSession { input: parts.collect(), route }
        };
        let sessions =
            hosts.iter().map(|host| host.next_sessions().iter().map(&mut describe).collect());
        let hosts = sessions.collect();
        let machines = batch.scripts.iter().flat_map(|script| batch.code.machines_of(script));
        let states: BTreeSet<_> = machines.map(|machine| &machine.state).collect();
        job.work = JobKind::Replay(job::Replay {
            states: states.into_iter().cloned().collect(),
            texts,
            hosts,
            width: batch.width,
            seconds: batch.limit.as_secs_f64(),
        });
        job
    }
}

impl<'a> Progress<'a> {
    /// Returns the sessions for the next round: all up to the next real call after the first.
    fn next_sessions(&self) -> &'a [ReplaySession] {
        let left = if self.replay.has_ended() { &[] } else { self.sessions_left };
        let next_real = left.iter().skip(1).position(|session| session.has_real_call);
        &left[..next_real.map_or(left.len(), |index| index + 1)]
    }

    fn take(&mut self, answer: SessionOutput, took: Duration) {
        if let [session, rest @ ..] = self.sessions_left {
            self.replay.take(session, answer, took);
            self.sessions_left = rest;
        }
    }
}
