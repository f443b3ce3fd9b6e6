//! Supervises one `ansible-playbook` process: its events, its output, its deadline and its end.

use std::fs::File;
use std::io::{self, BufRead};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use futures_util::stream::{self, BoxStream, Fuse, StreamExt};
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::cleanup;
use super::discovery::cannot_run;
use super::workspace::{RunFolders, cannot_prepare};
use crate::ansible::invocation::{EVENTS, Invocation};
use crate::ansible::monitor::{Monitor, Stream};
use crate::ansible::process::{Child, Command, PIPE_GRACE};
use crate::model::run::locations::private;
use crate::model::run::{Claims, ProcessEnd};
use crate::model::support::Problem;

/// How often the event file is read.
const POLL: Duration = Duration::from_millis(20);

/// How long Ansible gets to end its forks by itself.
const TERMINATION_GRACE: Duration = Duration::from_secs(2);

/// How long the keeper of the locks gets to release them, once Ansible is gone.
const RELEASE_GRACE: Duration = Duration::from_secs(4);

pub struct Supervisor<'a> {
    child: Child,
    folders: &'a RunFolders,
    monitor: &'a mut Monitor,
    stop: &'a CancellationToken,
    events: io::BufReader<File>,
    partial_event: Vec<u8>,
    output: Fuse<BoxStream<'static, (Stream, Vec<u8>)>>,
    end: Option<ProcessEnd>,
}

impl<'a> Supervisor<'a> {
    /// Starts Ansible. `ansible` has no arguments yet, and the invocation's files are in `folders`.
    pub fn start(
        ansible: &Command,
        invocation: &Invocation,
        folders: &'a RunFolders,
        monitor: &'a mut Monitor,
        stop: &'a CancellationToken,
    ) -> Result<Supervisor<'a>, Problem> {
        let locations = &folders.locations;
        let mut command = ansible.clone();
        command.arguments = invocation.arguments.iter().map(|word| locations.fill(word)).collect();
        for (name, value) in &invocation.environment {
            command.set(name, locations.fill(value));
        }
        let events = File::open(locations.fill(private(EVENTS))).map_err(cannot_prepare)?;
        let child = command.spawn(Stdio::null());
        let mut child = child.map_err(|error| cannot_run(&command, &error.to_string()))?;
        let (stdout, stderr) = child.take_output();
        let output = stream::select(lines(stdout, Stream::Stdout), lines(stderr, Stream::Stderr));
        Ok(Supervisor {
            child,
            folders,
            monitor,
            stop,
            events: io::BufReader::new(events),
            partial_event: Vec::new(),
            output: output.boxed().fuse(),
            end: None,
        })
    }

    pub async fn run_to_end(mut self, invocation: &Invocation) -> ProcessEnd {
        if let Some(limit) = invocation.start_limit {
            self.supervise(limit, Monitor::has_started_a_play).await;
        }
        self.supervise(invocation.time_limit, |_| false).await;
        self.wait_for_release_of_locks().await;
        if !matches!(self.end, Some(ProcessEnd::Exited(_))) {
            block_in_place(|| cleanup::end_users_of(&[self.folders.locations.files.as_ref()]));
        }

        let rest_of_output = async {
            while !self.output.is_done() {
                self.wait_for_news().await;
            }
        };
        let _ = tokio::time::timeout(PIPE_GRACE, rest_of_output).await;
        self.read_events();
        self.end.unwrap_or(ProcessEnd::Cancelled)
    }

    async fn supervise(&mut self, limit: Duration, is_far_enough: impl Fn(&Monitor) -> bool) {
        let deadline = Instant::now() + limit;
        while self.end.is_none() && !is_far_enough(self.monitor) {
            if self.stop.is_cancelled() {
                self.terminate(ProcessEnd::Cancelled).await;
            } else if Instant::now() >= deadline {
                self.terminate(ProcessEnd::TimedOut(limit)).await;
            } else {
                self.wait_for_news().await;
            }
        }
    }

    async fn wait_for_release_of_locks(&mut self) {
        let deadline = Instant::now() + RELEASE_GRACE;
        while self.monitor.trace().locks.claims == Claims::Held && Instant::now() < deadline {
            self.wait_for_news().await;
        }
    }

    /// Waits for a line, the exit or the next poll, whichever comes first.
    async fn wait_for_news(&mut self) {
        let line = tokio::select! {
            line = self.output.next(), if !self.output.is_done() => line,
            status = self.child.wait(), if self.end.is_none() => {
                self.end = Some(match status.map(|status| (status.signal(), status.code())) {
                    Ok((Some(signal), _)) => ProcessEnd::Killed(signal),
                    Ok((None, Some(code))) => ProcessEnd::Exited(code),
                    _ => ProcessEnd::Exited(-1),
                });
                None
            }
            () = tokio::time::sleep(POLL) => None,
        };
        self.read_events();
        if let Some((stream, line)) = line {
            self.monitor.output(stream, &line);
        }
    }

    async fn terminate(&mut self, why: ProcessEnd) {
        self.read_events();
        self.monitor.ending_early();
        self.child.signal_group(Signal::TERM);
        let _ = tokio::time::timeout(TERMINATION_GRACE, self.child.wait()).await;
        self.child.signal_group(Signal::KILL);
        self.end = Some(why);
    }

    fn read_events(&mut self) {
        while self.events.read_until(b'\n', &mut self.partial_event).is_ok_and(|read| read > 0)
            && self.partial_event.ends_with(b"\n")
        {
            self.monitor.event(&std::mem::take(&mut self.partial_event));
        }
    }
}

fn lines(
    pipe: impl AsyncRead + Unpin,
    name: Stream,
) -> impl stream::Stream<Item = (Stream, Vec<u8>)> {
    stream::unfold(BufReader::new(pipe).split(b'\n'), move |mut lines| async move {
        Some(((name, lines.next_segment().await.ok()??), lines))
    })
}
