//! Installs a `requirements_file` into the cache, once for each content.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::installation::Installation;
use super::workspace::create_private;
use crate::log;
use crate::model::support::digest::digest;
use crate::model::support::mask::Mask;
use crate::model::support::problem::Problem;

const ATTEMPTS: u32 = 3;
const TIMEOUT: Duration = Duration::from_secs(600);

/// Returns a folder that holds `roles` and `collections`.
pub async fn install(
    file: &Path,
    cache: &Path,
    installation: &Installation,
    mask: &Mask,
) -> Result<PathBuf, Problem> {
    let failed = |why: String| {
        let detail = format!("{why}\n\nNo host was touched.");
        Problem::new("Cannot install the requirements", detail).at("requirements_file")
    };
    let local = |error: io::Error| failed(format!("{error}, in `{}`.", cache.display()));
    let text = fs::read(file).map_err(|error| failed(format!("`{}`: {error}.", file.display())))?;
    let parent = cache.join("requirements-v1");
    let folder = parent.join(key(&text, &installation.playbook.folder));
    if folder.is_dir() {
        return Ok(folder);
    }

    create_private(&parent).map_err(local)?;
    let lock = File::create(folder.with_extension("lock")).map_err(local)?;
    // The holder's own deadlines bound this wait, and its death ends it.
    while let Err(TryLockError::WouldBlock) = lock.try_lock() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let mut attempt = 1;
    while !folder.is_dir() {
        // The folder appears whole or not at all.
        let partial = folder.with_extension("partial");
        let _ = fs::remove_dir_all(&partial);
        create_private(&partial).map_err(local)?;
        log::info(format_args!("installing {}, attempt {attempt}", file.display()));
        match download(file, &partial, installation).await {
            Ok(()) => fs::rename(&partial, &folder).map_err(local)?,
            Err(why) => {
                let _ = fs::remove_dir_all(&partial);
                if attempt == ATTEMPTS {
                    let why = mask.message(&why);
                    return Err(failed(format!(
                        "`ansible-galaxy` failed {ATTEMPTS} times:\n{why}"
                    )));
                }
                tokio::time::sleep(Duration::from_secs(attempt.into())).await;
                attempt += 1;
            }
        }
    }
    Ok(folder)
}

/// Two projects can say `./role.tar.gz` and mean different things, so local sources count too.
pub fn key(text: &[u8], working: &Path) -> String {
    let words = String::from_utf8_lossy(text).into_owned();
    let words = words.split(|c: char| c.is_whitespace() || "\"',{}[]".contains(c));
    let paths = words.filter(|word| word.contains(['/', '.']) && word.len() > 2);
    let paths = paths.map(|word| working.join(word.trim_start_matches("file://")));
    let sources = paths.filter_map(|path| match path.is_file() {
        true => fs::read(path).ok(),
        false => path.is_dir().then(|| path.into_os_string().into_encoded_bytes()),
    });
    digest([text.to_vec()].into_iter().chain(sources)).into()
}

async fn download(file: &Path, folder: &Path, installation: &Installation) -> Result<(), String> {
    // Without `--force`, what is installed elsewhere on this machine would be left out.
    let mut command = installation.program("ansible-galaxy", &["install", "--force", "-r"]);
    command.arguments.push(file.into());
    let within = |part: &str| folder.join(part).display().to_string();
    let variables = [
        ("ANSIBLE_ROLES_PATH", within("roles")),
        ("ANSIBLE_COLLECTIONS_PATH", within("collections")),
        ("ANSIBLE_LOCAL_TEMP", within("tmp")),
        ("GIT_TERMINAL_PROMPT", "0".to_owned()),
    ];
    command.environment.extend(variables.map(|(name, value)| (name.to_owned(), Some(value))));
    let output = command.output(b"", TIMEOUT).await.map_err(|error| error.to_string())?;
    match output.status.success() {
        true => Ok(()),
        false => Err(crate::model::run::finished::complaint(
            String::from_utf8_lossy(&output.stderr).lines(),
        )),
    }
}
