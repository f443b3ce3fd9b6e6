//! Splits the text of a preview by host and task, so that a report shows it as it shows drift.
//!
//! The text has hosts at the margin, their tasks two spaces in, and the lines of each task four.

use super::outline::SectionEntry;

/// A text with no task, as when nothing would change, becomes one entry for each line.
pub fn entries(preview: &str) -> Vec<SectionEntry> {
    let mut entries = Vec::<SectionEntry>::new();
    let mut hosts = "";
    for line in preview.lines().filter(|line| !line.is_empty()) {
        if let (Some(difference), Some(task)) = (line.strip_prefix("    "), entries.last_mut()) {
            task.body += difference;
            task.body.push('\n');
        } else if let Some(task) = line.strip_prefix("  ") {
            entries.push(SectionEntry {
                title: format!("{hosts}: {task}"),
                ..SectionEntry::default()
            });
        } else if let Some(names) = line.strip_suffix(':') {
            // The opening sentence ends in the same way, and the first hosts take its place.
            hosts = names;
        } else {
            entries.push(SectionEntry { title: line.to_owned(), ..SectionEntry::default() });
        }
    }
    entries
}
