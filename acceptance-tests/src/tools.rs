//! The programs under test. `make test` installs them, and a missing one is a failure.

use std::path::{Path, PathBuf};

/// The releases that snapshots and fixtures are made with, and that tests use by default.
pub const PINNED_CLI: &str = "terraform";
pub const PINNED_ANSIBLE: &str = "ansible-2.19";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn fixture(name: &str) -> PathBuf {
    repository().join("acceptance-tests/fixtures").join(name)
}

/// The folder of a tool that `scripts/install_tools.py` installs.
pub fn folder(name: &str) -> PathBuf {
    let folder = repository().join(".tools").join(name);
    assert!(folder.exists(), "`{name}` is missing: run `scripts/install_tools.py {name}`");
    folder
}

/// The CLI for tests that are not about a particular one.
pub fn default_cli() -> String {
    std::env::var("TEST_CLI").unwrap_or(PINNED_CLI.to_owned())
}

pub fn default_ansible() -> String {
    std::env::var("TEST_ANSIBLE").unwrap_or(PINNED_ANSIBLE.to_owned())
}

pub fn cli(name: &str) -> PathBuf {
    folder(name).join(if name == "opentofu" { "bin/tofu" } else { "bin/terraform" })
}

/// `PROVIDER`, or else the one built in the same profile as the program that asks.
pub fn provider() -> PathBuf {
    if let Some(path) = std::env::var_os("PROVIDER") {
        return std::path::absolute(path).unwrap();
    }
    let own = std::env::current_exe().unwrap();
    let mut candidates =
        own.ancestors().skip(1).take(2).map(|it| it.join("terraform-provider-ansible"));
    candidates.find(|path| path.is_file()).expect("the provider is not built: run `cargo build`")
}

/// The commit whose fixtures are being written. Two releases can have the same version number.
pub fn released_commit() -> String {
    std::env::var("COMMIT").expect("`COMMIT` names the release")
}

pub fn copy_tree(from: &Path, to: &Path) {
    for entry in walkdir::WalkDir::new(from).into_iter().map(Result::unwrap) {
        let target = to.join(entry.path().strip_prefix(from).unwrap());
        if entry.file_type().is_dir() {
            std::fs::create_dir_all(target).unwrap();
        } else if entry.file_type().is_file() {
            std::fs::copy(entry.path(), target).unwrap();
        }
    }
}
