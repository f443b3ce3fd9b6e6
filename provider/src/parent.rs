//! The process that started this one.

use std::ffi::OsString;
use std::os::unix::process::parent_id;

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// Gives `None` if the system does not tell.
pub fn inspect<T>(look: impl FnOnce(&Process) -> T) -> Option<T> {
    let id = Pid::from_u32(parent_id());
    let mut system = System::new();
    let command_line = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, command_line);
    system.process(id).map(look)
}

pub fn command_line() -> Vec<OsString> {
    inspect(|parent| parent.cmd().to_vec()).unwrap_or_default()
}
