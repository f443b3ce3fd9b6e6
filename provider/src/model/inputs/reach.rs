//! Finds the changes in a check that edits of local files can explain. An edit explains only the
//! tasks that read the file, or a value that comes from it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use itertools::Itertools;

use super::builds::BuiltFiles;
use super::edits::Edits;
use super::layout::Layout;
use crate::model::drift::{FindingKind, Observation};
use crate::model::graph::{Step, TaskGraph};
use crate::model::run::{FileAccess, FileUse, TaskOutcome, Trace};
use crate::model::support::{HostName, Inventory, TaskId};

/// The hosts and tasks that have read the edited files, or a value that comes from them.
#[derive(Default)]
struct EditReach<'a> {
    everything: bool,
    /// On these hosts a variable can have changed, and with it any task.
    hosts: BTreeSet<&'a str>,
    tasks: BTreeSet<(&'a str, &'a TaskId)>,
    /// The tasks that are reached on every host.
    common_tasks: BTreeSet<&'a TaskId>,
    /// The tasks that read a built file. They become common tasks once an edit reaches a task that
    /// builds on the controller.
    readers_of_builds: BTreeSet<&'a TaskId>,
}

/// Marks the changes that `edits` can explain, so that those do not count as drift.
pub fn blame_edits(
    seen: &mut Observation,
    check: &Trace,
    edits: &Edits,
    built: &BuiltFiles,
    layout: &Layout,
) {
    let reached =
        EditReach::of(check, edits, layout).with_builds(check, built, layout).follow(check);
    for (name, host) in &mut seen.hosts {
        let outcomes = reached.get(name).map_or(&[][..], Vec::as_slice);
        let labels: BTreeSet<_> = outcomes.iter().map(|outcome| &*outcome.label).collect();
        for finding in &mut host.findings {
            let is_of_a_task = matches!(finding.kind, FindingKind::Change | FindingKind::Stop);
            if is_of_a_task && labels.contains(&*finding.label()) {
                finding.kind = FindingKind::Edit;
            }
        }
        host.is_outdated = host.findings.iter().any(|finding| finding.kind == FindingKind::Edit)
            || outcomes.iter().any(|outcome| may_differ_in_an_apply(outcome));
    }
}

impl<'a> EditReach<'a> {
    fn of(check: &'a Trace, edits: &Edits, layout: &Layout) -> EditReach<'a> {
        let name_of = |file: &FileUse| layout.portable_name(Path::new(&file.path));
        let files = check.files.iter().filter(|file| !file.installed);
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for file in files {
            by_name.entry((file.how, name_of(file))).or_default().push(file);
        }
        let uses = |how, path: &Path| {
            let key = (how, path.to_string_lossy().trim_end_matches('/').to_owned());
            by_name.get(&key).into_iter().flatten().copied()
        };
        let globs = by_name.iter().filter(|((how, _), _)| *how == FileAccess::Glob);
        let globs: Vec<_> = globs
            .filter_map(|((_, pattern), files)| Some((glob::Pattern::new(pattern).ok()?, files)))
            .collect();

        let mut reach = EditReach::default();
        for name in edits.keys() {
            let path = Path::new(name);
            let reads = path.ancestors().flat_map(|path| uses(FileAccess::Read, path));
            let listings = path.ancestors().flat_map(|path| uses(FileAccess::List, path));
            let matches = globs.iter().filter(|(pattern, _)| pattern.matches(name));
            let takers = listings.chain(matches.flat_map(|(_, files)| files.iter().copied()));
            let users = reads.chain(takers.filter(|file| file.takes_all)).collect_vec();
            for file in &users {
                let hosts = file.hosts.iter().map(HostName::as_str);
                reach.tasks.extend(hosts.cartesian_product(&file.task));
            }

            // Ansible's main process reads for no task and no host, so only the file's place tells
            // which hosts it concerns.
            if users.is_empty() || users.iter().any(|file| file.hosts.is_empty()) {
                let role = path.ancestors().find(|path| uses(FileAccess::Role, path).count() > 0);
                let hosts = match role {
                    Some(folder) => hosts_with_role(folder, check),
                    None => hosts_with_variables(path, check),
                };
                reach.everything |= hosts.is_none();
                reach.hosts.extend(hosts.into_iter().flatten());
            }
        }
        reach
    }

    /// Adds the tasks that an edit can reach by way of a file that the playbook builds.
    fn with_builds(
        mut self,
        check: &'a Trace,
        built: &BuiltFiles,
        layout: &Layout,
    ) -> EditReach<'a> {
        let steps = check.hosts.values().flat_map(|host| &host.controller_steps);
        let made: BTreeSet<_> = steps.flat_map(|step| &step.paths).map(Path::new).collect();
        // While files are edited, a check runs no command that could build what is missing.
        let lacks_builds = check.outcomes().any(|outcome| outcome.was_held_back);
        for file in check.files.iter().filter(|file| !file.installed) {
            let path = Path::new(&file.path);
            let is_built = || built.is_or_holds(&layout.portable_name(path));
            let is_made = || path.ancestors().any(|path| made.contains(path));
            match file.how {
                FileAccess::Read if is_made() || is_built() => {
                    self.readers_of_builds.extend(&file.task);
                }
                FileAccess::Missing if lacks_builds && is_built() => {
                    self.common_tasks.extend(&file.task);
                }
                _ => {}
            }
        }
        self
    }

    /// Returns the outcomes that are reached on each host, as values pass from task to task.
    fn follow(mut self, check: &'a Trace) -> BTreeMap<&'a HostName, Vec<&'a TaskOutcome>> {
        let mut reached = BTreeMap::<_, Vec<_>>::new();
        for (&Step { host, .. }, outcome) in TaskGraph::new(check, None).outcomes() {
            let (task, evaluation) = (&outcome.task, &outcome.evaluation);
            let others = &evaluation.other_hosts;
            let mut sources = others.values.keys().chain(&others.delegates).chain([host]);
            let is_reached = self.everything
                || self.tasks.contains(&(host.as_str(), &task.id))
                || self.common_tasks.contains(&task.id)
                || sources.any(|source| self.hosts.contains(source.as_str()));
            if !is_reached {
                continue;
            }
            reached.entry(host).or_default().push(outcome);
            if check.hosts[host].controller_steps.iter().any(|step| step.task == task.id) {
                self.common_tasks.append(&mut self.readers_of_builds);
            }
            let decides_later_tasks = !task.registers.is_empty()
                || !evaluation.facts.is_empty()
                || (task.is_local() && !task.is_only_for_show());
            if decides_later_tasks {
                self.hosts.insert(host);
                self.everything |= evaluation.shared || task.changes_inventory();
            }
        }
        reached
    }
}

/// Returns the hosts of the plays that have tasks of the role in `folder`, or `None` if no task is
/// known, as for a role that only has variables.
fn hosts_with_role<'a>(folder: &Path, check: &'a Trace) -> Option<Vec<&'a str>> {
    let name = folder.file_name()?.to_str()?;
    let is_named = |role: &String| role == name || role.rsplit(['.', '/']).next() == Some(name);
    let tasks = check.tasks().filter(|task| task.role.as_ref().is_some_and(is_named));
    let hosts = tasks.unique_by(|task| task.play).flat_map(|task| check.hosts_in(task.play));
    Some(hosts.map(HostName::as_str).collect_vec()).filter(|hosts| !hosts.is_empty())
}

/// Returns the hosts that get the variables of a file in `host_vars` or `group_vars`. The result is
/// `None` for any other file, and if that could be any host.
fn hosts_with_variables<'a>(path: &Path, check: &'a Trace) -> Option<Vec<&'a str>> {
    let inventory = check.inventory.as_ref()?;
    let parts = path.iter().filter_map(|part| part.to_str()).tuple_windows();
    let (folder, file) =
        parts.filter(|(folder, _)| matches!(*folder, "host_vars" | "group_vars")).last()?;
    let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
    let is_named = |name: &&str| *name == file || *name == stem;
    if folder == "host_vars" {
        let hosts = inventory.hosts.keys().chain(check.hosts.keys());
        return Some(hosts.map(HostName::as_str).filter(is_named).collect());
    }
    if is_named(&"all") || is_named(&"ungrouped") || check.changes_inventory {
        return None;
    }
    Some(members(inventory.groups.keys().map(String::as_str).filter(is_named), inventory))
}

fn members<'a>(groups: impl Iterator<Item = &'a str>, inventory: &'a Inventory) -> Vec<&'a str> {
    let mut pending = groups.collect_vec();
    let mut visited = BTreeSet::new();
    let mut hosts = Vec::new();
    while let Some(name) = pending.pop() {
        if let Some(group) = inventory.groups.get(name).filter(|_| visited.insert(name)) {
            hosts.extend(group.hosts.iter().map(String::as_str));
            pending.extend(group.children.iter().map(String::as_str));
        }
    }
    hosts
}

/// Tells whether an apply could change the host with this task, though the check found no change.
fn may_differ_in_an_apply(outcome: &TaskOutcome) -> bool {
    let asks_for_the_mode =
        outcome.evaluation.reads.iter().any(|name| name == "ansible_check_mode");
    asks_for_the_mode || (outcome.has_made_up_result() && !outcome.task.never_changes)
}
