//! The changed lines of a file. Terraform shows every line of a text, so hunks are cut here.

use similar::{Algorithm, DiffOp, DiffTag};

use super::{DiffTexts, MOST_LINES};
use crate::model::support::mask::{HIDDEN, Mask};
use crate::model::support::text::{count, first_lines, printable};

const CONTEXT_LINES: usize = 2;

/// Beyond this many differing lines, finding the shortest diff takes too long to be worth it.
const MOST_LINES_TO_ALIGN: usize = 4000;

pub struct Change<'a> {
    /// Lines keep their endings, so that a change in those alone shows.
    before: Vec<&'a str>,
    after: Vec<&'a str>,
    operations: Vec<DiffOp>,
}

impl<'a> Change<'a> {
    pub fn new(before: &'a str, after: &'a str) -> Option<Change<'a>> {
        let before: Vec<_> = before.split_inclusive('\n').collect();
        let after: Vec<_> = after.split_inclusive('\n').collect();
        (before != after).then(|| Change { operations: align(&before, &after), before, after })
    }

    pub fn summary(&self) -> String {
        let removed = self.changed().map(|operation| operation.old_range().len()).sum();
        let added = self.changed().map(|operation| operation.new_range().len()).sum();
        if self.before.is_empty() {
            return format!("missing or empty: {} to add", count(added, "line"));
        }
        format!("content differs: {} to remove, {added} to add", count(removed, "line"))
    }

    pub fn hunks(&self, subject: &str, skipped_lines: usize, mask: &Mask) -> DiffTexts {
        let (before, after) = self.masked(mask);
        let (mut observed, mut wanted) = (Vec::new(), Vec::new());
        let groups = similar::group_diff_ops(self.operations.clone(), CONTEXT_LINES);
        for group in groups {
            let first = group.first().map_or(0, |operation| operation.old_range().start);
            let header = format!("@@ {subject}:{} @@", skipped_lines + first + 1);
            observed.push(header.clone());
            wanted.push(header);
            for operation in group {
                let old = &before[operation.old_range()];
                if operation.tag() == DiffTag::Equal {
                    observed.extend_from_slice(old);
                    wanted.extend_from_slice(old);
                    continue;
                }
                let new = &after[operation.new_range()];
                // Masking or cutting can make lines look alike that are not.
                let marked = |lines: &[String], others: &[String], mark: &str| -> Vec<String> {
                    let others = &others[..others.len().min(MOST_LINES)];
                    let mark = |line| {
                        if others.contains(line) { format!("{line} {mark}") } else { line.clone() }
                    };
                    lines.iter().map(mark).collect()
                };
                observed.extend(marked(old, new, "[on the host]"));
                wanted.extend(marked(new, old, "[wanted]"));
            }
        }
        // Terraform trims a text before it draws it, which would hide a last line that is blank.
        let finish = |mut lines: Vec<String>| {
            if let Some(last) =
                lines.last_mut().filter(|line| line.trim_end().len() < line.len().max(1))
            {
                last.push_str("[end of line]");
            }
            first_lines(lines, MOST_LINES)
        };
        DiffTexts { observed: finish(observed), wanted: finish(wanted) }
    }

    fn changed(&self) -> impl Iterator<Item = &DiffOp> {
        self.operations.iter().filter(|operation| operation.tag() != DiffTag::Equal)
    }

    /// Where a known secret is to be written, a line that goes away may hold its old value, which
    /// is not known. Such lines show only the text that leads up to the new secret.
    fn masked(&self, mask: &Mask) -> (Vec<String>, Vec<String>) {
        let bare = |line: &&'a str| line.strip_suffix('\n').unwrap_or(line);
        let mut before = mask.lines(self.before.iter().map(bare));
        let after = mask.lines(self.after.iter().map(bare));

        let added = self.changed().flat_map(|operation| operation.new_range());
        let leads: Vec<&str> = added
            .filter_map(|index| {
                let start = mask.find(self.after[index])?;
                Some(
                    self.after[index]
                        .get(..start)
                        .filter(|lead| after[index].starts_with(lead))
                        .unwrap_or(""),
                )
            })
            .collect();
        if !leads.is_empty() {
            for index in self.changed().flat_map(|operation| operation.old_range()) {
                let fitting = leads.iter().filter(|lead| before[index].starts_with(**lead));
                before[index] =
                    format!("{}{HIDDEN}", fitting.max_by_key(|lead| lead.len()).unwrap_or(&""));
            }
        }

        let readable = |masked: Vec<String>, raw: &[&str]| -> Vec<String> {
            let ending =
                |raw: &str| if raw.ends_with('\n') { "" } else { " [no newline at end of file]" };
            masked.iter().zip(raw).map(|(line, raw)| printable(line) + ending(raw)).collect()
        };
        (readable(before, &self.before), readable(after, &self.after))
    }
}

fn align(before: &[&str], after: &[&str]) -> Vec<DiffOp> {
    let head = before.iter().zip(after).take_while(|(old, new)| old == new).count();
    let rests = before[head..].iter().rev().zip(after[head..].iter().rev());
    let tail = rests.take_while(|(old, new)| old == new).count();
    let (old_len, new_len) = (before.len() - head - tail, after.len() - head - tail);
    let known: std::collections::HashSet<_> = before.iter().collect();
    let novel = after.iter().filter(|line| !known.contains(line)).count();
    if novel + old_len.abs_diff(new_len) <= MOST_LINES_TO_ALIGN {
        return similar::capture_diff_slices(Algorithm::Myers, before, after);
    }
    let operations = [
        DiffOp::Equal { old_index: 0, new_index: 0, len: head },
        DiffOp::Replace { old_index: head, old_len, new_index: head, new_len },
        DiffOp::Equal { old_index: head + old_len, new_index: head + new_len, len: tail },
    ];
    operations
        .into_iter()
        .filter(|each| each.old_range().len() + each.new_range().len() > 0)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(before: &str, after: &str, observed: &str, wanted: &str) {
        let mask = Mask::new(["new-secret".to_owned()]);
        let texts = Change::new(before, after).unwrap().hunks("f", 0, &mask);
        assert_eq!((texts.observed.as_str(), texts.wanted.as_str()), (observed, wanted));
    }

    #[test]
    fn only_the_lines_around_a_change_are_kept() {
        let file = |middle| format!("1\n2\n3\n4\n{middle}\n6\n7\n8\n");
        check(&file("x"), &file("y"), "@@ f:3 @@\n3\n4\nx\n6\n7", "@@ f:3 @@\n3\n4\ny\n6\n7");
    }

    #[test]
    fn invisible_changes_are_marked() {
        check("a", "a\n", "@@ f:1 @@\na [no newline at end of file]", "@@ f:1 @@\na");
        check("a\r\n", "a\n", "@@ f:1 @@\na\\r", "@@ f:1 @@\na");
        check("a\n\n", "a\n", "@@ f:1 @@\na\n[end of line]", "@@ f:1 @@\na");
        check("a \n", "a\n", "@@ f:1 @@\na [end of line]", "@@ f:1 @@\na");
    }

    #[test]
    fn the_old_value_of_a_rotated_secret_is_hidden_too() {
        let (observed, wanted) =
            ("@@ f:1 @@\ndb=(hidden) [on the host]", "@@ f:1 @@\ndb=(hidden) [wanted]");
        check("db=old-secret\n", "db=new-secret\n", observed, wanted);
        check(
            "was old-secret\n",
            "db=new-secret\n",
            "@@ f:1 @@\n(hidden)",
            "@@ f:1 @@\ndb=(hidden)",
        );
    }

    #[test]
    fn a_rewritten_file_is_cut_with_a_count() {
        let numbers =
            |from: usize| (from..from + 20_000).map(|n| format!("{n}\n")).collect::<String>();
        let (before, after) = (numbers(0), numbers(50_000));
        let change = Change::new(&before, &after).unwrap();

        assert_eq!(change.summary(), "content differs: 20000 lines to remove, 20000 to add");
        assert!(
            change.hunks("f", 0, &Mask::new([])).observed.ends_with("38\n... and 19961 more lines")
        );
    }
}
