//! Finds the local files that arguments name.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use itertools::Itertools;
use walkdir::{DirEntry, WalkDir};

use crate::model::config::{
    Config, Credentials, InlinePlaybook, RunArguments, VaultPasswordFile,
    may_name_a_collections_playbook,
};
use crate::model::inputs::ProjectFiles;
use crate::model::inputs::edits::VARIABLE_FOLDERS;
use crate::model::support::{ArgumentPath, Problem};

#[derive(Clone, Debug)]
pub struct Paths {
    terraform_folder: PathBuf,
    working_folder: PathBuf,
}

pub struct Playbook {
    /// The file. An inline or a collection's playbook gets a made-up path in the working folder.
    pub path: PathBuf,
    /// The argument that names the playbook, for errors to point at.
    pub argument: &'static str,
    pub source: PlaybookSource,
}

pub enum PlaybookSource {
    File,
    Inline(String),
    /// A playbook in a collection, which only Ansible can find by this name.
    Collection(String),
}

impl Paths {
    pub fn new(terraform_folder: &Path, run: &RunArguments) -> Paths {
        let working_directory = run.working_directory.as_deref().unwrap_or(".");
        Paths {
            terraform_folder: terraform_folder.to_owned(),
            working_folder: absolute(terraform_folder, working_directory),
        }
    }

    /// Makes `path` absolute. A relative path starts from Terraform's folder, as `path.module`
    /// does, or from the working directory if it exists only there.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let first = absolute(&self.terraform_folder, path);
        let second = absolute(&self.working_folder, path);
        if !first.exists() && second.exists() { second } else { first }
    }

    pub fn resolve_all(&self, config: &Config) -> ProjectFiles {
        let Config { run, policy, credentials } = config;
        let optional = |path: &Option<String>| path.as_ref().map(|path| self.resolve(path));
        let each = |paths: &[String]| paths.iter().map(|path| self.resolve(path)).collect();
        ProjectFiles {
            terraform_folder: self.terraform_folder.clone(),
            working_folder: self.working_folder.clone(),
            playbook: self
                .main_playbook(run)
                .map_or_else(|_| self.resolve(&run.playbook), |main| main.path),
            inventory_files: each(run.inventory_files()),
            vars_files: each(&run.vars_files),
            vars_directories: each(&run.vars_directories),
            source_paths: each(&run.source_paths),
            requirements_file: optional(&run.requirements_file),
            private_key_file: optional(&credentials.ssh.private_key_file),
            proxy_private_key_file: optional(&credentials.ssh.proxy_private_key_file),
            vault_password_files: each(&self.vault_password_paths(credentials)),
            log_file: optional(&policy.log_file),
        }
    }

    /// Returns the path in each entry of `vault_password_files`, without its vault id.
    fn vault_password_paths(&self, credentials: &Credentials) -> Vec<String> {
        let path_of = |file: &VaultPasswordFile| {
            let whole = file.as_written();
            if self.resolve(&whole).exists() { whole } else { file.path.clone() }
        };
        credentials.vault_password_files.iter().map(path_of).collect()
    }

    /// Returns the ways in which Ansible may print `path`. Ansible resolves links in some
    /// arguments.
    pub fn spellings(&self, path: &str) -> Vec<String> {
        let path = self.resolve(path);
        let all = path.canonicalize().into_iter().chain([path]);
        all.map(|path| path.to_string_lossy().into_owned()).collect()
    }

    /// Resolves `path`, and fails if nothing is there. `what` names the kind of file in the error.
    pub fn existing(
        &self,
        path: &str,
        what: &str,
        place: ArgumentPath,
    ) -> Result<PathBuf, Problem> {
        let resolved = self.resolve(path);
        let Err(error) = resolved.metadata() else { return Ok(resolved) };
        let error = error.to_string();
        let reason = error.split(" (os error").next().unwrap_or_default();
        Err(Problem::new(format!("Cannot find the {what}"), format!("`{path}`: {reason}."))
            .at(place))
    }

    pub fn main_playbook(&self, run: &RunArguments) -> Result<Playbook, Problem> {
        let Some(InlinePlaybook { file_name, argument, text }) = run.inline_playbook() else {
            return self.playbook(&run.playbook, "playbook");
        };
        let path = self.working_folder.join(file_name);
        Ok(Playbook { path, argument, source: PlaybookSource::Inline(text) })
    }

    pub fn playbook(&self, name: &str, argument: &'static str) -> Result<Playbook, Problem> {
        if may_name_a_collections_playbook(name) && !self.resolve(name).exists() {
            let source = PlaybookSource::Collection(name.to_owned());
            return Ok(Playbook { path: self.working_folder.join(name), argument, source });
        }
        let path = self.existing(name, "playbook", argument.into())?;
        if !path.is_file() {
            let detail = format!("`{name}` is not a file.");
            return Err(Problem::new("Cannot find the playbook", detail).at(argument));
        }
        Ok(Playbook { path, argument, source: PlaybookSource::File })
    }

    /// Fails on missing or misencoded files, some of which Ansible would skip with a warning at
    /// most.
    pub fn verify(&self, config: &Config) -> Result<(), Problem> {
        let Config { run, credentials, .. } = config;
        if !self.working_folder.is_dir() {
            let detail = format!("`{}` is not a folder.", self.working_folder.display());
            let problem = Problem::new("Cannot find the working directory", detail);
            return Err(problem.at("working_directory"));
        }
        let keys = [
            ("private_key_file", &credentials.ssh.private_key_file),
            ("proxy_private_key_file", &credentials.ssh.proxy_private_key_file),
        ];
        for (argument, path) in keys {
            let Some(path) = path else { continue };
            self.existing(path, "private key", ArgumentPath::from("ssh").field(argument))?;
        }
        let vault_passwords = self.vault_password_paths(credentials);
        let lists = [
            ("inventory_files", "inventory", run.inventory_files()),
            ("vars_files", "variable file", &run.vars_files),
            ("vault_password_files", "vault password file", &vault_passwords),
            ("vars_directories", "folder of variables", &run.vars_directories),
            ("source_paths", "source path", &run.source_paths),
        ];
        for (argument, what, paths) in lists {
            for (index, path) in paths.iter().enumerate() {
                let place = ArgumentPath::from(argument).index(index);
                let path = self.existing(path, what, place.clone())?;
                if argument == "vars_directories" {
                    verify_vars_directory(&path).map_err(|problem| problem.at(place))?;
                } else if matches!(argument, "inventory_files" | "vars_files") {
                    verify_encoding(&path).map_err(|problem| problem.at(place))?;
                }
            }
        }
        Ok(())
    }
}

/// Returns `path` with `~` expanded and with no `.` or `..`, as Ansible itself reports paths.
pub fn absolute(base: &Path, path: &str) -> PathBuf {
    let joined = match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    };
    let mut clean = PathBuf::new();
    for part in joined.components() {
        if part != Component::ParentDir {
            clean.push(part);
            continue;
        }
        if clean.is_symlink() {
            clean = clean.canonicalize().unwrap_or(clean);
        }
        clean.pop();
    }
    clean
}

/// Lists a folder's entries, in no order. A folder that cannot be read has none.
pub fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Lists the files at or under `top`, sorted and through links. `keep` can skip files and folders.
pub fn files_under(
    top: &Path,
    keep: fn(&DirEntry) -> bool,
) -> impl Iterator<Item = PathBuf> + use<> {
    let walk = WalkDir::new(top).follow_links(true).sort_by_file_name().into_iter();
    let found = walk.filter_entry(move |found| found.depth() == 0 || keep(found)).flatten();
    found.filter(|found| found.file_type().is_file()).map(DirEntry::into_path)
}

pub fn is_visible(found: &DirEntry) -> bool {
    !found.file_name().as_encoded_bytes().starts_with(b".")
}

/// Recognises a saved plan by its content, a zip file, since users give plans any name.
pub fn is_saved_plan(path: &Path) -> bool {
    let mut start = [0; 36];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start.starts_with(b"PK")
        && [b"tfplan", b"tfstat"].iter().any(|name| start.ends_with(*name))
}

/// Makes a folder and its missing parents, so that only this user can enter them.
pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Ansible would silently skip a folder that has no variables, and apply the roles' defaults.
fn verify_vars_directory(folder: &Path) -> Result<(), Problem> {
    if VARIABLE_FOLDERS.iter().any(|name| folder.join(name).is_dir()) {
        return Ok(());
    }
    let detail = format!(
        "`{}` has neither `group_vars` nor `host_vars`. Name the folder that holds them.",
        folder.display()
    );
    Err(Problem::new("No variables in the folder", detail))
}

/// Ansible's INI parser takes a byte order mark for part of the first host's name.
fn verify_encoding(path: &Path) -> Result<(), Problem> {
    for file in WalkDir::new(path).max_depth(1).follow_links(true).into_iter().flatten() {
        if (file.depth() > 0 && !is_visible(&file)) || !file.file_type().is_file() {
            continue;
        }
        let mut start = [0; 3];
        let _ = File::open(file.path()).and_then(|mut file| file.read(&mut start));
        let extension = file.path().extension().unwrap_or_default().to_string_lossy();
        let fault = match start {
            [0xFF, 0xFE, _] | [0xFE, 0xFF, _] => "is saved as UTF-16",
            [0xEF, 0xBB, 0xBF] if !matches!(&*extension, "yml" | "yaml" | "json") => {
                "starts with a byte order mark"
            }
            _ => continue,
        };
        let detail = format!(
            "`{}` {fault}, which Ansible misreads. Save it as UTF-8 without a byte order mark.",
            file.path().display()
        );
        return Err(Problem::new("Unsupported encoding", detail));
    }
    Ok(())
}

/// Returns the paths that Python's `glob` finds: `**` is no more than `*`, and neither matches a
/// leading dot.
pub fn python_glob(pattern: &str) -> Vec<PathBuf> {
    let pattern: String = pattern.chars().dedup_by(|a, b| [*a, *b] == ['*'; 2]).collect();
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    glob::glob_with(&pattern, options).into_iter().flatten().flatten().collect()
}
