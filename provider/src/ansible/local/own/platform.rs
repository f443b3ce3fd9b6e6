//! Decides which Python the provider's own Ansible runs on.

use std::env::consts::{ARCH, OS};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::ansible::process::Command;

const TIME_LIMIT: Duration = Duration::from_secs(30);

pub const NO_GLIBC: &str = "This machine has no glibc, which conda-forge's Python needs";

#[derive(Debug)]
pub enum Python {
    /// conda-forge's Python. `platform` is conda's name for it, such as `linux-64`.
    FromConda { platform: &'static str },
    /// The machine's own `python3`, with a version such as `3.12`.
    FromPath { platform: &'static str, program: PathBuf, version: String },
}

pub async fn python(shell: &Command) -> Result<Python, String> {
    let (platform, loader) = match (OS, ARCH) {
        ("linux", "x86_64") => ("linux-64", Some("/lib64/ld-linux-x86-64.so.2")),
        ("linux", "aarch64") => ("linux-aarch64", Some("/lib/ld-linux-aarch64.so.1")),
        ("macos", "x86_64") => ("osx-64", None),
        ("macos", "aarch64") => ("osx-arm64", None),
        _ => return Err(format!("The provider has no Python for {OS} on {ARCH}.")),
    };
    if loader.is_none_or(|loader| has_glibc(Path::new(loader))) {
        return Ok(Python::FromConda { platform });
    }
    let search_path = shell.environment.get(OsStr::new("PATH"));
    let program = which::which_in("python3", search_path, &shell.folder).map_err(|_| {
        format!("{NO_GLIBC}, and no `python3` on `PATH`. Install one, or use another image.")
    })?;
    let code = "import sys; print(*sys.version_info[:2], sep='.')";
    let ask = shell.with_line([program.as_os_str(), "-Ic".as_ref(), code.as_ref()]);
    let answer = ask.output(TIME_LIMIT).await;
    let answer = answer.map_err(|error| format!("`{}`: {error}.", program.display()))?;
    let version = String::from_utf8_lossy(&answer.stdout).trim().to_owned();
    Ok(Python::FromPath { platform, program, version })
}

/// Alpine's `gcompat` adds a loader with glibc's name, so `/bin/sh` is checked for musl as well.
fn has_glibc(loader: &Path) -> bool {
    let names_musl =
        |program: Vec<u8>| program.windows(8).take(4096).any(|bytes| bytes == b"ld-musl-");
    loader.exists() && !fs::read("/bin/sh").is_ok_and(names_musl)
}
