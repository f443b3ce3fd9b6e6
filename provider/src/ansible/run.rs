//! Supervises one `ansible-playbook` process: its events, its output, its deadline and its end.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use rustix::process::Signal;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use super::access::Access;
use super::command::{EVENTS, GATE, Purpose, Request};
use super::installation::cannot_run;
use super::output::{Output, Stream};
use super::processes::{self, Child};
use crate::model::run::event::Event;
use crate::model::run::finished::{FinishedRun, ProcessEnd};
use crate::model::run::trace::Trace;
use crate::model::support::mask::Mask;
use crate::model::support::problem::Problem;

/// Takes a line for the user whenever a run moves on.
pub type Narrator = UnboundedSender<String>;

const POLL: Duration = Duration::from_millis(20);

/// How long Ansible gets to end its workers by itself.
const GRACE: Duration = Duration::from_secs(2);

pub struct Run<'a> {
    child: Child,
    access: &'a Access,
    stop: &'a CancellationToken,
    narrator: Option<&'a Narrator>,
    events: BufReader<File>,
    partial_event: Vec<u8>,
    streams: [Stream; 2],
    output: Output,
    trace: Trace,
    mask: Mask,
    started: (SystemTime, Instant),
    at_gate: bool,
    interrupted: bool,
    current: Option<String>,
    end: Option<ProcessEnd>,
}

impl<'a> Run<'a> {
    pub fn start(
        request: &Request,
        access: &'a Access,
        stop: &'a CancellationToken,
        narrator: Option<&'a Narrator>,
    ) -> Result<Run<'a>, Problem> {
        let name = request.playbook.file_name().unwrap_or_default().to_string_lossy();
        let verb = if matches!(request.purpose, Purpose::Apply { .. }) { "apply" } else { "check" };
        let log_file =
            request.config.policy.log_file.as_ref().map(|path| request.paths.resolve(path));
        let mut output = Output::open(name.to_string(), log_file.as_deref()).map_err(|error| {
            Problem::new("Cannot write the log file", format!("{error}.")).at("log_file")
        })?;
        output.note(&format!("--- {verb} of {name} at {:.0} ---", jiff::Timestamp::now()));

        let command = request.prepare(access).map_err(cannot_prepare)?;
        let events = File::open(access.folders.files.join(EVENTS)).map_err(cannot_prepare)?;
        let started = (SystemTime::now(), Instant::now());
        let mut child = command
            .spawn(Stdio::null())
            .map_err(|error| cannot_run(&command, &error.to_string()))?;
        let (stdout, stderr) = (child.process.stdout.take(), child.process.stderr.take());
        Ok(Run {
            child,
            access,
            stop,
            narrator,
            events: BufReader::new(events),
            partial_event: Vec::new(),
            streams: [Stream::new(stdout, false), Stream::new(stderr, true)],
            output,
            trace: Trace::new(request.playbook.parent().unwrap_or(Path::new("/")).to_owned()),
            mask: Mask::new(request.config.credentials.secrets()),
            started,
            at_gate: false,
            interrupted: false,
            current: None,
            end: None,
        })
    }

    /// Runs until Ansible has reached the hosts and waits to start. `None` if it ended instead.
    pub async fn until_gate(&mut self, timeout: Duration) -> Option<&Trace> {
        self.supervise(timeout, true).await;
        self.end.is_none().then_some(&self.trace)
    }

    /// Opens the gate, and runs to the end.
    pub async fn finish(mut self, timeout: Duration) -> FinishedRun {
        if self.access.folders.write(GATE, "").is_err() {
            self.trace.broken = Some("the private folder is gone or full".to_owned());
            self.terminate(ProcessEnd::Cancelled).await;
        }
        self.supervise(timeout, false).await;

        // A process that Ansible left behind can hold the pipes open.
        let rest = async {
            while self.streams.iter().any(Stream::is_open) {
                self.step().await;
            }
        };
        let _ = tokio::time::timeout(Duration::from_millis(300), rest).await;
        self.read_events();
        FinishedRun {
            end: self.end.unwrap_or(ProcessEnd::Cancelled),
            trace: self.trace,
            mask: self.mask,
            errors: self.output.errors(),
            folders: self.access.folders.names(),
            started: self.started.0,
            duration: self.started.1.elapsed(),
        }
    }

    async fn supervise(&mut self, timeout: Duration, to_gate: bool) {
        let deadline = Instant::now() + timeout;
        while self.end.is_none() && !(to_gate && self.at_gate) {
            if self.stop.is_cancelled() {
                self.terminate(ProcessEnd::Cancelled).await;
            } else if Instant::now() >= deadline {
                self.terminate(ProcessEnd::TimedOut(timeout)).await;
            } else {
                self.step().await;
            }
        }
    }

    /// Waits for a line, the exit or the next poll, whichever comes first.
    async fn step(&mut self) {
        let [stdout, stderr] = &mut self.streams;
        let ready = tokio::select! {
            () = stdout.read_line() => Some(0),
            () = stderr.read_line() => Some(1),
            status = self.child.process.wait(), if self.end.is_none() => {
                let signal = status.as_ref().ok().and_then(ExitStatusExt::signal);
                let code = status.ok().and_then(|status| status.code()).unwrap_or(-1);
                self.end = Some(signal.map_or(ProcessEnd::Exited(code), ProcessEnd::Killed));
                if signal.is_some() {
                    self.end_workers();
                }
                None
            }
            () = tokio::time::sleep(POLL) => None,
        };
        // A vault's secret is reported before Ansible can print it.
        self.read_events();
        if let Some(index) = ready {
            self.output.take_line(&mut self.streams[index], &self.mask);
        }
    }

    async fn terminate(&mut self, why: ProcessEnd) {
        // What the signal itself does to the workers is no news about the hosts.
        self.read_events();
        self.interrupted = true;
        self.child.signal_group(Signal::TERM);
        let _ = tokio::time::timeout(GRACE, self.child.process.wait()).await;
        self.child.signal_group(Signal::KILL);
        self.end_workers();
        self.output.note("The run was ended early.");
        self.end = Some(why);
    }

    fn end_workers(&self) {
        processes::end_users_of(&[&self.access.folders.files]);
    }

    fn read_events(&mut self) {
        while self.events.read_until(b'\n', &mut self.partial_event).is_ok_and(|read| read > 0)
            && self.partial_event.ends_with(b"\n")
        {
            let line = std::mem::take(&mut self.partial_event);
            let Some(event) = self.trace.parse(&line) else { continue };
            match &event {
                Event::Decrypted { text, values } => self.mask.add_decrypted(text, values),
                _ if self.interrupted => continue,
                Event::Gate {} => self.at_gate = true,
                Event::Waiting { host } => self.narrate(format!("waiting for {host} to answer")),
                Event::Start { task, .. } if self.narrator.is_some() => {
                    let label = self.trace.task(task).map(|task| task.label()).unwrap_or_default();
                    self.narrate(format!("task \"{}\"", self.mask.text(&label)));
                }
                _ => {}
            }
            self.trace.record(event);
        }
    }

    fn narrate(&mut self, line: String) {
        if let Some(narrator) = self.narrator.filter(|_| self.current.as_ref() != Some(&line)) {
            let _ = narrator.send(line.clone());
            self.current = Some(line);
        }
    }
}

pub fn cannot_prepare(error: io::Error) -> Problem {
    let detail = format!("{error}. Check that `TMPDIR` and `/tmp` are writable and have room.");
    Problem::new("Cannot prepare the run's private folder", detail)
}
