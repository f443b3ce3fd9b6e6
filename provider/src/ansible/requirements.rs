//! Finds the local sources of a `requirements_file`, and digests them to name its installation.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value as Json;
use walkdir::DirEntry;

use super::paths::{absolute, files_under, paths_in};
use crate::model::inputs::is_litter;
use crate::model::support::json::leaves;
use crate::model::support::{Digest, Problem, digest};

/// Installed requirements are in this folder of a cache, each under its identity.
pub const CACHE_FOLDER: &str = "requirements-v1";

/// A folder with one of these files is a collection.
const MANIFESTS: [&str; 2] = ["galaxy.yml", "MANIFEST.json"];

/// The folders that count as sources even while they are missing, so that adding one is an edit.
const USUAL_FOLDERS: [&str; 3] = ["meta", "plugins", "roles"];

/// No run reads these folders of a collection.
const UNUSED_FOLDERS: [&str; 3] = ["changelogs", "docs", "tests"];

/// Digests `file` with its local sources, since `./role.tar.gz` differs from project to project.
pub fn identity(file: &Path, working_folder: &Path) -> io::Result<Digest> {
    let mut parts = vec![fs::read(file)?];
    for path in named_paths(file, working_folder)? {
        let sources = sources_at(&path, working_folder);
        if sources.is_empty() && is_repository(&path) {
            // A repository is installed once, like one on another machine.
            parts.push(path.as_os_str().as_encoded_bytes().to_owned());
        }
        for source in sources.iter().flat_map(|source| files_under(source, may_be_used)) {
            let name = source.strip_prefix(&path).unwrap_or(&source);
            let content = File::open(&source).and_then(digest::of_stream)?;
            let mode = source.metadata()?.mode();
            parts.push(name.as_os_str().as_encoded_bytes().to_owned());
            parts.push(format!("{mode:o} {content}").into_bytes());
        }
    }
    Ok(digest(parts))
}

/// Lists the files and folders on this machine that `file` installs from. Some may not exist.
pub fn sources(file: &Path, working_folder: &Path) -> io::Result<Vec<PathBuf>> {
    let named = named_paths(file, working_folder)?;
    Ok(named.iter().flat_map(|path| sources_at(path, working_folder)).collect())
}

/// Returns the files among `sources` that are named like litter, such as an editor's backup, but
/// whose installed copies a run has `read`. A walk of `sources` skips them, and would miss an edit.
pub fn used_litter(sources: &[PathBuf], read: &BTreeSet<&Path>) -> Vec<PathBuf> {
    let mut used = Vec::new();
    for in_collection in read.iter().filter_map(|copy| path_in_collection(copy)) {
        for source in sources {
            let original = source.with_file_name(&in_collection);
            if original.starts_with(source) {
                let has_litter_name = |file: &PathBuf| {
                    file.ancestors().take_while(|part| *part != source).any(is_litter)
                };
                used.extend(files_under(&original, may_be_used).filter(has_litter_name));
            }
        }
    }
    used
}

pub fn cannot_install(why: String) -> Problem {
    let detail = format!("{why}\n\nNo host was touched.");
    Problem::new("Cannot install the requirements", detail).at("requirements_file")
}

/// Returns each string in the file that is an existing path. A source can stand under several keys,
/// and one path too many costs little, so the keys are ignored.
fn named_paths(file: &Path, working_folder: &Path) -> io::Result<Vec<PathBuf>> {
    let text = fs::read_to_string(file)?;
    // Parsing into JSON accepts a repeated key, as Ansible does. YAML's own type would refuse it.
    let document: Json =
        yaml_serde::from_str(text.trim_start_matches('\u{feff}')).map_err(io::Error::other)?;
    // A version and a name can follow a source, as in `role.tar.gz,1.0,web`.
    let strings = leaves(&document).into_iter().filter_map(Json::as_str);
    let names = strings.flat_map(|text| text.split(',').chain([text]));
    let names = names.map(str::trim).filter(|name| !name.is_empty());
    let paths = names.map(|name| absolute(working_folder, name.trim_start_matches("file://")));
    Ok(paths.filter(|path| path.exists()).unique().collect())
}

/// Lists the sources at `path`: an archive, a collection, or collections as for `type: subdirs`.
fn sources_at(path: &Path, working_folder: &Path) -> Vec<PathBuf> {
    let is_collection = |folder: &Path| MANIFESTS.iter().any(|name| folder.join(name).is_file());
    if path.is_file() {
        return vec![path.to_owned()];
    }
    if is_collection(path) {
        return parts_of_collection(path, working_folder);
    }
    let collections = subfolders(path).filter(|folder| is_collection(folder));
    collections.flat_map(|folder| parts_of_collection(&folder, working_folder)).collect()
}

/// Lists a collection's parts, without a Terraform project inside it, whose files always change.
fn parts_of_collection(collection: &Path, working_folder: &Path) -> Vec<PathBuf> {
    let is_used = |folder: &PathBuf| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let is_unused = name.starts_with('.') || UNUSED_FOLDERS.contains(&&*name);
        !is_unused && !is_litter(folder) && !working_folder.starts_with(folder)
    };
    let usual = MANIFESTS.iter().chain(&USUAL_FOLDERS).map(|name| collection.join(name));
    subfolders(collection).filter(is_used).chain(usual).sorted().dedup().collect()
}

/// Returns what follows `ansible_collections/NAMESPACE/NAME` in the path of an installed file.
fn path_in_collection(installed: &Path) -> Option<PathBuf> {
    let is_collection = |folder: &&Path| {
        folder.iter().nth_back(2).is_some_and(|name| name == "ansible_collections")
    };
    let collection = installed.ancestors().find(is_collection)?;
    Some(installed.strip_prefix(collection).ok()?.to_owned())
}

fn is_repository(folder: &Path) -> bool {
    [".git", ".hg", "HEAD"].iter().any(|name| folder.join(name).exists())
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    paths_in(folder).filter(|path| path.is_dir()).sorted()
}

/// Tells whether a file is part of a collection's identity. Nearly all are, since no run has yet
/// shown which are used. Files that tools keep rewriting are not, except under `files` and
/// `templates`, or each plan would install the collection again.
fn may_be_used(found: &DirEntry) -> bool {
    let name = found.file_name().to_string_lossy();
    let is_never_installed = [".git", "__pycache__"].contains(&&*name);
    let is_rewritten = [".terraform", ".terragrunt-cache", ".DS_Store"].contains(&&*name)
        || [".swp", ".swo", ".retry", ".tfplan"].iter().any(|ending| name.ends_with(ending))
        || name.contains(".tfstate");
    let mut folders = found.path().iter().rev().skip(1).take(found.depth());
    let is_for_hosts = folders.any(|folder| folder == "files" || folder == "templates");
    !is_never_installed && (is_for_hosts || !is_rewritten)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_identity_follows_the_code_of_a_local_collection_however_it_is_named() {
        let spellings = [
            "collections: [{name: ./all of/col, type: dir}]",
            "collections:\n  - source: all of/col # ours\n    type: dir",
            "collections:\n  - name: 'all of'\n    type: subdirs",
            "\u{feff}collections:\n  - name: >\n      all of/col\n    type: git\n    type: dir",
            "collections: ['all of/col,1.0']",
        ];
        let identities = spellings.map(|text| {
            let root = tempfile::tempdir().unwrap();
            let after_writing = |name: &str, content: &str| {
                let path = root.path().join(name);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, content).unwrap();
                identity(&root.path().join("requirements.yml"), root.path()).unwrap()
            };
            assert_eq!(after_writing("requirements.yml", text), digest([text]));
            after_writing("all of/col/galaxy.yml", "");
            let first = after_writing("all of/col/roles/a/tasks/main.yml", "one");
            assert_eq!(after_writing("all of/col/docs/a.md", ""), first);
            assert_eq!(after_writing("all of/col/roles/a/tasks/.main.yml.swp", ""), first);
            assert_eq!(after_writing("all of/col/stage/terraform.tfstate", ""), first);
            [
                first,
                after_writing("all of/col/roles/a/tasks/main.yml", "two"),
                after_writing("all of/col/roles/a/templates/.terraformrc.j2", ""),
                after_writing("all of/col/roles/a/files/seed.tfstate", ""),
            ]
        });
        assert!(identities.iter().flatten().all_unique());
    }

    #[test]
    fn a_file_with_the_name_of_litter_is_an_input_only_if_a_run_read_its_copy() {
        let root = tempfile::tempdir().unwrap();
        let roles = root.path().join("roles");
        let used = ["a/files/sent/old~", "a/templates/.terraformrc.j2"];
        for name in used.iter().chain(&["a/files/sent/plain", "a/templates/unused.j2~"]) {
            fs::create_dir_all(roles.join(name).parent().unwrap()).unwrap();
            fs::write(roles.join(name), "").unwrap();
        }
        let installed = Path::new("/cache/ansible_collections/acme/tools/roles");
        let read = ["a/files/sent", used[1]].map(|name| installed.join(name));
        let sources = [root.path().join("meta"), roles.clone()];

        let found = used_litter(&sources, &read.iter().map(PathBuf::as_path).collect());

        assert_eq!(found, used.map(|name| roles.join(name)));
    }
}
