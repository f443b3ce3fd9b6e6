//! A second process that cleans up if this one is killed.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{processes, workspace};

/// The hidden subcommand that leads to [`watch`].
pub const SUBCOMMAND: &str = "guard";

pub struct Guard(Child);

impl Guard {
    pub fn start(folders: &[&Path]) -> io::Result<Guard> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(SUBCOMMAND).args(folders).env_clear().current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: the function makes one system call, and allocates nothing.
        unsafe { command.pre_exec(processes::leave_session) };
        Ok(Guard(command.spawn()?))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The guard's own side. Its standard input ends when the provider does.
pub fn watch(folders: &[PathBuf]) {
    let _ = io::stdin().read(&mut [0]);
    let private = folders.iter().map(PathBuf::as_path).filter(|path| workspace::is_private(path));
    workspace::clear(&private.collect::<Vec<_>>());
}
