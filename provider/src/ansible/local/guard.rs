//! The guard: a second process that cleans up if the provider is killed.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use process_wrap::std::{ChildWrapper, CommandWrap, ProcessSession};

use super::{attempt, cleanup, workspace};

/// The hidden subcommand that leads to [`watch`].
pub const SUBCOMMAND: &str = "guard";

pub struct Guard(Box<dyn ChildWrapper>);

impl Guard {
    pub fn start(folders: &[&Path]) -> io::Result<Guard> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(SUBCOMMAND).args(folders).env_clear().current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // A session of its own lets the guard outlive a signal to the provider's process group.
        Ok(Guard(CommandWrap::from(command).wrap(ProcessSession).spawn()?))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.kill();
    }
}

/// Runs in the guard: waits until the provider's death closes standard input, and then cleans up.
pub fn watch(folders: &[PathBuf]) {
    let _ = io::stdin().read(&mut [0]);
    let private = folders.iter().map(PathBuf::as_path).filter(|path| workspace::is_private(path));
    cleanup::clear(&private.collect::<Vec<_>>());
    for folder in folders.iter().filter(|path| attempt::is_attempt(path)) {
        attempt::clear(folder);
    }
}
