//! The warning that previews new arguments.
//!
//! A saved plan holds no warnings, so `report --plan-log` reads this one back from Terraform's log.
//! Version 1 has this summary and detail:
//!
//! ```text
//! Preview of PLAYBOOK with the new arguments (id ID)
//!
//! A check with the new arguments finds:
//!
//! HOSTS:
//!   TASK
//!     LINE OF THE DIFF
//! NOTE
//! ```
//!
//! Any other layout needs a new version, whose summary must end in ` [version N]`.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::config::Policy;
use crate::model::drift::Observation;
use crate::model::drift::{DiffTexts, HostTexts};
use crate::model::lifecycle::{HostRun, Plan};
use crate::model::state::PrivateState;
use crate::model::support::{HostName, Problem, first_lines, indent, list, printable};

const VERSION: u32 = 1;
const SUMMARY_START: &str = "Preview of ";
const SUMMARY_MIDDLE: &str = " with the new arguments";
const OPENING: &str = "A check with the new arguments finds:";
const NO_CHANGE: &str =
    "A check with the new arguments finds nothing to change. The playbook runs all the same.";
const NO_HOST: &str = "Every host is held, or needs one that is, so no task runs.";
/// The task under which a host's effects are listed.
const WILL_RUN: &str = "(will run)";
const INDENT: &str = "  ";
const MOST_LINES: usize = 80;

/// The detail of the warning, which tells what a check with the new arguments found.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Preview(String);

#[derive(Debug, PartialEq)]
pub enum PreviewPart<'a> {
    /// The changes of one task. `hosts` is a list for people, such as `web1 and web2`.
    Task { hosts: &'a str, task: &'a str, lines: Vec<&'a str> },
    /// A sentence that is about no task, such as the count of the lines that were cut.
    Note(&'a str),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a preview of version {0}, and only version {VERSION} is understood")]
pub struct OtherVersion(pub u32);

impl Preview {
    /// Lists what the check has `seen` with the arguments of `plan`, and what it says will run.
    pub fn of(seen: &Observation, policy: &Policy, private: &PrivateState, plan: &Plan) -> Preview {
        let mut found = seen.texts(policy);
        for (name, host) in &seen.hosts {
            let tasks = HostRun::of_check(host, private).text();
            if !tasks.is_empty() {
                let texts = found.entry(name.clone()).or_default();
                texts.insert(WILL_RUN.to_owned(), DiffTexts::note(&tasks));
            }
        }
        let leaves_out_all =
            seen.hosts.is_empty() && plan.scope().is_some_and(|scope| !scope.except.is_empty());
        if found.is_empty() && leaves_out_all {
            return Preview(NO_HOST.to_owned());
        }
        Preview::of_texts(&found)
    }

    pub fn of_texts(found: &HostTexts) -> Preview {
        if found.is_empty() {
            return Preview(NO_CHANGE.to_owned());
        }
        Preview(format!("{OPENING}\n\n{}", differences(found)))
    }

    /// Terraform folds warnings that have the same summary. The resource's `id` keeps apart the
    /// previews of resources that share a playbook.
    pub fn into_warning(self, playbook: &str, id: &str) -> Problem {
        let id = printable(id);
        Problem::new(format!("{SUMMARY_START}{playbook}{SUMMARY_MIDDLE} (id {id})"), self.0)
    }

    /// Returns `None` for a warning that is no preview.
    pub fn from_warning(summary: &str, detail: &str) -> Result<Option<Preview>, OtherVersion> {
        if !summary.starts_with(SUMMARY_START) || !summary.contains(SUMMARY_MIDDLE) {
            return Ok(None);
        }
        let mark = summary.strip_suffix(']').and_then(|rest| rest.rsplit_once(" [version "));
        match mark.and_then(|(_, version)| version.parse().ok()).unwrap_or(1) {
            VERSION => Ok(Some(Preview(detail.to_owned()))),
            other => Err(OtherVersion(other)),
        }
    }

    /// Splits the text by the indentation that [`differences`] gave it.
    pub fn parts(&self) -> Vec<PreviewPart<'_>> {
        let mut parts = Vec::new();
        let mut hosts = "";
        for line in self.0.lines().filter(|line| !line.is_empty() && *line != OPENING) {
            if let Some(task) = line.strip_prefix(INDENT) {
                match (task.strip_prefix(INDENT), parts.last_mut()) {
                    (Some(line), Some(PreviewPart::Task { lines, .. })) => lines.push(line),
                    _ => parts.push(PreviewPart::Task { hosts, task, lines: Vec::new() }),
                }
            } else if let Some(names) = line.strip_suffix(':') {
                hosts = names;
            } else {
                parts.push(PreviewPart::Note(line));
            }
        }
        parts
    }
}

/// Draws the difference of each task. Hosts that differ in the same way are shown together. Other
/// warnings list their findings in this layout too.
pub fn differences<'a>(
    hosts: impl IntoIterator<Item = (&'a HostName, &'a BTreeMap<String, DiffTexts>)>,
) -> String {
    let mut hosts_by_text = BTreeMap::<String, Vec<_>>::new();
    for (host, tasks) in hosts {
        let mut parts = Vec::new();
        for (task, texts) in tasks {
            let lines = texts.unified();
            parts.push(format!("{task}\n{}", indent(&lines, INDENT)));
        }
        hosts_by_text.entry(parts.join("\n")).or_default().push(host);
    }
    let mut blocks: Vec<_> = hosts_by_text
        .iter()
        .map(|(text, hosts)| format!("{}:\n{}", list(hosts), indent(text, INDENT)))
        .collect();
    blocks.sort();
    first_lines(blocks.join("\n").lines(), MOST_LINES)
}
