//! Finds the provider's files that a playbook uses: Ansible's usual folders, the files that tasks
//! and arguments name, and those that an earlier run read. The functions here block.
//!
//! Only a run can tell for sure. The guard of [`super::gaps`] catches a file that is missed here.

mod jinja;
mod references;
mod search;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use self::search::Search;
pub use self::search::holds;
use super::job::RemoteJob;
use crate::ansible::executor::Project;
use crate::ansible::paths::{absolute, python_glob};
use crate::model::inputs::InputKind;

/// How much of a path's content is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// Only the folder itself has to be there.
    Folder,
    /// A folder that is included by convention, such as `roles`. Other tools' files are left out,
    /// and so are the destinations of links under `files` and `templates`.
    Usual,
    /// Everything, with each link as it is written.
    KeepingLinks,
    /// Everything, and the destinations of the links.
    Whole,
}

#[derive(Default)]
pub struct Uses {
    /// The used paths, all of which exist. A path can have links and `..` in it.
    pub paths: BTreeSet<(PathBuf, Extent)>,
    /// The existing paths that tasks name from `/` or `~`, which a remote run seeks on its own
    /// disk.
    pub full_paths: BTreeSet<PathBuf>,
}

impl Extent {
    /// Tells whether the `destination` of `link` is used too, if `link` was found under `top`.
    pub fn follows(self, link: &Path, destination: &Path, top: &Path) -> bool {
        let mut folders = link.ancestors().take_while(|folder| folder.starts_with(top));
        let is_data =
            folders.any(|folder| folder.ends_with("files") || folder.ends_with("templates"));
        match self {
            Extent::Folder | Extent::KeepingLinks => false,
            Extent::Usual => !is_data || destination.starts_with(top),
            Extent::Whole => true,
        }
    }
}

impl Uses {
    pub fn of(job: &RemoteJob) -> Uses {
        let mut uses = match &job.project {
            Some(project) => Uses::of_project(project, &job.config_files, &job.paths),
            None => Uses::default(),
        };
        uses.add(&job.folder, Extent::Folder);
        job.config_files.iter().for_each(|file| uses.add(file, Extent::Whole));
        uses
    }

    /// Finds a project's files. `paths` are those that the arguments and the settings name.
    fn of_project(project: &Project, config_files: &[PathBuf], paths: &[PathBuf]) -> Uses {
        let files = &project.files;
        let mut uses = Search::uses_of(project, config_files, paths);
        uses.add_earlier_inputs(project);
        for path in paths {
            // Ansible only picks from a folder that holds the project, as with `roles_path = .`.
            let is_a_start = holds(path, &files.terraform_folder)
                || files.playbook.parent().is_some_and(|folder| holds(path, folder))
                || files.vars_directories.contains(path);
            uses.add(path, if is_a_start { Extent::Folder } else { Extent::Usual });
            if is_a_start {
                uses.add(&path.join("ansible_collections"), Extent::Usual);
            }
        }
        files.source_paths.iter().for_each(|path| uses.add(path, Extent::Whole));
        uses
    }

    fn add_earlier_inputs(&mut self, project: &Project) {
        let here = &project.files.terraform_folder;
        let home = std::env::home_dir().unwrap_or_default();
        // An input as far away as the home folder was named by a path that works only here.
        let is_near = |folder: &&Path| *folder != home && folder.parent().is_some();
        let nearby = here.ancestors().take_while(is_near).last();
        let keeping_links = self.paths.iter().filter(|(_, extent)| *extent == Extent::KeepingLinks);
        let keeping_links =
            keeping_links.filter_map(|(path, _)| path.canonicalize().ok()).collect_vec();
        for input in &project.earlier_inputs {
            let path = absolute(here, &input.name);
            if !path.starts_with(nearby.unwrap_or(here))
                || self.full_paths.contains(&path)
                || keeping_links.iter().any(|top| path.starts_with(top))
            {
                continue;
            }
            let found = if input.kind == InputKind::Glob { matches(&path) } else { vec![path] };
            for path in found {
                let extent = match input.kind {
                    _ if holds(&path, here) => Extent::Folder,
                    InputKind::Missing => continue,
                    InputKind::Found | InputKind::Link | InputKind::Glob if path.is_dir() => {
                        Extent::Folder
                    }
                    InputKind::Role => Extent::Usual,
                    _ => Extent::Whole,
                };
                self.add(&path, extent);
            }
        }
    }

    fn add(&mut self, path: &Path, extent: Extent) {
        if path.is_dir() || (path.exists() && extent != Extent::Folder) {
            self.paths.insert((path.to_owned(), extent));
        }
    }

    fn add_full_paths(&mut self, pattern: &str) {
        let Some((home, rest)) = std::env::home_dir().zip(pattern.strip_prefix("~/")) else {
            return self.full_paths.extend(matches(pattern.as_ref()));
        };
        let escaped = PathBuf::from(glob::Pattern::escape(&home.to_string_lossy()));
        for path in matches(&escaped.join(rest)) {
            self.full_paths.extend(path.strip_prefix(&home).map(|rest| Path::new("~").join(rest)));
        }
    }
}

/// Returns the files and folders that match `pattern`, even if it ends with a slash.
fn matches(pattern: &Path) -> Vec<PathBuf> {
    python_glob(pattern.to_string_lossy().trim_end_matches('/'))
}

#[cfg(test)]
mod tests;
