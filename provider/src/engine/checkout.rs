//! Finds the files of the last apply in this checkout, which need not be the one that it was made in.

use std::path::Path;
use std::time::SystemTime;

use super::Engine;
use super::job::Job;
use crate::ansible::paths::absolute;
use crate::model::config::Config;
use crate::model::inputs::{AppliedInputs, Builds, Edits, FileState};
use crate::model::run::Trace;
use crate::model::state::PrivateState;

/// The inputs of the last apply under the names that they have here, and how they differ now.
pub(super) struct Checkout {
    pub inputs: AppliedInputs,
    pub edits: Edits,
}

impl Checkout {
    /// Removes from the edits the files that `check` itself has built.
    pub fn learn_builds(&mut self, job: &Job, check: &Trace) {
        let builds = Builds::of(None, Some(check));
        if builds.is_empty() {
            return;
        }
        self.inputs = job.with_builds(std::mem::take(&mut self.inputs), &builds, &self.edits);
        self.edits.retain(|name, _| !self.inputs.built.covers(name));
    }

    /// Notes the built files in `private`, so that the apply of a saved plan knows them anywhere.
    pub fn with_builds_in(&self, private: PrivateState) -> PrivateState {
        let inputs =
            AppliedInputs { built: self.inputs.built.clone(), ..private.applied.inputs.clone() };
        private.with_inputs(inputs)
    }
}

impl Engine {
    /// Returns the stored arguments, with each absolute path that has moved along with Terraform's folder.
    pub(super) fn in_this_checkout(&self, stored: &Config, inputs: &AppliedInputs) -> Config {
        let mut config = stored.clone();
        let here = &self.terraform_folder;
        let Some(then) = inputs.folder.as_ref().filter(|then| *then != here) else {
            return config;
        };
        for argument in config.paths_mut() {
            let path = Path::new(argument);
            let Some(relative) = pathdiff::diff_paths(path, then).filter(|_| path.is_absolute())
            else {
                continue;
            };
            let moved = absolute(here, &relative.to_string_lossy());
            if moved.exists() || (path.starts_with(then) && !path.exists()) {
                *argument = moved.to_string_lossy().into_owned();
            }
        }
        config
    }

    /// Returns the inputs of the last apply, which had the arguments `stored`, at the paths of `new`.
    pub fn moved_inputs(
        &self,
        stored: &Config,
        new: &Config,
        inputs: &AppliedInputs,
    ) -> AppliedInputs {
        inputs.moved(&stored.run, &Job::new(self, new).files, Path::exists).inputs
    }

    /// Returns the inputs that differ from the last apply, at the paths of the arguments that it had.
    pub fn edits(&self, stored: &Config, inputs: &AppliedInputs) -> Edits {
        self.checkout(stored, inputs).edits
    }

    pub(super) fn checkout(&self, stored: &Config, inputs: &AppliedInputs) -> Checkout {
        let config = self.in_this_checkout(stored, inputs);
        let inputs = self.moved_inputs(stored, &config, inputs);
        Checkout { edits: Job::new(self, &config).edits(&inputs), inputs }
    }

    /// Returns the edits at the paths of `new`. A file at a new path counts as gone if it is missing
    /// or was written after `began`, since Terraform may yet write anything to it.
    pub fn edits_at_new_paths(
        &self,
        stored: &Config,
        new: &Config,
        inputs: &AppliedInputs,
        began: Option<SystemTime>,
    ) -> Edits {
        let job = Job::new(self, new);
        let moved = inputs.moved(&stored.run, &job.files, Path::exists);
        let mut edits = job.edits(&moved.inputs.with_named_inputs(&job.files, &job.layout()));
        let is_late = |name: &str| began.is_some_and(|began| self.last_written(name) > Some(began));
        edits.retain(|name, state| *state == FileState::Gone || !is_late(name));
        for name in moved.new_names {
            if is_late(&name) || !absolute(&self.terraform_folder, &name).exists() {
                edits.insert(name, FileState::Gone);
            }
        }
        edits
    }
}
