//! Reads local inputs from the disk. Every function here blocks.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;
use walkdir::WalkDir;

use crate::ansible::paths::python_glob;
use crate::model::inputs::{
    Entry, EntryState, FollowedLink, Input, InputKind, Reading, is_litter, is_role_part,
};
use crate::model::support::digest;

/// Reads what `input` holds now. Files such as editor backups count only if a task takes the whole
/// folder.
pub fn read(input: &Input) -> Reading {
    read_except(input, |_| false)
}

/// Reads like [`read`], and also skips the paths for which `is_left_out` is true.
pub fn read_except(input: &Input, is_left_out: impl Fn(&Path) -> bool) -> Reading {
    let root = &input.path;
    let is_unused = |path: &Path| !input.takes_all && is_litter(path);
    let counts = |path: &Path| path == root || !(is_unused(path) || is_left_out(path));
    let names = |paths: Vec<PathBuf>| {
        let counted = paths.into_iter().filter(|path| counts(path));
        counted.map(|path| entry(path, EntryState::Listed)).collect()
    };
    let entries = match input.kind {
        InputKind::Found => presence(root).into_iter().chain(link(root)).collect(),
        InputKind::Missing => presence(root).into_iter().collect(),
        InputKind::Link => link(root).into_iter().collect(),
        InputKind::Listing => names(list(root)),
        InputKind::Glob => names(python_glob(&root.to_string_lossy())),
        // `rsync` sends a link as it is.
        InputKind::File | InputKind::Tree => contents(root, !input.takes_all, counts),
        InputKind::Role => {
            let parts = list(root).into_iter().filter(|part| is_role_part(part));
            parts.flat_map(|part| contents(&part, true, counts)).collect()
        }
    };
    Reading { input: input.clone(), entries }
}

/// Returns the symbolic links among `paths` that lead somewhere.
pub fn links_among<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Vec<FollowedLink> {
    let follow = |path: &Path| {
        Some(FollowedLink { path: path.to_owned(), destination: path.canonicalize().ok()? })
    };
    paths.into_iter().filter(|path| path.is_symlink()).filter_map(follow).collect()
}

pub fn list(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).sorted().collect()
}

pub fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|status| status.modified()).ok()
}

/// Returns whether `path` is Terraform's current state, its backup or its lock, which every apply
/// rewrites. A state with a name of the user's choice is known by the lock file beside it.
pub fn is_state_in_use(path: &Path, terraform_folder: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let state = name.strip_suffix(".backup").unwrap_or(&name);
    let is_default = path.starts_with(terraform_folder.join("terraform.tfstate.d"))
        || path.with_file_name(state) == terraform_folder.join("terraform.tfstate");
    is_default
        || (name.starts_with('.') && name.ends_with(".lock.info"))
        || path.with_file_name(format!(".{state}.lock.info")).exists()
}

pub fn is_vault(path: &Path) -> bool {
    let mut start = [0; 14];
    path.is_file()
        && fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"$ANSIBLE_VAULT"
}

fn entry(path: PathBuf, state: EntryState) -> Entry {
    let status = path.metadata().ok();
    let modified = status.as_ref().and_then(|status| status.modified().ok());
    let created = status.and_then(|status| status.created().ok());
    Entry { path, state, modified, created }
}

fn presence(path: &Path) -> Option<Entry> {
    let state = match path.metadata() {
        Ok(status) if status.is_dir() => {
            let is_empty = fs::read_dir(path).map_or(true, |mut all| all.next().is_none());
            EntryState::Folder { is_empty }
        }
        Ok(status) if status.is_file() => EntryState::File { mode: status.permissions().mode() },
        Ok(status) => EntryState::Special { mode: status.permissions().mode() },
        Err(_) if path.is_symlink() => EntryState::BrokenLink,
        Err(_) => return None,
    };
    Some(entry(path.to_owned(), state))
}

fn link(path: &Path) -> Option<Entry> {
    let state = EntryState::Link(path.read_link().ok()?);
    let modified = path.symlink_metadata().and_then(|status| status.modified()).ok();
    Some(Entry { path: path.to_owned(), state, modified, created: modified })
}

/// Only regular files are read, since reading a pipe would hang.
fn contents(root: &Path, follows_links: bool, counts: impl Fn(&Path) -> bool) -> Vec<Entry> {
    let walk = WalkDir::new(root).follow_links(follows_links).sort_by_file_name().into_iter();
    let found = walk.filter_entry(|found| found.depth() == 0 || counts(found.path())).flatten();
    let read = |found: walkdir::DirEntry| {
        if !found.file_type().is_file() {
            return found.file_type().is_symlink().then(|| link(found.path()))?;
        }
        let content = fs::File::open(found.path()).and_then(digest::of_stream);
        Some(entry(found.into_path(), content.map_or(EntryState::Unreadable, EntryState::Content)))
    };
    found.filter_map(read).collect()
}
