//! Shows which task a long apply is on. During a resource's apply only the terminal itself reaches
//! the user: Terraform passes on nothing until the call returns.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use tokio::sync::mpsc::{self, error::TryRecvError};

use crate::engine::Narrator;
use crate::log;
use crate::model::config::arguments::Config;

/// A run that ends sooner prints nothing.
const INTERVAL: Duration = Duration::from_secs(5);

pub fn narrator(spec: &Config) -> Narrator {
    let (narrator, mut lines) = mpsc::unbounded_channel::<String>();
    let playbook = super::notices::name(spec);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let mut latest = None;
            loop {
                match lines.try_recv() {
                    Ok(line) => latest = Some(format!("ansible_run ({playbook}): {line}")),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return,
                }
            }
            let Some(line) = latest else { continue };
            log::info(&line);
            if let Ok(mut terminal) = File::options().write(true).open("/dev/tty") {
                let _ = terminal.write_all(format!("{line}\n").as_bytes());
            }
        }
    });
    narrator
}
