//! Reads the launcher's output for one job, and notices when it stops coming.
//!
//! The output comes in *frames*: lines of compressed events and messages, from `remote/link.py`.

use std::collections::VecDeque;
use std::io::Read;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::ZlibDecoder;
use itertools::Itertools;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::job::{Heard, RemoteJob};
use super::{Link, News, Transport};
use crate::ansible::monitor::Stream;
use crate::model::run::finished::cancelled;
use crate::model::support::{Problem, duration};

const FRAME_PREFIX: &str = "terraform-ansible:";

/// The launcher sends a frame every two seconds, even with nothing to say, so silence means loss.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// How long a launcher gets to stop Ansible and to release the locks.
const STOP_GRACE: Duration = Duration::from_secs(8);

/// How long the launcher gets to tidy up after its last message.
const CLOSE_GRACE: Duration = Duration::from_secs(5);

const KEPT_STRAY_LINES: usize = 10;

pub struct Conversation<'a> {
    link: Link,
    stop: &'a CancellationToken,
    deadline: Instant,
    longest_silence: Duration,
    unread: VecDeque<Vec<u8>>,
    /// The last lines that were not frames, such as a Python traceback.
    stray_lines: VecDeque<String>,
    is_over: bool,
    _stop_when_dropped: DropGuard,
}

impl<'a> Conversation<'a> {
    pub async fn start(
        transport: &dyn Transport,
        job: RemoteJob,
        limit: Duration,
        stop: &'a CancellationToken,
    ) -> Result<Conversation<'a>, Problem> {
        let link = stop.run_until_cancelled(transport.start(job)).await.ok_or_else(cancelled)??;
        Ok(Conversation {
            stop,
            deadline: Instant::now() + link.start_limit + limit,
            longest_silence: link.start_limit,
            unread: VecDeque::new(),
            stray_lines: VecDeque::new(),
            is_over: false,
            _stop_when_dropped: link.stop.clone().drop_guard(),
            link,
        })
    }

    pub async fn next(&mut self) -> Heard {
        loop {
            let Some(mut line) = self.unread.pop_front() else {
                let Err(why) = self.receive_frame().await else { continue };
                self.is_over = true;
                return Heard::Nothing(self.stray_lines.iter().chain([&why]).join("\n"));
            };
            return match line.remove(0) {
                b'e' => Heard::Event(line),
                b'o' => Heard::Printed(Stream::Stdout, line),
                b'r' => Heard::Printed(Stream::Stderr, line),
                _ => serde_json::from_slice(&line).unwrap_or_else(|_| {
                    Heard::Nothing("It sent a message that cannot be read.".to_owned())
                }),
            };
        }
    }

    pub async fn finish(mut self) {
        if !self.is_over {
            let until_closed = async { while self.link.news.recv().await.is_some() {} };
            let _ = timeout(CLOSE_GRACE, until_closed).await;
        }
    }

    async fn receive_frame(&mut self) -> Result<(), String> {
        let silent_at = Instant::now() + self.longest_silence;
        loop {
            let news = tokio::select! {
                news = timeout_at(silent_at.min(self.deadline), self.link.news.recv()) => news,
                () = self.stop.cancelled(), if !self.link.stop.is_cancelled() => {
                    self.link.stop.cancel();
                    self.deadline = Instant::now() + STOP_GRACE;
                    continue;
                }
            };
            let line = match news {
                Ok(Some(News::Line(line))) => line,
                Ok(Some(News::Closed(why))) => return Err(why),
                Ok(None) => return Err("Its output has closed.".to_owned()),
                Err(_) if self.deadline < silent_at => return Err("It took too long.".to_owned()),
                Err(_) => {
                    return Err(format!("It was silent for {}.", duration(self.longest_silence)));
                }
            };
            if let Some(frame) = line.strip_prefix(FRAME_PREFIX) {
                self.longest_silence = LONGEST_SILENCE;
                self.unread = unpack(frame).ok_or("Its output was cut off or damaged.")?;
                return Ok(());
            }
            if self.stray_lines.len() == KEPT_STRAY_LINES {
                self.stray_lines.pop_front();
            }
            self.stray_lines.push_back(line);
        }
    }
}

fn unpack(frame: &str) -> Option<VecDeque<Vec<u8>>> {
    let compressed = BASE64_STANDARD.decode(frame).ok()?;
    let mut content = Vec::new();
    ZlibDecoder::new(&compressed[..]).read_to_end(&mut content).ok()?;
    let lines = content.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    Some(lines.map(Into::into).collect())
}
