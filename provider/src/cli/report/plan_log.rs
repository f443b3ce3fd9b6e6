//! Takes the previews of changed arguments from the output of `terraform plan -json`.
//!
//! That output has one JSON message on each line. A CI system may put text of its own before each
//! line and between them, and may keep several commands in one log.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use crate::formats::preview::{OtherVersion, Preview};

/// Terraform and OpenTofu both begin every message with these bytes.
const START_OF_MESSAGE: &[u8] = b"{\"@level\"";

/// The previews, by the address of their resource.
pub type Previews = BTreeMap<String, Preview>;

/// Each message continues a sentence that begins with the log's file name.
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("has none of Terraform's JSON messages, which are UTF-8 with one on each line")]
    NoMessages,
    #[error("has a message on line {0} that is cut short or damaged")]
    DamagedMessage(usize),
    #[error("has a message on line {0} that is not UTF-8, as when a shell converts its output")]
    NotUtf8(usize),
    #[error("is not from the command that made this plan at {0}")]
    OtherPlan(Timestamp),
    #[error("has {0}")]
    OtherVersion(#[from] OtherVersion),
}

#[derive(Deserialize)]
struct LogMessage {
    #[serde(rename = "@timestamp")]
    timestamp: Option<String>,
    r#type: Option<String>,
    diagnostic: Option<LogDiagnostic>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LogDiagnostic {
    summary: String,
    detail: String,
    address: String,
}

/// `planned_at` is the plan's own time. The log of any other command could preview other values of
/// the same arguments, and nothing else would give that away.
pub fn previews(log: &[u8], planned_at: Option<Timestamp>) -> Result<Previews, LogError> {
    let messages = messages(log)?;
    let mut commands: Vec<_> = messages.chunk_by(|_, next| !next.starts_a_command()).collect();
    if let Some(planned_at) = planned_at {
        commands.retain(|command| may_have_run_at(command, planned_at));
        if commands.is_empty() {
            return Err(LogError::OtherPlan(planned_at));
        }
    }
    let mut previews = Previews::new();
    for message in commands.into_iter().flatten() {
        let Some(LogDiagnostic { summary, detail, address }) = &message.diagnostic else {
            continue;
        };
        if let Some(preview) = Preview::from_warning(summary, detail)? {
            previews.insert(address.clone(), preview);
        }
    }
    Ok(previews)
}

/// Only the messages have to be UTF-8. What other programs wrote to the log is never shown.
fn messages(log: &[u8]) -> Result<Vec<LogMessage>, LogError> {
    let mut messages = Vec::new();
    for (line, number) in log.split(|byte| *byte == b'\n').zip(1..) {
        let starts = (0..line.len()).filter(|start| line[*start..].starts_with(START_OF_MESSAGE));
        for text in starts.map(|start| &line[start..]) {
            // The parser stops at the end of the message, so a colour code or another may follow.
            let message = LogMessage::deserialize(&mut serde_json::Deserializer::from_slice(text));
            messages.push(message.map_err(|_| match str::from_utf8(text) {
                Ok(_) => LogError::DamagedMessage(number),
                Err(_) => LogError::NotUtf8(number),
            })?);
        }
    }
    if messages.is_empty() {
        return Err(LogError::NoMessages);
    }
    Ok(messages)
}

/// Tests that `time` is between the first and last messages of `command`. If the log has lost its
/// first lines, only the end is known.
fn may_have_run_at(command: &[LogMessage], time: Timestamp) -> bool {
    let began =
        command.first().filter(|first| first.starts_a_command()).and_then(LogMessage::second);
    let ended = command.last().and_then(LogMessage::second);
    began.is_none_or(|began| began <= time.as_second())
        && ended.is_none_or(|ended| time.as_second() <= ended)
}

impl LogMessage {
    fn starts_a_command(&self) -> bool {
        self.r#type.as_deref() == Some("version")
    }

    fn second(&self) -> Option<i64> {
        let time: Timestamp = self.timestamp.as_ref()?.parse().ok()?;
        Some(time.as_second())
    }
}
