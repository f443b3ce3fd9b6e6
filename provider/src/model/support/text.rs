//! Small helpers for text that people read.

use std::fmt::Display;

/// `1 line`, `2 lines`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b and c`. A long list ends with a count of the rest.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const MOST: usize = 10;
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > MOST {
        let rest = items.split_off(MOST - 1).len();
        items.push(format!("{rest} more"));
    }
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// `45s`, `1m 30s`.
pub fn duration(duration: std::time::Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{}s", (duration.as_secs_f64() * 10.0).round() / 10.0),
        seconds => format!("{:#}", jiff::SignedDuration::from_secs(seconds as i64)),
    }
}

/// At most `most` lines, and then a count of the rest.
pub fn first_lines<T: AsRef<str>>(lines: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut lines = lines.into_iter();
    let mut kept: Vec<String> =
        lines.by_ref().take(most).map(|line| line.as_ref().into()).collect();
    match lines.count() {
        0 => {}
        rest => kept.push(format!("... and {}", count(rest, "more line"))),
    }
    kept.join("\n")
}

pub fn indent(text: &str, prefix: &str) -> String {
    text.lines().map(|line| format!("{prefix}{line}")).collect::<Vec<_>>().join("\n")
}

/// The lines of both texts, marked `-` if only observed and `+` if only wanted.
pub fn difference(observed: &str, wanted: &str) -> String {
    if wanted.is_empty() || observed == wanted {
        return observed.to_owned();
    }
    let (old, new): (Vec<_>, Vec<_>) = (observed.lines().collect(), wanted.lines().collect());
    let diff = similar::TextDiff::from_slices(&old, &new);
    let lines =
        diff.iter_all_changes().map(|change| format!("{} {}", change.tag(), change.value()));
    lines.collect::<Vec<_>>().join("\n")
}

/// One line from a host, made safe for a terminal and cut to a readable length.
pub fn printable(line: &str) -> String {
    const LONGEST: usize = 400;
    let mut characters = line.chars();
    let mut shown = String::new();
    for character in characters.by_ref().take(LONGEST) {
        if character.is_control() && character != '\t' {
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
    fn a_host_cannot_send_escape_sequences_to_the_terminal() {
        assert_eq!(printable("\x1b[2Ja\tb\r"), "\\u{1b}[2Ja\tb\\r");
    }
}
