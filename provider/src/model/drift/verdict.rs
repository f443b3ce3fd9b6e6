//! Judges a check against the baseline.

use std::collections::BTreeSet;

use crate::model::drift::baseline::Baseline;
use crate::model::drift::blind_spots::{Reason, Unchecked};
use crate::model::drift::findings::{Disclosure, Finding};
use crate::model::drift::observation::{HostView, Observation, Unknown};
use crate::model::drift::signals::{Kind, signs};
use crate::model::drift::watch;
use crate::model::run::progress::Cause;
use crate::model::run::trace::{Ending, HostTrace, Trace};
use crate::model::state::private::Memory;

#[derive(Debug, Default)]
pub struct Verdict {
    pub observation: Observation,
    /// Those that the baseline does not have.
    pub blind_spots: BTreeSet<Unchecked>,
}

pub struct Judge<'a> {
    pub trace: &'a Trace,
    pub memory: &'a Memory,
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
                let unknown = Some(Unknown { why: NOT_REACHED.to_owned(), standing });
                verdict.observation.insert(name, HostView { unknown, ..HostView::default() });
            }
        }
        verdict.blind_spots.retain(|spot| !self.memory.blind_spots.contains(spot));
        verdict
    }

    fn host(
        &self,
        name: &str,
        host: &HostTrace,
        ending: Ending,
        blind_spots: &mut BTreeSet<Unchecked>,
    ) -> HostView {
        let mask = self.disclosure.mask;
        let remembered = self.memory.hosts.get(name);
        let baseline = remembered.and_then(|host| host.baseline.as_ref());
        let mut view =
            HostView { unknown: self.unknown(host, ending, baseline), ..HostView::default() };

        for sign in signs(self.trace, host, ending) {
            let outcome = sign.outcome;
            let usual = baseline.is_some_and(|baseline| baseline.marks.contains(&sign.mark()));
            let mut blind =
                |reason| blind_spots.insert(Unchecked { reason, task: outcome.label.clone() });
            match sign.kind {
                Kind::Changed => {
                    if !usual
                        || sign.contents().any(|(before, after)| mask.is_new_in(before, after))
                    {
                        view.findings.extend(Finding::changes(outcome, sign.step, self.disclosure));
                    }
                }
                _ if usual => {}
                Kind::Skipped if baseline.is_some() => {
                    view.findings.push(Finding::would_run(outcome))
                }
                Kind::Skipped => _ = blind(Reason::Skipped),
                Kind::Failed => _ = blind(Reason::FailsInCheck),
                Kind::Fatal if view.unknown.is_none() => {
                    view.findings.push(Finding::stop(outcome, mask))
                }
                Kind::Fatal => {}
                Kind::Unreachable if view.unknown.is_none() => {
                    view.unknown =
                        HostView::unknown(Cause::of(outcome, true).explain(outcome, mask)).unknown;
                }
                Kind::Unreachable => {}
                Kind::Handler => view.findings.push(Finding::consequence(outcome)),
                Kind::Blind(reason) => _ = blind(reason),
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
                        HostView::unknown("its watched paths could not be listed").unknown;
                }
            }
        }
        view
    }

    fn unknown(
        &self,
        host: &HostTrace,
        ending: Ending,
        baseline: Option<&Baseline>,
    ) -> Option<Unknown> {
        let why = match ending {
            Ending::Finished => return None,
            Ending::Stopped(outcome) => match Cause::of(outcome, host.answered()) {
                Cause::TaskFailure if self.trace.is_complete() => return None,
                cause => cause.explain(outcome, self.disclosure.mask),
            },
            Ending::CutShort => {
                let standing = baseline.is_some_and(|baseline| baseline.out_of_reach);
                return Some(Unknown { why: NOT_REACHED.to_owned(), standing });
            }
            Ending::Interrupted => self.interruption.to_owned(),
        };
        Some(Unknown { why, standing: false })
    }
}

const NOT_REACHED: &str = "the check ended before it was through with this host";
