//! What a check cannot vouch for, and how to mend that.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct BlindSpot {
    pub reason: BlindSpotReason,
    pub task: String,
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
    AvoidsCheckMode,
    DependsOnSkipped,
    Unreachable,
    WatchFailed,
}

impl BlindSpotReason {
    pub fn text(self) -> &'static str {
        self.wording().0
    }

    pub fn hint(self) -> &'static str {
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
            BlindSpotReason::AvoidsCheckMode => (
                "has a condition on `ansible_check_mode`",
                "Remove the condition if the task works in check mode.",
            ),
            BlindSpotReason::DependsOnSkipped => (
                "has a condition on the result of a task that check mode skips",
                "Give that task `check_mode: false` if it only reads.",
            ),
            BlindSpotReason::Unreachable => (
                "cannot connect, which `ignore_unreachable` hides",
                "Remove `ignore_unreachable`, or make its host reachable.",
            ),
            BlindSpotReason::WatchFailed => (
                "cannot be listed",
                "Watch a path with at most 5,000 entries that the playbook's user can read.",
            ),
        }
    }
}
