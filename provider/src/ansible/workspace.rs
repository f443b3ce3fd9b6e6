//! Private folders: one pair for this process, and in it one pair for each run.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use super::guard::Guard;
use super::processes;

const PREFIX: &str = "tf-ansible-";

/// A socket's path holds about 100 bytes, of which `ssh` takes 65, so `TMPDIR` will not do.
const SHORT: &str = "/tmp";

pub struct Workspace {
    folders: Folders,
    /// While these are held, no other provider sweeps the folders.
    _locks: [File; 2],
    runs: AtomicU32,
    guard: OnceLock<io::Result<Guard>>,
}

/// Dropping them ends the processes that use them, and removes them.
pub struct Folders {
    /// Under `TMPDIR`. Holds every secret.
    pub files: PathBuf,
    /// Its path is short, and has no character that `ssh` would expand.
    pub sockets: PathBuf,
}

impl Workspace {
    pub fn create() -> io::Result<Workspace> {
        let temporary = std::path::absolute(std::env::temp_dir())?;
        for parent in [&temporary, Path::new(SHORT)] {
            sweep(parent);
        }
        let (files, first) = claim(&temporary)?;
        let (sockets, second) = claim(Path::new(SHORT))?;
        Ok(Workspace {
            folders: Folders { files, sockets },
            _locks: [first, second],
            runs: AtomicU32::new(0),
            guard: OnceLock::new(),
        })
    }

    pub fn sockets(&self) -> &Path {
        &self.folders.sockets
    }

    pub fn folders_for_run(&self) -> io::Result<Folders> {
        let Folders { files, sockets } = &self.folders;
        if let Err(error) = self.guard.get_or_init(|| Guard::start(&[files, sockets])) {
            return Err(io::Error::other(format!("cannot start the clean-up process: {error}")));
        }
        let name = self.runs.fetch_add(1, Ordering::Relaxed).to_string();
        let folders = Folders { files: files.join(&name), sockets: sockets.join(&name) };
        create_private(&folders.files)?;
        create_private(&folders.sockets)?;
        Ok(folders)
    }
}

impl Folders {
    pub fn names(&self) -> [String; 2] {
        [&self.files, &self.sockets].map(|folder| format!("{}/", folder.display()))
    }

    /// Writes a file under [`Folders::files`], and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<PathBuf> {
        let path = self.files.join(name);
        create_private(path.parent().unwrap_or(&self.files))?;
        let mut options = File::options();
        options
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)?
            .write_all(content.as_ref())?;
        Ok(path)
    }
}

impl Drop for Folders {
    fn drop(&mut self) {
        clear(&[&self.files, &self.sockets]);
    }
}

/// Ends the processes that use `folders`, and removes them.
pub fn clear(folders: &[&Path]) {
    let in_use = |folder: &&Path| fs::read_dir(folder).is_ok_and(|mut all| all.next().is_some());
    if folders.first().is_some_and(in_use) {
        processes::end_users_of(folders);
    }
    for folder in folders {
        let _ = fs::remove_dir_all(folder);
    }
}

/// Whether a provider of this user made `path`.
pub fn is_private(path: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
        && path.symlink_metadata().is_ok_and(|status| status.is_dir() && status.uid() == user)
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// The folder gets its name only once it is locked, or a sweep could take it in between.
fn claim(parent: &Path) -> io::Result<(PathBuf, File)> {
    let hidden = format!(".{PREFIX}");
    let private = fs::Permissions::from_mode(0o700);
    let new = tempfile::Builder::new().prefix(&hidden).permissions(private).tempdir_in(parent)?;
    let lock = File::open(new.path())?;
    lock.lock()?;
    let name = new.path().file_name().unwrap_or_default().to_string_lossy();
    let folder = parent.join(name.trim_start_matches('.'));
    fs::rename(new.path(), &folder)?;
    Ok((folder, lock))
}

/// Clears what killed providers of this user left.
fn sweep(parent: &Path) {
    for path in fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if is_private(&path) && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
            clear(&[&path]);
        }
    }
}
