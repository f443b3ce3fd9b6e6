//! Changes of named values, such as the mode and the owner of a file.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::wording::{AS_WANTED, DiffTexts};
use crate::model::support::{Mask, printable};

/// The values on one side of a diff, by name.
type AttributeValues = BTreeMap<String, String>;

/// Which attributes are shown with their values. The others are only named.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ShownValues {
    Metadata,
    All,
}

/// The attributes of a file that never hold its content.
const METADATA: [&str; 6] = ["state", "mode", "owner", "group", "src", "attributes"];

/// The attributes that differ between two identical checks, or that repeat the heading.
const IGNORED: [&str; 4] = ["atime", "mtime", "path", "path_content"];

/// Returns the name of each attribute that would change, with its value before and its value after.
pub fn changed_attributes<'a>(
    before: &'a AttributeValues,
    after: &'a AttributeValues,
) -> impl Iterator<Item = (&'a str, Option<&'a String>, Option<&'a String>)> {
    let added = after.keys().filter(|name| !before.contains_key(*name));
    before
        .keys()
        .chain(added)
        .map(String::as_str)
        .filter(|name| !IGNORED.contains(name))
        .map(|name| (name, before.get(name), after.get(name)))
        .filter(|(_, old, new)| old != new)
}

/// Writes a line on each side for each attribute that would change. Returns `None` if none would.
pub fn texts(
    before: &AttributeValues,
    after: &AttributeValues,
    mask: &Mask,
    shown: ShownValues,
) -> Option<DiffTexts> {
    let mut observed = Vec::new();
    let mut wanted = Vec::new();
    let mut changed = changed_attributes(before, after).collect_vec();
    if changed.len() > 1 {
        // `state: touch` always differs, and is no news beside another change.
        changed
            .retain(|(name, _, new)| !(*name == "state" && new.is_some_and(|new| new == "touch")));
    }
    for (name, old, new) in changed {
        let title = if name == "src" { "link to" } else { name };
        let old_line = masked_line(title, old, mask);
        let new_line = masked_line(title, new, mask);
        let may_be_shown = shown == ShownValues::All || METADATA.contains(&name);
        // If the new value is a known secret, the old one is likely a secret that is not known.
        let is_secret = new.is_some_and(|new| !mask.occurrences(new).is_empty());
        let look_alike = old_line == new_line;
        if may_be_shown && !is_secret && !look_alike {
            observed.push(old_line);
            wanted.push(new_line);
        } else {
            let title = mask.text(title).printable();
            observed.push(format!("{title} differs"));
            wanted.push(format!("{title} {AS_WANTED}"));
        }
    }
    if observed.is_empty() {
        return None;
    }
    Some(DiffTexts::cut(&observed.join("\n"), &wanted.join("\n")))
}

fn masked_line(title: &str, value: Option<&String>, mask: &Mask) -> String {
    let text = format!("{title}: {}", value.map_or("(none)", String::as_str));
    printable(&mask.lines(text.lines()).iter().join(" "))
}
