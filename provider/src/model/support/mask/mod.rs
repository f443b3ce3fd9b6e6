//! Hides secrets in text: those that are known, and whatever looks like one.
//!
//! Text is masked after every decision has been made on it, which [`Masked`] enforces. It is masked
//! before anything trims, cuts or rewrites it, since a part of a secret is not recognised.

mod hosts;
mod items;
mod masked;
mod patterns;
mod search;
mod secrets;
mod view;

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value as Json;

pub use self::masked::Masked;
use self::patterns::hide_credentials;
pub use self::patterns::hide_temporary_paths;
use self::search::Words;
use self::secrets::Secrets;
use self::view::View;
use crate::model::support::text::{first_lines, printable};

/// The text that is shown in place of a secret.
pub const HIDDEN: &str = "(hidden)";

/// The text that is shown in place of a loop's item.
const ITEM: &str = "(item)";

/// A shorter secret is hidden only as a whole word, or the secret `1` would garble every number.
const DISTINCTIVE_LENGTH: usize = 6;

/// The texts that Ansible writes in place of a secret. They count as secrets themselves, because
/// the other side of a diff may then hold the secret's old value.
const ANSIBLE_PLACEHOLDERS: [&str; 2] = ["$REDACTED$", "VALUE_SPECIFIED_IN_NO_LOG_PARAMETER"];

const MOST_MESSAGE_LINES: usize = 12;

/// The secrets of one run. All text from Ansible or from a host passes through its mask before it
/// is shown or stored.
#[derive(Clone)]
pub struct Mask {
    secrets: Secrets,
    /// The hosts' names and addresses, in which a secret is not hidden if it is only a part.
    spared: Words,
    /// Each vault's text with its values.
    decrypted: BTreeSet<Arc<(String, Vec<String>)>>,
}

/// Says whether a hidden text of several lines becomes one line, or keeps its number of lines.
#[derive(Clone, Copy)]
enum LineBreaks {
    Hide,
    Keep,
}

/// Says whether a secret in the key of a JSON object is hidden.
#[derive(Clone, Copy)]
enum Keys {
    Hide,
    Keep,
}

impl Mask {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Mask {
        let mut mask =
            Mask { secrets: Secrets::new(), spared: Words::default(), decrypted: BTreeSet::new() };
        for secret in secrets.into_iter().chain(ANSIBLE_PLACEHOLDERS.map(String::from)) {
            mask.secrets.add(&secret);
        }
        mask
    }

    /// Adds the text of a vault and the values in it. Vaults also hold ports and flags, so their
    /// short values are not taken for secrets.
    pub fn add_decrypted(&mut self, text: &str, values: &[String]) {
        for value in values {
            self.secrets.add_if_distinctive(value);
        }
        self.secrets.add_if_distinctive(text);
        self.decrypted.insert(Arc::new((text.to_owned(), values.to_owned())));
    }

    /// Adds the vaults that `other` has been given.
    pub fn add_decrypted_by(&mut self, other: &Mask) {
        for vault in &(&other.decrypted - &self.decrypted) {
            self.add_decrypted(&vault.0, &vault.1);
        }
    }

    /// Hides the known secrets. Secrets that overlap are hidden as one.
    pub fn text(&self, text: &str) -> Masked {
        Masked(self.hide(text, LineBreaks::Hide))
    }

    /// Hides the known secrets in every key, string and number.
    pub fn json(&self, value: &Json) -> Masked<Json> {
        Masked(self.hide_in_json(value, Keys::Hide))
    }

    /// Hides the known secrets but keeps the keys, for objects whose keys are Ansible's own.
    pub fn json_values(&self, value: &Json) -> Masked<Json> {
        Masked(self.hide_in_json(value, Keys::Keep))
    }

    /// Returns the text before, between and after the known secrets.
    pub fn around_secrets<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let secrets = self.occurrences(text).into_iter();
        let edges = secrets.flat_map(|secret| [secret.start, secret.end]);
        let edges = [0].into_iter().chain(edges).chain([text.len()]);
        edges.tuples().map(|(start, end)| &text[start..end]).collect()
    }

    /// Hides the known secrets, and whatever looks like a credential, in one line of a stream. The
    /// caller keeps `in_private_key` from line to line, and starts it as `false`.
    pub fn line(&self, line: &str, in_private_key: &mut bool) -> Masked {
        let masked = match self.secrets.is_one_part(line) {
            true => HIDDEN.to_owned(),
            false => self.hide(line, LineBreaks::Hide),
        };
        Masked(hide_by_look(line, &masked, in_private_key))
    }

    /// Masks each line as [`Mask::line`] does, and also finds a secret that is folded over several.
    pub fn lines<'a>(&self, lines: impl IntoIterator<Item = &'a str>) -> Vec<Masked> {
        let lines = lines.into_iter().collect_vec();
        let masked = self.hide(&lines.join("\n"), LineBreaks::Keep);
        let mut in_private_key = false;
        let pairs = lines.iter().zip(masked.split('\n'));
        pairs
            .map(|(line, masked)| Masked(hide_by_look(line, masked, &mut in_private_key)))
            .collect()
    }

    /// Makes a message from Ansible short, safe to show and the same from run to run.
    pub fn message(&self, message: &str) -> Masked {
        self.excerpt(message, MOST_MESSAGE_LINES)
    }

    /// Does what [`Mask::message`] does, with another limit on the length.
    pub fn excerpt(&self, message: &str, most_lines: usize) -> Masked {
        let masked = self.lines(message.lines());
        let lines = masked.iter().map(|line| line.0.trim_end()).filter(|line| !line.is_empty());
        Masked(first_lines(lines.map(|line| printable(&hide_temporary_paths(line))), most_lines))
    }

    /// Tells whether the whole of `text` is a known secret.
    pub fn is_secret(&self, text: &str) -> bool {
        self.occurrences(text).first() == Some(&(0..text.len()))
    }

    /// Tells whether `after` holds a known secret that `before` lacks, as when one was rotated.
    pub fn is_new_in(&self, before: &str, after: &str) -> bool {
        let old: HashSet<_> = self.secrets.find(before).iter().map(|found| found.string).collect();
        self.secrets.find(after).iter().any(|found| !old.contains(found.string))
    }

    /// Finds the known secrets in `text`, from left to right. Those that overlap count as one.
    pub fn occurrences(&self, text: &str) -> Vec<Range<usize>> {
        let found = self.secrets.find(text);
        let mut ranges =
            found.into_iter().map(|one| whole_characters(text, one.range)).collect_vec();
        ranges.sort_unstable_by_key(|range| range.start);
        if !ranges.is_empty() && !self.spared.is_empty() {
            self.drop_parts_of_spared_names(text, &mut ranges);
        }
        let merged = ranges.into_iter().coalesce(|first, second| {
            if second.start <= first.end {
                Ok(first.start..first.end.max(second.end))
            } else {
                Err((first, second))
            }
        });
        merged.collect()
    }

    /// Drops each secret that is only part of a spared name. `secrets` must be sorted by start.
    fn drop_parts_of_spared_names(&self, text: &str, secrets: &mut Vec<Range<usize>>) {
        let mut names = Vec::new();
        self.spared.find(&View::of(text), &mut names);
        let mut names = names.into_iter().map(|name| name.range).peekable();
        let mut furthest = 0..0;
        secrets.retain(|secret| {
            while let Some(name) = names.next_if(|name| name.start <= secret.start) {
                if name.end > furthest.end {
                    furthest = name;
                }
            }
            secret.end > furthest.end || *secret == furthest
        });
    }

    fn hide_in_json(&self, value: &Json, keys: Keys) -> Json {
        let key = |key: &String| match keys {
            Keys::Hide => self.hide(key, LineBreaks::Hide),
            Keys::Keep => key.clone(),
        };
        match value {
            Json::String(text) => self.hide(text, LineBreaks::Hide).into(),
            Json::Number(number) if self.is_secret(number.as_str()) => HIDDEN.into(),
            Json::Array(items) => items.iter().map(|item| self.hide_in_json(item, keys)).collect(),
            Json::Object(entries) => entries
                .iter()
                .map(|(name, item)| (key(name), self.hide_in_json(item, keys)))
                .collect(),
            other => other.clone(),
        }
    }

    fn hide(&self, marked: &str, line_breaks: LineBreaks) -> String {
        let (text, items) = items::restore(marked);
        let secrets = self.occurrences(&text).into_iter().map(|range| (range, HIDDEN));
        let items = items.into_iter().map(|range| (range, ITEM));
        let places = secrets.merge_by(items, |(secret, _), (item, _)| secret.start <= item.start);

        let mut masked = String::new();
        let mut position = 0;
        for (place, replacement) in places {
            if place.start >= position {
                masked.extend([&text[position..place.start], replacement]);
                position = place.start;
            }
            let end = position.max(place.end);
            if let LineBreaks::Keep = line_breaks {
                for _ in text[position..end].matches('\n') {
                    masked.extend(["\n", replacement]);
                }
            }
            position = end;
        }
        masked + &text[position..]
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Mask").finish_non_exhaustive()
    }
}

/// Hides private keys and credentials in `masked`, which is `line` without the known secrets.
fn hide_by_look(line: &str, masked: &str, in_private_key: &mut bool) -> String {
    const BEGIN: &str = "-----BEGIN ";
    let last_end = line.rfind("-----END ");
    if line.contains("PRIVATE KEY") && line.contains(BEGIN) {
        // A key inside a JSON string begins and ends on one line.
        *in_private_key = last_end.is_none() || last_end < line.rfind(BEGIN);
        // If the key is a known secret, its start is hidden already.
        let start = [masked.find(BEGIN), masked.find(HIDDEN)].into_iter().flatten().min();
        return format!("{}(hidden private key)", &masked[..start.unwrap_or(0)]);
    }
    if *in_private_key {
        *in_private_key = last_end.is_none();
        return HIDDEN.to_owned();
    }
    hide_credentials(masked)
}

/// Widens `range` to whole characters. A piece of a long secret can start or end inside one.
fn whole_characters(text: &str, mut range: Range<usize>) -> Range<usize> {
    while !text.is_char_boundary(range.start) {
        range.start -= 1;
    }
    while !text.is_char_boundary(range.end) {
        range.end += 1;
    }
    range
}

#[cfg(test)]
mod tests;
