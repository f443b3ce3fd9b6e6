//! Ends the processes of a run, and removes its folders.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// A process can fork between the listing and its death, so there can be several rounds.
const MOST_ROUNDS: usize = 5;

/// Ends the processes that use `folders`, and removes the folders.
///
/// If the first folder is empty, no run has used any, and the slow look for processes is skipped.
pub fn clear(folders: &[&Path]) {
    let was_used = |folder: &&Path| fs::read_dir(folder).is_ok_and(|mut all| all.next().is_some());
    if folders.first().is_some_and(was_used) {
        end_users_of(folders);
    }
    for folder in folders {
        let _ = fs::remove_dir_all(folder);
    }
}

/// Kills each Ansible, lock keeper and `ssh` whose arguments name `folders`, and their descendants.
///
/// Killing a process group would miss forks and SSH masters, which start sessions of their own.
/// Following ancestry alone would miss a master, whose parent exits.
pub fn end_users_of(folders: &[&Path]) {
    let prefixes: Vec<_> = folders.iter().map(|folder| format!("{}/", folder.display())).collect();
    let commands = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
    end_processes(commands, |process| uses(process, &prefixes));
}

/// Kills each process that was started with this variable, and its descendants.
pub fn end_processes_with_variable(name: &str, value: &OsStr) {
    let entry = [name.as_ref(), value].join("=".as_ref());
    let environments = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    end_processes(environments, |process| process.environ().contains(&entry));
}

/// Tells whether `path` is a folder of this user's, and not a link to one.
pub fn is_own_folder(path: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    path.symlink_metadata().is_ok_and(|status| status.is_dir() && status.uid() == user)
}

/// Kills each doomed process and its descendants. `details` must cover what `is_doomed` reads.
fn end_processes(details: ProcessRefreshKind, is_doomed: impl Fn(&Process) -> bool) {
    // `sysinfo` would keep a file open per process, and Linux grows its table of files slowly.
    sysinfo::set_open_files_limit(0);
    for _ in 0..MOST_ROUNDS {
        let mut system = System::new();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details.without_tasks());
        let alive = system.processes().values().filter(|one| one.status() != ProcessStatus::Zombie);
        let (mut doomed, mut others): (Vec<_>, Vec<_>) =
            alive.partition(|process| is_doomed(process));
        if doomed.is_empty() {
            return;
        }
        while !doomed.is_empty() {
            let parents: HashSet<_> = doomed.iter().map(|process| process.pid()).collect();
            for process in doomed {
                process.kill();
            }
            let is_child =
                |other: &mut &Process| other.parent().is_some_and(|id| parents.contains(&id));
            doomed = others.extract_if(.., is_child).collect();
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn uses(process: &Process, prefixes: &[String]) -> bool {
    let is_ssh = process.name().to_string_lossy().starts_with("ssh");
    process.cmd().iter().map(|argument| argument.to_string_lossy()).any(|argument| {
        (is_ssh || argument.starts_with("--inventory=") || argument.ends_with("/lock_keeper.py"))
            && prefixes.iter().any(|prefix| argument.contains(prefix))
    })
}
