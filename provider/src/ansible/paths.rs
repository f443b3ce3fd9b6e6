//! The local files that arguments name.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use crate::model::config::{Config, RunArguments};
use crate::model::support::problem::{Place, Problem};

#[derive(Clone, Debug)]
pub struct Paths {
    pub terraform: PathBuf,
    /// Where Ansible runs, and looks for `ansible.cfg`.
    pub working: PathBuf,
}

impl Paths {
    pub fn new(terraform: &Path, run: &RunArguments) -> Paths {
        let working = absolute(terraform, run.working_directory.as_deref().unwrap_or("."));
        Paths { terraform: terraform.to_owned(), working }
    }

    /// A relative path starts from Terraform's folder, as `path.module` does, or failing that from
    /// the working directory.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let (first, second) = (absolute(&self.terraform, path), absolute(&self.working, path));
        if !first.exists() && second.exists() { second } else { first }
    }

    /// As Ansible may report it: it follows links in some arguments and not in others.
    pub fn spellings(&self, path: &str) -> Vec<String> {
        let path = self.resolve(path);
        let all = path.canonicalize().into_iter().chain([path]);
        all.map(|path| path.to_string_lossy().into_owned()).collect()
    }

    pub fn existing(&self, path: &str, what: &str, place: Place) -> Result<PathBuf, Problem> {
        let resolved = self.resolve(path);
        match resolved.metadata() {
            Ok(_) => Ok(resolved),
            Err(error) => {
                let reason = error.to_string();
                let reason = reason.split(" (os error").next().unwrap_or_default();
                let detail = format!("`{path}`: {reason}.");
                Err(Problem::new(format!("Cannot find the {what}"), detail).at(place))
            }
        }
    }

    pub fn playbook(&self, path: &str, argument: &'static str) -> Result<PathBuf, Problem> {
        let playbook = self.existing(path, "playbook", argument.into())?;
        if !playbook.is_file() {
            let detail = format!("`{path}` is not a file.");
            return Err(Problem::new("Cannot find the playbook", detail).at(argument));
        }
        Ok(playbook)
    }

    /// Ansible passes over some missing or misencoded files with a warning at most.
    pub fn verify(&self, config: &Config) -> Result<(), Problem> {
        let (run, credentials) = (&config.run, &config.credentials);
        if !self.working.is_dir() {
            let detail = format!("`{}` is not a folder.", self.working.display());
            let problem = Problem::new("Cannot find the working directory", detail);
            return Err(problem.at("working_directory"));
        }
        if let Some(path) = &credentials.ssh.private_key_file {
            self.existing(path, "private key", Place::from("ssh").field("private_key_file"))?;
        }
        let lists = [
            ("inventory_files", "inventory", run.inventory_files()),
            ("vars_files", "variable file", &run.vars_files),
            ("vault_password_files", "vault password file", &credentials.vault_password_files),
            ("source_paths", "source path", &run.source_paths),
        ];
        for (argument, what, paths) in lists {
            for (index, path) in paths.iter().enumerate() {
                let place = Place::from(argument).index(index);
                let path = self.existing(path, what, place.clone())?;
                if matches!(argument, "inventory_files" | "vars_files") {
                    verify_encoding(&path).map_err(|problem| problem.at(place))?;
                }
            }
        }
        Ok(())
    }
}

/// With `~` expanded and no `.` or `..`, as Ansible itself reports paths.
pub fn absolute(base: &Path, path: &str) -> PathBuf {
    let joined = match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    };
    let mut clean = PathBuf::new();
    for part in joined.components() {
        match part {
            Component::ParentDir if clean.is_symlink() => {
                clean = clean.canonicalize().unwrap_or(clean);
                clean.pop();
            }
            Component::ParentDir => _ = clean.pop(),
            other => clean.push(other),
        }
    }
    clean
}

/// Ansible's INI parser takes a byte order mark for part of the first host's name.
fn verify_encoding(path: &Path) -> Result<(), Problem> {
    let files = walkdir::WalkDir::new(path).max_depth(1).follow_links(true).into_iter().flatten();
    let visible = |entry: &walkdir::DirEntry| !entry.file_name().to_string_lossy().starts_with('.');
    for file in
        files.filter(|file| file.file_type().is_file() && (file.depth() == 0 || visible(file)))
    {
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
