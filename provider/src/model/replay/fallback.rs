//! Every reason for which a host goes to Ansible, with its words for the log.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::config::RELEASES;
use crate::model::run::Place;

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, thiserror::Error,
)]
pub enum Fallback {
    // The whole recording cannot be used.
    #[error("there is no recording in `{}`", .0.display())]
    NoRecording(PathBuf),
    #[error("the recording is damaged, or was made with other secrets or by another release")]
    Damaged,
    #[error("`cache_dir` is not used, since {0}")]
    UnsafeCache(String),
    #[error("{0} changed since the recording")]
    KeyChanged(String),
    #[error("`{}` changed since the recording", .0.display())]
    FileChanged(PathBuf),
    #[error("the environment variable `{0}` changed since the recording")]
    VariableChanged(String),
    #[error("the Ansible that `ansible_playbook` runs changed since the recording")]
    WrappedAnsibleChanged,
    #[error("the check uses {0}, which changed since the recording")]
    Bound(Place),

    // The host's part of the recording cannot be used.
    #[error("its recording is older than `fast_check_max_age`")]
    Expired,
    #[error("its address, its identity or its arguments changed since the recording")]
    HostChanged,
    #[error("it was applied to since it was recorded")]
    AppliedSince,
    #[error("the last full check did not find it, and all that it depends on, clean")]
    NotClean,

    // The recorded check had a hazard.
    #[error("ansible-core {0} is not one of {releases}", releases = RELEASES.join(", "))]
    UntestedRelease(String),
    #[error("the inventory `{}` is dynamic", .0.display())]
    DynamicInventory(PathBuf),
    #[error("the inventory plugin `{0}` is enabled")]
    InventoryPlugin(String),
    #[error("{0}")]
    Hazard(String),
    #[error("{task}: {why}")]
    TaskHazard { task: String, why: String },
    #[error("task \"{0}\" made no call that could be recorded")]
    NoCall(String),
    #[error("the last full check did not finish")]
    CheckUnfinished,
    #[error("it depends on a host that is not known to be unchanged, since {0}")]
    DependsOnHost(String),
    #[error("{task} has `check_mode: false`, and the hosts depend on each other, since {why}")]
    RealCallAmongHosts { task: String, why: String },

    // The replay did not match.
    #[error("task \"{0}\" got another answer")]
    AnswerDiffers(String),
    #[error(
        "task \"{0}\" keeps getting another answer with no drift, as one that reports the time does"
    )]
    AnswerKeepsDiffering(String),
    #[error("{user} uses `{key}`, which has changed")]
    VolatileAnswerDiffers { user: String, key: String },
    #[error(
        "task \"{0}\" runs for real and might change something; if it only reads, set \
         `changed_when: false`"
    )]
    MightChange(String),
    #[error("the replay did not run to its end there")]
    ReplayUnfinished,
    #[error("a file or a variable that the check uses on {0} changed since the recording")]
    MachineChanged(String),
    #[error("{0} did not carry out the replay")]
    NoReplayThere(String),
    #[error("the connection failed")]
    ConnectionFailed,
    #[error("`{}` failed: {error}", program.display())]
    CannotStart { program: PathBuf, error: String },
}

impl Fallback {
    /// Returns whether the reason lies in the playbook or in Ansible's settings, and so will last.
    pub fn can_be_mended(&self) -> bool {
        matches!(
            self,
            Fallback::Hazard(_)
                | Fallback::TaskHazard { .. }
                | Fallback::RealCallAmongHosts { .. }
                | Fallback::AnswerKeepsDiffering(_)
                | Fallback::VolatileAnswerDiffers { .. }
                | Fallback::MightChange(_)
        )
    }
}
