//! Lists an installation's files, so that a later start can detect damage.
//!
//! A cleaner of old files, a full disk or a CI cache can each leave a part of an installation.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::model::support::Digest;
use crate::model::support::digest::of_stream;

const MANIFEST: &str = "manifest.json";

#[derive(Deserialize, Serialize)]
struct InstalledFile {
    /// The path from the installation's folder.
    path: PathBuf,
    is_executable: bool,
    /// `None` for a link, which can lead to the machine's own Python, and that may be upgraded.
    content: Option<InstalledContent>,
}

#[derive(Deserialize, Serialize)]
struct InstalledContent {
    size: u64,
    /// The time in whole seconds, which is all that an archive of the cache keeps.
    modified: i64,
    digest: Digest,
}

/// Lists the files in `folder`. Bytecode is left out, since Python writes it anew as it needs.
pub fn write(folder: &Path) -> io::Result<()> {
    let mut files = Vec::new();
    let entries = WalkDir::new(folder).into_iter();
    for entry in entries.filter_entry(|entry| entry.file_name() != "__pycache__") {
        let entry = entry?;
        let Some(status) = entry.path().metadata().ok().filter(Metadata::is_file) else { continue };
        let content = if entry.path_is_symlink() {
            None
        } else {
            let digest = of_stream(File::open(entry.path())?)?;
            Some(InstalledContent { size: status.len(), modified: status.mtime(), digest })
        };
        let path = entry.path().strip_prefix(folder).expect("the walk starts there").to_owned();
        files.push(InstalledFile { path, is_executable: is_executable(&status), content });
    }
    fs::write(folder.join(MANIFEST), serde_json::to_vec(&files)?)
}

/// Fails with the first listed file that is not as it was installed. Added files do not matter.
pub fn verify(folder: &Path) -> Result<(), String> {
    let bytes = fs::read(folder.join(MANIFEST)).unwrap_or_default();
    let files: Vec<InstalledFile> =
        serde_json::from_slice(&bytes).map_err(|_| "the list of its files is missing")?;
    match files.iter().find(|file| !file.is_intact_in(folder)) {
        Some(file) => Err(format!("`{}` is missing or damaged", file.path.display())),
        None => Ok(()),
    }
}

impl InstalledFile {
    fn is_intact_in(&self, folder: &Path) -> bool {
        let path = folder.join(&self.path);
        let Ok(status) = path.metadata() else { return false };
        if self.is_executable && !is_executable(&status) {
            return false;
        }
        let Some(content) = &self.content else { return true };
        // Reading every file would slow each plan, so a file is read only if its time has changed.
        let has_same_digest =
            || File::open(&path).and_then(of_stream).is_ok_and(|digest| digest == content.digest);
        status.len() == content.size && (status.mtime() == content.modified || has_same_digest())
    }
}

fn is_executable(status: &Metadata) -> bool {
    status.mode() & 0o100 != 0
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::time::SystemTime;

    use super::*;

    fn is_intact_after(change: fn(&Path) -> io::Result<()>) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("python");
        fs::write(&program, "program").unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        File::open(&program).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        std::os::unix::fs::symlink("python", folder.path().join("python3")).unwrap();
        write(folder.path()).unwrap();
        change(&program).unwrap();
        verify(folder.path()).is_ok()
    }

    #[test]
    fn a_lost_or_altered_file_is_damage() {
        assert!(!is_intact_after(|file| fs::remove_file(file)));
        assert!(!is_intact_after(|file| fs::remove_file(file.with_file_name("python3"))));
        assert!(!is_intact_after(|file| fs::write(file, "")));
        assert!(!is_intact_after(|file| fs::write(file, "garbage")));
        assert!(!is_intact_after(|file| fs::set_permissions(
            file,
            PermissionsExt::from_mode(0o644)
        )));
        assert!(!is_intact_after(|file| fs::write(file.with_file_name(MANIFEST), "[{")));
    }

    #[test]
    fn a_new_time_or_an_added_file_is_no_damage() {
        assert!(is_intact_after(|file| fs::write(file, "program")));
        assert!(is_intact_after(|file| fs::write(file.with_file_name("added.py"), "")));
    }
}
