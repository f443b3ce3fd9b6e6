//! Ansible's own output: masked, and passed on to the logs as it comes.

use std::collections::VecDeque;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use crate::log;
use crate::model::support::mask::Mask;

/// How many lines of standard error are kept, to explain a run that has no events.
const KEPT_LINES: usize = 200;

pub struct Output {
    /// Tells apart the lines of runs that share a log.
    label: String,
    file: Option<File>,
    errors: VecDeque<String>,
}

pub struct Stream {
    reader: Option<BufReader<Box<dyn AsyncRead + Send + Unpin>>>,
    line: Vec<u8>,
    is_error: bool,
    in_key: bool,
}

impl Output {
    pub fn open(label: String, file: Option<&Path>) -> io::Result<Output> {
        let file = file.map(open_log).transpose()?;
        Ok(Output { label, file, errors: VecDeque::new() })
    }

    /// A line of the provider's own.
    pub fn note(&mut self, line: &str) {
        log::info(format_args!("{}: {line}", self.label));
        if let Some(file) = &mut self.file {
            // A full disk is no reason to leave a host half configured.
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
    }

    /// Passes on the line that `stream` has read.
    pub fn take_line(&mut self, stream: &mut Stream, mask: &Mask) {
        let bytes = std::mem::take(&mut stream.line);
        if bytes.is_empty() || !(stream.is_error || self.file.is_some() || log::is_on()) {
            return;
        }
        let line = mask.line(String::from_utf8_lossy(&bytes).trim_end(), &mut stream.in_key);
        self.note(&line);
        if stream.is_error {
            self.errors.push_back(line);
            self.errors.drain(..self.errors.len().saturating_sub(KEPT_LINES));
        }
    }

    pub fn errors(self) -> Vec<String> {
        self.errors.into()
    }
}

impl Stream {
    pub fn new(reader: Option<impl AsyncRead + Send + Unpin + 'static>, is_error: bool) -> Stream {
        let reader = reader.map(|reader| BufReader::new(Box::new(reader) as Box<_>));
        Stream { reader, line: Vec::new(), is_error, in_key: false }
    }

    pub fn is_open(&self) -> bool {
        self.reader.is_some()
    }

    /// Reads up to the end of a line or of the stream. Nothing is lost if this is cancelled.
    pub async fn read_line(&mut self) {
        let Some(reader) = &mut self.reader else { return std::future::pending().await };
        if reader.read_until(b'\n', &mut self.line).await.unwrap_or(0) == 0 {
            self.reader = None;
        }
    }
}

fn open_log(path: &Path) -> io::Result<File> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    let file = File::options().append(true).create(true).mode(0o600).open(path)?;
    // Not for a device such as `/dev/stderr`.
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(0o600))?;
    }
    Ok(file)
}
