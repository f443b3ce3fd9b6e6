//! Lays a report out for a pull request.
//!
//! All text from the plan goes into code spans and blocks, where it cannot be markup or a mention.

use super::outline::{self, SectionEntry};
use super::summary::Summary;
use crate::model::support::text::{indent, printable};

pub fn render(summary: &Summary) -> String {
    let mut paragraphs = vec!["## Ansible drift".to_owned(), outline::headline(summary)];
    for resource in &summary.resources {
        let address = code_span(&resource.address);
        let status = code_span(&outline::status(resource));
        paragraphs.push(format!("### {address}: {status}"));
        for section in outline::sections(resource) {
            let items: Vec<_> = section.entries.iter().map(list_item).collect();
            paragraphs.push(format!("**{}**", section.heading));
            paragraphs.push(items.join("\n"));
        }
    }
    paragraphs.join("\n\n") + "\n"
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
