//! What a check cannot vouch for, and how to mend that.

use serde::{Deserialize, Serialize};

use crate::model::drift::probes::{Hint, Offer};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct BlindSpot {
    pub reason: BlindSpotReason,
    /// The task's label.
    pub task: String,
    /// The task that the trouble starts at, if that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<Root>,
    /// The probe that would make the task itself run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offer: Option<Offer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BlindSpotReason {
    RunsForReal,
    LookupRunsForReal,
    FailsInCheck,
    NotReached,
    NeverSettles,
    NeverSettlesFile,
    Skipped,
    HeldBack,
    AvoidsCheckMode,
    /// What it does, or whether it runs, depends on its root.
    DependsOnRoot,
    HidesChange,
    Unreachable,
    WatchFailed,
    WatchedInPart,
    LinksToFolder,
    TrackFailed,
    NotPosix,
}

/// A task that goes differently in a check than in an apply, and so casts doubt on others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Root {
    pub task: String,
    pub kind: RootKind,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RootKind {
    /// Check mode made up its result. `offer` is the probe that would make it run.
    Skipped {
        offer: Option<Offer>,
    },
    /// Check mode made up its result, against its `check_mode: false`.
    HeldBack,
    ReadsCheckMode,
    Fails,
    /// It reports a change, so its handlers run whether or not they have work to do.
    Notifies,
}

impl BlindSpot {
    pub fn new(reason: BlindSpotReason, task: &str) -> BlindSpot {
        BlindSpot { reason, task: task.to_owned(), root: None, offer: None }
    }

    /// For a task that has no fault of its own but to depend on `root`.
    pub fn depending_on(root: &Root, task: &str) -> BlindSpot {
        if root.task == task && root.kind == RootKind::ReadsCheckMode {
            return BlindSpot::new(BlindSpotReason::AvoidsCheckMode, task);
        }
        BlindSpot::new(BlindSpotReason::DependsOnRoot, task).with_root(Some(root))
    }

    pub fn with_root(self, root: Option<&Root>) -> BlindSpot {
        let root = root.filter(|root| root.task != self.task).cloned();
        BlindSpot { root, ..self }
    }

    /// Says why it is listed, in words that follow the task's name.
    pub fn reason_text(&self) -> String {
        let own = self.reason.text();
        let Some(Root { task, kind }) = &self.root else { return own.to_owned() };
        match (self.reason, kind) {
            (BlindSpotReason::DependsOnRoot, RootKind::Skipped { .. }) => {
                format!("depends on \"{task}\", a task that check mode skips")
            }
            (BlindSpotReason::DependsOnRoot, RootKind::HeldBack) => {
                format!("depends on \"{task}\", which no check runs on a held host")
            }
            (BlindSpotReason::DependsOnRoot, RootKind::ReadsCheckMode) => {
                format!("depends on \"{task}\", which reads `ansible_check_mode`")
            }
            (BlindSpotReason::DependsOnRoot, RootKind::Fails) => {
                format!("depends on \"{task}\", which does not pass in a check")
            }
            (BlindSpotReason::DependsOnRoot, RootKind::Notifies) => {
                format!("depends on \"{task}\", which reports a change and notifies a handler")
            }
            (BlindSpotReason::NotReached, _) => format!("{own}, \"{task}\""),
            _ => format!("{own}, and depends on \"{task}\""),
        }
    }

    pub fn hint(&self) -> String {
        match Hint::new(self.offers()) {
            Some(hint) => hint.in_one_line(),
            None => self.hint_without_probes().to_owned(),
        }
    }

    pub fn hint_without_probes(&self) -> &'static str {
        match (self.reason, self.root.as_ref().map(|root| &root.kind)) {
            (BlindSpotReason::DependsOnRoot, Some(RootKind::ReadsCheckMode)) => {
                BlindSpotReason::AvoidsCheckMode.hint()
            }
            (BlindSpotReason::DependsOnRoot, Some(RootKind::HeldBack)) => {
                BlindSpotReason::HeldBack.hint()
            }
            (BlindSpotReason::DependsOnRoot, Some(RootKind::Fails)) => {
                BlindSpotReason::NotReached.hint()
            }
            (BlindSpotReason::DependsOnRoot, Some(RootKind::Notifies)) => {
                "Give that task an exact `changed_when`, or make the handler a task."
            }
            (reason, _) => reason.hint(),
        }
    }

    /// The probes that would help.
    pub fn offers(&self) -> impl Iterator<Item = &Offer> {
        let of_root = match self.root.as_ref().map(|root| &root.kind) {
            Some(RootKind::Skipped { offer }) => offer.as_ref(),
            _ => None,
        };
        self.offer.iter().chain(of_root)
    }
}

impl BlindSpotReason {
    fn text(self) -> &'static str {
        self.wording().0
    }

    fn hint(self) -> &'static str {
        self.wording().1
    }

    fn wording(self) -> (&'static str, &'static str) {
        match self {
            BlindSpotReason::RunsForReal => (
                "really runs during every plan, because of `check_mode: false`",
                "Make sure that it only reads.",
            ),
            BlindSpotReason::LookupRunsForReal => (
                "has a lookup that runs a command or writes a file on this machine during every plan",
                "Make sure that the lookup is safe to repeat, or pass the value in as a variable.",
            ),
            BlindSpotReason::FailsInCheck => (
                "fails in check mode",
                "If it reads what a skipped command registers, give that command `check_mode: false`.",
            ),
            BlindSpotReason::NotReached => (
                "is not reached, because the check stops at an earlier task",
                "Mend the task that fails in check mode.",
            ),
            BlindSpotReason::NeverSettles => (
                "reports a change even straight after an apply",
                "Make it idempotent, give it an exact `changed_when`, or make it a handler.",
            ),
            BlindSpotReason::NeverSettlesFile => (
                "wants to change its file even straight after an apply; edits of the content are still seen",
                "Take times and random values out of the file, and let one task manage it.",
            ),
            BlindSpotReason::Skipped => (
                "is skipped in check mode",
                "Use a module that supports check mode, add `creates` or `removes`, \
                 or set `check_mode: false` if it only reads.",
            ),
            BlindSpotReason::HeldBack => (
                "has `check_mode: false` and could write, so no check runs it on a held host",
                "Give the task `changed_when: false` if it only reads.",
            ),
            BlindSpotReason::AvoidsCheckMode => (
                "has a condition on `ansible_check_mode`",
                "Remove the condition if the task works in check mode.",
            ),
            BlindSpotReason::DependsOnRoot => (
                "has a condition on the result of a task that check mode skips",
                "Give that task `check_mode: false` if it only reads.",
            ),
            BlindSpotReason::HidesChange => (
                "would change something, which its `changed_when` hides",
                "Remove `changed_when`, so that the change shows as drift.",
            ),
            BlindSpotReason::Unreachable => (
                "cannot connect, which `ignore_unreachable` hides",
                "Remove `ignore_unreachable`, or make its host reachable.",
            ),
            BlindSpotReason::WatchFailed => (
                "cannot be listed",
                "Watch a path with at most 5,000 entries that the playbook's user can read.",
            ),
            BlindSpotReason::WatchedInPart => (
                "cannot be listed in full, so only a part of it is watched",
                "Use `become` in the playbook, or narrow the glob to what its user can read. Its \
                 matches can hold 5,000 entries in all.",
            ),
            BlindSpotReason::LinksToFolder => (
                "has a link to a folder whose content is not watched",
                "Add that folder to `watch`. `find PATH -type l -xtype d` shows such links.",
            ),
            BlindSpotReason::NotPosix => (
                "is off on a host that has no POSIX shell",
                "Give Windows hosts and network devices a resource with no `watch` or `track`.",
            ),
            BlindSpotReason::TrackFailed => (
                "cannot be listed on some host",
                "Packages need dpkg, rpm or apk, services need systemd, ports need Linux, and keys \
                 need a playbook that uses `become`.",
            ),
        }
    }
}
