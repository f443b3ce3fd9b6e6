//! The provider's own Ansible: the one that `ansible_version` installs into the cache.

mod conda;
mod condarc;
mod lock_files;
mod manifest;
mod platform;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use tokio::sync::OnceCell;
use tokio::task::block_in_place;

use self::lock_files::Packages;
use self::platform::Python;
use super::attempt::{self, Attempt};
use crate::ansible::cache_folder::{self, verify_cache_folder};
use crate::ansible::paths::create_private;
use crate::ansible::process::{Command, Environment};
use crate::model::support::{Digest, Mask, Problem, digest};

/// The folder in the cache that holds the installations. Its name has the version of their layout.
const PARENT: &str = "ansible-v1";

/// An installation has two folders: conda-forge's Python, and a virtual environment on top of it.
const PYTHON: &str = "python";
const ENVIRONMENT: &str = "environment";

const STEP_TIME_LIMIT: Duration = Duration::from_secs(600);

const MOST_ERROR_LINES: usize = 12;

pub struct OwnAnsible {
    release: String,
    python_packages: Vec<String>,
    /// The installation's folder. A failure is kept too, so that the next resource does not retry.
    installed: OnceCell<Result<PathBuf, Problem>>,
}

impl OwnAnsible {
    pub fn new(release: String, python_packages: Vec<String>) -> OwnAnsible {
        OwnAnsible { release, python_packages, installed: OnceCell::new() }
    }

    /// Installs Ansible unless the cache has it. The installers get `shell`'s environment and
    /// folder.
    pub async fn install(&self, cache_dir: &Path, shell: &Command) -> Result<(), Problem> {
        let install = || async {
            self.find_or_install(cache_dir, shell).await.map_err(|why| {
                // The address of a mirror or of a package can hold a password.
                let why = Mask::new([]).excerpt(&why, MOST_ERROR_LINES);
                let summary = format!("Cannot install ansible-core {}", self.release);
                Problem::new(summary, format!("{why}\n\nNo host was touched."))
            })
        };
        self.installed.get_or_init(install).await.clone().map(drop)
    }

    /// Puts the installation's programs first on `PATH`, and returns its `ansible-playbook`.
    pub fn activate(&self, environment: &mut Environment) -> Result<PathBuf, Problem> {
        let folder = self.installed.get().expect("`install` comes first").clone()?;
        let programs = folder.join(ENVIRONMENT).join("bin");
        let mut path = OsString::from(&programs);
        if let Some(inherited) = environment.get(OsStr::new("PATH")) {
            path.extend([":".as_ref(), inherited.as_os_str()]);
        }
        environment.insert("PATH".into(), path);
        name_certificates(&folder, environment);
        Ok(programs.join("ansible-playbook"))
    }

    /// An installation cannot be renamed into place, since its scripts hold its path. So each
    /// attempt fills a folder of its own, and a link to that folder is made last.
    async fn find_or_install(&self, cache_dir: &Path, shell: &Command) -> Result<PathBuf, String> {
        let python = platform::python(shell).await?;
        let packages = lock_files::packages(&self.release, &python)?;
        let identity = self.identity(&python, &packages);
        let parent = cache_dir.join(PARENT);
        let name = format!("{}-{}", self.release, &identity[..12]);
        let link = parent.join(&name);
        let cannot_write = |error: io::Error| format!("{error}, in `{}`.", cache_dir.display());
        create_private(&parent).map_err(cannot_write)?;
        verify_cache_folder(cache_dir, &link).map_err(cache_folder::distrust)?;
        block_in_place(|| attempt::sweep(&link));
        if let Ok(folder) = block_in_place(|| intact_installation(&link)) {
            return Ok(folder);
        }

        let lock_file = parent.join(format!("{name}.lock"));
        let _lock = cache_folder::lock(&lock_file).await.map_err(cannot_write)?;
        let why = match block_in_place(|| intact_installation(&link)) {
            Ok(folder) => return Ok(folder),
            Err(why) => why,
        };
        tracing::info!("installing ansible-core {} into {}: {why}", self.release, parent.display());
        let attempt = Attempt::begin(&link).map_err(cannot_write)?;
        self.fill(attempt.path(), &python, &packages, &attempt.installer(shell)).await?;
        block_in_place(|| publish(attempt, &link)).map_err(cannot_write)
    }

    /// Digests the Python and the packages, so that each combination gets its own installation.
    fn identity(&self, python: &Python, packages: &Packages) -> Digest {
        let base = match python {
            Python::FromConda { .. } => {
                digest(packages.conda.iter().map(|package| &package.sha256))
            }
            Python::FromPath { program, version, .. } => {
                digest([program.as_os_str().as_encoded_bytes(), version.as_bytes()])
            }
        };
        digest([base, digest(&packages.wheels), digest(&self.python_packages)])
    }

    async fn fill(
        &self,
        folder: &Path,
        python: &Python,
        packages: &Packages,
        shell: &Command,
    ) -> Result<(), String> {
        let prefix = folder.join(PYTHON);
        let base = match python {
            Python::FromPath { program, .. } => program.clone(),
            Python::FromConda { .. } => {
                conda::install(&packages.conda, &prefix, &shell.environment).await?;
                prefix.join("bin/python")
            }
        };
        let mut shell = shell.clone();
        name_certificates(folder, &mut shell.environment);
        // Compile now: Ansible starts half as fast without bytecode, and the cache may become
        // read-only.
        let compile = async {
            if !packages.conda.is_empty() {
                let arguments = ["compileall", "-q", "-x", "/(tests?|idlelib|lib2to3|tkinter)/"];
                let library = prefix.join(format!("lib/python{}", packages.python));
                let _ = module(&shell, &base, &arguments, [library]).await;
            }
        };
        let install = self.install_packages(folder, &base, packages, &shell);
        tokio::join!(install, compile).0
    }

    async fn install_packages(
        &self,
        folder: &Path,
        base: &Path,
        packages: &Packages,
        shell: &Command,
    ) -> Result<(), String> {
        let environment = folder.join(ENVIRONMENT);
        module(shell, base, &["venv"], [&environment]).await?;

        let python = environment.join("bin/python");
        let write = |name: &str, text: String| {
            let file = folder.join(name);
            fs::write(&file, text).map(|()| file).map_err(|error| error.to_string())
        };
        let pip = ["pip", "install", "--no-input", "--no-user", "--no-cache-dir", "--quiet"];
        let locked = write("requirements.txt", packages.wheels.join("\n"))?;
        let options = ["--require-hashes", "--no-deps", "--only-binary=:all:", "--requirement"];
        module(shell, &python, &[&pip[..], &options].concat(), [locked]).await?;
        if !self.python_packages.is_empty() {
            let constraint = write("constraint.txt", packages.ansible_core().to_owned())?;
            let extra = self.python_packages.iter().map(OsString::from);
            let arguments = [constraint.into(), "--".into()].into_iter().chain(extra);
            let options = ["--prefer-binary", "--constraint"];
            module(shell, &python, &[&pip[..], &options].concat(), arguments).await?;
        }
        if !environment.join("bin/ansible-playbook").is_file() {
            let why = "pip installed it elsewhere. Unset pip's `target`, `prefix` or `root`.";
            return Err(why.to_owned());
        }
        Ok(())
    }
}

/// Returns the folder that `link` leads to, or else why there is none that can be used.
fn intact_installation(link: &Path) -> Result<PathBuf, String> {
    let folder = fs::read_link(link).map_err(|_| "it is not there yet")?;
    if folder.parent() != link.parent() {
        return Err("the cache was filled at another path".to_owned());
    }
    manifest::verify(&folder)?;
    Ok(folder)
}

/// Makes `link` lead to an intact installation, and returns that one's folder.
fn publish(attempt: Attempt, link: &Path) -> io::Result<PathBuf> {
    let folder = attempt.finish();
    manifest::write(folder.path())?;
    // Without file locks, another process may have finished first and be using its installation.
    if let Ok(earlier) = intact_installation(link) {
        return Ok(earlier);
    }
    // Some tools that restore a cache put a copy of the folder in the place of the link.
    if !link.is_symlink() {
        let _ = fs::remove_dir_all(link);
    }
    let new_link = folder.path().join("link");
    symlink(folder.path(), &new_link)?;
    fs::rename(new_link, link)?;
    let folder = folder.keep();
    attempt::sweep(link);
    Ok(folder)
}

/// Sets `SSL_CERT_FILE`, as conda-forge's OpenSSL would look only in the folder where it was built.
fn name_certificates(installation: &Path, environment: &mut Environment) {
    let own = installation.join(PYTHON).join("ssl/cacert.pem");
    if own.exists() {
        let usual = || openssl_probe::probe().cert_file.unwrap_or(own).into();
        environment.entry("SSL_CERT_FILE".into()).or_insert_with(usual);
    }
}

/// Runs `python -m WORDS MORE`, isolated from the user's Python settings and packages.
async fn module(
    shell: &Command,
    python: &Path,
    words: &[&str],
    more: impl IntoIterator<Item = impl Into<OsString>>,
) -> Result<(), String> {
    let mut command = shell.with_line([python]);
    command.arguments = ["-I", "-m"].iter().chain(words).map(Into::into).collect();
    command.arguments.extend(more.into_iter().map(Into::into));
    command.set("PIP_DISABLE_PIP_VERSION_CHECK", "1");
    let failed = |why: &str| format!("`{}` failed:\n{why}", words[0]);
    let output = command.output(STEP_TIME_LIMIT).await;
    let output = output.map_err(|error| failed(&format!("`{}`: {error}", python.display())))?;
    if output.status.success() {
        return Ok(());
    }
    let printed = [output.stderr, output.stdout].concat();
    let printed = String::from_utf8_lossy(&printed);
    Err(failed(&printed.lines().filter(|line| !line.trim().is_empty()).join("\n")))
}
