//! Reads the local inputs that tell whether a playbook was edited.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;
use regex::Regex;
use tokio::task::block_in_place;

use super::driver::Driver;
use super::job::Job;
use super::{Engine, files};
use crate::ansible::paths::{Playbook, PlaybookSource, absolute, is_saved_plan};
use crate::ansible::requirements;
use crate::model::config::Config;
use crate::model::hosts::Scope;
use crate::model::inputs::{
    AppliedInputs, Builds, Dependency, Edits, FileState, Input, InputKind, Layout, Reading,
    UsedInputs, edits,
};
use crate::model::lifecycle::PlaybookFile;
use crate::model::run::{FileAccess, Trace};
use crate::model::support::{Problem, ProblemKind};

impl Engine {
    pub fn playbook_file(&self, config: &Config) -> Result<PlaybookFile, Problem> {
        let job = Job::new(self, config);
        let Playbook { path, source, .. } = job.paths.main_playbook(&config.run)?;
        if !matches!(source, PlaybookSource::File) {
            // Such a playbook is an argument, and Terraform itself keeps a saved plan's arguments.
            return Ok(PlaybookFile { name: String::new(), state: FileState::Listed });
        }
        let reading = block_in_place(|| files::read(&Input::new(InputKind::File, &path)));
        Ok(PlaybookFile {
            name: job.layout().portable_name(&path),
            state: reading.entries.first().map_or(FileState::Gone, FileState::of),
        })
    }

    /// Returns when the named input was last written or, if it is gone, when its folder was.
    pub fn last_written(&self, name: &str) -> Option<SystemTime> {
        absolute(&self.terraform_folder, name).ancestors().find_map(files::modified)
    }
}

impl Job<'_> {
    pub fn edits(&self, applied: &AppliedInputs) -> Edits {
        let layout = self.layout();
        let mut edits = applied.edits(&read_all(&applied.dependencies, &layout), &layout);
        // In a fresh checkout, Terraform may be about to write these files again, unchanged.
        let generated = self.files.inventory_files.iter().chain(&self.files.vars_files);
        for path in generated.filter(|path| !path.exists()) {
            edits.remove(&layout.portable_name(path));
        }
        edits
    }

    /// Adds to `applied` the files that a `check` has built. The `edits` are from before that check.
    pub fn with_builds(
        &self,
        applied: AppliedInputs,
        check: &Builds,
        edits: &Edits,
    ) -> AppliedInputs {
        let layout = self.layout();
        let dependencies = applied.dependencies.clone();
        applied.with_builds_of(check, &read_all(&dependencies, &layout), edits, &layout)
    }

    fn local_requirements(&self, used: &UsedInputs) -> Vec<PathBuf> {
        let Some(file) = &self.files.requirements_file else { return Vec::new() };
        let sources = block_in_place(|| requirements::sources(file, &self.files.working_folder));
        // The file is a dependency too, so it shows as an edit if it cannot be read.
        let sources = sources.unwrap_or_default();
        let read = used.paths(FileAccess::Read);
        let litter = block_in_place(|| requirements::used_litter(&sources, &read));
        [sources, litter].concat()
    }
}

impl Driver<'_> {
    pub fn used_inputs<'a>(&'a self, runs: &[&'a Trace]) -> UsedInputs<'a> {
        let job = self.job;
        UsedInputs {
            reported: runs.iter().flat_map(|trace| &trace.files).collect(),
            files: &job.files,
            inventories: self.toolchain.inventories(&job.config.run, &job.files),
            config_file: self.toolchain.config_file(),
            search_paths: self.toolchain.search_paths(),
        }
    }

    /// Names the file that Ansible could not decrypt, which from 2.19 it does not do itself.
    pub fn with_vault_named(&self, mut problem: Problem, run: &Trace) -> Problem {
        if problem.kind != ProblemKind::LockedVault {
            return problem;
        }
        let used = self.used_inputs(&[run]);
        let last_read = run.files.iter().rfind(|file| file.how == FileAccess::Read);
        // Ansible opens some vaults before the plugins are loaded, and stops at the first that fails.
        let suspects = match last_read {
            Some(file) => vec![PathBuf::from(&file.path)],
            None => used.read_early().map(|input| input.path).collect(),
        };
        let layout = self.job.layout();
        let vaults = suspects.iter().filter(|path| block_in_place(|| files::is_vault(path)));
        let names = vaults.map(|path| format!("`{}`", layout.portable_name(path))).join(" or ");
        if !names.is_empty() {
            problem.detail += &format!("\nThe vault is {names}.");
        }
        problem
    }

    /// Returns the local inputs that the `runs` of an apply to `scope` depended on.
    pub fn applied_inputs(
        &self,
        runs: &[&Trace],
        earlier: &AppliedInputs,
        scope: &Scope,
    ) -> AppliedInputs {
        let used = self.used_inputs(runs);
        let layout = self.job.layout().with_inventories(&used.inventories);
        let links = block_in_place(|| files::links_among(used.paths(FileAccess::Found)));
        let mut new =
            edits::dependencies(&used, self.job.local_requirements(&used), &links, &layout);
        let here = &layout.terraform_folder;
        new.retain(|dependency| !files::is_state_in_use(&absolute(here, &dependency.name), here));
        let dependencies = earlier.merged_with(new, runs, scope);
        let readings = read_all(&dependencies, &layout);
        earlier.after_apply(&readings, runs, scope, &layout, SystemTime::now())
    }
}

fn read_all<'a>(
    dependencies: &'a BTreeSet<Dependency>,
    layout: &Layout,
) -> Vec<(&'a Dependency, Reading)> {
    let read = |dependency: &'a Dependency| {
        let named = absolute(&layout.terraform_folder, &dependency.name);
        let path = match &dependency.absolute_path {
            Some(path) if !named.exists() => path.clone(),
            _ => named,
        };
        let input = Input { kind: dependency.kind, path, takes_all: dependency.takes_all };
        let is_filtered_out = filter_of(dependency, &input.path);
        let is_left_out = |path: &Path| {
            layout.is_excluded(path)
                || is_saved_plan(path)
                || is_filtered_out(path)
                || (input.takes_all && files::is_state_in_use(path, &layout.terraform_folder))
        };
        (dependency, files::read_except(&input, is_left_out))
    };
    block_in_place(|| dependencies.iter().map(read).collect())
}

/// Returns a test for what the task that uses `folder` leaves out of it.
fn filter_of(dependency: &Dependency, folder: &Path) -> impl Fn(&Path) -> bool {
    let rules = dependency.filter.iter();
    let rules = rules.filter_map(|rule| Some((Regex::new(&rule.pattern).ok()?, rule.excludes)));
    let rules = rules.collect_vec();
    move |path| {
        let Some(below) = path.strip_prefix(folder).ok().filter(|_| !rules.is_empty()) else {
            return false;
        };
        let is_folder = path.is_dir() && !path.is_symlink();
        let name = format!("{}{}", below.display(), if is_folder { "/" } else { "" });
        let first_match = rules.iter().find(|(pattern, _)| pattern.is_match(&name));
        first_match.is_some_and(|(_, excludes)| *excludes)
    }
}
