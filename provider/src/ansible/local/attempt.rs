//! The folder that one attempt at an installation fills, in a cache that other processes share.
//!
//! The folder's name says which process made it. So a dead process's leftovers can be told from a
//! live one's work without a file lock, which some file systems lack.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tempfile::TempDir;

use super::cleanup;
use super::guard::Guard;
use crate::ansible::paths::{create_private, paths_in};
use crate::ansible::process::Command;
use crate::model::support::path::file_name;
use crate::model::support::{Digest, digest};

/// An attempt's folder is named `NAME-attempt-MACHINE-PROCESS-RANDOM`.
const MARK: &str = "-attempt-";

/// The subfolder that the installers get as `TMPDIR`.
const TEMPORARY: &str = "tmp";

/// No installation takes this long, so an older attempt is dead whichever machine made it.
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);

/// An unfinished installation, whose folder is removed on drop or when the provider is killed.
pub struct Attempt {
    folder: TempDir,
    guard: Guard,
}

impl Attempt {
    /// Makes a folder beside `destination`, which is the path that the result will have.
    pub fn begin(destination: &Path) -> io::Result<Attempt> {
        let prefix =
            format!("{}{MARK}{}-{}-", file_name(destination), machine(), std::process::id());
        let folder = tempfile::Builder::new()
            .prefix(&prefix)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(destination.parent().unwrap_or(destination))?;
        let guard = Guard::start(&[folder.path()])?;
        create_private(&folder.path().join(TEMPORARY))?;
        Ok(Attempt { folder, guard })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Returns `command` with a `TMPDIR` in the attempt's folder. Its temporary files are then
    /// removed with the folder, and [`clear`] finds its processes by that variable.
    pub fn installer(&self, command: &Command) -> Command {
        let mut installer = command.clone();
        installer.set("TMPDIR", self.path().join(TEMPORARY));
        installer
    }

    /// Ends the guard, which must not remove a folder that other processes may start to use.
    pub fn finish(self) -> TempDir {
        let _ = fs::remove_dir_all(self.path().join(TEMPORARY));
        drop(self.guard);
        self.folder
    }
}

/// Tells whether a provider of this user made `path` for an attempt.
pub fn is_attempt(path: &Path) -> bool {
    file_name(path).contains(MARK) && cleanup::is_own_folder(path)
}

/// Ends the installers that work in `folder`, and removes it.
pub fn clear(folder: &Path) {
    cleanup::end_processes_with_variable("TMPDIR", folder.join(TEMPORARY).as_os_str());
    let _ = fs::remove_dir_all(folder);
}

/// Removes the attempts at `destination` whose process has ended, except the one that `destination`
/// links to. Such folders are left when a provider is killed along with its guard.
pub fn sweep(destination: &Path) {
    let prefix = format!("{}-", file_name(destination));
    let paths = paths_in(destination.parent().unwrap_or(destination));
    let ended: Vec<PathBuf> =
        paths.filter(|path| file_name(path).starts_with(&prefix) && has_ended(path)).collect();
    // The link is read last, because a successful process makes the link just before it ends.
    let in_use = fs::read_link(destination).ok().map(|folder| file_name(&folder));
    for folder in ended.iter().filter(|folder| Some(file_name(folder)) != in_use) {
        clear(folder);
    }
}

fn has_ended(folder: &Path) -> bool {
    let modified = folder.metadata().and_then(|status| status.modified());
    let is_old = modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LONGEST_LIFE));
    is_old || local_maker(folder).is_some_and(|id| test_kill_process(id) == Err(Errno::SRCH))
}

/// Returns the process that made `folder`, if that ran on this machine.
fn local_maker(folder: &Path) -> Option<Pid> {
    let name = file_name(folder);
    let (_, rest) = name.split_once(&format!("{MARK}{}-", machine()))?;
    Pid::from_raw(rest.split('-').next()?.parse().ok()?)
}

/// Identifies where process ids are unique. A host name is not enough, as containers can share one.
fn machine() -> Digest {
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    let system = rustix::system::uname();
    digest([system.nodename().to_bytes(), namespace.as_os_str().as_encoded_bytes()])
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_sweep_takes_only_what_no_process_fills_or_uses() {
        let cache = tempfile::tempdir().unwrap();
        let mut child = std::process::Command::new("true").spawn().unwrap();
        child.wait().unwrap();
        let (here, dead, alive) = (machine(), child.id(), std::process::id());
        let makers = [
            format!("{here}-{alive}-filling"),
            format!("{here}-{dead}-finished"),
            format!("elsewhere-{dead}-filling"),
            format!("{here}-{dead}-killed"),
            format!("elsewhere-{alive}-old"),
        ];
        let folders = makers.map(|maker| cache.path().join(format!("2.19{MARK}{maker}")));
        folders.iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let link = cache.path().join("2.19");
        std::os::unix::fs::symlink(&folders[1], &link).unwrap();
        let long_ago = SystemTime::now() - 2 * LONGEST_LIFE;
        fs::File::open(&folders[4]).unwrap().set_modified(long_ago).unwrap();

        sweep(&link);

        assert_eq!(folders.map(|folder| folder.exists()), [true, true, true, false, false]);
    }
}
