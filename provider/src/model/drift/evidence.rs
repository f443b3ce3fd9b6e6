//! Why a host with no findings may be called clean. Only this module can make such a reason.

use serde::{Deserialize, Serialize};

use crate::model::run::event::{Tally, TaskStatus};
use crate::model::run::trace::{HostTrace, TaskOutcome, Trace};

/// It does not say where it came from. A refresh that finds what the apply left must store the same
/// private state, or `plan -refresh-only -detailed-exitcode` would report a change.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Evidence(());

impl Evidence {
    /// Fails, with the reason, unless the events of the host are all that Ansible saw there.
    pub fn of_check(trace: &Trace, name: &str, host: &HostTrace) -> Result<Evidence, String> {
        let stats = match &trace.stats {
            Some(stats) if trace.is_complete() => stats,
            _ => return Err("the check did not get to its end".to_owned()),
        };
        if host.lacks_an_evaluation {
            return Err("Ansible did not tell which variables a task read".to_owned());
        }
        let tally = stats.hosts.get(name).copied().unwrap_or_default();
        match disagreement(host, tally) {
            Some(what) => Err(format!("Ansible counted {what} tasks other than those it reported")),
            None => Ok(Evidence(())),
        }
    }

    /// The playbook has just run there, or is about to.
    pub(in crate::model) fn of_apply() -> Evidence {
        Evidence(())
    }

    /// A stored state of an earlier version has the host as judged.
    pub(in crate::model) fn of_earlier_release() -> Evidence {
        Evidence(())
    }
}

/// Names the first of Ansible's counts that the outcomes cannot add up to.
fn disagreement(host: &HostTrace, tally: Tally) -> Option<&'static str> {
    let count = |is_counted: &dyn Fn(&TaskOutcome) -> bool| {
        host.outcomes.iter().filter(|outcome| is_counted(outcome)).count()
    };
    // Ansible counts an ignored failure as ok, and also as changed if it was.
    let ignored = count(&|it| it.ignored || it.status == TaskStatus::Unreachable);
    let changed = count(&|it| it.status == TaskStatus::Changed);
    let failed = count(&|it| it.status == TaskStatus::Failed && !it.ignored);
    let skipped = count(&|it| it.status == TaskStatus::Skipped && it.task.module() != "meta");
    let ok = count(&|it| it.status == TaskStatus::Ok && !it.task.is_include()) + changed + ignored;
    // An include counts once for each file that it loads, which its result does not tell.
    let has_includes = count(&|it| it.task.is_include()) > 0;

    if !(changed..=changed + ignored).contains(&tally.changed) {
        Some("changed")
    } else if failed != tally.failures + tally.rescued {
        Some("failed")
    } else if skipped != tally.skipped {
        Some("skipped")
    } else if tally.ok < ok || (tally.ok > ok && !has_includes) {
        Some("ok")
    } else {
        None
    }
}
