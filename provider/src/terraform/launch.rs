//! When the Terraform command that started this process began.

use std::os::unix::process::parent_id;
use std::time::{Duration, SystemTime};

/// Process start times are coarse, and Terraform writes no file this early.
const MARGIN: Duration = Duration::from_millis(40);

/// Another resource can be applied this long before our own process is up.
const HEAD_START: Duration = Duration::from_secs(5);

/// A file written after this moment was written by the apply. `started` is when this process began.
pub fn apply_began(started: SystemTime) -> SystemTime {
    // An interactive apply waits at its prompt, long after Terraform itself started.
    terraform_began().map_or(started, |began| (began + MARGIN).max(started - HEAD_START))
}

#[cfg(target_os = "linux")]
fn terraform_began() -> Option<SystemTime> {
    let read = |path: String| std::fs::read_to_string(path).ok();
    let status = read(format!("/proc/{}/stat", parent_id()))?;
    let ticks: f64 = status.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
    let uptime: f64 = read("/proc/uptime".into())?.split(' ').next()?.parse().ok()?;
    let age = uptime - ticks / rustix::param::clock_ticks_per_second() as f64;
    SystemTime::now().checked_sub(Duration::try_from_secs_f64(age).ok()?)
}

#[cfg(not(target_os = "linux"))]
fn terraform_began() -> Option<SystemTime> {
    let (mut system, parent) = (sysinfo::System::new(), sysinfo::Pid::from_u32(parent_id()));
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[parent]), false);
    // In whole seconds, so rounded up.
    Some(std::time::UNIX_EPOCH + Duration::from_secs(system.process(parent)?.start_time() + 1))
}
