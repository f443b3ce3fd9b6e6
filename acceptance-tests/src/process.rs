//! Commands that a test watches or interrupts while they run.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, kill_process_group};

use crate::Output;

pub struct Running {
    pub id: u32,
    output: JoinHandle<Output>,
}

pub struct Process {
    pub id: u32,
    pub parent: u32,
    pub command: String,
}

impl Running {
    /// In a process group of its own, as a shell would start it.
    pub fn start(command: &mut Command) -> Running {
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (child, started): (Child, _) = (command.spawn().unwrap(), Instant::now());
        let id = child.id();
        let output =
            std::thread::spawn(move || Output::from(child.wait_with_output().unwrap(), started));
        Running { id, output }
    }

    /// What a terminal does on Ctrl-C.
    pub fn press_ctrl_c(&self) {
        kill_process_group(pid(self.id), Signal::INT).unwrap();
    }

    /// Everything that it has started and that is still its descendant, parents first.
    pub fn descendants(&self) -> Vec<Process> {
        let (mut rest, mut found, mut parents) = (all(), Vec::new(), vec![self.id]);
        while let Some(parent) = parents.pop() {
            let children: Vec<_> = rest.extract_if(.., |each| each.parent == parent).collect();
            parents.extend(children.iter().map(|child| child.id));
            found.extend(children);
        }
        found
    }

    pub fn is_over(&self) -> bool {
        self.output.is_finished()
    }

    pub fn wait(self) -> Output {
        self.output.join().unwrap()
    }
}

pub fn signal(id: u32, signal: Signal) {
    kill_process(pid(id), signal).unwrap();
}

/// Without zombies.
pub fn all() -> Vec<Process> {
    let listing =
        Output::of(Command::new("ps").args(["-A", "-ww", "-o", "pid=,ppid=,stat=,args="]));
    let processes = listing.stdout.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        let (id, parent) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        let alive = !words.next()?.starts_with('Z');
        alive.then(|| Process { id, parent, command: words.collect::<Vec<_>>().join(" ") })
    });
    processes.collect()
}

#[track_caller]
pub fn wait_until(what: &str, seconds: u64, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while !condition() {
        assert!(Instant::now() < deadline, "waited {seconds} s until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn pid(id: u32) -> Pid {
    Pid::from_raw(id as i32).unwrap()
}
