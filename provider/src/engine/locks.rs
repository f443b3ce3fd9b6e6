//! The locks of one apply, which each of its runs hands on to the next.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use crate::model::config::{Policy, Reaction};
use crate::model::lifecycle::selection::Selection;
use crate::model::run::settings::LockSettings;
use crate::model::run::trace::Trace;
use crate::model::support::names::HostName;
use crate::model::support::text::printable;
use crate::random;

const TOKEN_BYTES: usize = 8;

/// What follows a playbook that succeeds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AfterPlaybook {
    /// A check follows, under the same locks.
    Check,
    Nothing,
}

/// Who claims the hosts. It is the same for all the runs of an apply.
pub struct LockOwner {
    token: String,
    /// What a contender is told.
    description: String,
}

impl AfterPlaybook {
    /// An absent host fails the apply, however the playbook ends on the others.
    pub fn of(policy: &Policy, selection: &Selection) -> AfterPlaybook {
        if policy.on_drift == Reaction::Ignore || !selection.absent.is_empty() {
            return AfterPlaybook::Nothing;
        }
        AfterPlaybook::Check
    }
}

impl LockOwner {
    pub fn new(playbook: &Path) -> LockOwner {
        let user =
            std::env::var("USER").unwrap_or(format!("uid {}", rustix::process::getuid().as_raw()));
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let description = printable(&format!(
            "{user}@{machine} (Terraform process {}, {}, since {:.0})",
            std::os::unix::process::parent_id(),
            playbook.display(),
            jiff::Timestamp::now(),
        ));
        LockOwner { token: random::hex(TOKEN_BYTES), description }
    }

    /// The settings for the playbook's own run, which waits this long for another holder.
    pub fn for_first_run(&self, patience: Duration, after: AfterPlaybook) -> LockSettings {
        LockSettings {
            patience_milliseconds: patience.as_millis() as u64,
            resumes: false,
            keeps_on_success: after == AfterPlaybook::Check,
            ..self.for_last_run()
        }
    }

    /// The settings for a check before the playbook, which reads other hosts too.
    pub fn for_check_before(&self, patience: Duration, hosts: BTreeSet<HostName>) -> LockSettings {
        LockSettings {
            only_hosts: Some(hosts),
            keeps_on_failure: true,
            ..self.for_first_run(patience, AfterPlaybook::Check)
        }
    }

    /// The settings for the check after `apply`, which may read hosts that the apply left out.
    pub fn for_check_after(&self, apply: &Trace) -> LockSettings {
        let only_hosts = Some(apply.hosts.keys().cloned().collect());
        LockSettings { only_hosts, ..self.for_last_run() }
    }

    /// The settings for a run that takes the locks over, and releases them however it ends.
    pub fn for_last_run(&self) -> LockSettings {
        LockSettings {
            token: self.token.clone(),
            holder: self.description.clone(),
            patience_milliseconds: 0,
            resumes: true,
            keeps_on_success: false,
            keeps_on_failure: false,
            only_hosts: None,
        }
    }
}
