//! Shows how far a run has got. Terraform passes on an action's progress as it comes, and nothing
//! of a resource until its call returns. So a resource writes to the terminal itself.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;

use super::invocation::RunRequest;
use crate::model::run::Position;
use crate::model::support::{HostName, count, list, printable};

/// Receives the lines of an action's progress.
pub type Narrator = UnboundedSender<String>;

/// The terminal gets at most one line in this time, and none from a run that ends sooner.
const INTERVAL: Duration = Duration::from_secs(5);

pub struct ProgressLines {
    audience: Audience,
    /// The worker's name in brackets, which starts each line of a worker's run.
    prefix: String,
    last_announced: Option<String>,
}

enum Audience {
    Action(Narrator),
    Terminal(watch::Sender<String>),
}

impl ProgressLines {
    /// The lines are shown until the result is dropped.
    pub fn start(request: &RunRequest) -> ProgressLines {
        let audience = match request.narrator {
            Some(narrator) => Audience::Action(narrator.clone()),
            None => Audience::Terminal(open_terminal(
                request.kind.timeout_name(),
                &request.playbook.path,
            )),
        };
        let prefix = request.worker.map(|name| format!("[{name}] ")).unwrap_or_default();
        ProgressLines { audience, prefix, last_announced: None }
    }

    /// Tells of a new step, unless the line repeats the last one.
    pub fn announce(&mut self, line: String) {
        if self.last_announced.as_ref() == Some(&line) {
            return;
        }
        match &self.audience {
            Audience::Action(_) => self.print(&line),
            Audience::Terminal(latest) => _ = latest.send_replace(self.prefix.clone() + &line),
        }
        self.last_announced = Some(line);
    }

    /// An action shows every line, so it is not told of each host that finishes a task.
    pub fn follow(&mut self, position: &Position) {
        self.announce(match self.audience {
            Audience::Action(_) => position.step().to_owned(),
            Audience::Terminal(_) => position.in_full(),
        });
    }

    /// Adds a line to an action's output.
    pub fn print(&self, line: &str) {
        if let Audience::Action(narrator) = &self.audience {
            let _ = narrator.send(format!("{}{}", self.prefix, printable(line)));
        }
    }
}

/// Shows how many hosts a replay has done, until it is dropped.
pub struct ReplayProgress<'a> {
    latest: watch::Sender<String>,
    /// By its index, each host whose replay has not ended. They start in that order.
    unfinished: Mutex<BTreeMap<usize, &'a HostName>>,
    total: usize,
    /// The number of hosts that are replayed at once.
    width: usize,
}

impl<'a> ReplayProgress<'a> {
    pub fn start(playbook: &Path, hosts: Vec<&'a HostName>, width: usize) -> ReplayProgress<'a> {
        let (latest, total) = (open_terminal("check", playbook), hosts.len());
        let unfinished = Mutex::new(hosts.into_iter().enumerate().collect());
        let progress = ReplayProgress { latest, unfinished, total, width };
        progress.announce();
        progress
    }

    pub fn end(&self, host: usize) {
        self.unfinished.lock().unwrap().remove(&host);
        self.announce();
    }

    fn announce(&self) {
        let unfinished = self.unfinished.lock().unwrap();
        if !unfinished.is_empty() {
            let (done, all) = (self.total - unfinished.len(), count(self.total, "host"));
            let busy = list(unfinished.values().take(self.width));
            self.latest.send_replace(format!("replayed {done} of {all}, waiting for {busy}"));
        }
    }
}

/// Returns where to put the latest line of a run, which `kind` names.
fn open_terminal(kind: &str, playbook: &Path) -> watch::Sender<String> {
    let title = format!("{kind} of {}", playbook.file_name().unwrap_or_default().display());
    let (sender, lines) = watch::channel(String::new());
    tokio::spawn(show_latest_lines(title, lines));
    sender
}

async fn show_latest_lines(title: String, mut lines: watch::Receiver<String>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        match lines.has_changed() {
            Ok(true) => show(&format!("Ansible's {title}: {}", *lines.borrow_and_update())),
            Ok(false) => {}
            Err(_run_is_over) => return,
        }
    }
}

fn show(line: &str) {
    let line = printable(line);
    tracing::info!("progress: {line}");
    // A pipeline has no terminal, and then the log is the only place for the line.
    if let Ok(mut terminal) = File::options().write(true).open("/dev/tty") {
        let _ = terminal.write_all(format!("{line}\n").as_bytes());
    }
}
