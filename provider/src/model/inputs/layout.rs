//! Knows where a project's files are, and which paths belong to it. All paths here are absolute.

use std::path::{Path, PathBuf};

const SYSTEM_FOLDERS: [&str; 12] = [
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

/// The local paths that a resource's arguments name. They need not exist.
#[derive(Clone, Debug, Default)]
pub struct ProjectFiles {
    pub terraform_folder: PathBuf,
    /// The folder in which Ansible runs and looks for `ansible.cfg`.
    pub working_folder: PathBuf,
    pub playbook: PathBuf,
    pub inventory_files: Vec<PathBuf>,
    pub vars_files: Vec<PathBuf>,
    pub vars_directories: Vec<PathBuf>,
    pub source_paths: Vec<PathBuf>,
    pub requirements_file: Option<PathBuf>,
    pub private_key_file: Option<PathBuf>,
    pub proxy_private_key_file: Option<PathBuf>,
    pub vault_password_files: Vec<PathBuf>,
    pub log_file: Option<PathBuf>,
}

pub struct Layout {
    pub terraform_folder: PathBuf,
    home: Option<PathBuf>,
    /// Terraform's folder, the working folder, and those of the playbook, inventories and variables.
    project: Vec<PathBuf>,
    /// The credentials, and the files that the provider itself writes.
    excluded: Vec<PathBuf>,
}

impl ProjectFiles {
    /// Returns the paths whose content goes into a run, in the order of
    /// `RunArguments::input_paths`.
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        let lists =
            [&self.inventory_files, &self.vars_files, &self.vars_directories, &self.source_paths];
        [&self.playbook]
            .into_iter()
            .chain(lists.into_iter().flatten())
            .chain(&self.requirements_file)
    }
}

impl Layout {
    pub fn new(files: &ProjectFiles, home: Option<PathBuf>, cache_dir: PathBuf) -> Layout {
        let mut project = vec![files.terraform_folder.clone(), files.working_folder.clone()];
        project.extend(files.playbook.parent().map(Path::to_owned));
        project.extend(files.vars_directories.iter().cloned());
        let mut excluded = vec![cache_dir];
        excluded.extend(files.log_file.iter().chain(&files.private_key_file).cloned());
        excluded.extend(files.proxy_private_key_file.clone());
        excluded.extend(files.vault_password_files.iter().cloned());
        Layout { terraform_folder: files.terraform_folder.clone(), home, project, excluded }
    }

    /// The folder of an inventory belongs to the project, since its variable files are there.
    pub fn with_inventories(mut self, inventories: &[PathBuf]) -> Layout {
        let folders = inventories.iter().filter_map(|path| path.parent());
        self.project.extend(folders.map(Path::to_owned));
        self
    }

    /// Returns the path relative to Terraform's folder, or to `~`, so that it holds in another
    /// checkout.
    pub fn portable_name(&self, path: &Path) -> String {
        let name = match self.in_ansible_home(path) {
            Some(rest) => Path::new("~").join(rest),
            None => pathdiff::diff_paths(path, &self.terraform_folder).unwrap_or(path.to_owned()),
        };
        name.to_string_lossy().into_owned()
    }

    pub fn is_excluded(&self, path: &Path) -> bool {
        self.excluded.iter().any(|excluded| path.starts_with(excluded))
    }

    pub fn is_in_project(&self, path: &Path) -> bool {
        self.project.iter().any(|folder| path.starts_with(folder))
    }

    /// Returns the path relative to the home folder, if it is under `~/.ansible` and outside the
    /// project.
    pub fn in_ansible_home<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        if self.is_in_project(path) {
            return None;
        }
        self.in_home(path).filter(|rest| rest.starts_with(".ansible"))
    }

    /// Tells whether `path` is one of those that differ between machines which run one playbook,
    /// such as certificates, time zones and cloud credentials.
    pub fn belongs_to_the_machine(&self, path: &Path) -> bool {
        if self.is_in_project(path) {
            return false;
        }
        let is_system = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
            && !path.starts_with("/etc/ansible");
        is_system || self.in_home(path).is_some_and(is_personal_setting)
    }

    fn in_home<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(self.home.as_ref()?).ok()
    }
}

fn is_personal_setting(path_in_home: &Path) -> bool {
    let installed = [".ansible/roles", ".ansible/collections", ".ansible/plugins"];
    path_in_home.to_string_lossy().starts_with('.')
        && !installed.iter().any(|folder| path_in_home.starts_with(folder))
}
