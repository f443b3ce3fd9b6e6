//! Clean-up that happens even if the test program is killed.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

const SCRIPT_TIME_LIMIT: Duration = Duration::from_secs(60);

/// A shell that runs a script once this value is dropped, or once this program is gone.
///
/// Either one closes the pipe that the shell is reading.
pub(crate) struct Watchdog(Child);

impl Watchdog {
    pub fn start(script: &str) -> Watchdog {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("trap '' HUP INT TERM; read -r _; {script}"));
        shell.current_dir("/").process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Watchdog(shell.spawn().unwrap())
    }

    /// The process group that the shell leads. No other group can get its id while this exists.
    pub fn group(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let started = Instant::now();
        while let Ok(None) = self.0.try_wait() {
            if started.elapsed() > SCRIPT_TIME_LIMIT {
                let _ = kill_process_group(self.group(), Signal::KILL);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
