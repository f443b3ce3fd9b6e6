//! Hides secrets in text: those that are known, and whatever looks like one.

mod patterns;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use itertools::Itertools;
use serde_json::Value as Json;

use self::patterns::{hide_credentials, hide_temporary_paths};
use crate::model::support::text::{first_lines, printable};

/// This stands in the place of a secret.
pub const HIDDEN: &str = "(hidden)";

/// A shorter secret is hidden only as a whole word, or the secret `1` would garble every number.
const DISTINCTIVE_LENGTH: usize = 6;

/// Ansible writes these in the place of a secret. They count as secrets themselves, because the
/// other side of a diff may then hold the secret's old value.
const ANSIBLE_PLACEHOLDERS: [&str; 2] = ["$REDACTED$", "VALUE_SPECIFIED_IN_NO_LOG_PARAMETER"];

const MOST_MESSAGE_LINES: usize = 12;

/// The secrets of one run. All text from Ansible or from a host passes through its mask before it
/// is shown or stored.
#[derive(Clone, Debug)]
pub struct Mask {
    /// Each secret is here in every form that it is looked for in.
    secrets: BTreeSet<String>,
    /// The finder is built at first use, and again after a secret is added.
    finder: OnceLock<AhoCorasick>,
}

impl Mask {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Mask {
        let placeholders = ANSIBLE_PLACEHOLDERS.map(String::from);
        let mut mask = Mask { secrets: placeholders.into(), finder: OnceLock::new() };
        for secret in secrets {
            mask.add(&secret, 1);
        }
        mask
    }

    /// Adds the text of a vault and the values in it. Vaults also hold ports and flags, so their
    /// short values are not taken for secrets.
    pub fn add_decrypted(&mut self, text: &str, values: &[String]) {
        for value in values {
            self.add(value, DISTINCTIVE_LENGTH);
        }
        self.add(text, DISTINCTIVE_LENGTH);
    }

    /// Hides the known secrets. Secrets that overlap are hidden as one.
    pub fn text(&self, text: &str) -> String {
        let mut masked = String::new();
        let mut position = 0;
        for secret in self.occurrences(text) {
            if secret.start >= position {
                masked.push_str(&text[position..secret.start]);
                masked.push_str(HIDDEN);
            }
            position = position.max(secret.end);
        }
        masked + &text[position..]
    }

    /// Hides the known secrets in every key, string and number.
    pub fn json(&self, value: &Json) -> Json {
        match value {
            Json::String(text) => self.text(text).into(),
            Json::Number(number) if self.secrets.contains(number.as_str()) => HIDDEN.into(),
            Json::Array(items) => items.iter().map(|item| self.json(item)).collect(),
            Json::Object(entries) => {
                entries.iter().map(|(key, item)| (self.text(key), self.json(item))).collect()
            }
            other => other.clone(),
        }
    }

    /// Hides the known secrets, and whatever looks like a credential, in one line of a longer text.
    /// The caller keeps `in_private_key` from line to line, and starts it as `false`.
    pub fn line(&self, line: &str, in_private_key: &mut bool) -> String {
        const BEGIN: &str = "-----BEGIN ";
        let last_end = line.rfind("-----END ");
        if line.contains("PRIVATE KEY")
            && let Some((before_key, _)) = line.split_once(BEGIN)
        {
            // A key inside a JSON string begins and ends on one line.
            *in_private_key = last_end.is_none() || last_end < line.rfind(BEGIN);
            return format!("{}(hidden private key)", self.text(before_key));
        }
        if *in_private_key {
            *in_private_key = last_end.is_none();
            return HIDDEN.to_owned();
        }
        hide_credentials(&self.text(line))
    }

    /// Applies [`Mask::line`] to all the lines of a text.
    pub fn lines<'a>(&self, lines: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let mut in_private_key = false;
        lines.into_iter().map(|line| self.line(line, &mut in_private_key)).collect()
    }

    /// Makes a message from Ansible short, safe to show and the same from run to run.
    pub fn message(&self, message: &str) -> String {
        self.excerpt(message, MOST_MESSAGE_LINES)
    }

    /// Does what [`Mask::message`] does, with another limit on the length.
    pub fn excerpt(&self, message: &str, most_lines: usize) -> String {
        let lines = message.lines().map(str::trim_end).filter(|line| !line.is_empty());
        let masked = self.lines(lines);
        let shown = masked.iter().map(|line| printable(&hide_temporary_paths(line)));
        first_lines(shown, most_lines)
    }

    /// Whether `after` holds a known secret that `before` lacks, as when one was rotated.
    pub fn is_new_in(&self, before: &str, after: &str) -> bool {
        self.occurrences(after).into_iter().any(|secret| !before.contains(&after[secret]))
    }

    /// Returns the offset at which the first known secret starts.
    pub fn find(&self, text: &str) -> Option<usize> {
        self.occurrences(text).first().map(|secret| secret.start)
    }

    fn add(&mut self, secret: &str, least_length: usize) {
        let whole = secret.trim();
        // Diffs and logs go line by line, so each line of a secret is a secret too. A line such as
        // `}` or `-----END` gives nothing away.
        let lines = whole
            .lines()
            .map(str::trim)
            .filter(|line| line.len() >= DISTINCTIVE_LENGTH && !line.starts_with("-----"));
        for part in lines.chain([whole]) {
            if part.len() >= least_length {
                self.add_in_each_form(part);
            }
        }
        self.finder = OnceLock::new();
    }

    /// Adds a secret as it is, as it reads inside a JSON string, and in base 64.
    fn add_in_each_form(&mut self, secret: &str) {
        self.secrets.insert(secret.to_owned());
        let quoted = Json::from(secret).to_string();
        self.secrets.insert(quoted[1..quoted.len() - 1].to_owned());
        if secret.len() >= DISTINCTIVE_LENGTH {
            self.secrets.insert(BASE64_STANDARD_NO_PAD.encode(secret));
        }
    }

    /// Finds the known secrets in `text`, from left to right. They may overlap.
    fn occurrences(&self, text: &str) -> Vec<Range<usize>> {
        let finder = self
            .finder
            .get_or_init(|| AhoCorasick::new(&self.secrets).expect("the secrets fit in a finder"));
        finder
            .find_overlapping_iter(text)
            .map(|found| found.range())
            .filter(|range| range.len() >= DISTINCTIVE_LENGTH || is_whole_word(text, range))
            .sorted_unstable_by_key(|range| (range.start, range.end))
            .collect()
    }
}

fn is_whole_word(text: &str, range: &Range<usize>) -> bool {
    !text[..range.start].ends_with(char::is_alphanumeric)
        && !text[range.end..].starts_with(char::is_alphanumeric)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_secrets_are_hidden_in_each_form() {
        let mask =
            Mask::new(["s3cr\"et-one", "et-one-two", "42", "line one\nline two"].map(Into::into));
        let cases = [
            ("x s3cr\"et-one-two y", "x (hidden) y"),
            (r#"{"v": "s3cr\"et-one"}"#, r#"{"v": "(hidden)"}"#),
            ("czNjciJldC1vbmU=", "(hidden)="),
            ("pin 42, port 8042", "pin (hidden), port 8042"),
            ("  line two", "  (hidden)"),
        ];
        for (text, masked) in cases {
            assert_eq!(mask.text(text), masked);
        }
    }

    #[test]
    fn a_private_key_is_hidden_to_its_last_line() {
        let lines =
            ["a", "-----BEGIN EC PRIVATE KEY-----", "Zm9v", "-----END EC PRIVATE KEY-----", "b"];
        assert_eq!(Mask::new([]).lines(lines), ["a", "(hidden private key)", HIDDEN, HIDDEN, "b"]);
    }
}
