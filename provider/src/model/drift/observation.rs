//! What a check found, kept apart from the policy that says what to do about it: a plan may bring a
//! new policy, and has no check of its own.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::config::arguments::Policy;
use crate::model::drift::findings::{DiffTexts, Finding, FindingKind};
use crate::model::support::text::count;

/// Host, then task.
pub type HostTexts = BTreeMap<String, BTreeMap<String, DiffTexts>>;

/// Stands for a host where something concerns them all. No host can have this name.
pub const ALL_HOSTS: &str = "(all hosts)";

/// Stands for a task, under a host that could not be looked at.
pub const NOT_CHECKED: &str = "(not checked)";

const MOST_FINDINGS_PER_HOST: usize = 100;
const MOST_FINDINGS_PER_TASK: usize = 20;
const MOST_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Observation {
    /// Clean hosts have no entry.
    pub hosts: BTreeMap<String, HostObservation>,
    /// Why there was no check at all.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct HostObservation {
    pub findings: Vec<Finding>,
    /// Drift that was cut to keep state small.
    pub omitted: usize,
    pub unknown: Option<Unknown>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Unknown {
    pub why: String,
    /// It was the same straight after the last apply, so another would not help.
    pub standing: bool,
}

impl Observation {
    pub fn failed(why: String) -> Observation {
        Observation { hosts: BTreeMap::new(), failure: Some(why) }
    }

    pub fn insert(&mut self, host: &str, view: HostObservation) {
        if view != HostObservation::default() {
            self.hosts.insert(host.to_owned(), view);
        }
    }

    pub fn drifted(&self, policy: &Policy) -> BTreeSet<String> {
        let drifted = self.hosts.iter().filter(|(name, view)| view.is_drifted(name, policy));
        drifted.map(|(name, _)| name.clone()).collect()
    }

    pub fn unknown(&self) -> impl Iterator<Item = (&String, &Unknown)> {
        self.hosts.iter().filter_map(|(name, view)| Some((name, view.unknown.as_ref()?)))
    }

    /// Whether every host was looked at, and is the machine that the playbook ran on.
    pub fn is_plain_drift(&self) -> bool {
        let plain = |view: &HostObservation| {
            view.unknown.is_none()
                && view.findings.iter().all(|each| each.kind != FindingKind::NewMachine)
        };
        self.failure.is_none() && self.hosts.values().all(plain)
    }

    /// Puts the changes of `tasks`, or else of all tasks, down to edits and not to drift.
    pub fn blame_edits(&mut self, tasks: Option<&BTreeSet<&str>>) {
        for finding in self.hosts.values_mut().flat_map(|view| &mut view.findings) {
            if matches!(finding.kind, FindingKind::Change | FindingKind::Stop)
                && tasks.is_none_or(|tasks| tasks.contains(&*finding.task))
            {
                finding.kind = FindingKind::Edit;
            }
        }
    }

    /// Cuts the findings to a size fit for state. Whether a host is drifted does not change.
    pub fn trim(&mut self, policy: &Policy) {
        let mut room = MOST_BYTES;
        for (name, view) in &mut self.hosts {
            let mut per_task = BTreeMap::<String, usize>::new();
            let mut findings = std::mem::take(&mut view.findings);
            // Ignored findings are kept, room allowing, for a plan that drops their rule.
            findings.sort_by_key(|finding| {
                (!is_drift(finding, name, policy), finding.kind != FindingKind::Stop)
            });
            for finding in findings {
                let of_task = per_task.entry(finding.task.clone()).or_default();
                *of_task += 1;
                let fits = *of_task <= MOST_FINDINGS_PER_TASK
                    && view.findings.len() < MOST_FINDINGS_PER_HOST
                    && finding.bytes() <= room;
                if fits {
                    room -= finding.bytes();
                    view.findings.push(finding);
                } else if is_drift(&finding, name, policy) {
                    view.omitted += 1;
                }
            }
        }
    }

    pub fn texts(&self, policy: &Policy) -> HostTexts {
        let hosts = self.hosts.iter().map(|(name, view)| (name.clone(), view.texts(name, policy)));
        let whole =
            self.failure.iter().map(|why| HostObservation::unknown(why).texts(ALL_HOSTS, policy));
        let whole = whole.map(|texts| (ALL_HOSTS.to_owned(), texts));
        hosts.chain(whole).filter(|(_, texts)| !texts.is_empty()).collect()
    }

    /// Drops file contents that `policy` does not allow in state.
    pub fn redact(&mut self, policy: &Policy) {
        if !policy.diff {
            let findings = self.hosts.values_mut().flat_map(|view| &mut view.findings);
            findings.for_each(|finding| finding.full = None);
        }
    }
}

impl HostObservation {
    pub fn unknown(why: impl Into<String>) -> HostObservation {
        HostObservation {
            unknown: Some(Unknown { why: why.into(), standing: false }),
            ..HostObservation::default()
        }
    }

    pub fn new_machine(why: &str) -> HostObservation {
        HostObservation { findings: vec![Finding::new_machine(why)], ..HostObservation::default() }
    }

    pub fn drift<'a>(
        &'a self,
        name: &'a str,
        policy: &'a Policy,
    ) -> impl Iterator<Item = &'a Finding> {
        self.findings.iter().filter(move |finding| is_drift(finding, name, policy))
    }

    pub fn is_drifted(&self, name: &str, policy: &Policy) -> bool {
        self.omitted > 0 || self.drift(name, policy).next().is_some()
    }

    fn texts(&self, name: &str, policy: &Policy) -> BTreeMap<String, DiffTexts> {
        let mut tasks = BTreeMap::<String, DiffTexts>::new();
        let of_kind = |kind| self.findings.iter().filter(move |finding| finding.kind == kind);
        let shown = || self.drift(name, policy).chain(of_kind(FindingKind::Edit));
        let changes =
            shown().any(|finding| matches!(finding.kind, FindingKind::Change | FindingKind::Edit));
        for finding in shown().chain(of_kind(FindingKind::Consequence).filter(|_| changes)) {
            let (joined, texts) =
                (tasks.entry(finding.task.clone()).or_default(), finding.texts(policy.diff));
            for (side, text) in
                [(&mut joined.observed, &texts.observed), (&mut joined.wanted, &texts.wanted)]
            {
                side.extend([if side.is_empty() { "" } else { "\n" }, text]);
            }
        }
        let mut note = |key: &str, observed| {
            tasks.insert(key.to_owned(), DiffTexts { observed, wanted: String::new() })
        };
        if self.omitted > 0 {
            note("(not shown)", count(self.omitted, "more finding"));
        }
        if let Some(unknown) = &self.unknown {
            note(NOT_CHECKED, unknown.why.clone());
        }
        tasks
    }
}

fn is_drift(finding: &Finding, host: &str, policy: &Policy) -> bool {
    let counts = match &finding.kind {
        FindingKind::Consequence | FindingKind::Edit => false,
        FindingKind::Watched(path) => policy.watch.contains(path),
        // To ignore this would be to call the tasks after it clean, unseen.
        FindingKind::Stop => return true,
        FindingKind::Change | FindingKind::NewMachine => true,
    };
    let path = finding.path.as_deref();
    counts && !policy.ignore_drift.iter().any(|rule| rule.matches(host, &finding.task, path))
}
