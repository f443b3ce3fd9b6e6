//! Finds, in the text of a playbook and of all that it read, the words that matter to a replay.
//!
//! A word that is found needlessly, as in a comment, costs only speed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::call_log::{CallKind, CallLog, STABLE_PART};

/// The `template` action sets these. The recorder itself sees when a function reads the clock.
const UNREPEATABLE: &str = r"(?-u)\b(template_(?:run_date|mtime|host|uid))\b";

/// `hostvars[inventory_hostname]` is the host's own. The pattern takes it whole, to pass it over.
const OTHER_HOSTS: &str = r#"(?-u)\b(?:hostvars\[\s*inventory_hostname\s*\]|(hostvars|(?:ansible_)?play_(?:hosts|batch)\w*|ansible_(?:current_hosts|failed_hosts|limit)|run_once|add_host|group_by|delegate_facts|any_errors_fatal|max_fail_percentage|end_play|end_batch)\b|(serial)["']?\s*:)"#;

/// The key that makes a YAML or JSON file the settings of an inventory plugin.
const INVENTORY_PLUGIN: &str = r#"(?m-u)(^(\xEF\xBB\xBF)?|[{,])\s*["']?plugin["']?\s*:"#;

/// These volatile keys are also everyday words, so they count only after a dot or a quote.
const EVERYDAY_WORDS: &[&str] = &[
    "dev",
    "inode",
    "attributes",
    "charset",
    "version",
    "blocks",
    "cached",
    "date",
    "delta",
    "elapsed",
    "end",
    "env",
    "free",
    "nlink",
    "size",
    "src",
    "start",
    "used",
];

#[derive(Debug, Default)]
pub struct Mentions {
    /// The volatile keys whose values the playbook may use.
    pub volatile_keys: BTreeSet<String>,
    /// The first word that makes one host's check depend on another's.
    pub other_hosts: Option<Mention>,
    /// The first word that gives another value each time.
    pub unrepeatable: Option<Mention>,
    pub has_inventory_files: bool,
    /// The first inventory that is a script, a vault or the settings of a plugin.
    pub dynamic_inventory: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Mention {
    word: String,
    /// The file, or other text, that it stands in.
    source: String,
}

pub struct MentionFinder {
    /// It is `None` if no result of the check had a volatile key.
    volatile_keys: Option<Regex>,
    other_hosts: Regex,
    unrepeatable: Regex,
    found: Mentions,
}

impl MentionFinder {
    pub fn new(call_log: &CallLog) -> MentionFinder {
        let mut finder = MentionFinder {
            volatile_keys: volatile_key_pattern(call_log),
            other_hosts: Regex::new(OTHER_HOSTS).expect("valid"),
            unrepeatable: Regex::new(UNREPEATABLE).expect("valid"),
            found: Mentions { volatile_keys: call_log.dumped_keys.clone(), ..Mentions::default() },
        };
        for text in &call_log.decrypted {
            finder.read("a vault", text.as_bytes());
        }
        finder
    }

    pub fn read(&mut self, source: &str, text: &[u8]) {
        if let Some(pattern) = &self.volatile_keys {
            self.found.volatile_keys.extend(words(pattern, text));
        }
        let first = |pattern: &Regex| {
            words(pattern, text).next().map(|word| Mention { word, source: source.to_owned() })
        };
        if self.found.other_hosts.is_none() {
            self.found.other_hosts = first(&self.other_hosts);
        }
        if self.found.unrepeatable.is_none() {
            self.found.unrepeatable = first(&self.unrepeatable);
        }
    }

    /// Ansible does not report which kind of inventory it took a file for, so the text has to tell.
    pub fn read_inventory(&mut self, path: &Path, mode: u32, text: &[u8]) {
        self.found.has_inventory_files = true;
        let holds_variables = path.iter().any(|part| part == "group_vars" || part == "host_vars");
        if holds_variables || self.found.dynamic_inventory.is_some() {
            return;
        }
        let is_program = mode & 0o111 != 0 && (text.starts_with(b"#!") || text.contains(&0));
        let names_plugin = Regex::new(INVENTORY_PLUGIN).expect("valid").is_match(text);
        if is_program || names_plugin || text.starts_with(b"$ANSIBLE_VAULT") {
            self.found.dynamic_inventory = Some(path.to_owned());
        }
    }

    pub fn finish(self) -> Mentions {
        self.found
    }
}

impl std::fmt::Display for Mention {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "`{}` in {}", self.word, self.source)
    }
}

fn volatile_key_pattern(call_log: &CallLog) -> Option<Regex> {
    let mut keys = BTreeSet::new();
    for call in call_log.calls.values().flatten() {
        if let CallKind::Module(module) = &call.kind {
            keys.extend(module.expected.keys().map(String::as_str));
        }
    }
    keys.remove(STABLE_PART);
    if keys.is_empty() {
        return None;
    }
    let pattern_for = |key: &str| {
        if EVERYDAY_WORDS.contains(&key) {
            format!(r#"(?:[.'"]|ansible_)({key})\b"#)
        } else {
            format!("({})", regex::escape(key))
        }
    };
    let pattern = format!("(?-u){}", keys.into_iter().map(pattern_for).join("|"));
    Some(Regex::new(&pattern).expect("valid"))
}

/// For each match, the name that starts the group which took part in it.
fn words(pattern: &Regex, text: &[u8]) -> impl Iterator<Item = String> {
    pattern.captures_iter(text).filter_map(|groups| {
        let group = groups.iter().skip(1).flatten().next()?;
        let characters = group.as_bytes().iter().map(|byte| char::from(*byte));
        Some(characters.take_while(|c| c.is_alphanumeric() || *c == '_').collect())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Mentions {
        let mut call_log = CallLog::default();
        let expected = json!({"": "", "mtime": "", "end": "", "env": "", "memfree_mb": ""});
        let call = json!({
            "host": "a", "task": "t", "setting": "s", "line": [], "folder": "/", "real": false,
            "action": {"module": {"module": null, "expected": expected}},
        });
        call_log.add(serde_json::from_value(call).unwrap());
        let mut finder = MentionFinder::new(&call_log);
        finder.read("site.yml", text.as_bytes());
        finder.finish()
    }

    #[test]
    fn a_volatile_key_counts_however_it_is_reached() {
        let keys = |text| read(text).volatile_keys.into_iter().collect::<Vec<_>>();
        assert_eq!(keys("s.stat.mtime > r['end'] and ansible_env.HOME"), ["end", "env", "mtime"]);
        assert_eq!(keys("loop: [memfree_mb]"), ["memfree_mb"]);
        assert!(keys("the end of the env {% endif %} r.endswith").is_empty());
    }

    #[test]
    fn only_the_variables_of_other_hosts_need_them() {
        let found = |text| read(text).other_hosts.map(|mention| mention.to_string());
        assert_eq!(found("hostvars[inventory_hostname].x, a serial port"), None);
        assert_eq!(found("hostvars[item].x").unwrap(), "`hostvars` in site.yml");
        assert_eq!(found("  serial: 1").unwrap(), "`serial` in site.yml");
    }

    #[test]
    fn the_time_of_rendering_is_unrepeatable() {
        let found = |text| read(text).unrepeatable.map(|mention| mention.to_string());
        assert_eq!(found("{{ template_run_date }}").unwrap(), "`template_run_date` in site.yml");
        assert_eq!(found("datetime.now() {{ template_hosts }}"), None);
    }

    #[test]
    fn an_inventory_is_dynamic_by_its_text() {
        let is_dynamic = |path: &str, mode, text: &str| {
            let mut finder = MentionFinder::new(&CallLog::default());
            finder.read_inventory(Path::new(path), mode, text.as_bytes());
            finder.finish().dynamic_inventory.is_some()
        };
        assert!(is_dynamic("/hosts.py", 0o755, "#!/bin/sh"));
        assert!(is_dynamic("/aws.yml", 0o644, "---\nplugin: aws_ec2"));
        assert!(!is_dynamic("/hosts.ini", 0o755, "[web]\na"));
        assert!(!is_dynamic("/group_vars/all.yml", 0o644, "plugin: x"));
    }
}
