//! Judges a check against the baseline.

use std::collections::BTreeSet;

use crate::model::drift::baseline::Baseline;
use crate::model::drift::blind_spots::{BlindSpot, BlindSpotReason};
use crate::model::drift::findings::{Disclosure, Finding};
use crate::model::drift::observation::{HostObservation, Observation, Unknown};
use crate::model::drift::signals::{SignalKind, signs};
use crate::model::drift::watch;
use crate::model::run::causes::StopCause;
use crate::model::run::trace::{HostEnding, HostTrace, Trace};
use crate::model::state::private::PrivateState;

#[derive(Debug, Default)]
pub struct Verdict {
    pub observation: Observation,
    /// Those that the baseline does not have.
    pub blind_spots: BTreeSet<BlindSpot>,
}

pub struct Judge<'a> {
    pub trace: &'a Trace,
    pub memory: &'a PrivateState,
    pub watch: &'a [String],
    pub disclosure: Disclosure<'a>,
    /// Why Ansible did not get to its end, if it did not.
    pub interruption: &'a str,
}

impl Judge<'_> {
    /// `expected` selects the remembered hosts that the check was meant to cover.
    pub fn verdict(&self, expected: impl Fn(&str) -> bool) -> Verdict {
        let mut verdict = Verdict::default();
        for (name, host, ending) in self.trace.endings() {
            let view = self.host(name, host, ending, &mut verdict.blind_spots);
            verdict.observation.insert(name, view);
        }
        // After an orderly run, a host that no play targets has left the inventory.
        let disorderly = !self.trace.is_complete() || self.trace.has_casualties();
        for (name, remembered) in &self.memory.hosts {
            let standing = remembered.baseline.as_ref().is_some_and(|known| known.out_of_reach);
            if expected(name) && !self.trace.hosts.contains_key(name) && (disorderly || standing) {
                let unknown = Some(Unknown { why: NOT_REACHED.to_owned(), since_apply: standing });
                verdict
                    .observation
                    .insert(name, HostObservation { unknown, ..HostObservation::default() });
            }
        }
        verdict.blind_spots.retain(|spot| !self.memory.blind_spots.contains(spot));
        verdict
    }

    fn host(
        &self,
        name: &str,
        host: &HostTrace,
        ending: HostEnding,
        blind_spots: &mut BTreeSet<BlindSpot>,
    ) -> HostObservation {
        let mask = self.disclosure.mask;
        let remembered = self.memory.hosts.get(name);
        let baseline = remembered.and_then(|host| host.baseline.as_ref());
        let mut view = HostObservation {
            unknown: self.unknown(host, ending, baseline),
            ..HostObservation::default()
        };

        for sign in signs(self.trace, host, ending) {
            let outcome = sign.outcome;
            let usual = baseline.is_some_and(|baseline| baseline.marks.contains(&sign.mark()));
            let mut blind =
                |reason| blind_spots.insert(BlindSpot { reason, task: outcome.label.clone() });
            match sign.kind {
                SignalKind::Changed => {
                    if !usual
                        || sign.contents().any(|(before, after)| mask.is_new_in(before, after))
                    {
                        view.findings.extend(Finding::changes(outcome, sign.step, self.disclosure));
                    }
                }
                _ if usual => {}
                SignalKind::Skipped if baseline.is_some() => {
                    view.findings.push(Finding::would_run(outcome))
                }
                SignalKind::Skipped => _ = blind(BlindSpotReason::Skipped),
                SignalKind::Failed => _ = blind(BlindSpotReason::FailsInCheck),
                SignalKind::Fatal if view.unknown.is_none() => {
                    view.findings.push(Finding::stop(outcome, mask))
                }
                SignalKind::Fatal => {}
                SignalKind::Unreachable if view.unknown.is_none() => {
                    view.unknown = HostObservation::unknown(
                        StopCause::of(outcome, true).explain(outcome, mask),
                    )
                    .unknown;
                }
                SignalKind::Unreachable => {}
                SignalKind::Handler => view.findings.push(Finding::consequence(outcome)),
                SignalKind::Blind(reason) => _ = blind(reason),
            }
        }
        view.findings.dedup();

        match (remembered, watch::listings(host, self.watch, mask)) {
            (None, _) => {
                view.findings.push(Finding::new_machine("the playbook has not run here yet"))
            }
            (Some(remembered), Some(now)) => {
                view.findings.extend(watch::findings(&remembered.watched, &now, mask))
            }
            (Some(remembered), None) => {
                let watched = self.watch.iter().any(|path| remembered.watched.contains_key(path));
                if watched && view.unknown.is_none() {
                    view.unknown =
                        HostObservation::unknown("its watched paths could not be listed").unknown;
                }
            }
        }
        view
    }

    fn unknown(
        &self,
        host: &HostTrace,
        ending: HostEnding,
        baseline: Option<&Baseline>,
    ) -> Option<Unknown> {
        let why = match ending {
            HostEnding::Finished => return None,
            HostEnding::Stopped(outcome) => match StopCause::of(outcome, host.answered()) {
                StopCause::TaskFailure if self.trace.is_complete() => return None,
                cause => cause.explain(outcome, self.disclosure.mask),
            },
            HostEnding::CutShort => {
                let standing = baseline.is_some_and(|baseline| baseline.out_of_reach);
                return Some(Unknown { why: NOT_REACHED.to_owned(), since_apply: standing });
            }
            HostEnding::Interrupted => self.interruption.to_owned(),
        };
        Some(Unknown { why, since_apply: false })
    }
}

const NOT_REACHED: &str = "the check ended before it was through with this host";
