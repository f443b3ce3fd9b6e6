//! Lays a report out for a terminal. No control character from the plan is passed on.

use super::outline;
use super::summary::Summary;
use crate::model::support::text::printable;

pub fn render(summary: &Summary) -> String {
    let mut lines = vec![outline::headline(summary)];
    for resource in &summary.resources {
        lines.push(String::new());
        lines.push(printable(&format!("{}: {}", resource.address, outline::status(resource))));
        for section in outline::sections(resource) {
            lines.push(format!("  {}:", section.heading));
            for entry in section.entries {
                lines.push(format!("    {}", printable(&entry.title)));
                lines.extend(entry.body.lines().map(|line| format!("      {}", printable(line))));
            }
        }
    }
    lines.join("\n") + "\n"
}
