//! Lays a report out for a terminal. No control character from the plan is passed on.

use super::outline::{Outline, Section};
use crate::model::support::{indent, printable};

const HOSTS_PER_LINE: usize = 6;

pub fn render(outline: &Outline) -> String {
    let mut lines = vec![outline.headline.clone()];
    for section in &outline.refusals {
        lines.push(String::new());
        lines.push(section_text(section));
    }
    for resource in &outline.resources {
        lines.push(String::new());
        lines.push(printable(&format!("{}: {}", resource.address, resource.status)));
        lines.extend(resource.sections.iter().map(|section| indent(&section_text(section), "  ")));
    }
    lines.join("\n") + "\n"
}

pub fn section_text(section: &Section) -> String {
    let mut lines = vec![format!("{}:", section.heading)];
    lines.extend(section.notes.iter().map(|note| format!("  {note}")));
    for entry in &section.entries {
        lines.push(format!("  {}", printable(&entry.title)));
        let hosts = entry.hosts.chunks(HOSTS_PER_LINE).map(|hosts| printable(&hosts.join(" ")));
        lines.extend(hosts.map(|line| format!("    on {line}")));
        lines.extend(entry.body.lines().map(|line| format!("    {}", printable(line))));
    }
    lines.join("\n")
}
