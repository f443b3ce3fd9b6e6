//! The *gaps* of a worker or a container: the provider's files that it does not have.
//!
//! A job takes no later message, so it carries an index with the names in each folder of which the
//! far end has only a part. `control/gap_guard.py` stops a run that looks for one of them. All of
//! this blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Serialize;

use super::job::{Job, Machine, Work};
use super::shipment::is_state_or_plan;
use super::uses::Uses;
use crate::ansible::executor::Project;
use crate::ansible::paths::absolute;
use crate::model::inputs::layout::{Layout, ProjectFiles};
use crate::model::support::text::{list, printable};

/// The index has this name in the run's private folder.
const INDEX: &str = "gaps.json";

/// Of the files that one look has missed, the error names no more than this.
const MOST_NAMED: usize = 8;

/// The mode of a folder such as `/tmp`, which holds other people's files.
const STICKY: u32 = 0o1000;

/// What the far end has, by the paths of the provider's machine.
#[derive(Default)]
pub struct Presence {
    pub mounts: Vec<PathBuf>,
    /// Some of what is in these folders may be missing there.
    pub partial_folders: BTreeSet<PathBuf>,
    /// These are Terraform's own, and were left out of a folder that is otherwise whole.
    pub withheld: BTreeSet<PathBuf>,
    /// These links are there as they are written, though what they lead to may not be.
    pub kept_links: BTreeSet<PathBuf>,
    /// These links were pointed at a copy. Each has the text that it holds here.
    pub changed_links: BTreeMap<PathBuf, PathBuf>,
}

/// `control/gaps.py` describes the fields.
#[derive(Serialize)]
struct Index {
    root: String,
    mounts: Vec<String>,
    listings: BTreeMap<String, BTreeMap<String, bool>>,
    withheld: Vec<String>,
    kept_links: Vec<String>,
    changed_links: BTreeMap<String, String>,
}

/// Gives a job that runs Ansible its index.
pub fn add_index(job: &mut Job, uses: &Uses, presence: &Presence) {
    let (Work::Run(_), Some(project)) = (&job.work, &job.project) else { return };
    let root = job.root();
    let there = |path: &PathBuf| format!("{root}{}", text(path).trim_end_matches('/'));
    let mut listings: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    let with_links = presence.kept_links.iter().filter_map(|link| link.parent().map(Into::into));
    let folders: BTreeSet<PathBuf> = with_links.chain(presence.partial_folders.clone()).collect();
    let boundary = Boundary::new(&project.files);
    for folder in folders.iter().filter(|folder| boundary.may_list(folder)) {
        let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let paths = paths.filter(|path| path.exists() && !path.ends_with("__pycache__"));
        let paths =
            paths.filter(|path| !job.withheld.contains(path) && !boundary.is_machines(path));
        let key = Some(there(folder)).filter(|key| !key.is_empty()).unwrap_or("/".to_owned());
        listings.insert(key, paths.map(|path| (name_of(&path), path.is_dir())).collect());
    }
    for path in uses.full_paths.iter().flat_map(|path| path.ancestors()) {
        let Some(folder) = path.parent().filter(|folder| *folder != Path::new("")) else {
            continue;
        };
        let is_folder = absolute(Path::new("/"), &text(path)).is_dir();
        listings.entry(text(folder)).or_default().insert(name_of(path), is_folder);
    }
    let changed_links = presence.changed_links.iter();
    let index = Index {
        mounts: presence.mounts.iter().map(there).collect(),
        listings,
        withheld: presence.withheld.iter().map(there).collect(),
        kept_links: presence.kept_links.iter().map(there).collect(),
        changed_links: changed_links.map(|(link, target)| (there(link), text(target))).collect(),
        root: root.to_owned(),
    };
    job.add_file(INDEX, serde_json::to_string(&index).expect("the keys are strings"));
}

/// Tells the project's surroundings from what each machine has of its own.
pub struct Boundary {
    layout: Layout,
    home: PathBuf,
    project_folders: Vec<PathBuf>,
}

impl Boundary {
    pub fn new(files: &ProjectFiles) -> Boundary {
        let home = std::env::home_dir();
        let folders = [&files.terraform_folder, &files.working_folder].map(PathBuf::as_path);
        let folders = folders.into_iter().chain(files.playbook.parent());
        Boundary {
            layout: Layout::new(files, home.clone(), PathBuf::new()),
            home: home.unwrap_or_default(),
            project_folders: folders.filter_map(|folder| folder.canonicalize().ok()).collect(),
        }
    }

    /// Whether this is part of the system, or one of the user's own settings.
    pub fn is_machines(&self, path: &Path) -> bool {
        let is_installed = path.starts_with("/usr") && !self.layout.is_in_project(path);
        is_installed || self.layout.belongs_to_the_machine(path)
    }

    /// Whether this folder holds much that has nothing to do with the project.
    pub fn is_shared(&self, folder: &Path) -> bool {
        let is_sticky =
            folder.metadata().is_ok_and(|status| status.permissions().mode() & STICKY != 0);
        is_sticky || self.home.starts_with(folder)
    }

    fn may_list(&self, folder: &Path) -> bool {
        let is_close = |own: &PathBuf| own.ancestors().take(2).contains(&folder);
        self.project_folders.iter().any(is_close)
            || !(self.is_shared(folder) || self.is_machines(folder))
    }
}

/// The error for a run that looked for `paths` on `machine`, which messages call `place`.
pub fn explain(paths: &[PathBuf], project: &Project, machine: &Machine, place: &str) -> String {
    let here = &project.files.terraform_folder;
    let is_on_worker = !machine.root_of_copies.is_empty();
    let is_misnamed =
        is_on_worker && !paths.iter().all(|path| path.starts_with(&machine.root_of_copies));
    let paths = paths.iter().map(|path| on_this_machine(path, machine)).unique().collect_vec();
    let names = paths.iter().map(|path| as_argument(path, here)).collect_vec();
    let shown = list(names.iter().take(MOST_NAMED).map(|name| format!("`{}`", printable(name))));
    let fact = format!(
        "The playbook looked for {shown}, which Terraform's machine has and {place} lacks. It was \
         stopped before it could act on that."
    );
    if paths.iter().any(|path| is_state_or_plan(path)) {
        return format!(
            "{fact}\nNo worker gets Terraform's state or plans. Pass the values in `extra_vars` or \
             `secret_vars`, or give the task a folder without them."
        );
    }
    let new = match paths.first().and_then(|path| path.parent()) {
        Some(folder) if paths.len() > MOST_NAMED => vec![as_argument(folder, here)],
        _ => names,
    };
    let all = project.arguments.source_paths.iter().chain(&new).unique();
    let line = format!("source_paths = [{}]", all.map(|name| quoted(name)).join(", "));
    let advice = match (is_misnamed, is_on_worker) {
        (true, _) => {
            "A worker has its copies at other paths, so let the playbook's path start from `playbook_dir`. Then give the resource this line"
        }
        (false, true) => "Give the resource this line",
        (false, false) => {
            "Add it to `execution_environment.mounts`, or give the resource this line"
        }
    };
    format!("{fact}\n{advice}:\n  {line}")
}

/// The index cannot tell what is deep in a missing folder, so this goes as far as the path exists.
fn on_this_machine(path: &Path, machine: &Machine) -> PathBuf {
    let copy =
        path.strip_prefix(&machine.root_of_copies).ok().map(|rest| Path::new("/").join(rest));
    let in_home = path.strip_prefix(&machine.home).ok().filter(|_| !path.exists());
    let in_home = in_home.and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let is_copy = !machine.root_of_copies.is_empty() && copy.is_some();
    let path = if is_copy { copy } else { in_home }.unwrap_or(path.to_owned());
    path.ancestors().find(|part| part.exists()).unwrap_or(&path).to_owned()
}

/// A relative path holds in another checkout, unless it leads all the way up to `/`.
fn as_argument(path: &Path, terraform_folder: &Path) -> String {
    let is_related = path.components().nth(1) == terraform_folder.components().nth(1);
    match pathdiff::diff_paths(path, terraform_folder).filter(|_| is_related) {
        Some(relative) if relative.as_os_str().is_empty() => ".".to_owned(),
        Some(relative) => text(&relative),
        None => text(path),
    }
}

/// A string in Terraform's language.
fn quoted(name: &str) -> String {
    serde_json::Value::from(name).to_string().replace("${", "$${").replace("%{", "%%{")
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
