//! Takes digests of the local files that a playbook depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use walkdir::WalkDir;

use super::Engine;
use super::job::{Job, Runner};
use crate::ansible::paths::absolute;
use crate::model::config::Config;
use crate::model::run::event::FileAccess;
use crate::model::run::finished::FinishedRun;
use crate::model::state::inputs::{
    Dependency, Edits, Extent, Layout, Snapshot, Sources, is_litter, is_role_part,
};
use crate::model::support::digest::{self, digest};
use crate::model::support::problem::Problem;

/// A larger folder gets one digest for all its files, which keeps state small.
const MOST_FILES_BY_NAME: usize = 2000;

impl Engine {
    pub fn edits(&self, config: &Config, sources: &Sources) -> Edits {
        Job::new(self, config).edits(sources)
    }

    /// The playbook's name among the sources, and its digest.
    pub fn playbook_digest(&self, config: &Config) -> Result<(String, String), Problem> {
        let job = Job::new(self, config);
        let playbook = job.paths.playbook(&config.run.playbook, "playbook")?;
        let name = job.layout(&[]).dependency(Extent::File, &playbook).name;
        Ok((name, content(&playbook).unwrap_or_default()))
    }

    /// Whether the source `name` was written, or its folder was, after `moment`.
    pub fn written_since(&self, name: &str, moment: SystemTime) -> bool {
        let path = absolute(&self.folder, name);
        path.ancestors().find_map(modified).is_some_and(|written| written > moment)
    }
}

impl Job<'_> {
    pub fn edits(&self, sources: &Sources) -> Edits {
        let now = snapshot(&self.layout(&[]), &sources.dependencies);
        sources.edits(&now.into_iter().map(|(name, (digest, _))| (name, digest)).collect())
    }

    /// `inventories` only matter for telling new dependencies.
    pub fn layout(&self, inventories: &[PathBuf]) -> Layout {
        let (config, paths) = (&self.config, &self.paths);
        let playbook = paths.resolve(&config.run.playbook);
        let folders = inventories.iter().chain([&playbook]).filter_map(|path| path.parent());
        let credentials = &config.credentials;
        let excluded =
            [&config.policy.log_file, &credentials.ssh.private_key_file].into_iter().flatten();
        let excluded =
            excluded.chain(&credentials.vault_password_files).map(|path| paths.resolve(path));
        Layout {
            terraform: paths.terraform.clone(),
            home: std::env::home_dir(),
            project: folders.chain([&*paths.terraform, &*paths.working]).map(Into::into).collect(),
            excluded: excluded.chain([self.engine.cache_dir()]).collect(),
        }
    }
}

impl Runner<'_> {
    /// What `reports` depended on. Unless they cover the `whole` inventory, `old` ones are kept.
    pub fn sources(&self, reports: &[&FinishedRun], old: &Sources, whole: bool) -> Sources {
        let (job, run) = (self.job, &self.job.config.run);
        let layout = job.layout(&self.inventories());
        let files = reports.iter().flat_map(|report| &report.trace.files);
        let mut dependencies = layout.dependencies(files.clone());
        dependencies.extend(old.dependencies.iter().filter(|_| !whole).cloned());

        // Ansible reads these before our hooks are in place, or not at all.
        let named = run.vars_files.iter().chain(&run.source_paths).chain(&run.requirements_file);
        let config = self.config_file().filter(|file| layout.in_project(file)).map(PathBuf::from);
        let early = [self.playbook.clone(), job.paths.working.join("ansible.cfg")].into_iter();
        let early = early
            .chain(config)
            .chain(self.inventories())
            .chain(named.map(|path| job.paths.resolve(path)));
        dependencies.extend(early.map(|path| layout.dependency(Extent::Tree, &path)));

        // A file that was edited after the apply read it has not been applied.
        let mut read_at = BTreeMap::<&Path, SystemTime>::new();
        let mut own = BTreeSet::new();
        for trace in reports.iter().map(|report| &report.trace) {
            let steps =
                trace.hosts.values().flat_map(|host| &host.outcomes).flat_map(|each| &each.steps);
            own.extend(steps.filter_map(|step| step.path.as_deref()).map(Path::new));
        }
        for file in reports.iter().take(1).flat_map(|apply| &apply.trace.files) {
            if file.how == FileAccess::Read {
                let at = UNIX_EPOCH + Duration::from_secs_f64(file.at);
                read_at.entry(Path::new(&file.path)).or_insert(at);
            }
        }
        let now = SystemTime::now();
        let entries = snapshot(&layout, &dependencies).into_iter().map(|(name, (digest, path))| {
            let times = read_at.get(&*path).copied().zip(modified(&path));
            let edited = times.is_some_and(|(read, written)| read < written && written <= now);
            let stale = edited && !own.iter().any(|own| path.ends_with(own));
            (name, if stale { "edited during the apply".to_owned() } else { digest })
        });
        Sources { snapshot: entries.collect::<Snapshot>(), dependencies }
    }
}

/// By name: the digest and the path.
fn snapshot(
    layout: &Layout,
    dependencies: &BTreeSet<Dependency>,
) -> BTreeMap<String, (String, PathBuf)> {
    let mut all = BTreeMap::new();
    // Content comes last in this order, and so replaces a mere listing of the same file.
    for dependency in dependencies {
        let named = absolute(&layout.terraform, &dependency.name);
        let root = dependency.otherwise.clone().filter(|_| !named.exists()).unwrap_or(named);
        let counts = |path: &Path| !is_litter(path) && !layout.is_excluded(path);
        let paths: Vec<PathBuf> = match dependency.extent {
            Extent::Listing => list(&root),
            Extent::Glob => matches(&root),
            Extent::File | Extent::Tree => files_under(&root, counts),
            Extent::Role => {
                let parts = list(&root).into_iter().filter(|part| is_role_part(part));
                parts.flat_map(|part| files_under(&part, counts)).collect()
            }
        };
        let by_name_only = matches!(dependency.extent, Extent::Listing | Extent::Glob);
        let paths = paths
            .into_iter()
            .filter(|path| *path == root || (counts(path) && !is_saved_plan(path)));
        let entries = paths.filter_map(|path| {
            let name = match path.strip_prefix(&root) {
                Ok(rest) => {
                    Path::new(&dependency.name).join(rest).components().collect::<PathBuf>()
                }
                Err(_) => layout.dependency(Extent::File, &path).name.into(),
            };
            let digest = if by_name_only { "listed".to_owned() } else { content(&path)? };
            Some((name.to_string_lossy().into_owned(), (digest, path)))
        });
        let entries: Vec<_> = entries.collect();
        if entries.len() > MOST_FILES_BY_NAME {
            let whole = digest(entries.iter().flat_map(|(name, (digest, _))| [name, digest]));
            all.insert(format!("{}/", dependency.name), (whole.into(), root));
        } else {
            all.extend(entries);
        }
    }
    all
}

/// `None` if it is no regular file. Reading a pipe would hang.
pub fn content(path: &Path) -> Option<String> {
    let read = || fs::File::open(path).and_then(digest::of_stream).unwrap_or("unreadable".into());
    path.is_file().then(read).map(String::from)
}

pub fn list(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect::<BTreeSet<_>>().into_iter().collect()
}

pub fn matches(pattern: &Path) -> Vec<PathBuf> {
    // As in Python, `**` is no more than `*`, and neither matches a leading dot.
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let found = glob::glob_with(&pattern.to_string_lossy().replace("**", "*"), options);
    found.into_iter().flatten().flatten().collect()
}

pub fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|status| status.modified()).ok()
}

pub fn files_under(root: &Path, counts: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| entry.depth() == 0 || counts(entry.path())).flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

/// A plan is saved under any name, often beside the playbook. It is a zip file that starts so.
pub fn is_saved_plan(path: &Path) -> bool {
    use std::io::Read;
    let mut start = [0; 36];
    path.is_file()
        && fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start.starts_with(b"PK")
        && [b"tfplan", b"tfstat"].iter().any(|name| start.ends_with(*name))
}
