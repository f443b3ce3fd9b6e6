//! Follows the inputs of the last apply to another checkout, or to new paths in the arguments.
//! Their content then decides whether the playbook runs.

use std::path::{Path, PathBuf};

use super::edits::{AppliedInputs, Dependency, VARIABLE_FOLDERS};
use super::layout::ProjectFiles;
use crate::model::config::RunArguments;
use crate::model::support::path::normalized;

const CONFIG_FILE: &str = "ansible.cfg";

/// An input's old and new path. Both are absolute, as if the last apply had been made in the
/// present Terraform folder.
struct PathMove {
    from: PathBuf,
    to: PathBuf,
}

/// The inputs under their new names.
pub struct MovedInputs {
    pub inputs: AppliedInputs,
    /// The new names of the files that arguments name, and that have moved.
    pub new_names: Vec<String>,
}

impl AppliedInputs {
    /// Renames the inputs. `applied` are the arguments of the last apply, and `files` is where
    /// their files are now.
    pub fn moved(
        &self,
        applied: &RunArguments,
        files: &ProjectFiles,
        exists: impl Fn(&Path) -> bool,
    ) -> MovedInputs {
        let here = &files.terraform_folder;
        let then = self.folder.clone().unwrap_or(here.clone());
        let path_of = |name: &str| normalized(&here.join(name));
        let as_if_here =
            |path: PathBuf| normalized(&here.join(relative(&normalized(&path), &then)));
        let working_folder = then.join(applied.working_directory.as_deref().unwrap_or("."));
        let is_input = |path: &PathBuf| {
            // A folder in `vars_directories` is known only by its `group_vars` and `host_vars`.
            let variables = VARIABLE_FOLDERS.map(|name| path.join(name));
            let mut inputs = self.dependencies.iter().map(|dependency| path_of(&dependency.name));
            inputs.any(|input| {
                input == *path || variables.iter().any(|folder| input.starts_with(folder))
            })
        };
        let find = |(argument, now): (&str, &PathBuf)| {
            let places = [&then, &working_folder].map(|base| as_if_here(base.join(argument)));
            // If neither place was an input, the file is under the home folder, or the apply did
            // not get that far.
            let from = places.into_iter().find(is_input).unwrap_or(now.clone());
            PathMove { from, to: now.clone() }
        };

        let mut named: Vec<_> = applied.input_paths().zip(files.inputs()).map(find).collect();
        let new_names =
            named.iter().filter(|step| step.from != step.to).map(|step| relative(&step.to, here));
        let new_names = new_names.collect();
        let config_file = as_if_here(working_folder.join(CONFIG_FILE));
        named.push(PathMove { from: config_file, to: files.working_folder.join(CONFIG_FILE) });

        let mut inputs = self.clone();
        inputs.folder = Some(here.clone());
        if named.iter().all(|step| step.from == step.to) {
            return MovedInputs { inputs, new_names };
        }
        let playbook = &named[0];
        if playbook.from.file_name() != playbook.to.file_name() {
            let name = playbook.from.file_name().unwrap_or_default().to_string_lossy();
            inputs.first_playbook_name.get_or_insert(name.into_owned());
        }
        let moves = self.with_neighbours(named, files, exists);
        let rename = |name: &String| match destination(&path_of(name), &moves) {
            Some(path) if !name.starts_with('~') => relative(&path, here),
            _ => name.clone(),
        };
        let moved = |dependency: &Dependency| Dependency {
            name: rename(&dependency.name),
            ..dependency.clone()
        };
        inputs.dependencies = self.dependencies.iter().map(moved).collect();
        inputs.snapshot =
            self.snapshot.iter().map(|(name, state)| (rename(name), state.clone())).collect();
        inputs.built = self.built.renamed(rename);
        MovedInputs { inputs, new_names }
    }

    /// Adds the moves of what Ansible finds beside the files in `moves`, of which the first is the
    /// playbook.
    fn with_neighbours(
        &self,
        mut moves: Vec<PathMove>,
        files: &ProjectFiles,
        exists: impl Fn(&Path) -> bool,
    ) -> Vec<PathMove> {
        let folder = |path: &Path| path.parent().unwrap_or(path).to_owned();
        let leads_to_others = |step: &&PathMove| {
            step.to == files.playbook
                || step.to.ends_with(CONFIG_FILE)
                || files.inventory_files.contains(&step.to)
        };
        let folders = moves.iter().filter(leads_to_others);
        let folders: Vec<_> = folders
            .map(|step| PathMove { from: folder(&step.from), to: folder(&step.to) })
            .collect();

        // A path outside these folders, such as `../roles`, may or may not have moved along.
        let playbook = &folders[0];
        for dependency in &self.dependencies {
            let from = normalized(&files.terraform_folder.join(&dependency.name));
            let to = normalized(&playbook.to.join(relative(&from, &playbook.from)));
            if !from.starts_with(&playbook.from) && !exists(&from) && exists(&to) {
                moves.push(PathMove { from, to });
            }
        }
        moves.extend(folders);
        moves
    }
}

/// Returns where `path` has moved to. The move with the longest matching path decides, and among
/// equals the first.
fn destination(path: &Path, moves: &[PathMove]) -> Option<PathBuf> {
    let covering = moves.iter().rev().filter(|step| path.starts_with(&step.from));
    let chosen = covering.max_by_key(|step| step.from.components().count())?;
    let rest = path.strip_prefix(&chosen.from).ok()?;
    (chosen.from != chosen.to).then(|| normalized(&chosen.to.join(rest)))
}

fn relative(path: &Path, base: &Path) -> String {
    pathdiff::diff_paths(path, base).unwrap_or(path.to_owned()).to_string_lossy().into_owned()
}
