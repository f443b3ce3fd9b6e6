//! Whether the user edited the files of a playbook since it was applied.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::{Entry, EntryState, Input, InputKind, Reading, UsedInputs};
use super::{is_role_part, is_terraform_state};
use crate::model::hosts::scope::Scope;
use crate::model::run::event::FileAccess;
use crate::model::run::trace::Trace;
use crate::model::support::digest::digest;
use crate::model::support::names::Digest;

/// A larger folder gets one digest for all its files, which keeps state small.
const MOST_FILES_BY_NAME: usize = 2000;

/// From the name of each file that differs from what was applied, to what it is now.
pub type Edits = BTreeMap<String, FileState>;

/// The inputs of the last apply, as they are stored.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct AppliedInputs {
    pub dependencies: BTreeSet<Dependency>,
    /// What they held, by the name of each file. An absent file has no entry.
    pub snapshot: BTreeMap<String, FileState>,
}

/// An [`Input`] under a name that holds in another checkout.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Dependency {
    #[serde(rename = "extent")]
    pub kind: InputKind,
    /// See [`Layout::portable_name`].
    pub name: String,
    /// A path outside the project may or may not move along with it, so this is tried second.
    #[serde(rename = "otherwise", default, skip_serializing_if = "Option::is_none")]
    pub absolute_path: Option<PathBuf>,
}

/// It is stored as the text that [`FileState::as_str`] gives.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(from = "String", into = "String")]
pub enum FileState {
    Content(Digest),
    /// Only its name matters.
    Listed,
    Unreadable,
    /// What was applied is not known, so any content differs from this.
    EditedDuringApply,
    Gone,
}

/// What each dependency holds now, in their order.
pub type Readings<'a> = &'a [(&'a Dependency, Reading)];

/// What the user could edit to change the outcome of the runs.
pub fn dependencies(used: &UsedInputs, layout: &Layout) -> BTreeSet<Dependency> {
    let written = used.paths(FileAccess::Write);
    let roles = used.paths(FileAccess::Role);
    let reported = used.reported.iter().filter(|file| !file.installed);
    let reported = reported
        .filter_map(|file| Input::of(file))
        .filter(|input| !written.contains(&*input.path))
        .filter_map(|input| editable(input, &roles, layout));

    let files = used.files;
    let mut named = vec![files.playbook.clone(), files.working_folder.join("ansible.cfg")];
    named.extend(used.config_file.filter(|file| layout.is_in_project(file)).map(Path::to_owned));
    named.extend(files.source_paths.iter().chain(&files.requirements_file).cloned());
    let named = named.into_iter().map(|path| Input::new(InputKind::Tree, path));

    let all = reported.chain(named).chain(used.read_early());
    all.map(|input| Dependency::of(&input, layout)).collect()
}

/// The labels of the tasks that `edits` can have changed. It is `None` if that could be any task.
pub fn affected_tasks<'a>(
    trace: &'a Trace,
    edits: &Edits,
    layout: &Layout,
) -> Option<BTreeSet<&'a str>> {
    let mut readers = BTreeSet::new();
    let mut explained = BTreeSet::new();
    for file in trace.files.iter().filter(|file| file.how == FileAccess::Read) {
        let name = layout.portable_name(Path::new(&file.path));
        if !edits.contains_key(&name) {
            continue;
        }
        let task = trace.task(file.task.as_ref()?)?;
        // What such a task reads, as `include_vars` does, reaches the tasks after it.
        if task.is_local() || !task.registers.is_empty() {
            return None;
        }
        readers.insert(&task.id);
        explained.insert(name);
    }
    if explained.len() < edits.len() {
        return None;
    }
    let outcomes = trace.outcomes().filter(|outcome| readers.contains(&outcome.task.id));
    Some(outcomes.map(|outcome| outcome.label.as_str()).collect())
}

impl AppliedInputs {
    /// The dependencies after an apply that used `new` ones. An apply that left out hosts, or ran on
    /// none, has not seen all that the playbook uses.
    pub fn merged_with(
        &self,
        mut new: BTreeSet<Dependency>,
        runs: &[&Trace],
        scope: &Scope,
    ) -> BTreeSet<Dependency> {
        if runs.is_empty() || !scope.is_everything() {
            new.extend(self.dependencies.iter().cloned());
        }
        new
    }

    /// `runs` are the apply and then its check, if they took place.
    pub fn after_apply(
        readings: Readings,
        runs: &[&Trace],
        layout: &Layout,
        now: SystemTime,
    ) -> AppliedInputs {
        let first_reads = runs.first().map(|apply| first_reads(apply)).unwrap_or_default();
        let items = runs.iter().flat_map(|run| run.outcomes()).flat_map(|outcome| &outcome.items);
        let managed: BTreeSet<_> = items.filter_map(|item| item.path.as_deref()).collect();

        // A file that was edited after the apply read it has not been applied, unless a task wrote it.
        let was_edited = |entry: &Entry| {
            let read = first_reads.get(&*entry.path);
            read.is_some_and(|read| entry.was_written_between(*read, now))
                && !managed.iter().any(|path| entry.path.ends_with(path))
        };
        AppliedInputs {
            dependencies: readings.iter().map(|(dependency, _)| (*dependency).clone()).collect(),
            snapshot: snapshot(readings, layout, was_edited),
        }
    }

    pub fn edits(&self, readings: Readings, layout: &Layout) -> Edits {
        let now = snapshot(readings, layout, |_| false);
        let gone = self.snapshot.keys().filter(|name| !now.contains_key(*name));
        let mut edits: Edits = gone.map(|name| (name.clone(), FileState::Gone)).collect();
        edits
            .extend(now.into_iter().filter(|(name, state)| self.snapshot.get(name) != Some(state)));
        edits
    }
}

impl Dependency {
    fn of(input: &Input, layout: &Layout) -> Dependency {
        let path = &input.path;
        let is_portable = layout.is_in_project(path) || layout.in_ansible_home(path).is_some();
        Dependency {
            kind: input.kind,
            name: layout.portable_name(path),
            absolute_path: if is_portable { None } else { Some(path.clone()) },
        }
    }
}

impl FileState {
    pub fn of(entry: &Entry) -> FileState {
        match &entry.state {
            EntryState::Content(digest) => FileState::Content(digest.clone()),
            EntryState::Unreadable => FileState::Unreadable,
            _ => FileState::Listed,
        }
    }

    pub fn as_str(&self) -> &str {
        match self {
            FileState::Content(digest) => digest,
            FileState::Listed => "listed",
            FileState::Unreadable => "unreadable",
            FileState::EditedDuringApply => "edited during the apply",
            FileState::Gone => "",
        }
    }
}

impl From<String> for FileState {
    fn from(text: String) -> FileState {
        use FileState::{EditedDuringApply, Gone, Listed, Unreadable};
        let mut named = [Listed, Unreadable, EditedDuringApply, Gone].into_iter();
        named.find(|state| state.as_str() == text).unwrap_or(FileState::Content(text.into()))
    }
}

impl From<FileState> for String {
    fn from(state: FileState) -> String {
        state.as_str().to_owned()
    }
}

/// The input to track for a path that Ansible used, if the user could edit it.
fn editable(input: Input, roles: &BTreeSet<&Path>, layout: &Layout) -> Option<Input> {
    let path = &input.path;
    if layout.is_excluded(path) || is_terraform_state(path) {
        return None;
    }
    if input.kind == InputKind::Role {
        return Some(input);
    }
    if is_covered_by_role(path, roles) || layout.belongs_to_the_machine(path) {
        return None;
    }
    match input.kind {
        InputKind::Missing if layout.is_in_project(path) => Some(Input::new(InputKind::File, path)),
        InputKind::Missing | InputKind::Found => None,
        // What else a user has installed is no part of the playbook.
        InputKind::Listing | InputKind::Glob if layout.in_ansible_home(path).is_some() => None,
        _ => Some(input),
    }
}

fn is_covered_by_role(path: &Path, roles: &BTreeSet<&Path>) -> bool {
    path.ancestors()
        .any(|part| is_role_part(part) && part.parent().is_some_and(|role| roles.contains(role)))
}

fn first_reads(trace: &Trace) -> BTreeMap<&Path, SystemTime> {
    let mut times = BTreeMap::new();
    for file in trace.files.iter().filter(|file| file.how == FileAccess::Read) {
        times.entry(Path::new(&file.path)).or_insert(UNIX_EPOCH + Duration::from_secs_f64(file.at));
    }
    times
}

fn snapshot(
    readings: Readings,
    layout: &Layout,
    was_edited: impl Fn(&Entry) -> bool,
) -> BTreeMap<String, FileState> {
    let mut snapshot = BTreeMap::new();
    for (dependency, reading) in readings {
        let name_of = |entry: &Entry| match entry.path.strip_prefix(&reading.input.path) {
            Ok(rest) => {
                let name: PathBuf = Path::new(&dependency.name).join(rest).components().collect();
                name.to_string_lossy().into_owned()
            }
            // The matches of a pattern are not under it.
            Err(_) => layout.portable_name(&entry.path),
        };
        if reading.entries.len() > MOST_FILES_BY_NAME {
            let parts =
                reading.entries.iter().flat_map(|it| [name_of(it), FileState::of(it).into()]);
            snapshot.insert(format!("{}/", dependency.name), FileState::Content(digest(parts)));
            continue;
        }
        for entry in &reading.entries {
            let state =
                if was_edited(entry) { FileState::EditedDuringApply } else { FileState::of(entry) };
            snapshot.insert(name_of(entry), state);
        }
    }
    snapshot
}
