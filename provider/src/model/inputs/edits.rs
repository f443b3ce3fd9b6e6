//! Finds the files of a playbook that the user has edited since it was applied.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::builds::{Builds, BuiltFiles};
use super::layout::{Layout, ProjectFiles};
use super::timeline::{LateWrite, Timeline};
use super::{Entry, EntryState, FollowedLink, Input, InputKind, Reading, UsedInputs};
use super::{is_litter_in, is_role_part};
use crate::model::hosts::Scope;
use crate::model::run::{FileAccess, FilterRule, Trace};
use crate::model::support::{Digest, digest};

/// A larger folder gets one digest for all its files, which keeps state small.
pub(super) const MOST_FILES_BY_NAME: usize = 2000;

/// Ansible reads these beside an inventory.
pub const VARIABLE_FOLDERS: [&str; 2] = ["group_vars", "host_vars"];

const WRITTEN_PREFIX: &str = "written during the apply: ";
const REBUILT_PREFIX: &str = "rebuilt: ";

/// The present state of each file that differs from what was applied, by the file's name.
pub type Edits = BTreeMap<String, FileState>;

/// The inputs of the last apply, as they are stored.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct AppliedInputs {
    pub dependencies: BTreeSet<Dependency>,
    /// The state of each file when it was applied, by the file's name. An absent file has no entry.
    pub snapshot: BTreeMap<String, FileState>,
    /// The files among the dependencies that the playbook itself makes. These are no inputs.
    #[serde(skip_serializing_if = "BuiltFiles::is_empty")]
    pub built: BuiltFiles,
    /// The Terraform folder that the names, and the stored arguments, start from.
    pub folder: Option<PathBuf>,
    /// If the playbook's file was renamed, this is the name under which baselines know its tasks.
    pub first_playbook_name: Option<String>,
}

/// An [`Input`] under a name that holds in another checkout.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Dependency {
    pub kind: InputKind,
    /// See [`Layout::portable_name`].
    pub name: String,
    /// A path outside the project may not move along with it, so this path is tried if the name
    /// leads nowhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub absolute_path: Option<PathBuf>,
    /// See [`Input::takes_all`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub takes_all: bool,
    /// The rules by which the task that uses this folder leaves parts of it out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filter: Vec<FilterRule>,
}

/// The state of one file in a snapshot, which is stored as text.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(from = "String", into = "String")]
pub enum FileState {
    Content(Digest),
    /// Only the file's name matters.
    Listed,
    Unreadable,
    /// The file was written after Ansible read it. The applied content is not known, so any content
    /// counts as an edit.
    EditedDuringApply,
    /// The file was written during the apply, and only a program that the playbook ran can have
    /// read it. Any content counts as an edit. The digest is kept because that program may also be
    /// what wrote the file.
    WrittenDuringApply(Digest),
    /// Two applies in a row wrote the file with this content, so the playbook itself makes it.
    Rebuilt(Digest),
    Gone,
}

/// Each dependency with what it holds now.
pub type Readings<'a> = &'a [(&'a Dependency, Reading)];

/// Returns the paths that the user could edit to change the outcome of the runs.
/// `local_requirements` are the paths that `requirements_file` installs from.
pub fn dependencies(
    used: &UsedInputs,
    local_requirements: Vec<PathBuf>,
    links: &[FollowedLink],
    layout: &Layout,
) -> BTreeSet<Dependency> {
    let written = used.paths(FileAccess::Write);
    let roles = used.paths(FileAccess::Role);
    let reported = used.reported.iter().filter(|file| !file.installed);
    let reported = reported.filter(|file| !written.contains(Path::new(&file.path)));
    let reported = reported.filter_map(|file| {
        let input = editable(Input::of(file)?, &roles, layout)?;
        Some((input, file.filter.clone()))
    });

    let files = used.files;
    let mut named = vec![files.playbook.clone(), files.working_folder.join("ansible.cfg")];
    named.extend(used.config_file.filter(|file| layout.is_in_project(file)).map(Path::to_owned));
    named.extend(files.source_paths.iter().chain(&files.requirements_file).cloned());
    named.extend(local_requirements);
    let named = named.into_iter().map(|path| Input::new(InputKind::Tree, path));

    let unfiltered = named.chain(used.read_early()).map(|input| (input, Vec::new()));
    let (inputs, filters): (Vec<_>, Vec<_>) = reported.chain(unfiltered).unzip();
    let links = links.iter().filter(|link| selects_an_input(link, &inputs, layout));
    let links = links.map(|link| Dependency::of(&Input::new(InputKind::Link, &link.path), layout));
    let with_filter = |(input, filter)| Dependency { filter, ..Dependency::of(input, layout) };
    inputs.iter().zip(filters).map(with_filter).chain(links).collect()
}

impl AppliedInputs {
    /// Returns the dependencies after an apply that used `new` ones. The old ones stay if the apply
    /// left out hosts or ran on none, since it has then not seen all that the playbook uses.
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

    /// Returns the inputs to store after an apply to `scope`. `runs` are the apply and then its
    /// check, if they took place.
    pub fn after_apply(
        &self,
        readings: Readings,
        runs: &[&Trace],
        scope: &Scope,
        layout: &Layout,
        now: SystemTime,
    ) -> AppliedInputs {
        let builds = Builds::of(runs.first().copied(), runs.get(1).copied());
        let mut built = self.built_among(readings, &builds, layout);
        if runs.is_empty() || !scope.is_everything() {
            built.extend(&self.built);
        }
        let timeline = Timeline::of(runs, now);
        let applied_state = |item: SnapshotItem| {
            let writes = item.entries.iter().map(|entry| timeline.write_to(entry, item.input));
            match (writes.max().flatten(), item.state) {
                (None, state) => (item.name, state),
                (Some(LateWrite::AfterPossibleUse), FileState::Content(content)) => {
                    let state = FileState::after_write(content, self.snapshot.get(&item.name));
                    (item.name, state)
                }
                (Some(_), _) => (item.name, FileState::EditedDuringApply),
            }
        };
        AppliedInputs {
            dependencies: readings.iter().map(|(dependency, _)| (*dependency).clone()).collect(),
            snapshot: snapshot(readings, &built, layout).into_iter().map(applied_state).collect(),
            built,
            folder: Some(layout.terraform_folder.clone()),
            first_playbook_name: self.first_playbook_name.clone(),
        }
    }

    /// Adds the paths that `files` would make a run read, so that any of them that was not applied
    /// counts as an edit.
    pub fn with_named_inputs(mut self, files: &ProjectFiles, layout: &Layout) -> AppliedInputs {
        let inventories = files.inventory_files.iter().filter_map(|path| path.parent());
        let is_new = |folder: &&Path| {
            let name = layout.portable_name(&folder.join(VARIABLE_FOLDERS[0]));
            !self.dependencies.iter().any(|known| Path::new(&known.name).starts_with(&name))
        };
        let folders = inventories.chain(files.vars_directories.iter().map(PathBuf::as_path));
        let variables = folders
            .filter(is_new)
            .flat_map(|folder| VARIABLE_FOLDERS.map(|name| folder.join(name)));
        let named = files.inputs().filter(|path| !files.vars_directories.contains(path)).cloned();
        let trees = named.chain(variables).map(|path| Input::new(InputKind::Tree, path));
        let new: Vec<_> = trees.map(|input| Dependency::of(&input, layout)).collect();
        self.dependencies.extend(new);
        self
    }

    pub fn edits(&self, readings: Readings, layout: &Layout) -> Edits {
        let items = snapshot(readings, &self.built, layout).into_iter();
        let now: BTreeMap<_, _> = items.map(|item| (item.name, item.state)).collect();
        let gone = self.snapshot.keys().filter(|name| !now.contains_key(*name));
        let gone = gone.filter(|name| !self.built.covers(name) && !self.is_only_litter(name));
        let mut edits: Edits = gone.map(|name| (name.clone(), FileState::Gone)).collect();
        for (name, state) in now {
            if !self.snapshot.get(&name).is_some_and(|applied| applied.stands_for(&state)) {
                edits.insert(name, state);
            }
        }
        edits
    }

    /// Adds the files that `check` has built. `edits` are from before the check, and `readings`
    /// from after it.
    ///
    /// An apply cannot tell a file that was staged before it from one of the user's. A check in a
    /// fresh checkout can, since it makes the file again.
    pub fn with_builds_of(
        mut self,
        check: &Builds,
        readings: Readings,
        edits: &Edits,
        layout: &Layout,
    ) -> AppliedInputs {
        // The one digest of a large folder cannot be taken apart.
        let is_by_name = |(dependency, _): &&(&Dependency, Reading)| {
            !self.snapshot.contains_key(&dependency.name_of_whole())
        };
        let readings: Vec<_> = readings.iter().filter(is_by_name).cloned().collect();
        let built = self.without_gone(edits).built_among(&readings, check, layout);
        self.built.extend(&built);
        self
    }

    /// Forgets the files that were gone before a run. If one is back after it, the run has made it,
    /// whatever it holds.
    pub fn without_gone(&self, edits: &Edits) -> AppliedInputs {
        let mut inputs = self.clone();
        inputs.snapshot.retain(|name, _| edits.get(name) != Some(&FileState::Gone));
        inputs
    }

    fn built_among(&self, readings: Readings, builds: &Builds, layout: &Layout) -> BuiltFiles {
        let builder_of = |name: &str, entry: &Entry| {
            // The user may have saved a file of their own just as a task was building others.
            let applied = self.snapshot.get(name);
            let may_be_an_edit = matches!(applied, Some(FileState::Content(_)))
                && applied != Some(&FileState::of(entry));
            let known = self.built.builder_of(name).filter(|task| builds.has_task(task));
            let suspected = || builds.task_that_ran_at_birth_of(entry).filter(|_| !may_be_an_edit);
            builds.maker_of(&entry.path).or(known).or_else(suspected).cloned()
        };
        let mut built = BuiltFiles::default();
        for (dependency, Reading { input, entries }) in readings {
            let files = entries.iter().map(|entry| {
                let name = dependency.name_of(entry, input, layout);
                let builder = builder_of(&name, entry);
                (name, builder)
            });
            built.add_folder(&dependency.name, files.collect());
        }
        built
    }

    /// Tells whether a name in the snapshot is litter, which no reading gives. State can hold such
    /// a name from before it counted as litter.
    fn is_only_litter(&self, name: &str) -> bool {
        let path = Path::new(name);
        let covering = self.dependencies.iter().filter(|each| path.starts_with(&each.name));
        let mut covering = covering.peekable();
        let is_taken = |each: &Dependency| each.takes_all && each.kind == InputKind::Glob;
        covering.peek().is_some()
            && covering.all(|each| !each.takes_all && is_litter_in(path, Path::new(&each.name)))
            && !self.dependencies.iter().any(|each| is_taken(each) && each.matches(name))
    }
}

impl Dependency {
    /// Tells whether this dependency is a pattern that `name` matches.
    fn matches(&self, name: &str) -> bool {
        glob::Pattern::new(&self.name).is_ok_and(|pattern| pattern.matches(name))
    }

    /// Returns the name in a snapshot of `entry`, which was read for this dependency as `input`.
    fn name_of(&self, entry: &Entry, input: &Input, layout: &Layout) -> String {
        match entry.path.strip_prefix(&input.path) {
            Ok(rest) => {
                let name: PathBuf = Path::new(&self.name).join(rest).components().collect();
                name.to_string_lossy().into_owned()
            }
            // The matches of a pattern are not under it.
            Err(_) => layout.portable_name(&entry.path),
        }
    }

    /// Returns the name in a snapshot of a folder that is too large to be stored file by file.
    fn name_of_whole(&self) -> String {
        format!("{}/", self.name)
    }

    fn of(input: &Input, layout: &Layout) -> Dependency {
        let path = &input.path;
        let is_portable = layout.is_in_project(path) || layout.in_ansible_home(path).is_some();
        Dependency {
            kind: input.kind,
            name: layout.portable_name(path),
            absolute_path: if is_portable { None } else { Some(path.clone()) },
            takes_all: input.takes_all,
            filter: Vec::new(),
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
            FileState::Content(digest) | FileState::Rebuilt(digest) => digest,
            FileState::Listed => "listed",
            FileState::Unreadable => "unreadable",
            FileState::EditedDuringApply | FileState::WrittenDuringApply(_) => {
                "edited during the apply"
            }
            FileState::Gone => "",
        }
    }

    /// Returns the state of a file that holds `content`, and that something wrote during an apply.
    fn after_write(content: Digest, before: Option<&FileState>) -> FileState {
        match before {
            Some(FileState::WrittenDuringApply(earlier) | FileState::Rebuilt(earlier))
                if *earlier == content =>
            {
                FileState::Rebuilt(content)
            }
            _ => FileState::WrittenDuringApply(content),
        }
    }

    /// Tells whether a file that was applied in this state, and is in the state `now`, is unedited.
    fn stands_for(&self, now: &FileState) -> bool {
        match (self, now) {
            (FileState::Rebuilt(applied), FileState::Content(content)) => applied == content,
            _ => self == now,
        }
    }
}

impl From<String> for FileState {
    fn from(text: String) -> FileState {
        use FileState::{EditedDuringApply, Gone, Listed, Unreadable};
        if let Some(content) = text.strip_prefix(WRITTEN_PREFIX) {
            return FileState::WrittenDuringApply(content.to_owned().into());
        }
        if let Some(content) = text.strip_prefix(REBUILT_PREFIX) {
            return FileState::Rebuilt(content.to_owned().into());
        }
        let mut named = [Listed, Unreadable, EditedDuringApply, Gone].into_iter();
        named.find(|state| state.as_str() == text).unwrap_or(FileState::Content(text.into()))
    }
}

impl From<FileState> for String {
    fn from(state: FileState) -> String {
        match state {
            FileState::WrittenDuringApply(content) => format!("{WRITTEN_PREFIX}{content}"),
            FileState::Rebuilt(content) => format!("{REBUILT_PREFIX}{content}"),
            other => other.as_str().to_owned(),
        }
    }
}

/// Returns the input to keep for a path that Ansible used, if the user could edit it.
fn editable(input: Input, roles: &BTreeSet<&Path>, layout: &Layout) -> Option<Input> {
    let path = &input.path;
    if layout.is_excluded(path) {
        return None;
    }
    if input.kind == InputKind::Role {
        return Some(input);
    }
    if (!input.takes_all && is_covered_by_role(path, roles)) || layout.belongs_to_the_machine(path)
    {
        return None;
    }
    match input.kind {
        InputKind::Missing if layout.is_in_project(path) => Some(Input::new(InputKind::File, path)),
        InputKind::Missing | InputKind::Found => None,
        // The names of the other things that a user has installed are no part of the playbook.
        InputKind::Listing | InputKind::Glob if layout.in_ansible_home(path).is_some() => None,
        _ => Some(input),
    }
}

/// Tells whether pointing the link elsewhere would make a run read other files in place of
/// `inputs`.
fn selects_an_input(link: &FollowedLink, inputs: &[Input], layout: &Layout) -> bool {
    // A link such as `/tmp` on macOS only says where this machine keeps the whole checkout.
    let leads_to_the_checkout = layout.terraform_folder.starts_with(&link.destination);
    if leads_to_the_checkout || layout.is_excluded(&link.path) {
        return false;
    }
    !layout.belongs_to_the_machine(&link.path)
        && inputs.iter().any(|input| input.path.starts_with(&link.destination))
}

fn is_covered_by_role(path: &Path, roles: &BTreeSet<&Path>) -> bool {
    let is_of_a_role = |part: &Path| part.parent().is_some_and(|role| roles.contains(role));
    path.ancestors()
        .any(|part| is_role_part(part) && is_of_a_role(part) && !is_litter_in(path, part))
}

/// One entry of a snapshot, which stands for a file or for all of a large folder.
struct SnapshotItem<'a> {
    name: String,
    state: FileState,
    input: &'a Input,
    entries: Vec<&'a Entry>,
}

/// Returns the entries of a snapshot. If a name comes twice, the later entry counts.
fn snapshot<'a>(
    readings: Readings<'a>,
    built: &BuiltFiles,
    layout: &Layout,
) -> Vec<SnapshotItem<'a>> {
    let mut items = Vec::new();
    for (dependency, Reading { input, entries }) in readings {
        let named = entries.iter().map(|entry| (dependency.name_of(entry, input, layout), entry));
        let named: Vec<_> = named.filter(|(name, _)| !built.covers(name)).collect();
        let state_of = |entry: &Entry| match &entry.state {
            EntryState::Link(target) => state_of_link(target, layout),
            _ => FileState::of(entry),
        };
        if named.len() > MOST_FILES_BY_NAME {
            let parts =
                named.iter().flat_map(|(name, entry)| [name.clone(), state_of(entry).into()]);
            let state = FileState::Content(digest(parts));
            let entries = named.into_iter().map(|(_, entry)| entry).collect();
            items.push(SnapshotItem { name: dependency.name_of_whole(), state, input, entries });
            continue;
        }
        for (name, entry) in named {
            items.push(SnapshotItem { name, state: state_of(entry), input, entries: vec![entry] });
        }
    }
    items
}

/// Returns the state of a link. An absolute link into the project has another text in each
/// checkout, so it is made relative first.
fn state_of_link(target: &Path, layout: &Layout) -> FileState {
    let text = if target.starts_with(&layout.terraform_folder) {
        layout.portable_name(target)
    } else {
        target.to_string_lossy().into_owned()
    };
    FileState::Content(digest(["link", &text]))
}
