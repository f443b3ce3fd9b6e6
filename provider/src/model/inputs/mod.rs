//! Local inputs are the files on the controller that a run depends on.
//!
//! [`UsedInputs`] says which paths a run used, and a [`Reading`] says what a path holds now.
//! [`edits`] uses them to tell whether the user changed the playbook, so it only counts what is the
//! same in every checkout. A replay uses them to tell whether anything at all could change a
//! check's result.

pub mod builds;
pub mod edits;
pub mod layout;
pub mod moves;
pub mod reach;
mod timeline;

pub use self::builds::{Builds, BuiltFiles};
pub use self::edits::{AppliedInputs, Dependency, Edits, FileState};
pub use self::layout::{Layout, ProjectFiles};

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::model::run::{FileAccess, FileUse};
use crate::model::support::Digest;

/// A path, and what about it matters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Input {
    pub kind: InputKind,
    pub path: PathBuf,
    /// A task uses every name in the folder or matching the pattern, so none of them is litter.
    #[serde(default)]
    pub takes_all: bool,
}

/// The order matters: if two inputs cover one file, the one of the later kind decides its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum InputKind {
    /// The path was looked for, and was there.
    Found,
    /// The path was looked for in vain.
    Missing,
    /// The names in a folder.
    Listing,
    /// The names that match a pattern.
    Glob,
    /// Where a symbolic link points.
    Link,
    /// The target of a symbolic link.
    File,
    /// The content of a file, or of every file under a folder.
    Tree,
    /// The content of every file in the folders that Ansible reads in a role.
    Role,
}

/// The files that an input covers now. There are no entries if nothing is there.
#[derive(Clone, Debug)]
pub struct Reading {
    pub input: Input,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub path: PathBuf,
    pub state: EntryState,
    pub modified: Option<SystemTime>,
    /// Unlike `modified`, no archive or copy can set this to the past.
    pub created: Option<SystemTime>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryState {
    /// Only the file's name was read.
    Listed,
    Content(Digest),
    Unreadable,
    Folder {
        is_empty: bool,
    },
    /// `mode: preserve` copies a file's permissions, so they count along with its presence.
    File {
        mode: u32,
    },
    /// A device, a socket or a pipe.
    Special {
        mode: u32,
    },
    /// A symbolic link, with the path that it holds.
    Link(PathBuf),
    BrokenLink,
}

/// A symbolic link that a run came across. Ansible resolves links before it reads, so the plugins
/// report only the link's destination.
pub struct FollowedLink {
    pub path: PathBuf,
    /// The path that the link ends at, through any further links.
    pub destination: PathBuf,
}

/// The local paths that some runs used.
pub struct UsedInputs<'a> {
    /// The paths that the plugins saw Ansible use.
    pub reported: Vec<&'a FileUse>,
    /// The files that the arguments name. Ansible reads some before the plugins are loaded.
    pub files: &'a ProjectFiles,
    /// The user's inventories, from the arguments or else from `ansible.cfg`.
    pub inventories: Vec<PathBuf>,
    pub config_file: Option<&'a Path>,
    /// The folders that are searched for plugins, modules, roles and collections.
    pub search_paths: Vec<PathBuf>,
}

impl Input {
    pub fn new(kind: InputKind, path: impl Into<PathBuf>) -> Input {
        Input { kind, path: path.into(), takes_all: false }
    }

    /// Returns the input for a path that Ansible used. A file that it wrote is no input.
    pub fn of(file: &FileUse) -> Option<Input> {
        let kind = match file.how {
            FileAccess::Read if file.takes_all || !file.filter.is_empty() => InputKind::Tree,
            FileAccess::Read => InputKind::File,
            FileAccess::List => InputKind::Listing,
            FileAccess::Glob => InputKind::Glob,
            FileAccess::Role => InputKind::Role,
            FileAccess::Found => InputKind::Found,
            FileAccess::Missing => InputKind::Missing,
            FileAccess::Write => return None,
        };
        Some(Input { takes_all: file.takes_all, ..Input::new(kind, &file.path) })
    }
}

impl Entry {
    /// Tells whether the file was modified in this period. A time in the future comes from a clock
    /// that is off, and is disregarded.
    pub fn was_written_between(&self, start: SystemTime, now: SystemTime) -> bool {
        self.modified.is_some_and(|modified| (start..=now).contains(&modified))
    }
}

impl UsedInputs<'_> {
    /// Returns the inputs that Ansible reads before the plugins can report them.
    pub fn read_early(&self) -> impl Iterator<Item = Input> {
        let paths = self.inventories.iter().chain(&self.files.vars_files);
        paths.map(|path| Input::new(InputKind::Tree, path))
    }

    pub fn paths(&self, how: FileAccess) -> BTreeSet<&Path> {
        let files = self.reported.iter().filter(|file| file.how == how);
        files.map(|file| Path::new(&file.path)).collect()
    }
}

/// Tells whether Ansible reads this folder of a role. Tests, docs and examples are left out.
pub fn is_role_part(folder: &Path) -> bool {
    let parts = [
        "tasks",
        "handlers",
        "defaults",
        "vars",
        "files",
        "templates",
        "meta",
        "library",
        "module_utils",
    ];
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    parts.contains(&&*name) || name.ends_with("_plugins")
}

/// Tells whether `path` is litter: something that Terraform, Terragrunt, version control, an editor
/// or an installer left in a folder.
///
/// Litter is only left out when a whole folder is read. A file that a run uses always counts.
pub fn is_litter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let exact = [".git", ".DS_Store", "__pycache__", ".galaxy_install_info"];
    let beginnings = [".terraform", ".terragrunt"];
    let endings = ["~", ".swp", ".swo", ".retry", ".tfplan"];
    name.contains(".tfstate")
        || exact.contains(&&*name)
        || beginnings.iter().any(|beginning| name.starts_with(beginning))
        || endings.iter().any(|ending| name.ends_with(ending))
}

/// Tells whether a walk of `folder` would leave out `path`, or a folder above it, as litter.
fn is_litter_in(path: &Path, folder: &Path) -> bool {
    path.ancestors().take_while(|part| *part != folder).any(is_litter)
}
