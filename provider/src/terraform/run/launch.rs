//! What can be seen of the Terraform command that started this process.

use std::os::unix::process::parent_id;
use std::path::Path;
use std::time::{Duration, SystemTime};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// Process start times are coarse, and Terraform writes no file this early.
const MARGIN: Duration = Duration::from_millis(40);

/// Another resource can be applied this long before our own process is up.
const HEAD_START: Duration = Duration::from_secs(5);

pub struct Launch {
    /// A file written after this moment was written by the command.
    pub began: SystemTime,
    /// When the plan was saved, if the command applies one.
    pub plan_saved: Option<SystemTime>,
}

impl Launch {
    /// `started` is when this process began.
    pub fn observe(started: SystemTime) -> Launch {
        let (mut system, id) = (System::new(), Pid::from_u32(parent_id()));
        let command = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, command);
        let terraform = system.process(id);
        // An interactive apply waits at its prompt, long after Terraform itself started.
        let began = terraform.and_then(start).map(|at| (at + MARGIN).max(started - HEAD_START));
        let plan = terraform.and_then(|terraform| saved_plan(terraform.cmd()));
        Launch {
            began: began.unwrap_or(started),
            plan_saved: plan.and_then(|plan| plan.metadata().ok()?.modified().ok()),
        }
    }
}

fn saved_plan(command: &[std::ffi::OsString]) -> Option<&Path> {
    let last = Path::new(command.last()?);
    (command.iter().any(|word| word == "apply") && crate::engine::is_saved_plan(last))
        .then_some(last)
}

#[cfg(target_os = "linux")]
fn start(process: &Process) -> Option<SystemTime> {
    let read = |path: String| std::fs::read_to_string(path).ok();
    let status = read(format!("/proc/{}/stat", process.pid()))?;
    let ticks: f64 = status.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
    let uptime: f64 = read("/proc/uptime".into())?.split(' ').next()?.parse().ok()?;
    let age = uptime - ticks / rustix::param::clock_ticks_per_second() as f64;
    SystemTime::now().checked_sub(Duration::try_from_secs_f64(age).ok()?)
}

/// In whole seconds, so rounded up.
#[cfg(not(target_os = "linux"))]
fn start(process: &Process) -> Option<SystemTime> {
    Some(std::time::UNIX_EPOCH + Duration::from_secs(process.start_time() + 1))
}
