//! Lays a report out for a pull request.
//!
//! All text from the plan goes into code spans and blocks, where it cannot be markup or a mention.

use super::outline::{Outline, Section, SectionEntry};
use crate::model::support::text::{indent, printable};

pub fn render(outline: &Outline) -> String {
    let mut paragraphs = vec!["## Ansible drift".to_owned(), outline.headline.clone()];
    if let Some(section) = &outline.other_changes {
        paragraphs.extend(section_paragraphs(section));
    }
    for resource in &outline.resources {
        let address = code_span(&resource.address);
        let status = code_span(&resource.status);
        paragraphs.push(format!("### {address}: {status}"));
        paragraphs.extend(resource.sections.iter().flat_map(section_paragraphs));
    }
    paragraphs.join("\n\n") + "\n"
}

fn section_paragraphs(section: &Section) -> Vec<String> {
    let mut paragraphs = vec![format!("**{}**", section.heading)];
    paragraphs.extend(section.notes.iter().map(|note| note.to_string()));
    if !section.entries.is_empty() {
        let items: Vec<_> = section.entries.iter().map(list_item).collect();
        paragraphs.push(items.join("\n"));
    }
    paragraphs
}

fn list_item(entry: &SectionEntry) -> String {
    let title = code_span(&entry.title);
    let body = entry.body.lines().map(printable).collect::<Vec<_>>().join("\n");
    if body.is_empty() {
        return format!("- {title}");
    }
    let fence = fence(&body, 3);
    let block = format!("{fence}diff\n{body}\n{fence}");
    format!("- {title}\n{}", indent(&block, "  "))
}

fn code_span(text: &str) -> String {
    let fence = fence(text, 1);
    // A space keeps a backtick at either end of the text from joining the fence.
    let padding = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", printable(text))
}

/// The fence is longer than any run of backticks in `text`, so that the text cannot close it.
fn fence(text: &str, shortest: usize) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(shortest.max(longest_run + 1))
}
