//! Finds the files that a playbook builds on the controller, such as a release that it stages and
//! then sends.
//!
//! A built file is no input, since a fresh checkout lacks it. Building it is no drift either.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::Entry;
use super::edits::MOST_FILES_BY_NAME;
use crate::model::drift::{Finding, FindingKind};
use crate::model::run::{ControllerStep, FileAccess, HostTrace, Task, TaskStatus, Trace};
use crate::model::support::{Digest, digest};

/// The digest of the label of the task that builds each file, by the file's name. A name that ends
/// with a slash stands for all that is in a folder.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(transparent)]
pub struct BuiltFiles(BTreeMap<String, Digest>);

/// The clues from some runs about which files they built.
#[derive(Default)]
pub struct Builds {
    /// The files that a task names as its product, or that Ansible itself wrote.
    makers: BTreeMap<PathBuf, Digest>,
    /// A command does not name its products, so those are known by when they were written.
    runs: Vec<TimedRun>,
    tasks: BTreeSet<Digest>,
}

struct TimedRun {
    is_check: bool,
    /// The periods in which each task may have been building, in the order of their starts.
    periods: BTreeMap<Digest, Vec<RangeInclusive<SystemTime>>>,
    first_reads: BTreeMap<PathBuf, SystemTime>,
}

impl BuiltFiles {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, name: &str) -> bool {
        self.builder_of(name).is_some()
    }

    /// Tells whether `name` is a built file, or a folder with one in it.
    pub(super) fn is_or_holds(&self, name: &str) -> bool {
        let folder = format!("{name}/");
        let next = self.0.range(folder.clone()..).next();
        self.covers(name) || next.is_some_and(|(built, _)| built.starts_with(&folder))
    }

    pub(super) fn builder_of(&self, name: &str) -> Option<&Digest> {
        let mut names = folders_above(name).chain([name]);
        names.find_map(|name| self.0.get(name)).or_else(|| self.0.get(&format!("{name}/")))
    }

    pub(super) fn extend(&mut self, more: &BuiltFiles) {
        self.0.extend(more.0.clone());
    }

    /// Adds the built ones among `files`, which are all that is under `root`, each with its builder
    /// if it has one. To keep state small, a large build is stored by the folders that hold nothing
    /// else.
    pub(super) fn add_folder(&mut self, root: &str, files: Vec<(String, Option<Digest>)>) {
        let (built, others): (Vec<_>, Vec<_>) =
            files.iter().partition(|(_, builder)| builder.is_some());
        let is_large = built.len() > MOST_FILES_BY_NAME;
        let mixed: BTreeSet<_> = others.iter().flat_map(|(name, _)| folders_above(name)).collect();
        for (name, builder) in built {
            let is_all_built = |folder: &&str| {
                is_large && folder.len() > root.len() + 1 && !mixed.contains(folder)
            };
            let name = folders_above(name).find(is_all_built).unwrap_or(name);
            self.0.extend(builder.clone().map(|builder| (name.to_owned(), builder)));
        }
    }

    pub(super) fn renamed(&self, rename: impl Fn(&String) -> String) -> BuiltFiles {
        let new_name = |name: &String| match name.strip_suffix('/') {
            Some(folder) => rename(&folder.to_owned()) + "/",
            None => rename(name),
        };
        BuiltFiles(self.0.iter().map(|(name, task)| (new_name(name), task.clone())).collect())
    }

    /// Drops the `findings` of the tasks that have only staged files for `host` in a `check`.
    pub fn excuse_staging(&self, findings: &mut Vec<Finding>, host: &HostTrace, check: &Trace) {
        let changed = host.outcomes.iter().filter(|outcome| outcome.status == TaskStatus::Changed);
        for outcome in changed.filter(|outcome| self.are_staged_by(&outcome.task, host, check)) {
            findings.retain(|finding| {
                finding.kind != FindingKind::Change || finding.label() != outcome.label
            });
        }
    }

    /// Tells whether the change that `task` has made for `host` in a `check` only stages files.
    ///
    /// A command that reports a change may instead be the user's own test for drift. So it counts
    /// as staging only if it names a file or is known to build one.
    fn are_staged_by(&self, task: &Task, host: &HostTrace, check: &Trace) -> bool {
        let mut steps = host.controller_steps.iter();
        steps.any(|step| {
            let stages_its_paths =
                || !step.paths.is_empty() && (step.is_errand || leads_to_a_read(step, host, check));
            let is_builder = || self.0.values().any(|builder| *builder == key_of(task));
            step.task == task.id && step.may_have_built && (stages_its_paths() || is_builder())
        })
    }
}

impl Builds {
    pub fn of(apply: Option<&Trace>, check: Option<&Trace>) -> Builds {
        let mut builds = Builds::default();
        for (run, is_check) in [(apply, false), (check, true)] {
            if let Some(run) = run {
                builds.add(run, is_check);
            }
        }
        builds
    }

    pub fn is_empty(&self) -> bool {
        self.makers.is_empty() && self.runs.is_empty()
    }

    pub(super) fn has_task(&self, task: &Digest) -> bool {
        self.tasks.contains(task)
    }

    pub(super) fn maker_of(&self, path: &Path) -> Option<&Digest> {
        self.makers.get(path)
    }

    /// Returns the task that was under way when `entry` was made, unless the run had read the file
    /// before.
    pub(super) fn task_that_ran_at_birth_of(&self, entry: &Entry) -> Option<&Digest> {
        self.runs.iter().find_map(|run| {
            // A task that really runs in a check writes the same files every time, so in a check
            // the time of a rewrite counts too.
            let rewritten = entry.modified.filter(|_| run.is_check || entry.created.is_none());
            let times = [entry.created, rewritten];
            let (task, _) = run.periods.iter().find(|(_, periods)| {
                let is_within = |time| periods.iter().any(|period| period.contains(time));
                times.iter().flatten().any(is_within)
                    && !run.read_before(&entry.path, *periods[0].start())
            })?;
            Some(task)
        })
    }

    fn add(&mut self, trace: &Trace, is_check: bool) {
        self.tasks.extend(trace.tasks().map(key_of));
        let mut run = TimedRun { is_check, periods: BTreeMap::new(), first_reads: BTreeMap::new() };
        for file in trace.files.iter().filter(|file| !file.installed) {
            let path = PathBuf::from(&file.path);
            match file.how {
                FileAccess::Read => _ = run.first_reads.entry(path).or_insert(time(file.at)),
                // A lookup writes a password once, and from then on that file is the user's. So the
                // file gets no builder that a later apply could find.
                FileAccess::Write => _ = self.makers.entry(path).or_default(),
                _ => {}
            }
        }
        let mut steps: Vec<_> =
            trace.hosts.values().flat_map(|host| &host.controller_steps).collect();
        steps.sort_by(|left, right| left.started.total_cmp(&right.started));
        for step in steps {
            let Some(task) = trace.task(&step.task).map(key_of) else { continue };
            let started = time(step.started);
            for product in step.products.iter().map(PathBuf::from) {
                if !run.read_before(&product, started) {
                    self.makers.insert(product, task.clone());
                }
            }
            if step.may_have_built {
                run.periods.entry(task).or_default().push(started..=time(step.ended));
            }
        }
        if !run.periods.is_empty() {
            self.runs.push(run);
        }
    }
}

impl TimedRun {
    fn read_before(&self, path: &Path, moment: SystemTime) -> bool {
        self.first_reads.get(path).is_some_and(|read| *read < moment)
    }
}

/// Tells whether the run goes on to read something that the steps of `host` have made. On a host
/// that is the controller itself, only this tells staging from other changes.
fn leads_to_a_read(step: &ControllerStep, host: &HostTrace, check: &Trace) -> bool {
    let made: BTreeSet<_> =
        host.controller_steps.iter().flat_map(|step| &step.paths).map(Path::new).collect();
    let mut reads = check.files.iter().filter(|file| file.how == FileAccess::Read);
    reads.any(|file| {
        file.at > step.ended && Path::new(&file.path).ancestors().any(|path| made.contains(path))
    })
}

/// Returns the folders above `name`, from the outermost on. Each ends with a slash.
fn folders_above(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(index, _)| &name[..=index])
}

fn key_of(task: &Task) -> Digest {
    digest([task.label()])
}

fn time(seconds: f64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs_f64(seconds)
}
