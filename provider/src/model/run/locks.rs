//! The events of a run's locks, and the messages that the user gets about them.
//!
//! The run itself claims, renews and releases the locks. See `control/locks.py`.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use serde::Deserialize;

use super::trace::{HostTrace, Trace};
use crate::model::support::{
    ArgumentPath, HostName, Problem, ProblemKind, duration, list, printable,
};

/// Each host that another apply holds, and how that apply describes itself.
pub type Holders = BTreeMap<HostName, String>;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum LockStep {
    /// From here on the run may have claims on hosts, until they are kept or released.
    Claiming,
    Waiting {
        holders: Holders,
    },
    /// The run has waited this long, and exits.
    Refused {
        holders: Holders,
        milliseconds: u64,
    },
    /// The run has claimed its hosts. The event comes again for hosts that join the run later.
    Claimed {
        locked: Vec<HostName>,
        unlocked: BTreeMap<HostName, UnlockedReason>,
    },
    /// Another apply has claimed hosts that this run had locked, so the run stops.
    Lost {
        holders: Holders,
    },
    /// The claims stay for the next run.
    Kept,
    Released,
}

/// Why a host has no lock that every other apply would see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum UnlockedReason {
    Silent,
    Unwritable,
    PrivateTmp,
    NotPosix,
}

#[derive(Debug, Default)]
pub struct LockTrace {
    pub claims: Claims,
    unlocked: BTreeMap<HostName, UnlockedReason>,
    refused: Option<(Holders, Duration)>,
    lost: Holders,
}

/// The state of a run's claims on its hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Claims {
    #[default]
    NeverMade,
    Held,
    Kept,
    Released,
}

impl LockStep {
    /// Returns the line that tells a waiting user of this step, if it is worth one.
    pub fn narration(&self) -> Option<String> {
        match self {
            LockStep::Waiting { holders } => {
                Some(format!("waiting for a lock: {}", describe(holders)))
            }
            LockStep::Claimed { unlocked, .. } => {
                let lockable = unlocked.iter().filter(|(_, why)| **why != UnlockedReason::NotPosix);
                let hosts = list(lockable.map(|(name, _)| name));
                (!hosts.is_empty()).then(|| format!("running without a lock on {hosts}"))
            }
            _ => None,
        }
    }
}

impl LockTrace {
    pub(super) fn record(&mut self, step: LockStep, hosts: &BTreeMap<HostName, HostTrace>) {
        match step {
            LockStep::Claiming => self.claims = Claims::Held,
            LockStep::Kept => self.claims = Claims::Kept,
            LockStep::Released => self.claims = Claims::Released,
            LockStep::Waiting { .. } => {}
            LockStep::Refused { holders, milliseconds } => {
                self.refused = Some((holders, Duration::from_millis(milliseconds)));
            }
            LockStep::Lost { holders } => self.lost.extend(holders),
            LockStep::Claimed { locked, unlocked } => {
                for name in locked {
                    // A late lock is as good as any, if no task has run on the host yet.
                    if !hosts.get(&name).is_some_and(HostTrace::answered) {
                        self.unlocked.remove(&name);
                    }
                }
                self.unlocked.extend(unlocked);
            }
        }
    }

    /// Adds the locks of another worker's run.
    pub(super) fn absorb(&mut self, part: LockTrace) {
        // The joined state is the one that needs the most attention.
        let by_urgency = [Claims::Held, Claims::Kept, Claims::Released];
        let claims =
            by_urgency.into_iter().find(|claims| [self.claims, part.claims].contains(claims));
        self.claims = claims.unwrap_or_default();
        self.unlocked.extend(part.unlocked);
        self.lost.extend(part.lost);
        if let Some((holders, patience)) = part.refused {
            self.refused.get_or_insert((Holders::new(), patience)).0.extend(holders);
        }
    }

    /// Gives up the claims of a worker that did not get to its end. They run out by themselves.
    pub(super) fn let_run_out(&mut self) {
        if self.claims == Claims::Held {
            self.claims = Claims::Released;
        }
    }

    /// Notes that an earlier run has made claims, which still stand if this run did not get to
    /// them.
    pub fn inherit_claims(&mut self) {
        if self.claims == Claims::NeverMade {
            self.claims = Claims::Kept;
        }
    }

    /// Returns the line for a user who waits, if the run was refused.
    pub fn waiting_line(&self) -> Option<String> {
        LockStep::Waiting { holders: self.refused.as_ref()?.0.clone() }.narration()
    }

    /// Notes that the provider has tried for `patience` in all and gives up, with no claim left.
    pub fn give_up_after(&mut self, patience: Duration) {
        self.refused.iter_mut().for_each(|(_, waited)| *waited = patience);
        self.claims = Claims::Released;
    }
}

impl UnlockedReason {
    fn explanation(self) -> &'static str {
        match self {
            UnlockedReason::Silent => "it did not answer",
            UnlockedReason::Unwritable => "`/tmp` is not writable there",
            UnlockedReason::NotPosix => "there is no POSIX shell, which a lock needs",
            UnlockedReason::PrivateTmp => {
                "this login has a `/tmp` of its own, so an apply by another user would not see it"
            }
        }
    }
}

/// Returns the error for a run that could not get a lock, or lost one.
pub fn conflict(trace: &Trace) -> Option<Problem> {
    describe_conflict(trace).map(|problem| problem.of_kind(ProblemKind::LockConflict))
}

fn describe_conflict(trace: &Trace) -> Option<Problem> {
    let locks = &trace.locks;
    if !locks.lost.is_empty() {
        let summary = format!("The lock on {} was lost", list(locks.lost.keys()));
        let detail = format!(
            "This apply's claim was removed or ran out, as in a reboot, and another apply made \
             its own: {}.\n\nThis apply has stopped, but the two may have overlapped. Apply again \
             when the other is through.",
            describe(&locks.lost)
        );
        return Some(Problem::new(summary, detail));
    }

    if locks.claims == Claims::Held && trace.stats.is_some() {
        let detail = "The process that renews them was killed, so no more tasks were started.";
        return Some(Problem::new("The locks on the hosts were lost", detail));
    }

    let (holders, patience) = locks.refused.as_ref()?;
    let progress = if trace.has_results() { "No task ran there" } else { "No task ran" };
    let detail = format!(
        "After {}: {}.\n\n{progress}. Apply again when that is through, or raise \
         `timeouts.lock`. A dead holder's lock frees itself within a minute.",
        duration(*patience),
        describe(holders)
    );
    let summary = format!("Another apply holds the lock on {}", list(holders.keys()));
    Some(Problem::new(summary, detail).at(ArgumentPath::from("timeouts").field("lock")))
}

/// Names the hosts that the run worked on without a lock.
pub fn warning(trace: &Trace) -> Option<Problem> {
    // A host that never answered needs no such warning, since nothing ran on it.
    let was_used =
        |name: &HostName| trace.hosts.get(name).is_some_and(|host| host.reached || host.answered());
    let unlocked = trace.locks.unlocked.iter().filter(|(name, _)| was_used(name)).collect_vec();
    let (first, reason) = unlocked.first()?;
    let names = list(unlocked.iter().map(|(name, _)| name));
    let detail =
        format!("On {first}, {}. Set `lock = false` if no lock is needed.", reason.explanation());
    let summary = match unlocked.iter().all(|(_, why)| **why == UnlockedReason::NotPosix) {
        true => format!("The lock is off on {names}"),
        false => format!("Running without a lock on {names}"),
    };
    Some(Problem::new(summary, detail).of_kind(ProblemKind::SaidOnce))
}

fn describe(holders: &Holders) -> String {
    let mut hosts_by_holder = BTreeMap::<&str, Vec<&HostName>>::new();
    for (name, holder) in holders {
        hosts_by_holder.entry(holder).or_default().push(name);
    }
    hosts_by_holder
        .iter()
        .map(|(holder, hosts)| format!("{} held by {}", list(hosts), printable(holder)))
        .join("; ")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn trace_of(events: &[Json]) -> Trace {
        let mut trace = Trace::default();
        for event in events {
            let event = trace.parse(event.to_string().as_bytes()).unwrap();
            trace.record(event);
        }
        trace
    }

    #[test]
    fn the_warning_names_the_hosts_that_were_used_without_a_lock() {
        let unlocked = json!({"down": "silent", "late": "silent", "own": "private_tmp"});
        let trace = trace_of(&[
            json!({"reached": {"host": "own"}}),
            json!({"lock": {"step": "claimed", "locked": [], "unlocked": unlocked}}),
            json!({"reached": {"host": "late"}}),
            json!({"lock": {"step": "claimed", "locked": ["late"], "unlocked": {}}}),
        ]);

        let warning = warning(&trace).unwrap();
        assert_eq!(warning.summary, "Running without a lock on own");
        assert!(warning.detail.starts_with("On own, this login has a `/tmp` of its own"));
    }

    #[test]
    fn a_refusal_names_the_holder_and_the_wait() {
        let holders = json!({"a": "ops", "b": "ops"});
        let refused =
            json!({"lock": {"step": "refused", "holders": holders, "milliseconds": 2000}});

        let error = conflict(&trace_of(&[refused])).unwrap();
        assert_eq!(error.summary, "Another apply holds the lock on a and b");
        assert!(
            error.detail.contains(": a and b held by ops.\n\nNo task ran."),
            "{}",
            error.detail
        );
    }

    #[test]
    fn a_run_that_ends_with_claims_unaccounted_for_has_lost_them() {
        let claiming = json!({"lock": {"step": "claiming"}});
        let kept = json!({"lock": {"step": "kept"}});
        let stats = json!({"stats": {"hosts": {}, "published": {}}});

        assert_eq!(conflict(&trace_of(&[claiming.clone(), kept, stats.clone()])), None);
        let error = conflict(&trace_of(&[claiming, stats])).unwrap();
        assert_eq!(error.summary, "The locks on the hosts were lost");
    }
}
