//! Turns the diffs that a module reported into findings.

use itertools::Itertools;

use super::attributes::{self, Attributes, ShownValues};
use super::content::ContentChange;
use super::{AS_WANTED, DiffTexts, Disclosure, Finding, FindingKind, Subject, packages};
use crate::model::run::event::{Diff, Difference, ItemResult, Task};
use crate::model::run::trace::TaskOutcome;

/// The result of a task, or of one item of its loop, that would change something.
pub struct ChangedItem<'a> {
    pub outcome: &'a TaskOutcome,
    pub item: &'a ItemResult,
    pub disclosure: Disclosure<'a>,
}

impl ChangedItem<'_> {
    /// There is always at least one finding, even if no diff says what would change.
    pub fn findings(&self) -> Vec<Finding> {
        let findings = self.item.diffs.iter().filter_map(|diff| self.describe(diff)).collect_vec();
        if findings.is_empty() {
            return vec![self.describe_without_diff()];
        }
        findings
    }

    /// Returns `None` for a diff that shows no difference.
    fn describe(&self, diff: &Diff) -> Option<Finding> {
        match diff {
            Diff::Content { path, before, after, private: true, .. } => {
                let change = ContentChange::new(before, after)?;
                Some(self.describe_private_content(path.as_deref(), &change))
            }
            Diff::Content { path, before, after, skipped_lines, private: false, .. } => {
                let change = ContentChange::new(before, after)?;
                Some(self.describe_content(path.as_deref(), &change, *skipped_lines))
            }
            Diff::Opaque { path, binary, .. } => {
                let why = if *binary { "binary" } else { "too large to compare by line" };
                let observed = format!("content differs ({why})");
                Some(self.brief_finding(path.as_deref(), &observed, AS_WANTED))
            }
            Diff::Attributes { path, before, after } => {
                self.describe_attributes(path.as_deref(), before, after)
            }
            Diff::Prepared { text } if self.outcome.task.manages_packages() => {
                self.describe_packages(text)
            }
            Diff::Prepared { text } => Some(self.describe_prepared(text)),
        }
    }

    fn describe_content(
        &self,
        path: Option<&str>,
        change: &ContentChange,
        skipped_lines: usize,
    ) -> Finding {
        let mut finding = self.brief_finding(path, &change.summary(), AS_WANTED);
        if self.disclosure.content {
            let hunks = change.hunks(&self.subject(path), skipped_lines, self.disclosure.mask);
            finding.full = Some(hunks);
        }
        finding
    }

    fn describe_private_content(&self, path: Option<&str>, change: &ContentChange) -> Finding {
        let summary = change.summary();
        let mut finding = self.brief_finding(path, &summary, AS_WANTED);
        if self.disclosure.content {
            let observed =
                format!("{summary}\nThe lines may be secret. `diff: true` on the task shows them.");
            finding.full = Some(DiffTexts::under(&self.subject(path), &observed, AS_WANTED));
        }
        finding
    }

    fn describe_attributes(
        &self,
        path: Option<&str>,
        before: &Attributes,
        after: &Attributes,
    ) -> Option<Finding> {
        let subject = self.subject(path);
        let texts = |shown| attributes::texts(&subject, before, after, self.disclosure.mask, shown);
        let mut finding = self.finding(path, texts(ShownValues::Metadata)?);
        if self.disclosure.content {
            finding.full = texts(ShownValues::All);
        }
        Some(finding)
    }

    fn describe_packages(&self, simulation: &str) -> Option<Finding> {
        let texts = packages::changes(simulation, self.disclosure.mask)?;
        Some(self.brief_finding(None, &texts.observed, &texts.wanted))
    }

    /// The module wrote `text` itself, so it may hold anything and counts as content.
    fn describe_prepared(&self, text: &str) -> Finding {
        let subject = self.subject(self.item.path.as_deref());
        let brief = DiffTexts::under(&subject, "differs", AS_WANTED);
        let mut finding = self.finding(self.item.path.as_deref(), brief);
        if self.disclosure.content {
            let observed = self.disclosure.mask.message(text).to_string();
            finding.full = Some(DiffTexts::under(&subject, &observed, AS_WANTED));
        }
        finding
    }

    fn describe_without_diff(&self) -> Finding {
        let path = self.item.path.as_deref();
        if !self.item.differences.is_empty() {
            let side = |value: fn(&Difference) -> &String| {
                let differences = self.item.differences.iter();
                differences
                    .map(|it| self.safe_line(&format!("{}: {}", it.name, value(it))))
                    .join("\n")
            };
            return self.brief_finding(path, &side(|it| &it.observed), &side(|it| &it.wanted));
        }
        if let Some((observed, wanted)) = self.presence() {
            return self.brief_finding(path, observed, wanted);
        }
        let observed = if self.item.censored { "differs (hidden by `no_log`)" } else { "differs" };
        let wanted = self.wanted_state();
        self.brief_finding(path, observed, wanted.as_deref().unwrap_or(AS_WANTED))
    }

    /// What is so now and what is wanted, if the task asks for nothing but that its object be there.
    fn presence(&self) -> Option<(&'static str, &'static str)> {
        let task = &self.outcome.task;
        let is_database = task.module().ends_with("_db");
        let says_how_to_connect = |name: &String| name.starts_with("login_") || name == "port";
        // One is the name, and `state` is the other.
        let others = task.arguments.iter().filter(|it| *it != "state" && !says_how_to_connect(it));
        let has_only_a_name = others.count() == 1 && self.item.wanted.contains_key("name");
        match self.item.wanted.get("state").map(String::as_str) {
            Some("absent") => Some(("state: present", "state: absent")),
            Some("present") if has_only_a_name => Some(("state: absent", "state: present")),
            None if has_only_a_name && is_database => Some(("state: absent", "state: present")),
            Some("present") | None if is_database => {
                Some(("absent, or with other settings", "present, as the playbook wants"))
            }
            _ => None,
        }
    }

    fn brief_finding(&self, path: Option<&str>, observed: &str, wanted: &str) -> Finding {
        self.finding(path, DiffTexts::under(&self.subject(path), observed, wanted))
    }

    fn finding(&self, path: Option<&str>, brief: DiffTexts) -> Finding {
        let Disclosure { mask, rules, .. } = self.disclosure;
        let path = path.map(|path| Subject::new(path, mask, rules));
        Finding {
            title: self.outcome.title_of(self.item, self.disclosure.mask),
            names: if path.is_none() { self.names() } else { Vec::new() },
            ..Finding::new(FindingKind::Change, &self.outcome.label, path, brief)
        }
    }

    fn names(&self) -> Vec<Subject> {
        let Some((noun, names)) =
            managed_noun(&self.outcome.task).zip(self.item.wanted.get("name"))
        else {
            return Vec::new();
        };
        let names = names.split(',').map(|name| format!("{noun}:{}", name.trim()));
        names.map(|name| Subject::new(&name, self.disclosure.mask, &[])).collect()
    }

    /// Names what would change: by its path, or as in `service nginx`, or by the task's place.
    fn subject(&self, path: Option<&str>) -> String {
        if let Some(path) = path {
            return self.safe_line(path);
        }
        if let Some(name) = self.item.wanted.get("name") {
            let task = &self.outcome.task;
            let noun = managed_noun(task).unwrap_or(task.module());
            return self.safe_line(&format!("{noun} {name}"));
        }
        self.outcome.task.place()
    }

    /// Lists what the task's arguments ask for, as in `state: started`.
    fn wanted_state(&self) -> Option<String> {
        let noun = managed_noun(&self.outcome.task)?;
        if self.item.wanted.is_empty() {
            return None;
        }
        let mut arguments = self.item.wanted.clone();
        arguments.remove("name");
        // Only for services does `state` have no default.
        if noun != "service" {
            arguments.entry("state".to_owned()).or_insert("present".to_owned());
        }
        if arguments.is_empty() {
            return None;
        }
        let mut lines =
            arguments.iter().map(|(name, value)| self.safe_line(&format!("{name}: {value}")));
        Some(lines.join("\n"))
    }

    fn safe_line(&self, line: &str) -> String {
        self.disclosure.mask.text(line).printable()
    }
}

/// Says what a task manages. These are the modules whose arguments `ItemResult::wanted` explains.
fn managed_noun(task: &Task) -> Option<&'static str> {
    if task.manages_packages() {
        return Some("package");
    }
    match task.module() {
        "service" | "systemd" | "systemd_service" | "sysvinit" | "win_service" => Some("service"),
        "user" | "win_user" => Some("user"),
        "group" | "win_group" => Some("group"),
        _ => None,
    }
}
