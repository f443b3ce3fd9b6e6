//! Tells whether a file was written too late for an apply to have used what it holds now.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Entry, Input, InputKind};
use crate::model::run::{FileAccess, Trace};

/// The moments at which an apply first used each path.
pub struct Timeline<'a> {
    first_reads: BTreeMap<&'a Path, SystemTime>,
    /// Unlike `first_reads`, these include a mere look at a path, as at a link or at the folder of
    /// a role.
    first_uses: BTreeMap<&'a Path, SystemTime>,
    /// The paths that tasks manage, as they wrote them. These may be relative.
    managed: BTreeSet<&'a str>,
    written_by_ansible: BTreeSet<&'a Path>,
    start: Option<SystemTime>,
    now: SystemTime,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LateWrite {
    /// Ansible was not seen to read the file, but a program such as `rsync` may have.
    AfterPossibleUse,
    AfterUse,
}

impl<'a> Timeline<'a> {
    /// `runs` are the apply and then its check, if they took place.
    pub fn of(runs: &[&'a Trace], now: SystemTime) -> Timeline<'a> {
        let mut first_reads = BTreeMap::new();
        let mut first_uses = BTreeMap::new();
        for file in runs.iter().take(1).flat_map(|apply| &apply.files) {
            let path = Path::new(&file.path);
            let time = UNIX_EPOCH + Duration::from_secs_f64(file.at);
            if file.how == FileAccess::Read {
                first_reads.entry(path).or_insert(time);
            }
            if file.how != FileAccess::Missing {
                first_uses.entry(path).or_insert(time);
            }
        }
        let items = runs.iter().flat_map(|run| run.outcomes()).flat_map(|outcome| &*outcome.items);
        let files = runs.iter().flat_map(|run| &run.files);
        let writes = files.filter(|file| file.how == FileAccess::Write);
        Timeline {
            start: first_uses.values().min().copied(),
            first_reads,
            first_uses,
            managed: items.filter_map(|item| item.path.as_deref()).collect(),
            written_by_ansible: writes.map(|file| Path::new(&file.path)).collect(),
            now,
        }
    }

    /// Returns the late write to `entry`, which is part of `input`, unless a task is known to have
    /// made it.
    pub fn write_to(&self, entry: &Entry, input: &Input) -> Option<LateWrite> {
        let path = &*entry.path;
        let (since, write) = match (self.first_reads.get(path), input.kind) {
            (Some(read), _) => (*read, LateWrite::AfterUse),
            (None, _) if self.written_by_ansible.contains(path) => return None,
            (None, InputKind::Tree) => (self.start?, LateWrite::AfterPossibleUse),
            (None, InputKind::Role | InputKind::Link) => {
                (*self.first_uses.get(&*input.path)?, LateWrite::AfterPossibleUse)
            }
            (None, _) => return None,
        };
        let is_managed = || self.managed.iter().any(|managed| path.ends_with(managed));
        (entry.was_written_between(since, self.now) && !is_managed()).then_some(write)
    }
}
