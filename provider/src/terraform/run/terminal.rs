//! Shows which task a long apply is on. During a resource's apply only the terminal itself reaches
//! the user: Terraform passes on nothing until the call returns.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedReceiver, error::TryRecvError};

use crate::engine::Narrator;
use crate::model::config::Config;

/// At most one line is shown in this time, and a run that ends sooner shows nothing.
const INTERVAL: Duration = Duration::from_secs(5);

/// Returns a narrator whose lines are shown until it is dropped.
pub fn narrator(config: &Config) -> Narrator {
    let (narrator, lines) = mpsc::unbounded_channel();
    tokio::spawn(show_latest_lines(config.run.playbook_name(), lines));
    narrator
}

async fn show_latest_lines(playbook: String, mut lines: UnboundedReceiver<String>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let mut latest = None;
        loop {
            match lines.try_recv() {
                Ok(line) => latest = Some(line),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return,
            }
        }
        if let Some(line) = latest {
            show(&format!("ansible_run ({playbook}): {line}"));
        }
    }
}

fn show(line: &str) {
    tracing::info!("{line}");
    // A pipeline has no terminal, and then the log is the only place for the line.
    if let Ok(mut terminal) = File::options().write(true).open("/dev/tty") {
        let _ = terminal.write_all(format!("{line}\n").as_bytes());
    }
}
