//! The *gaps* of a worker or a container: files that the provider's machine has and it lacks.
//!
//! A running job cannot ask for a file. So it carries an index of each folder that is incomplete
//! there, and `control/gap_guard.py` stops a run that looks for a missing file. The functions here
//! block.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::job::{JobKind, RemoteJob, RemoteMachine};
use super::shipment::is_state_or_plan;
use super::uses::Uses;
use crate::ansible::executor::Project;
use crate::ansible::paths::{absolute, paths_in};
use crate::model::inputs::{Layout, ProjectFiles};
use crate::model::support::path::file_name;
use crate::model::support::{list, printable};

/// The index's name in the run's private folder.
const INDEX: &str = "gaps.json";

/// The error names at most this many missing files.
const MOST_NAMED: usize = 8;

/// The mode bit of a folder such as `/tmp`, which holds other people's files.
const STICKY: u32 = 0o1000;

/// The files that the worker or the container has, by their paths on the provider's machine.
#[derive(Default)]
pub struct Presence {
    pub mounts: Vec<PathBuf>,
    /// The folders whose content may be partly missing.
    pub partial_folders: BTreeSet<PathBuf>,
    /// Terraform's own files, which were left out of a folder that is otherwise whole.
    pub withheld: BTreeSet<PathBuf>,
    /// The links that are there as written, though their destinations may not be.
    pub kept_links: BTreeSet<PathBuf>,
    /// The links that were redirected to a copy, each with its original text.
    pub changed_links: BTreeMap<PathBuf, PathBuf>,
}

/// Adds the index to a job that runs Ansible. Other jobs need none.
pub fn add_index(job: &mut RemoteJob, uses: &Uses, presence: &Presence) {
    let (JobKind::Run(_), Some(project)) = (&job.work, &job.project) else { return };
    let root = job.root();
    let there = |path: &PathBuf| format!("{root}{}", text(path).trim_end_matches('/'));
    let mut listings: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    let with_links = presence.kept_links.iter().filter_map(|link| link.parent().map(Into::into));
    let folders: BTreeSet<PathBuf> = with_links.chain(presence.partial_folders.clone()).collect();
    let boundary = Boundary::new(&project.files);
    for folder in folders.iter().filter(|folder| boundary.may_list(folder)) {
        let paths = paths_in(folder).filter(|path| path.exists() && !path.ends_with("__pycache__"));
        let paths =
            paths.filter(|path| !job.withheld.contains(path) && !boundary.is_machines(path));
        let key = Some(there(folder)).filter(|key| !key.is_empty()).unwrap_or("/".to_owned());
        listings.insert(key, paths.map(|path| (file_name(&path), path.is_dir())).collect());
    }
    for path in uses.full_paths.iter().flat_map(|path| path.ancestors()) {
        let Some(folder) = path.parent().filter(|folder| *folder != Path::new("")) else {
            continue;
        };
        let is_folder = absolute(Path::new("/"), &text(path)).is_dir();
        listings.entry(text(folder)).or_default().insert(file_name(path), is_folder);
    }
    let changed_links = presence.changed_links.iter();
    let changed_links = changed_links.map(|(link, target)| (there(link), text(target)));
    // `control/gaps.py` describes the fields.
    let index = json!({
        "root": root,
        "mounts": presence.mounts.iter().map(there).collect_vec(),
        "listings": listings,
        "withheld": presence.withheld.iter().map(there).collect_vec(),
        "kept_links": presence.kept_links.iter().map(there).collect_vec(),
        "changed_links": BTreeMap::from_iter(changed_links),
    });
    job.add_file(INDEX, index.to_string());
}

/// Separates the project's surroundings from the files that belong to each machine.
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

    /// Tells whether `path` is part of the system or of the user's own settings.
    pub fn is_machines(&self, path: &Path) -> bool {
        let is_installed = path.starts_with("/usr") && !self.layout.is_in_project(path);
        is_installed || self.layout.belongs_to_the_machine(path)
    }

    /// Tells whether `folder` holds much besides the project, as `/tmp` and the home folder do.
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

/// Words the error for a run that looked for `paths` on `machine`, which messages call `place`.
pub fn explain(
    paths: &[PathBuf],
    project: &Project,
    machine: &RemoteMachine,
    place: &str,
) -> String {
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

/// Translates a remote path, and cuts it to the part that exists here. The index cannot tell what
/// is deep inside a missing folder, so the reported path may not exist on this machine either.
fn on_this_machine(path: &Path, machine: &RemoteMachine) -> PathBuf {
    let copy =
        path.strip_prefix(&machine.root_of_copies).ok().map(|rest| Path::new("/").join(rest));
    let in_home = path.strip_prefix(&machine.home).ok().filter(|_| !path.exists());
    let in_home = in_home.and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let is_copy = !machine.root_of_copies.is_empty() && copy.is_some();
    let path = if is_copy { copy } else { in_home }.unwrap_or(path.to_owned());
    path.ancestors().find(|part| part.exists()).unwrap_or(&path).to_owned()
}

/// Writes `path` for `source_paths`: relative, so that it works in another checkout, unless it
/// shares only `/` with Terraform's folder.
fn as_argument(path: &Path, terraform_folder: &Path) -> String {
    let is_related = path.components().nth(1) == terraform_folder.components().nth(1);
    match pathdiff::diff_paths(path, terraform_folder).filter(|_| is_related) {
        Some(relative) if relative.as_os_str().is_empty() => ".".to_owned(),
        Some(relative) => text(&relative),
        None => text(path),
    }
}

/// Writes `name` as a string in Terraform's language.
fn quoted(name: &str) -> String {
    serde_json::Value::from(name).to_string().replace("${", "$${").replace("%{", "%%{")
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
