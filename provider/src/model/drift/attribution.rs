//! When the subject of a finding changed, and what its host's logs say of who changed it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::findings::Finding;
use super::observation::Observation;
use crate::model::config::Policy;
use crate::model::run::{Answer, Evidence, EvidenceKind, FinishedRun};
use crate::model::support::{HostName, Mask, first_lines};

const MOST_LINES_OF_EVIDENCE: usize = 4;

/// The paths and the tracked names to ask each host about.
pub type Questions = BTreeMap<HostName, BTreeSet<String>>;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Attribution {
    /// The time of the change, in RFC 3339 and UTC.
    pub changed_at: String,
    /// If `false`, the time is that of the last change around the subject, as in its folder.
    pub is_exact: bool,
    /// Sentences on who may have made the change. There may be none.
    pub evidence: Vec<String>,
}

/// Returns the subjects of the drift on each host. A host with none has no entry.
pub fn questions(observation: &Observation, policy: &Policy) -> Questions {
    let hosts = observation.hosts.iter().filter(|(_, seen)| seen.why_unknown().is_none());
    let subjects = hosts.map(|(name, seen)| {
        let subjects = seen.drift(name, policy).flat_map(Finding::subjects);
        (name.clone(), subjects.map(String::from).collect::<BTreeSet<_>>())
    });
    subjects.filter(|(_, subjects)| !subjects.is_empty()).collect()
}

/// Gives each finding the attribution that its host reported in `run`.
pub fn add(observation: &mut Observation, run: &FinishedRun) {
    for (name, seen) in &mut observation.hosts {
        let Some(host) = run.trace.hosts.get(name) else { continue };
        for finding in &mut seen.findings {
            // Of the packages that one task names, the one that changed last has drifted.
            let answers = finding.subjects().filter_map(|name| host.answers.get_key_value(name));
            let latest = answers.max_by_key(|(_, answer)| (answer.is_exact, answer.at));
            finding.attribution =
                latest.and_then(|(subject, answer)| answer.attribution(subject, &run.mask));
        }
    }
}

impl Attribution {
    /// Returns the lines that go under a finding.
    pub fn text(&self) -> String {
        let when = if self.is_exact { "at" } else { "no later than" };
        let first = format!("changed {when} {}", self.changed_at);
        [&first].into_iter().chain(&self.evidence).join("\n")
    }
}

impl Answer {
    fn attribution(&self, subject: &str, mask: &Mask) -> Option<Attribution> {
        let sentences =
            self.evidence.iter().map(|each| mask.text(&each.sentence(subject)).printable());
        let evidence = first_lines(sentences, MOST_LINES_OF_EVIDENCE);
        Some(Attribution {
            changed_at: Timestamp::from_second(self.at).ok()?.to_string(),
            is_exact: self.is_exact,
            evidence: evidence.lines().map(Into::into).collect(),
        })
    }
}

impl Evidence {
    fn sentence(&self, subject: &str) -> String {
        let Evidence { user, program, address, key, holder, .. } = self;
        let what = match self.kind {
            EvidenceKind::Command => format!("{user} ran {program} on {subject} with sudo"),
            EvidenceKind::PackageHistory => format!("{user} requested it from {program}"),
            EvidenceKind::Apply => format!("a Terraform apply by {holder} was running as {user}"),
            EvidenceKind::Ansible => format!("{user} was running Ansible with sudo"),
            EvidenceKind::Running => format!("{user} was running {program} with sudo"),
            EvidenceKind::Login => format!("{user} was logged in"),
        };
        let after = |lead, text: &str| {
            if text.is_empty() { String::new() } else { format!("{lead}{text}") }
        };
        what + &after(" from ", address) + &after(" with key ", key)
    }
}
