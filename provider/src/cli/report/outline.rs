//! The words of a report, which are the same in text and in Markdown.

use std::collections::BTreeMap;

use super::preview;
use super::summary::{Differences, NoPreview, OtherChange, ResourceSummary, Summary};
use crate::model::support::json::text;
use crate::model::support::text::{count, list};

pub struct Outline {
    /// This holds no text from the plan.
    pub headline: String,
    pub other_changes: Option<Section>,
    pub resources: Vec<ResourceOutline>,
}

pub struct ResourceOutline {
    pub address: String,
    pub status: String,
    pub sections: Vec<Section>,
}

pub struct Section {
    pub heading: &'static str,
    /// These sentences go before the entries.
    pub notes: Vec<&'static str>,
    pub entries: Vec<SectionEntry>,
}

/// Both texts come from the plan as they are, so a renderer must make them safe to show.
pub struct SectionEntry {
    pub title: String,
    /// These lines go under the title. There may be none.
    pub body: String,
}

impl Outline {
    pub fn of(summary: &Summary, repairs_only: bool) -> Outline {
        let mut headline = headline(summary);
        let mut other_changes = None;
        if repairs_only && !summary.other_changes.is_empty() {
            headline += " The plan does more than repair drift.";
            let entries = summary.other_changes.iter().map(other_change).collect();
            other_changes = Some(Section::new("Beyond repairs", entries));
        }
        let applied = summary.resources.iter().map(|resource| ResourceOutline {
            address: resource.address.clone(),
            status: status(resource),
            sections: sections(resource),
        });
        let new = summary.new_resources.iter().map(|address| ResourceOutline {
            address: address.clone(),
            status: "new (not checked before its first apply)".to_owned(),
            sections: Vec::new(),
        });
        Outline { headline, other_changes, resources: applied.chain(new).collect() }
    }
}

impl Section {
    fn new(heading: &'static str, entries: Vec<SectionEntry>) -> Section {
        Section { heading, notes: Vec::new(), entries }
    }
}

fn headline(summary: &Summary) -> String {
    let resources = &summary.resources;
    if resources.is_empty() {
        return "The plan has no applied `ansible_run` resource.".to_owned();
    }
    let all = count(resources.len(), "`ansible_run` resource");
    let not_clean = resources.iter().filter(|resource| !resource.is_clean()).count();
    let changed = resources.iter().filter(|it| !it.changed_arguments.is_empty()).count();

    let mut sentences = Vec::new();
    if not_clean > 0 {
        sentences.push(format!("Not in sync: {not_clean} of {all}."));
    }
    if changed > 0 {
        sentences.push(format!("Arguments change in {changed} of {all}."));
    }
    if !summary.new_resources.is_empty() {
        let new = count(summary.new_resources.len(), "new `ansible_run` resource");
        sentences.push(format!("The plan adds {new}."));
    }
    if sentences.is_empty() { format!("No drift was found in {all}.") } else { sentences.join(" ") }
}

fn other_change(change: &OtherChange) -> SectionEntry {
    let title = format!("{}: {}", change.address, list(&change.actions));
    SectionEntry { title, body: change.reasons.join("\n") }
}

fn status(resource: &ResourceSummary) -> String {
    let status = &resource.status;
    if resource.left_out {
        format!("{status} (not checked, since the plan leaves it out, as with -target)")
    } else if !resource.checked {
        format!("{status} (never checked, since on_drift is \"ignore\")")
    } else if !resource.changed_arguments.is_empty() {
        format!("{status} (checked with the old arguments)")
    } else {
        status.clone()
    }
}

/// Returns the sections that have something to say, with the gravest first.
fn sections(resource: &ResourceSummary) -> Vec<Section> {
    let mut sections = vec![
        Section::new("Would be destroyed or recreated", rebuilt_hosts(resource)),
        Section::new("Last apply did not finish", by_host(&resource.failed_hosts)),
        Section::new("Drift", by_host_and_task(&resource.drift)),
        Section::new("Edited since the last apply", titles(&resource.edited_files)),
        edit_effects(resource),
        Section::new("Handlers that would run", handlers(resource)),
        Section::new("Changed arguments", changed_arguments(resource)),
        argument_effects(resource),
        Section::new("Could not be checked", by_host(&resource.unknown_hosts)),
        Section::new("Not checked, since no play targets them", titles(&resource.untargeted_hosts)),
        Section::new("Held", holds(resource)),
        Section::new("Blind spots", blind_spots(resource)),
    ];
    sections.retain(|section| !section.entries.is_empty() || !section.notes.is_empty());
    sections
}

fn edit_effects(resource: &ResourceSummary) -> Section {
    let entries = by_host_and_task(&resource.edit_effects);
    let mut section = Section::new("With the edited files", entries);
    if resource.edited_files.is_empty() {
        return section;
    }
    if !resource.checked {
        section.notes.push("Their effect was not checked.");
        return section;
    }
    if !section.entries.is_empty() {
        section.notes.push("A run would make these changes. Some may undo a change on the host.");
    } else if !resource.unknown_hosts.is_empty() {
        section.notes.push("Their effect is not known where the check did not get through.");
    } else if resource.drift.is_empty() {
        section.notes.push("A check finds nothing to change.");
    }
    section.notes.push("New tasks that check mode skips are not shown, here or as blind spots.");
    section
}

fn changed_arguments(resource: &ResourceSummary) -> Vec<SectionEntry> {
    let mut entries = Vec::new();
    for name in &resource.changed_arguments {
        let is_unknown = resource.unknown_arguments.contains(name);
        let remark = if is_unknown { " (known after apply)" } else { "" };
        entries.push(title_only(format!("{name}{remark}")));
    }
    entries
}

fn argument_effects(resource: &ResourceSummary) -> Section {
    let entries = resource.preview.as_deref().map(preview::entries).unwrap_or_default();
    let mut section = Section::new("With the new arguments", entries);
    section.notes.extend(resource.why_no_preview.map(|why| match why {
        NoPreview::UnknownArguments => "Not checked, since some are not known until the apply.",
        NoPreview::ChecksOff => "Not checked, since `on_drift` is \"ignore\".",
        NoPreview::NoPlanLog => {
            "Not shown. Give `--plan-log` the output of `terraform plan -json` to see their effect."
        }
        NoPreview::NotInPlanLog => "Not checked: the plan's log has no preview of them.",
    }));
    section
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

fn by_host_and_task(differences: &Differences) -> Vec<SectionEntry> {
    let mut entries = Vec::new();
    for (host, tasks) in differences {
        if tasks.is_empty() {
            entries.push(title_only(host.clone()));
        }
        for (task, lines) in tasks {
            entries.push(SectionEntry { title: format!("{host}: {task}"), body: lines.clone() });
        }
    }
    entries
}

fn handlers(resource: &ResourceSummary) -> Vec<SectionEntry> {
    let mut entries = Vec::new();
    for (host, handlers) in &resource.handlers {
        entries.extend(handlers.iter().map(|handler| title_only(format!("{host}: {handler}"))));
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
        .map(|spot| title_only(format!("{}: {}", spot.task, spot.reason)))
        .collect()
}

fn titles(titles: &[String]) -> Vec<SectionEntry> {
    titles.iter().cloned().map(title_only).collect()
}

fn title_only(title: String) -> SectionEntry {
    SectionEntry { title, body: String::new() }
}
