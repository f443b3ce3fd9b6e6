//! One difference between a host and the playbook, as two texts that Terraform can diff.

mod content;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::run::event::{Diff, ItemResult, Task};
use crate::model::run::trace::TaskOutcome;
use crate::model::support::mask::Mask;
use crate::model::support::text::{first_lines, printable};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub task: String,
    pub path: Option<String>,
    /// Holds no file content.
    pub brief: DiffTexts,
    /// With file content. Kept only under `diff = true`.
    pub full: Option<DiffTexts>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Change,
    /// The check failed here and saw nothing beyond.
    Stop,
    /// A handler that the changes would notify. It is no drift by itself.
    Consequence,
    /// A change that an edit of the playbook's files could explain.
    Edit,
    /// Under this entry of `watch`.
    Watched(String),
    /// The playbook has never run on this machine.
    NewMachine,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct DiffTexts {
    pub observed: String,
    pub wanted: String,
}

/// What may be shown.
#[derive(Clone, Copy)]
pub struct Disclosure<'a> {
    pub mask: &'a Mask,
    pub content: bool,
}

const MOST_LINES: usize = 40;

const AS_WANTED: &str = "as the playbook wants";

/// File attributes that never hold content.
const METADATA: [&str; 6] = ["state", "mode", "owner", "group", "src", "attributes"];

/// Attributes that differ between two identical checks, or that the header already gives.
const UNSTABLE: [&str; 4] = ["atime", "mtime", "path", "path_content"];

impl Finding {
    pub fn new(kind: FindingKind, task: &str, path: Option<&str>, brief: DiffTexts) -> Finding {
        Finding { kind, task: task.to_owned(), path: path.map(Into::into), brief, full: None }
    }

    pub fn texts(&self, content: bool) -> &DiffTexts {
        self.full.as_ref().filter(|_| content).unwrap_or(&self.brief)
    }

    pub fn bytes(&self) -> usize {
        let texts = self.full.iter().chain([&self.brief]);
        self.task.len()
            + texts.map(|texts| texts.observed.len() + texts.wanted.len()).sum::<usize>()
    }

    pub fn stop(outcome: &TaskOutcome, mask: &Mask) -> Finding {
        let message = mask.message(outcome.message());
        let observed =
            format!("{message}\nThe check stopped here, so later tasks were not checked.");
        let texts =
            DiffTexts::under(&outcome.task.place(), &observed, "the playbook runs to its end");
        Finding::new(FindingKind::Stop, &outcome.label, None, texts)
    }

    /// For a task that check mode cannot run, and that its condition used to skip.
    pub fn would_run(outcome: &TaskOutcome) -> Finding {
        let observed = "this task would now run, though it was skipped after the last apply";
        let texts = DiffTexts::under(&outcome.task.place(), observed, "the task has run");
        Finding::new(FindingKind::Change, &outcome.label, None, texts)
    }

    pub fn consequence(outcome: &TaskOutcome) -> Finding {
        let wanted = "runs as a consequence of the changes".to_owned();
        let task = format!("Handler: {}", outcome.label);
        Finding::new(
            FindingKind::Consequence,
            &task,
            None,
            DiffTexts { observed: String::new(), wanted },
        )
    }

    pub fn new_machine(why: &str) -> Finding {
        let texts =
            DiffTexts { observed: why.to_owned(), wanted: "configured by the playbook".into() };
        Finding::new(FindingKind::NewMachine, "(whole host)", None, texts)
    }

    /// One finding for each thing that `step` would change.
    pub fn changes(
        outcome: &TaskOutcome,
        step: &ItemResult,
        disclosure: Disclosure,
    ) -> Vec<Finding> {
        let Disclosure { mask, content } = disclosure;
        let task = &outcome.task;
        let subject = |path: Option<&String>| match path {
            Some(path) => printable(&mask.text(path)),
            None => named_subject(task, step, mask).unwrap_or_else(|| task.place()),
        };
        let finding = |path: Option<&String>, brief: DiffTexts, full: Option<DiffTexts>| {
            let path = path.map(|path| mask.text(path));
            Finding {
                full,
                ..Finding::new(FindingKind::Change, &outcome.label, path.as_deref(), brief)
            }
        };

        let from_diff = |diff: &Diff| match diff {
            Diff::Content { path, before, after, skipped_lines, .. } => {
                let change = content::Change::new(before, after)?;
                let subject = subject(path.as_ref());
                let full = content.then(|| change.hunks(&subject, *skipped_lines, mask));
                Some(finding(
                    path.as_ref(),
                    DiffTexts::under(&subject, &change.summary(), AS_WANTED),
                    full,
                ))
            }
            Diff::Opaque { path, binary, .. } => {
                let why = if *binary { "binary" } else { "too large to compare by line" };
                let observed = format!("content differs ({why})");
                let brief = DiffTexts::under(&subject(path.as_ref()), &observed, AS_WANTED);
                Some(finding(path.as_ref(), brief, None))
            }
            Diff::Attributes { path, before, after } => {
                let texts = |all| attributes(&subject(path.as_ref()), before, after, mask, all);
                Some(finding(path.as_ref(), texts(false)?, texts(true).filter(|_| content)))
            }
            Diff::Prepared { text } => {
                let texts = |observed: &str, wanted: &str| {
                    DiffTexts::under(&subject(None), observed, wanted)
                };
                if task.manages_packages() {
                    let (observed, wanted) = package_changes(text)?;
                    return Some(finding(
                        None,
                        texts(&mask.text(&observed), &mask.text(&wanted)),
                        None,
                    ));
                }
                let full = content.then(|| texts(&mask.message(text), AS_WANTED));
                Some(finding(step.path.as_ref(), texts("differs", AS_WANTED), full))
            }
        };
        let mut findings: Vec<Finding> = step.diffs.iter().filter_map(from_diff).collect();
        if findings.is_empty() {
            let observed = if step.censored { "differs (hidden by `no_log`)" } else { "differs" };
            let wanted = named_state(task, step, mask).unwrap_or(AS_WANTED.to_owned());
            let brief = DiffTexts::under(&subject(step.path.as_ref()), observed, &wanted);
            findings.push(finding(step.path.as_ref(), brief, None));
        }
        findings
    }
}

impl DiffTexts {
    /// The header also keeps Terraform from drawing a JSON file as `jsonencode(...)`.
    pub fn under(header: &str, observed: &str, wanted: &str) -> DiffTexts {
        let side =
            |text: &str| format!("@@ {header} @@\n{}", first_lines(text.lines(), MOST_LINES));
        DiffTexts { observed: side(observed), wanted: side(wanted) }
    }
}

/// The attributes that would change, with the value before and the value after.
pub fn changed_attributes<'a>(
    before: &'a BTreeMap<String, String>,
    after: &'a BTreeMap<String, String>,
) -> impl Iterator<Item = (&'a str, Option<&'a String>, Option<&'a String>)> {
    let names = before.keys().chain(after.keys().filter(|name| !before.contains_key(*name)));
    let names = names.map(String::as_str).filter(|name| !UNSTABLE.contains(name));
    names.map(|name| (name, before.get(name), after.get(name))).filter(|(_, old, new)| old != new)
}

fn attributes(
    subject: &str,
    before: &BTreeMap<String, String>,
    after: &BTreeMap<String, String>,
    mask: &Mask,
    all: bool,
) -> Option<DiffTexts> {
    let (mut observed, mut wanted) = (Vec::new(), Vec::new());
    for (name, old, new) in changed_attributes(before, after) {
        let title = if name == "src" { "link to" } else { name };
        let line = |value: Option<&String>| {
            let line = format!("{title}: {}", value.map_or("(none)", String::as_str));
            printable(&mask.lines(line.lines()).join(" "))
        };
        let shown = all || METADATA.contains(&name);
        let secret = new.is_some_and(|new| mask.find(new).is_some()) || line(old) == line(new);
        if shown && !secret {
            observed.push(line(old));
            wanted.push(line(new));
        } else {
            let title = printable(&mask.text(title));
            observed.push(format!("{title} differs"));
            wanted.push(format!("{title} {AS_WANTED}"));
        }
    }
    (!observed.is_empty())
        .then(|| DiffTexts::under(subject, &observed.join("\n"), &wanted.join("\n")))
}

/// Reads apt's simulation. The rest of it counts packages that the task does not concern.
fn package_changes(simulation: &str) -> Option<(String, String)> {
    const HEADINGS: [(&str, &str, &str); 4] = [
        ("NEW packages will be installed", "not installed", "installed"),
        ("will be REMOVED", "installed", "not installed"),
        ("will be upgraded", "outdated", "upgraded"),
        ("will be DOWNGRADED", "too new", "downgraded"),
    ];
    let (mut observed, mut wanted, mut section) = (String::new(), String::new(), None);
    for line in simulation.lines() {
        if !line.starts_with(' ') {
            section = HEADINGS.iter().find(|(heading, ..)| line.contains(heading));
        } else if let Some((_, before, after)) = section {
            for package in line.split_whitespace().map(|name| printable(name.trim_end_matches('*')))
            {
                observed += &format!("{package}: {before}\n");
                wanted += &format!("{package}: {after}\n");
            }
        }
    }
    (!observed.is_empty()).then_some((observed, wanted))
}

/// For modules whose `name` and `state` are known to be no secret.
fn noun(task: &Task) -> Option<&'static str> {
    match task.module() {
        _ if task.manages_packages() => Some("package"),
        "service" | "systemd" | "systemd_service" | "sysvinit" | "win_service" => Some("service"),
        "user" | "win_user" => Some("user"),
        "group" | "win_group" => Some("group"),
        _ => None,
    }
}

fn named_subject(task: &Task, step: &ItemResult, mask: &Mask) -> Option<String> {
    Some(printable(&mask.text(&format!("{} {}", noun(task)?, step.wanted.get("name")?))))
}

fn named_state(task: &Task, step: &ItemResult, mask: &Mask) -> Option<String> {
    let noun = noun(task).filter(|_| !step.wanted.is_empty())?;
    let mut wanted = step.wanted.clone();
    wanted.remove("name");
    if noun != "service" {
        wanted.entry("state".to_owned()).or_insert("present".to_owned());
    }
    let lines =
        wanted.iter().map(|(name, value)| printable(&mask.text(&format!("{name}: {value}"))));
    Some(lines.collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty())
}
