//! Tells a safe cache from an unsafe one, and lets processes take turns at filling it.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::Mode;

/// Fails if another user could have put something in `folder`, which is under `cache_dir`. What a
/// cache holds is run with the credentials of all the hosts. A folder that is not there passes.
pub fn verify_cache_folder(cache_dir: &Path, folder: &Path) -> io::Result<()> {
    let user = rustix::process::geteuid().as_raw();
    for path in folder.ancestors().take_while(|path| path.starts_with(cache_dir)) {
        let (Ok(link), Ok(status)) = (path.symlink_metadata(), path.metadata()) else { continue };
        let mode = Mode::from_raw_mode(status.mode() as _);
        // The user makes `cache_dir`, often under a umask that lets their own group write.
        let is_open = if path == cache_dir {
            mode.contains(Mode::WOTH) && !mode.contains(Mode::SVTX)
        } else {
            mode.intersects(Mode::WGRP | Mode::WOTH)
        };
        let fault = if [link.uid(), status.uid()].iter().any(|uid| ![user, 0].contains(uid)) {
            "belongs to another user"
        } else if is_open {
            "can be written by other users"
        } else {
            continue;
        };
        return Err(io::Error::other(format!("`{}` {fault}", path.display())));
    }
    Ok(())
}

/// Words an error of [`verify_cache_folder`] for a folder that holds code.
pub fn distrust(error: io::Error) -> String {
    format!(
        "{error}, so the code in it cannot be trusted. Set `cache_dir` in the provider block to a \
         folder that only you can write to."
    )
}

/// The holder's own deadlines bound this wait, and its death ends it.
pub async fn lock(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_cache_that_others_can_write_to_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("recordings");
        assert!(verify_cache_folder(root.path(), &folder).is_ok());
        fs::create_dir(&folder).unwrap();
        let cases = [
            (0o700, 0o700, true),
            (0o775, 0o755, true),
            (0o1777, 0o700, true),
            (0o777, 0o700, false),
            (0o700, 0o770, false),
            (0o700, 0o1777, false),
        ];
        for (outer, inner, is_safe) in cases {
            fs::set_permissions(root.path(), fs::Permissions::from_mode(outer)).unwrap();
            fs::set_permissions(&folder, fs::Permissions::from_mode(inner)).unwrap();
            let result = verify_cache_folder(root.path(), &folder);
            assert_eq!(result.is_ok(), is_safe, "{outer:o} {inner:o}");
        }
        // Only root can give a folder away.
        if std::os::unix::fs::chown(&folder, Some(54321), None).is_ok() {
            let error = verify_cache_folder(root.path(), &folder).unwrap_err();
            assert!(error.to_string().ends_with("recordings` belongs to another user"));
        }
    }
}
