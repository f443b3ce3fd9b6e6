//! The secrets that are known, and the places where a text spells one.

use std::collections::HashSet;

use super::DISTINCTIVE_LENGTH;
use super::search::{Found, Substrings, Words};
use super::view::View;

#[derive(Clone)]
pub struct Secrets {
    /// The longer secrets, each both as it is and without its quoting.
    distinctive: Substrings,
    short: Words,
    /// The words of the secrets that have several.
    parts: HashSet<Vec<u8>>,
}

impl Secrets {
    pub fn new() -> Secrets {
        Secrets { distinctive: Substrings::new(), short: Words::default(), parts: HashSet::new() }
    }

    /// Adds a secret of any length.
    pub fn add(&mut self, secret: &str) {
        self.add_if_distinctive(secret);
        let secret = secret.trim();
        if secret.len() < DISTINCTIVE_LENGTH {
            self.short.add(secret.as_bytes());
        }
        let unescaped = View::of(secret).unescaped();
        if unescaped.without_separators().bytes.len() < DISTINCTIVE_LENGTH {
            self.short.add(unescaped.with_plain_separators().bytes.trim_ascii());
        }
    }

    /// Adds a secret unless it is so short that it would also occur by chance.
    pub fn add_if_distinctive(&mut self, secret: &str) {
        let secret = secret.trim();
        self.add_spellings(secret);
        if secret.contains('\n') {
            // Diffs and logs go line by line, so each line of a secret is a secret too. A line such
            // as `}` or `-----END` gives nothing away.
            let lines = secret.lines().map(str::trim).filter(|line| !line.starts_with("-----"));
            lines.for_each(|line| self.add_spellings(line));
        } else if secret.len() >= DISTINCTIVE_LENGTH && secret.contains(' ') {
            self.parts.extend(secret.split(' ').map(unquoted).filter(|part| !part.is_empty()));
        }
    }

    /// Finds the secrets in `text`. The places are in no order, and may overlap.
    pub fn find(&self, text: &str) -> Vec<Found<'_>> {
        let mut found = Vec::new();
        let literal = View::of(text);
        let unescaped = literal.unescaped();
        self.distinctive.find(&literal, &mut found);
        self.distinctive.find(&unescaped.without_separators(), &mut found);
        for decoded in unescaped.base64_readings() {
            self.distinctive.find(&decoded, &mut found);
            self.distinctive.find(&decoded.unescaped().without_separators(), &mut found);
        }
        if !self.short.is_empty() {
            self.short.find(&literal, &mut found);
            self.short.find(&unescaped.with_plain_separators(), &mut found);
        }
        found
    }

    /// Tells whether `line` is just one word of a secret. A secret that was split into a list shows
    /// up so, since Ansible prints one element on each line.
    pub fn is_one_part(&self, line: &str) -> bool {
        !self.parts.is_empty()
            && self.parts.contains(&unquoted(line.trim().trim_start_matches("- ")))
    }

    fn add_spellings(&mut self, secret: &str) {
        self.distinctive.add(secret.as_bytes());
        self.distinctive.add(&unquoted(secret));
        // A shell drops the backslashes of a secret that the playbook did not quote.
        if secret.contains('\\') {
            self.distinctive.add(&unquoted(&secret.replace('\\', "")));
        }
    }
}

fn unquoted(text: &str) -> Vec<u8> {
    View::of(text).unescaped().without_separators().bytes
}
