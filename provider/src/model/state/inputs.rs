//! Which local files a run depends on, and whether they were edited since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::run::event::{FileAccess, FileUse};
use crate::model::run::trace::Trace;

/// From a file's name to the digest of its content. An absent file has no entry.
pub type Snapshot = BTreeMap<String, String>;

/// From a file's name to its present digest, which is empty if it is gone.
pub type Edits = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Sources {
    pub dependencies: BTreeSet<Dependency>,
    pub snapshot: Snapshot,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Dependency {
    pub extent: Extent,
    /// Relative to Terraform's folder, or to `~`, so that it holds in another checkout.
    pub name: String,
    /// For a path outside the project, which may or may not move along with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub otherwise: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    /// The names in a folder.
    Listing,
    /// The names that match a pattern.
    Glob,
    File,
    /// A file, or every file under a folder.
    Tree,
    /// Every file in the folders that Ansible reads in a role.
    Role,
}

/// All paths are absolute.
pub struct Layout {
    pub terraform: PathBuf,
    pub home: Option<PathBuf>,
    /// Terraform's folder, and those of the playbook and the inventories.
    pub project: Vec<PathBuf>,
    /// What the provider itself writes, and credentials.
    pub excluded: Vec<PathBuf>,
}

impl Layout {
    pub fn dependency(&self, extent: Extent, path: &Path) -> Dependency {
        let in_project = self.in_project(path);
        let in_ansible_home = self.in_ansible_home(path);
        let name = match in_ansible_home {
            Some(rest) => Path::new("~").join(rest),
            None => pathdiff::diff_paths(path, &self.terraform).unwrap_or(path.to_owned()),
        };
        let otherwise = (!in_project && in_ansible_home.is_none()).then(|| path.to_owned());
        Dependency { extent, name: name.to_string_lossy().into_owned(), otherwise }
    }

    /// What the user could edit to change the outcome of a run that used `files`.
    pub fn dependencies<'a>(
        &self,
        files: impl Iterator<Item = &'a FileUse> + Clone,
    ) -> BTreeSet<Dependency> {
        let paths = |how| {
            files.clone().filter(move |file| file.how == how).map(|file| Path::new(&file.path))
        };
        let written: BTreeSet<&Path> = paths(FileAccess::Write).collect();
        let roles: BTreeSet<&Path> = paths(FileAccess::Role).collect();
        let in_role = |path: &Path| {
            let mut below = path.ancestors().zip(path.ancestors().skip(1));
            below.any(|(part, role)| roles.contains(role) && is_role_part(part))
        };
        let relevant = files.clone().filter(|file| !file.installed).filter_map(|file| {
            let path = Path::new(&file.path);
            let extent = match file.how {
                FileAccess::Role => Extent::Role,
                _ if in_role(path) => return None,
                FileAccess::Read => Extent::File,
                FileAccess::Missing if self.in_project(path) => Extent::File,
                // What else a user has installed is no part of the playbook.
                FileAccess::List | FileAccess::Glob if self.in_ansible_home(path).is_some() => {
                    return None;
                }
                FileAccess::List => Extent::Listing,
                FileAccess::Glob => Extent::Glob,
                FileAccess::Missing | FileAccess::Found | FileAccess::Write => return None,
            };
            let ours = written.contains(path) || self.is_excluded(path) || is_state(path);
            let foreign = extent != Extent::Role && self.belongs_to_the_machine(path);
            (!ours && !foreign).then(|| self.dependency(extent, path))
        });
        relevant.collect()
    }

    /// The tasks that `edits` can have changed. `None` if that could be any.
    pub fn readers<'a>(&self, trace: &'a Trace, edits: &Edits) -> Option<BTreeSet<&'a str>> {
        let (mut tasks, mut explained) = (BTreeSet::new(), BTreeSet::new());
        for file in trace.files.iter().filter(|file| file.how == FileAccess::Read) {
            let name = self.dependency(Extent::File, Path::new(&file.path)).name;
            if edits.contains_key(&name) {
                // What a local task reads, such as `include_vars`, reaches the tasks after it.
                let task = trace.task(file.task.as_ref()?)?;
                (!task.is_local() && task.registers.is_empty()).then(|| tasks.insert(&task.id))?;
                explained.insert(name);
            }
        }
        let outcomes = trace.hosts.values().flat_map(|host| &host.outcomes);
        let labels = outcomes.filter(|each| tasks.contains(&each.task.id)).map(|each| &*each.label);
        (explained.len() == edits.len()).then(|| labels.collect())
    }

    pub fn is_excluded(&self, path: &Path) -> bool {
        self.excluded.iter().any(|excluded| path.starts_with(excluded))
    }

    pub fn in_project(&self, path: &Path) -> bool {
        self.project.iter().any(|folder| path.starts_with(folder))
    }

    fn in_ansible_home<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        self.in_home(path).filter(|rest| !self.in_project(path) && rest.starts_with(".ansible"))
    }

    fn in_home<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(self.home.as_ref()?).ok()
    }

    /// Certificates, time zones and cloud credentials differ between machines that run one playbook.
    fn belongs_to_the_machine(&self, path: &Path) -> bool {
        const SYSTEM: [&str; 12] = [
            "/bin",
            "/etc",
            "/lib",
            "/lib64",
            "/run",
            "/sbin",
            "/usr/bin",
            "/usr/lib",
            "/usr/local/lib",
            "/usr/sbin",
            "/usr/share",
            "/System",
        ];
        let hidden = |rest: &Path| {
            let content = [".ansible/roles", ".ansible/collections", ".ansible/plugins"];
            rest.to_string_lossy().starts_with('.')
                && !content.iter().any(|each| rest.starts_with(each))
        };
        let system =
            SYSTEM.iter().any(|each| path.starts_with(each)) && !path.starts_with("/etc/ansible");
        !self.in_project(path) && (system || self.in_home(path).is_some_and(hidden))
    }
}

impl Sources {
    pub fn edits(&self, now: &Snapshot) -> Edits {
        let gone = self.snapshot.keys().filter(|name| !now.contains_key(*name));
        let changed = now.iter().filter(|(name, digest)| self.snapshot.get(*name) != Some(digest));
        let changed = changed.map(|(name, digest)| (name.clone(), digest.clone()));
        changed.chain(gone.map(|name| (name.clone(), String::new()))).collect()
    }
}

/// Whether Ansible reads this folder of a role. Tests, docs and examples are left out.
pub fn is_role_part(folder: &Path) -> bool {
    let parts = [
        "tasks",
        "handlers",
        "defaults",
        "vars",
        "files",
        "templates",
        "meta",
        "library",
        "module_utils",
    ];
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    parts.contains(&&*name) || name.ends_with("_plugins")
}

/// What Terraform, version control, editors and installers leave in a folder.
pub fn is_litter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let exact = [".git", ".DS_Store", "__pycache__", ".galaxy_install_info"];
    let endings = ["~", ".swp", ".swo", ".retry", ".tfplan"];
    is_state(path)
        || name.starts_with(".terraform")
        || exact.contains(&&*name)
        || endings.iter().any(|ending| name.ends_with(ending))
}

fn is_state(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().contains(".tfstate"))
}
