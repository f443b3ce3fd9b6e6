//! A baseline holds the signals that a host gives straight after an apply, and that are no drift.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::signals::{Signal, SignalKind};
use crate::model::config::Policy;
use crate::model::support::{Digest, digest};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Baseline {
    /// The marks of its signals. See [`Signal::marks`].
    pub marks: BTreeSet<Digest>,
    pub form: MarkForm,
    /// No check gets through this host, so applying again would not help.
    pub check_is_cut_short: bool,
    /// The digest of the `probes` that the baseline was learned with, if there were any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probes: Option<Digest>,
}

/// How the marks of a baseline were computed. A mark is a digest of what was on the host, so no
/// upgrade can convert one, and a baseline keeps its form until the host's next apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MarkForm {
    #[default]
    Salted,
    /// The form of private state 1, which has no mark for [`SignalKind::WouldRun`].
    Unsalted,
}

pub fn probes_digest(policy: &Policy) -> Option<Digest> {
    (!policy.probes.is_empty()).then(|| digest(policy.probes.iter().map(String::as_str)))
}

impl Baseline {
    pub fn was_learned_with_probes_of(&self, policy: &Policy) -> bool {
        self.probes == probes_digest(policy)
    }

    /// Tells whether signals of this `kind` leave a mark. If not, the lack of one is no sign of drift.
    pub fn records(&self, kind: SignalKind) -> bool {
        self.form == MarkForm::Salted || kind != SignalKind::WouldRun
    }

    pub fn has(&self, signal: &Signal, salt: &str) -> bool {
        self.marks_of(signal, salt).iter().any(|mark| self.marks.contains(mark))
    }

    pub fn add(&mut self, signal: &Signal, salt: &str) {
        if !matches!(signal.kind, SignalKind::Handler | SignalKind::BlindSpot(_)) {
            self.marks.extend(self.marks_of(signal, salt));
            self.marks.extend(signal.mark_of_name(salt));
        }
    }

    /// Items with no path are known by their count, so a new one would pass for one that always
    /// differs and push that out. This counts the items that the baseline knows by name first.
    pub fn align(&self, signals: &mut [Signal], salt: &str) {
        let changes = signals.iter_mut().filter(|signal| signal.kind == SignalKind::Changed);
        let without_path = changes.filter(|signal| signal.item.path.is_none());
        for (_, items) in &without_path.chunk_by(|signal| signal.outcome.sequence) {
            let is_new = |signal: &&mut Signal| {
                !signal.mark_of_name(salt).is_some_and(|mark| self.marks.contains(&mark))
            };
            for (count, signal) in items.sorted_by_cached_key(is_new).enumerate() {
                signal.repetition = count;
            }
        }
    }

    fn marks_of(&self, signal: &Signal, salt: &str) -> Vec<Digest> {
        match self.form {
            MarkForm::Salted => signal.marks(salt),
            MarkForm::Unsalted => vec![signal.unsalted_mark()],
        }
    }
}
