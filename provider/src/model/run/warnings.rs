//! Ansible's own warnings, which it prints to standard error.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::finished::ErrorLine;
use crate::model::support::mask::hide_temporary_paths;
use crate::model::support::{Digest, Problem, count, digest, printable, strip_prefixes};

const PREFIXES: [&str; 2] = ["[WARNING]: ", "[DEPRECATION WARNING]: "];

/// The warnings that are not passed on. The provider's own errors cover them where they matter, and
/// the last only says how to silence others.
const NO_NEWS: [&str; 6] = [
    "provided hosts list is empty",
    "No inventory was parsed",
    "Failed to parse",
    "Unable to parse",
    "* Failed to parse",
    "Deprecation warnings can be disabled by setting",
];

const MOST_KEPT: usize = 100;
const MOST_SHOWN: usize = 10;

/// Takes the lines of standard error as they come.
#[derive(Default)]
pub struct WarningReader {
    /// Each warning as Ansible gave it, and as it may be shown.
    texts: Vec<(String, String)>,
    /// The last line was part of a warning. Before 2.19, Ansible wraps one over several lines.
    is_inside_one: bool,
}

/// Ansible's warnings, each under a digest that leaves out the name of the host that it is about.
#[derive(Clone, Debug, Default)]
pub struct AnsibleWarnings(BTreeMap<Digest, String>);

impl WarningReader {
    pub fn read(&mut self, ErrorLine { real, shown }: &ErrorLine) {
        if let Some(prefix) = PREFIXES.iter().find(|prefix| real.starts_with(*prefix)) {
            self.is_inside_one = self.texts.len() < MOST_KEPT;
            if self.is_inside_one {
                let shown = strip_prefixes(&shown.to_string(), &[prefix]).to_owned();
                self.texts.push((real[prefix.len()..].to_owned(), shown));
            }
        } else if real.is_empty() || real.starts_with(['[', '/']) || real.starts_with("ERROR") {
            self.is_inside_one = false;
        } else if self.is_inside_one
            && let Some((real_text, shown_text)) = self.texts.last_mut()
        {
            *real_text += &format!(" {real}");
            *shown_text += &format!(" {shown}");
        }
    }

    pub fn finish(self, is_host: impl Fn(&str) -> bool) -> AnsibleWarnings {
        let mut warnings = BTreeMap::new();
        for (real, shown) in self.texts.into_iter().sorted() {
            let real = real.split_whitespace().join(" ");
            if NO_NEWS.iter().any(|phrase| real.starts_with(phrase)) {
                continue;
            }
            // The digest tells whether the user has read this text before.
            let text = without_random_paths(shown.split_whitespace().join(" "));
            let words = text.split([' ', '\'', '"']).filter(|word| !is_host(word));
            warnings.entry(digest(words)).or_insert(text);
        }
        AnsibleWarnings(warnings)
    }
}

impl AnsibleWarnings {
    pub fn extend(&mut self, other: &AnsibleWarnings) {
        self.0.extend(other.0.clone());
    }

    pub fn digests(&self) -> BTreeSet<Digest> {
        self.0.keys().cloned().collect()
    }

    /// Returns one warning that lists all those that are not in `shown`, if there are any.
    pub fn besides(&self, shown: &BTreeSet<Digest>, playbook: &str) -> Option<Problem> {
        let new = self.0.iter().filter(|(digest, _)| !shown.contains(*digest));
        let mut texts = new.map(|(_, text)| printable(text)).sorted().collect_vec();
        if texts.is_empty() {
            return None;
        }
        if texts.len() > MOST_SHOWN {
            let rest = texts.drain(MOST_SHOWN..).count();
            texts.push(format!("... and {}", count(rest, "more warning")));
        }
        Some(Problem::new(format!("Ansible warns about {playbook}"), texts.join("\n\n")))
    }
}

/// Replaces temporary paths, which would make a warning a new one in each run.
fn without_random_paths(text: String) -> String {
    // Python's `tempfile` and Ansible's module of that name give these names.
    static TEMPFILE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"[^\s'"]*/(tmp|ansible\.)[a-z0-9_]{8}[^\s'":]*"#)
            .expect("the pattern is valid")
    });
    // Before 2.19, Ansible also wraps a line after a hyphen in a path.
    static WRAPPED_PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"/(\S*- )+").expect("the pattern is valid"));

    let unwrapped = WRAPPED_PATH.replace_all(&text, |found: &Captures| found[0].replace(' ', ""));
    let stable = hide_temporary_paths(&unwrapped);
    let stable = TEMPFILE.replace_all(&stable, "(temporary file)");
    if stable == unwrapped { text } else { stable.into_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::support::mask::Mask;

    fn error_line(text: &str) -> ErrorLine {
        ErrorLine { real: text.to_owned(), shown: Mask::new([]).text(text) }
    }

    #[test]
    fn each_warning_shows_once_whatever_its_wrapping_and_its_host() {
        let errors = "[WARNING]: Host 'b' is using\nanother Python.\n[WARNING]: Host 'a' is using another Python.\n\n\
                      /lib/x.py:1: UserWarning: unrelated\n[WARNING]: Failed to parse hosts\n[ERROR]: The end\n";
        let mut reader = WarningReader::default();
        errors.lines().for_each(|line| reader.read(&error_line(line)));
        let warnings = reader.finish(|word| ["a", "b"].contains(&word));

        let shown = warnings.besides(&BTreeSet::new(), "site.yml").unwrap();
        assert_eq!(shown.detail, "Host 'a' is using another Python.");
        assert_eq!(warnings.besides(&warnings.digests(), "site.yml"), None);
    }

    #[test]
    fn a_temporary_path_does_not_make_a_warning_new() {
        let warnings = |text: &str| {
            let mut reader = WarningReader::default();
            format!("[WARNING]: Cannot use {text} here")
                .lines()
                .for_each(|line| reader.read(&error_line(line)));
            reader.finish(|_| false).digests()
        };
        let first = warnings("/tmp/tf-ansible-Ab3dEf/0/inventory.json");

        for path in [
            "/tmp/tf-ansible-x9YzQr/2/inventory.json",
            "/tmp/tf-\nansible-x9YzQr/2/inventory.json",
            "/root/.ansible/tmp/ansible-tmp-1700000000.5-42-1234/source",
            "/tmp/tmpk3_x9a0b",
            "/var/tmp/ansible.q81hz_0c.conf",
        ] {
            assert_eq!(warnings(path), first, "{path}");
        }
        assert_ne!(warnings("/etc/tmpfiles.d/a.conf"), warnings("/etc/tmpfiles.d/b.conf"));
    }
}
