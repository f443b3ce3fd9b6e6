//! Installs a `requirements_file` into the cache, once for each content.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::task::block_in_place;

use super::attempt::{self, Attempt};
use crate::ansible::cache_folder::{distrust, lock, verify_cache_folder};
use crate::ansible::paths::create_private;
use crate::ansible::process::Command;
use crate::ansible::requirements::{self, CACHE_FOLDER, cannot_install};
use crate::model::support::{Mask, Problem};

const ATTEMPTS: u32 = 3;
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// Returns a folder that holds `roles` and `collections`. `galaxy` must have no arguments yet.
pub async fn install(
    galaxy: &Command,
    file: &Path,
    cache_dir: &Path,
    mask: &Mask,
) -> Result<PathBuf, Problem> {
    let identity = block_in_place(|| requirements::identity(file, &galaxy.folder))
        .map_err(|error| cannot_install(format!("`{}`: {error}.", file.display())))?;
    let parent = cache_dir.join(CACHE_FOLDER);
    let folder = parent.join(&*identity);
    let cannot_write =
        |error: io::Error| cannot_install(format!("{error}, in `{}`.", cache_dir.display()));
    create_private(&parent).map_err(cannot_write)?;
    verify_cache_folder(cache_dir, &folder).map_err(|error| cannot_install(distrust(error)))?;
    if folder.is_dir() {
        return Ok(folder);
    }

    let _lock = lock(&folder.with_extension("lock")).await.map_err(cannot_write)?;
    block_in_place(|| attempt::sweep(&folder));
    let mut number = 1;
    while !folder.is_dir() {
        let attempt = Attempt::begin(&folder).map_err(cannot_write)?;
        tracing::info!("installing {}, attempt {number}", file.display());
        let Err(why) = download(attempt.installer(galaxy), file, attempt.path()).await else {
            // The rename makes the folder appear whole. Without file locks, another process can
            // win.
            return match fs::rename(attempt.finish().path(), &folder) {
                Err(error) if !folder.is_dir() => Err(cannot_write(error)),
                _ => Ok(folder),
            };
        };
        if number == ATTEMPTS {
            let why = mask.message(&why);
            return Err(cannot_install(format!(
                "`ansible-galaxy` failed {ATTEMPTS} times:\n{why}"
            )));
        }
        tokio::time::sleep(Duration::from_secs(number.into())).await;
        number += 1;
    }
    Ok(folder)
}

async fn download(mut galaxy: Command, file: &Path, folder: &Path) -> Result<(), String> {
    // Without `--force`, Galaxy would skip whatever is installed elsewhere on this machine.
    galaxy.arguments = vec!["install".into(), "--force".into(), "-r".into(), file.into()];
    galaxy.set("ANSIBLE_ROLES_PATH", folder.join("roles"));
    galaxy.set("ANSIBLE_COLLECTIONS_PATH", folder.join("collections"));
    galaxy.set("ANSIBLE_LOCAL_TEMP", folder.join("tmp"));
    galaxy.set("GIT_TERMINAL_PROMPT", "0");
    galaxy.stdout(TIME_LIMIT).await.map(drop)
}
