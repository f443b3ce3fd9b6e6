//! Private folders for files and for sockets: one pair for the provider, and in it one for each
//! run.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use tokio::task::block_in_place;

use super::cleanup;
use super::guard::Guard;
use crate::ansible::invocation::Content;
use crate::ansible::invocation::access::SshAccess;
use crate::ansible::paths::{create_private, paths_in};
use crate::model::hosts::Pins;
use crate::model::run::Locations;
use crate::model::support::Problem;
use crate::model::support::path::file_name;

const PREFIX: &str = "tf-ansible-";

/// A socket's path holds about 100 bytes, of which `ssh` takes 65, so `TMPDIR` is the last choice.
const SHORT_FOLDERS: [&str; 3] = ["/tmp", "/dev/shm", "/var/tmp"];

/// Ansible splits a path at these characters, or expands them.
const MISREAD_BY_ANSIBLE: [char; 3] = [':', ',', '$'];

/// The provider's folders. A drop ends the processes that use the folders, and removes both.
pub struct Workspace {
    files: PathBuf,
    sockets: PathBuf,
    /// Locks on the two folders, which keep other providers from sweeping them away.
    _locks: [File; 2],
    runs_so_far: AtomicU32,
    guard: OnceLock<io::Result<Guard>>,
}

/// One run's folders. A drop ends the processes that use the folders, and removes both.
pub struct RunFolders {
    pub locations: Locations,
}

impl Workspace {
    pub fn create() -> io::Result<Workspace> {
        let temporary = std::path::absolute(std::env::temp_dir())?;
        Workspace::create_in(&temporary, &SHORT_FOLDERS.map(Path::new))
    }

    fn create_in(temporary: &Path, short_folders: &[&Path]) -> io::Result<Workspace> {
        // Ansible resolves links in the paths of plugins and keys, and the results must still be
        // recognised as ours. A folder that cannot be resolved fails later, when it is claimed.
        let resolved = |folder: &Path| fs::canonicalize(folder).unwrap_or(folder.to_owned());
        let temporary = &*resolved(temporary);
        let short_folders: Vec<_> = short_folders.iter().copied().map(resolved).collect();
        let short_folders: Vec<_> = short_folders.iter().map(PathBuf::as_path).collect();
        let name = temporary.to_string_lossy();
        let mut for_files = short_folders.clone();
        // Files go in `TMPDIR` alone if it is set and usable, and otherwise in any short folder.
        if !name.contains(MISREAD_BY_ANSIBLE) && short_folders.first() != Some(&temporary) {
            for_files = vec![temporary];
        }
        let mut for_sockets = short_folders;
        if name.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-".contains(letter)) {
            for_sockets.push(temporary);
        }
        let (files, files_lock) = claim_in_first_writable(&for_files)?;
        let (sockets, sockets_lock) = claim_in_first_writable(&for_sockets)?;
        Ok(Workspace {
            files,
            sockets,
            _locks: [files_lock, sockets_lock],
            runs_so_far: AtomicU32::new(0),
            guard: OnceLock::new(),
        })
    }

    /// Returns a private folder whose path is short enough for a socket.
    pub fn sockets(&self) -> &Path {
        &self.sockets
    }

    /// Makes a run's folders, and writes `files` there.
    pub(super) fn prepare_run(
        &self,
        files: &BTreeMap<String, Content>,
    ) -> Result<RunFolders, Problem> {
        let folders = self.new_run().map_err(cannot_prepare)?;
        for (path, content) in files {
            folders.write(path, &content.render(&folders.locations)).map_err(cannot_prepare)?;
        }
        Ok(folders)
    }

    fn new_run(&self) -> io::Result<RunFolders> {
        if let Err(error) = self.guard.get_or_init(|| Guard::start(&[&self.files, &self.sockets])) {
            return Err(io::Error::other(format!("cannot start the clean-up process: {error}")));
        }
        let name = self.runs_so_far.fetch_add(1, Ordering::Relaxed).to_string();
        let locations = Locations {
            files: self.files.join(&name).display().to_string(),
            sockets: self.sockets.join(&name).display().to_string(),
            askpass: std::env::current_exe()?.display().to_string(),
            local_root: String::new(),
        };
        create_private(locations.files.as_ref())?;
        create_private(locations.sockets.as_ref())?;
        Ok(RunFolders { locations })
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        cleanup::clear(&[&self.files, &self.sockets]);
    }
}

impl RunFolders {
    /// Writes a new private file at the symbolic `path`.
    pub fn write(&self, path: &str, content: &str) -> io::Result<()> {
        let path = PathBuf::from(self.locations.fill(path));
        create_private(path.parent().unwrap_or(&path))?;
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        file.write_all(content.as_bytes())
    }

    /// Lets this run's `ssh` reuse the master connections that listen in `folder`, to save a login.
    ///
    /// The links are hard links: `ssh` replaces a socket whose master has ended, but gives up
    /// multiplexing at a symbolic link that leads nowhere.
    pub fn share_sockets_of(&self, folder: &Path) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_socket()) {
                let link = Path::new(&self.locations.sockets).join(entry.file_name());
                let _ = fs::hard_link(entry.path(), link);
            }
        }
    }

    pub fn read_pins(&self, access: &SshAccess) -> Pins {
        let file = self.locations.fill(&access.known_hosts_file);
        let text = fs::read_to_string(file).unwrap_or_default();
        text.lines().filter(|line| !line.is_empty()).map(Into::into).collect()
    }
}

impl Drop for RunFolders {
    fn drop(&mut self) {
        let Locations { files, sockets, .. } = &self.locations;
        // `clear` looks at its first folder for signs of use, and a replay writes only sockets.
        block_in_place(|| cleanup::clear(&[sockets.as_ref(), files.as_ref()]));
    }
}

/// Tells whether `path` is the workspace of one of this user's providers.
pub fn is_private(path: &Path) -> bool {
    file_name(path).starts_with(PREFIX) && cleanup::is_own_folder(path)
}

pub fn cannot_prepare(error: io::Error) -> Problem {
    let detail = format!("{error}. Check that `TMPDIR` and `/tmp` are writable and have room.");
    Problem::new("Cannot prepare the run's private folder", detail)
}

fn claim_in_first_writable(parents: &[&Path]) -> io::Result<(PathBuf, File)> {
    let mut first_error = None;
    for parent in parents {
        sweep(parent);
        match claim(parent) {
            Ok(claimed) => return Ok(claimed),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    Err(first_error.unwrap_or(io::ErrorKind::NotFound.into()))
}

/// Makes and locks a folder. It stays hidden until it is locked, so that no sweep can remove it.
fn claim(parent: &Path) -> io::Result<(PathBuf, File)> {
    let hidden = format!(".{PREFIX}");
    let private = fs::Permissions::from_mode(0o700);
    let new = tempfile::Builder::new().prefix(&hidden).permissions(private).tempdir_in(parent)?;
    let lock = File::open(new.path())?;
    // Where the file system has no locks, a sweep fails to lock the folder too, and leaves it.
    let _ = lock.lock();
    let folder = parent.join(file_name(new.path()).trim_start_matches('.'));
    fs::rename(new.path(), &folder)?;
    Ok((folder, lock))
}

/// Removes the workspaces that killed providers of this user left in `parent`.
fn sweep(parent: &Path) {
    for path in paths_in(parent) {
        if is_private(&path) && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
            cleanup::clear(&[&path]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_go_where_they_can_be_made_and_ansible_can_name_them() {
        let root = tempfile::tempdir_in(fs::canonicalize("/tmp").unwrap()).unwrap();
        let [unusable, spare, own, with_colon] =
            ["unusable", "spare", "own", "a:b"].map(|name| root.path().join(name));
        // Not even root can make a folder in a file.
        fs::write(&unusable, "").unwrap();
        for folder in [&spare, &own, &with_colon] {
            fs::create_dir(folder).unwrap();
        }
        let parents = |temporary: &Path, short_folders: &[&Path]| {
            let workspace = Workspace::create_in(temporary, short_folders).unwrap();
            [&workspace.files, &workspace.sockets].map(|folder| folder.parent().unwrap().to_owned())
        };

        assert_eq!(parents(&own, &[&unusable, &spare]), [&*own, &*spare]);
        assert_eq!(parents(&own, &[&unusable]), [&*own, &*own]);
        assert_eq!(parents(&unusable, &[&unusable, &spare]), [&*spare, &*spare]);
        assert_eq!(parents(&with_colon, &[&spare]), [&*spare, &*spare]);

        let link = root.path().join("link");
        std::os::unix::fs::symlink(&own, &link).unwrap();
        assert_eq!(parents(&link, &[&link]), [&*own, &*own]);
    }
}
