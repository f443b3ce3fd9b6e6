//! How a run ended for each host.

use super::causes::StopCause;
use super::event::{Tally, TaskStatus};
use super::trace::{HostTrace, Play, TaskOutcome, Trace};
use crate::model::support::HostName;

#[derive(Clone, Copy, Debug)]
pub enum HostEnding<'a> {
    Finished,
    /// A failure that nothing ignored or rescued stopped the host, or a lost connection did.
    Stopped(&'a TaskOutcome),
    /// Ansible ended a play or the playbook before it was through with this host.
    CutShort,
    /// Ansible itself did not get to the end.
    Interrupted,
    /// The Ansible on the host's worker did not get to the end, though those on other workers may
    /// have.
    Abandoned(&'a Abandonment),
}

#[derive(Debug)]
pub struct Abandonment {
    pub cause: StopCause,
    /// The reason, which is masked.
    pub why: String,
}

impl HostEnding<'_> {
    /// Tells whether the way to the host failed, as opposed to a task.
    pub fn is_a_loss(self) -> bool {
        match self {
            HostEnding::Stopped(stop) => !StopCause::of(stop, false).is_the_playbooks(),
            HostEnding::Abandoned(_) => true,
            HostEnding::Finished | HostEnding::CutShort | HostEnding::Interrupted => false,
        }
    }
}

impl Trace {
    pub fn endings(&self) -> impl Iterator<Item = (&HostName, &HostTrace, HostEnding<'_>)> {
        let any_stopped = self.has_stopped_hosts();
        self.hosts
            .iter()
            .map(move |(name, host)| (name, host, self.ending(name, host, any_stopped)))
    }

    fn ending<'a>(
        &self,
        name: &HostName,
        host: &'a HostTrace,
        any_stopped: bool,
    ) -> HostEnding<'a> {
        if let Some(abandonment) = &host.abandonment {
            return HostEnding::Abandoned(abandonment);
        }
        let stats = match &self.stats {
            Some(stats) if self.is_complete() => stats,
            _ => return ending_without_stats(host),
        };
        let tally = stats.hosts.get(name).copied().unwrap_or_default();
        if let Some(outcome) = stopping_outcome(host, tally) {
            return HostEnding::Stopped(outcome);
        }
        let cut_short = tally.failures + tally.unreachable > 0
            || host.running.is_some()
            || self.aborted.contains(name)
            || !self.plays.iter().any(|play| has_started_on(play, name))
            || (any_stopped && self.plays.iter().any(|play| self.passed_over(play, name)));
        if cut_short { HostEnding::CutShort } else { HostEnding::Finished }
    }

    /// Tells whether `play` was meant for the host, or might have been, and never started on it.
    fn passed_over(&self, play: &Play, name: &HostName) -> bool {
        let hosts_are_open = self.changes_inventory || play.pattern.contains('{');
        let might_target = play.started_on.is_none() && hosts_are_open;
        !has_started_on(play, name) && (play.hosts.contains(name) || might_target)
    }
}

fn has_started_on(play: &Play, name: &HostName) -> bool {
    play.started_on.as_ref().is_some_and(|hosts| hosts.contains(name))
}

/// Returns the ending of a host in a run that did not get to its stats. Only a failure that nothing
/// followed is known to be fatal, since any other may have been rescued.
fn ending_without_stats(host: &HostTrace) -> HostEnding<'_> {
    let Some(last) = host.outcomes.last() else { return HostEnding::Interrupted };
    let failed = matches!(last.status, TaskStatus::Failed | TaskStatus::Unreachable);
    if failed && !last.ignored && host.running.is_none() {
        HostEnding::Stopped(last)
    } else {
        HostEnding::Interrupted
    }
}

fn stopping_outcome(host: &HostTrace, tally: Tally) -> Option<&TaskOutcome> {
    let with = |status| host.outcomes.iter().filter(move |outcome| outcome.status == status);
    if tally.failures > 0 {
        let mut failures = with(TaskStatus::Failed).filter(|outcome| !outcome.ignored);
        failures.clone().nth(tally.rescued).or(failures.next_back())
    } else if tally.unreachable > 0 {
        with(TaskStatus::Unreachable).next_back()
    } else if host.answered() {
        None
    } else {
        // Under `ignore_unreachable`, the stats call a host that never answered ok.
        with(TaskStatus::Unreachable).find(|outcome| !outcome.delegated)
    }
}
