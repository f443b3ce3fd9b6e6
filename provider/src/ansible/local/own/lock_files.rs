//! The built-in lock files, which `make locks` writes. They name packages, and no server.

use std::collections::BTreeMap;

use include_dir::{Dir, include_dir};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::platform::{NO_GLIBC, Python};
use crate::model::support::list;

static LOCK_FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/locks");

/// The packages of one installation.
#[derive(Debug)]
pub struct Packages {
    /// The version of Python, such as `3.13`.
    pub python: String,
    /// Python and its libraries. The list is empty if the machine's own Python is used.
    pub conda: Vec<CondaPackage>,
    /// The lines of a requirements file for pip, with hashes.
    pub wheels: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct CondaPackage {
    /// The package's path in the channel, which includes its name and version.
    pub file: String,
    pub sha256: String,
}

#[derive(Deserialize)]
struct AnsibleLockFile {
    python: String,
    /// The key is the platform, or `PLATFORM musl PYTHON` for a machine without glibc.
    wheels: BTreeMap<String, Vec<String>>,
}

pub fn packages(release: &str, python: &Python) -> Result<Packages, String> {
    let AnsibleLockFile { python: usual, mut wheels } = read(&format!("ansible-{release}.json"));
    match python {
        Python::FromConda { platform } => {
            let mut conda: BTreeMap<String, _> = read(&format!("python-{usual}.json"));
            let (conda, wheels) =
                conda.remove(*platform).zip(wheels.remove(*platform)).expect("locked");
            Ok(Packages { python: usual, conda, wheels })
        }
        Python::FromPath { platform, program, version } => {
            let start = format!("{platform} musl ");
            let Some(wheels) = wheels.remove(&format!("{start}{version}")) else {
                let suitable = list(wheels.keys().filter_map(|key| key.strip_prefix(&start)));
                return Err(format!(
                    "{NO_GLIBC}. `{}` is Python {version}, and this release runs on {suitable}. \
                     Choose another `ansible_version`, or put another `python3` on `PATH`.",
                    program.display()
                ));
            };
            Ok(Packages { python: version.clone(), conda: Vec::new(), wheels })
        }
    }
}

impl Packages {
    /// Returns the requirement `ansible-core==VERSION`.
    pub fn ansible_core(&self) -> &str {
        let mut words = self.wheels.iter().flat_map(|line| line.split(' '));
        words.find(|word| word.starts_with("ansible-core==")).expect("it is in each lock file")
    }
}

fn read<T: DeserializeOwned>(name: &str) -> T {
    let file = LOCK_FILES.get_file(name).expect("each release that validates has lock files");
    serde_json::from_slice(file.contents()).expect("a test reads each lock file")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::config::RELEASES;

    #[test]
    fn each_release_is_locked_for_each_platform_with_hashes_and_no_server() {
        for release in RELEASES {
            for platform in ["linux-64", "linux-aarch64", "osx-64", "osx-arm64"] {
                let locked = packages(release, &Python::FromConda { platform }).unwrap();
                assert!(locked.ansible_core().starts_with(&format!("ansible-core=={release}.")));
                let python = format!("{platform}/python-{}.", locked.python);
                assert!(locked.conda.iter().any(|package| package.file.starts_with(&python)));
                assert!(locked.conda.iter().all(|package| package.file.ends_with(".conda")));
                assert!(locked.conda.iter().all(|package| package.sha256.len() == 64));
                assert!(locked.wheels.iter().all(|line| line.contains(" --hash=sha256:")));
            }
        }
        assert!(LOCK_FILES.files().all(|file| !file.contents_utf8().unwrap().contains("://")));
    }

    #[test]
    fn on_musl_only_a_python_that_the_release_runs_on_will_do() {
        let on = |version: &str| {
            let (program, version) = ("/usr/bin/python3".into(), version.to_owned());
            packages("2.19", &Python::FromPath { platform: "linux-aarch64", program, version })
        };
        assert!(on("3.12").unwrap().conda.is_empty());
        let why = on("3.9").unwrap_err();
        assert!(
            why.contains("is Python 3.9, and this release runs on 3.11, 3.12 and 3.13."),
            "{why}"
        );
    }
}
