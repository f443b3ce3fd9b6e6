//! Small helpers for text that people read.

use std::fmt::Display;
use std::time::Duration;

use glob::Pattern;
use itertools::Itertools;
use similar::TextDiff;

const MOST_LISTED_ITEMS: usize = 10;
const MOST_CHARACTERS_PER_LINE: usize = 400;

/// Writes a number with its noun, as in `1 line` and `2 lines`.
pub fn count(number: usize, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// Writes `a`, `a and b` or `a, b and c`. A long list ends with a count of the rest.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter().map(|item| item.to_string()).collect_vec();
    if items.len() > MOST_LISTED_ITEMS {
        let rest = items.split_off(MOST_LISTED_ITEMS - 1);
        items.push(format!("{} more", rest.len()));
    }
    match items.as_slice() {
        [] => String::new(),
        [only] => only.clone(),
        [others @ .., last] => format!("{} and {last}", others.join(", ")),
    }
}

/// Writes a duration as `2.5s`, `45s` or `1m 30s`.
pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{}s", (duration.as_secs_f64() * 10.0).round() / 10.0),
        seconds => format!("{:#}", jiff::SignedDuration::from_secs(seconds as i64)),
    }
}

/// Joins the first `most` lines, and ends with a count of the rest.
pub fn first_lines<T: AsRef<str>>(lines: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut lines = lines.into_iter();
    let mut kept = lines.by_ref().take(most).map(|line| line.as_ref().to_owned()).collect_vec();
    let rest = lines.count();
    if rest > 0 {
        kept.push(format!("... and {}", count(rest, "more line")));
    }
    kept.join("\n")
}

pub fn indent(text: &str, prefix: &str) -> String {
    text.lines().map(|line| format!("{prefix}{line}")).join("\n")
}

/// Merges the lines of both texts. A line is marked `-` if it is only observed, and `+` if it is
/// only wanted.
pub fn difference(observed: &str, wanted: &str) -> String {
    if wanted.is_empty() || observed == wanted {
        return observed.to_owned();
    }
    let observed_lines = observed.lines().collect_vec();
    let wanted_lines = wanted.lines().collect_vec();
    let diff = TextDiff::from_slices(&observed_lines, &wanted_lines);
    diff.iter_all_changes().map(|change| format!("{} {}", change.tag(), change.value())).join("\n")
}

/// Makes one line from a host safe for a terminal, and cuts it to a readable length.
pub fn printable(line: &str) -> String {
    let mut characters = line.chars();
    let mut shown = String::new();
    for character in characters.by_ref().take(MOST_CHARACTERS_PER_LINE) {
        // U+FFFE and U+FFFF are not characters, and XML refuses them.
        if (character.is_control() && character != '\t')
            || matches!(character, '\u{fffe}' | '\u{ffff}')
        {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    match characters.count() {
        0 => shown,
        rest => format!("{shown} ... and {}", count(rest, "more character")),
    }
}

pub fn contains_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Removes each of `prefixes` that `text` starts with, in the order given.
pub fn strip_prefixes<'a>(text: &'a str, prefixes: &[&str]) -> &'a str {
    prefixes.iter().fold(text, |rest, prefix| rest.strip_prefix(prefix).unwrap_or(rest))
}

/// Compiles a glob of `ignore_drift` or `probes`. Only `*` and `?` are special, and both match `/`.
pub fn wildcards(glob: &str) -> Pattern {
    let single_stars: String = glob.chars().dedup_by(|a, b| [*a, *b] == ['*'; 2]).collect();
    Pattern::new(&single_stars.replace('[', "[[]")).expect("only `**` and `[` can be invalid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_ends_with_a_count() {
        assert_eq!(list(["a", "b", "c"]), "a, b and c");
        assert_eq!(list(1..=12), "1, 2, 3, 4, 5, 6, 7, 8, 9 and 3 more");
        assert_eq!(first_lines(["a", "b", "c"], 2), "a\nb\n... and 1 more line");
        assert!(printable(&"é".repeat(402)).ends_with("é ... and 2 more characters"));
    }

    #[test]
    fn a_glob_has_no_classes_and_no_folders() {
        assert!(wildcards("/etc/**[a]?conf").matches("/etc/.app/[a]/conf"));
        assert!(!wildcards("[ab]").matches("a"));
    }

    #[test]
    fn a_host_cannot_send_escape_sequences_to_the_terminal() {
        assert_eq!(printable("\x1b[2Ja\tb\r"), "\\u{1b}[2Ja\tb\\r");
    }
}
