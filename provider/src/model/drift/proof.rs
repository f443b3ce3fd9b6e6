//! The proof that a host with no findings is clean. Only this module can make one.

use serde::{Deserialize, Serialize};

use crate::model::run::{HostTrace, Tally, TaskOutcome, TaskStatus, Trace};

/// A proof does not say where it came from. A refresh that finds what the apply left must store the
/// same private state, or `plan -refresh-only -detailed-exitcode` would report a change.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Proof(());

impl Proof {
    /// Fails, with the reason, unless the events of the host are all that Ansible saw there.
    pub fn of_check(trace: &Trace, name: &str, host: &HostTrace) -> Result<Proof, String> {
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
            None => Ok(Proof(())),
        }
    }

    /// Vouches for a host on which the playbook has just run, or is about to.
    pub(in crate::model) fn of_apply() -> Proof {
        Proof(())
    }

    /// Vouches for a host that an earlier release's state has as judged.
    pub(in crate::model) fn of_earlier_release() -> Proof {
        Proof(())
    }
}

/// Names the first of Ansible's counts that the outcomes cannot add up to.
fn disagreement(host: &HostTrace, tally: Tally) -> Option<&'static str> {
    let count = |is_counted: &dyn Fn(&TaskOutcome) -> bool| {
        host.outcomes.iter().filter(|outcome| is_counted(outcome)).count()
    };
    // Ansible counts an ignored failure as ok, and also as changed if it was.
    let ignored = count(&|step| step.ignored || step.status == TaskStatus::Unreachable);
    let changed = count(&|step| step.status == TaskStatus::Changed);
    let failed = count(&|step| step.status == TaskStatus::Failed && !step.ignored);
    let skipped = count(&|step| step.status == TaskStatus::Skipped && step.task.module() != "meta");
    let ok =
        count(&|step| step.status == TaskStatus::Ok && !step.task.is_include()) + changed + ignored;
    // An include counts once for each file that it loads, which its result does not tell.
    let has_includes = count(&|step| step.task.is_include()) > 0;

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
