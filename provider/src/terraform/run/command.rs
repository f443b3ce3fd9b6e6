//! Inspects the Terraform command that started this process.

use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, SystemTime};

use sysinfo::Process;

use crate::engine::is_saved_plan;
use crate::model::lifecycle::CommandTimes;
use crate::parent;

/// Process start times are coarse, and Terraform writes no file this early.
const MARGIN: Duration = Duration::from_millis(40);

/// Another resource can be applied this long before our own process is up.
const HEAD_START: Duration = Duration::from_secs(5);

pub fn times(provider_started: SystemTime) -> CommandTimes {
    let began = match parent::inspect(start_time).flatten() {
        // An interactive apply waits at its prompt, long after Terraform itself started.
        Some(started) => (started + MARGIN).max(provider_started - HEAD_START),
        None => provider_started,
    };
    CommandTimes { began, plan_saved: when_plan_was_saved(&parent::command_line()) }
}

/// Tells whether Terraform only refreshes, and so will ask for no plan.
pub fn plans_nothing() -> bool {
    parent::command_line().iter().any(|word| word == "-refresh-only" || word == "refresh")
}

/// The part that a person has in the plan of this command.
pub enum Review {
    /// The command applies without asking, or applies a plan that was reviewed before.
    None,
    /// The command only plans.
    Later,
    /// The command plans, asks, and then plans again as it applies. The text identifies it.
    AtPrompt(String),
}

pub fn review() -> Review {
    let words = parent::command_line();
    let is_approved = words.iter().any(|word| word == "-auto-approve" || word == "--auto-approve");
    if is_approved || when_plan_was_saved(&words).is_some() {
        return Review::None;
    }
    let identity = |process: &Process| format!("{} {}", process.pid(), process.start_time());
    let asks = words.iter().any(|word| word == "apply");
    parent::inspect(identity).filter(|_| asks).map_or(Review::Later, Review::AtPrompt)
}

fn when_plan_was_saved(command_line: &[OsString]) -> Option<SystemTime> {
    let last = Path::new(command_line.last()?);
    if !command_line.iter().any(|word| word == "apply") || !is_saved_plan(last) {
        return None;
    }
    last.metadata().ok()?.modified().ok()
}

#[cfg(target_os = "linux")]
fn start_time(process: &Process) -> Option<SystemTime> {
    let read = |path: String| std::fs::read_to_string(path).ok();
    let status = read(format!("/proc/{}/stat", process.pid()))?;
    let ticks: f64 = status.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
    let uptime: f64 = read("/proc/uptime".into())?.split(' ').next()?.parse().ok()?;
    let age = uptime - ticks / rustix::param::clock_ticks_per_second() as f64;
    SystemTime::now().checked_sub(Duration::try_from_secs_f64(age).ok()?)
}

/// Other systems give whole seconds, so this rounds up.
#[cfg(not(target_os = "linux"))]
fn start_time(process: &Process) -> Option<SystemTime> {
    Some(std::time::UNIX_EPOCH + Duration::from_secs(process.start_time() + 1))
}
