//! The words of a report, which are the same in text and in Markdown.

use std::collections::BTreeMap;

use super::summary::{ResourceSummary, Summary};
use crate::model::support::json::text;
use crate::model::support::text::{count, list};

pub struct Section {
    pub heading: &'static str,
    pub entries: Vec<SectionEntry>,
}

/// Both texts come from the plan as they are, so a renderer must make them safe to show.
pub struct SectionEntry {
    pub title: String,
    /// These lines go under the title. There may be none.
    pub body: String,
}

pub fn headline(summary: &Summary) -> String {
    if summary.resources.is_empty() {
        return "The plan has no applied `ansible_run` resource.".to_owned();
    }
    let all = count(summary.resources.len(), "`ansible_run` resource");
    let not_clean = summary.resources.iter().filter(|resource| !resource.is_clean()).count();
    if not_clean == 0 {
        format!("No drift was found in {all}.")
    } else {
        format!("Not in sync: {not_clean} of {all}.")
    }
}

pub fn status(resource: &ResourceSummary) -> String {
    if resource.checked {
        resource.status.clone()
    } else if resource.left_out {
        format!("{} (not checked, since the plan leaves it out, as with -target)", resource.status)
    } else {
        format!("{} (never checked, since on_drift is \"ignore\")", resource.status)
    }
}

/// Returns the sections that have something to say, with the gravest first.
pub fn sections(resource: &ResourceSummary) -> Vec<Section> {
    let edited_files = resource.edited_files.iter().cloned().map(title_only).collect();
    let mut sections = vec![
        Section { heading: "Would be destroyed or recreated", entries: rebuilt_hosts(resource) },
        Section { heading: "Last apply did not finish", entries: by_host(&resource.failed_hosts) },
        Section { heading: "Drift", entries: drift(resource) },
        Section { heading: "Edited since the last apply", entries: edited_files },
        Section { heading: "Could not be checked", entries: by_host(&resource.unknown_hosts) },
        Section { heading: "Held", entries: holds(resource) },
        Section { heading: "Blind spots", entries: blind_spots(resource) },
    ];
    sections.retain(|section| !section.entries.is_empty());
    sections
}

fn rebuilt_hosts(resource: &ResourceSummary) -> Vec<SectionEntry> {
    if resource.rebuilt_hosts.is_empty() {
        return Vec::new();
    }
    vec![title_only(list(&resource.rebuilt_hosts))]
}

fn by_host(texts: &BTreeMap<String, String>) -> Vec<SectionEntry> {
    texts
        .iter()
        .map(|(host, text)| SectionEntry { title: host.clone(), body: text.clone() })
        .collect()
}

fn drift(resource: &ResourceSummary) -> Vec<SectionEntry> {
    let mut entries = Vec::new();
    for (host, tasks) in &resource.drift {
        if tasks.is_empty() {
            entries.push(title_only(host.clone()));
        }
        for (task, lines) in tasks {
            entries.push(SectionEntry { title: format!("{host}: {task}"), body: lines.clone() });
        }
    }
    entries
}

fn holds(resource: &ResourceSummary) -> Vec<SectionEntry> {
    let mut entries = Vec::new();
    for (host, hold) in &resource.holds {
        let reason = text(&hold["reason"]);
        entries.push(title_only(match hold["until"].as_str() {
            Some(until) => format!("{host} until {until}: {reason}"),
            None => format!("{host}: {reason}"),
        }));
    }
    entries
}

fn blind_spots(resource: &ResourceSummary) -> Vec<SectionEntry> {
    resource
        .blind_spots
        .iter()
        .map(|spot| title_only(format!("{}: {}", text(&spot["task"]), text(&spot["reason"]))))
        .collect()
}

fn title_only(title: String) -> SectionEntry {
    SectionEntry { title, body: String::new() }
}
