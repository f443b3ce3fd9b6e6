//! Finds, in the text of a playbook and of all that it read, the words that matter to a replay.
//!
//! A word that is found needlessly, as in a comment, costs only speed.

use std::collections::BTreeSet;

use regex::bytes::Regex;

use super::call_log::{CallKind, CallLog};

const UNREPEATABLE: &str = r#"(?-u)\b(now\s*\(\s*(?:\)|utc|fmt|[Tt]rue|[Ff]alse|['"])|lipsum\b|template_(?:run_date|mtime|host|uid)\b)"#;

/// `hostvars[inventory_hostname]` is the host's own. The pattern takes it whole, to pass it over.
const ENTANGLING: &str = r#"(?-u)\b(?:hostvars\[\s*inventory_hostname\s*\]|(hostvars|(?:ansible_)?play_(?:hosts|batch)\w*|ansible_(?:current_hosts|failed_hosts|limit)|run_once|add_host|group_by|delegate_facts|any_errors_fatal|max_fail_percentage|end_play|end_batch)\b|(serial)["']?\s*:)"#;

/// These also occur in other senses, so they count only after a dot or a quote.
const COMMON: &[&str] = &[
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
    pub keys: BTreeSet<String>,
    /// A word, and where it stands, that makes one host's check depend on another's.
    pub entangling: Option<String>,
    /// The same for a word that gives another value each time.
    pub unrepeatable: Option<String>,
}

pub struct Reader {
    keys: Option<Regex>,
    entangling: Regex,
    unrepeatable: Regex,
    pub found: Mentions,
}

impl Reader {
    pub fn new(tape: &CallLog) -> Reader {
        let calls = tape.calls.values().flatten().filter_map(|call| match &call.action {
            CallKind::Module(module) => Some(module.expected.keys()),
            CallKind::Shell(_) => None,
        });
        let keys: BTreeSet<_> = calls.flatten().filter(|key| !key.is_empty()).collect();
        let patterns = keys.iter().map(|key| match COMMON.contains(&key.as_str()) {
            true => format!(r#"(?:[.'"]|ansible_)({key})\b"#),
            false => format!("({})", regex::escape(key)),
        });
        let pattern = format!("(?-u){}", patterns.collect::<Vec<_>>().join("|"));
        let compile = |pattern: &str| Regex::new(pattern).expect("valid");
        let mut reader = Reader {
            keys: (!keys.is_empty()).then(|| compile(&pattern)),
            entangling: compile(ENTANGLING),
            unrepeatable: compile(UNREPEATABLE),
            found: Mentions { keys: tape.dumped.clone(), ..Mentions::default() },
        };
        tape.decrypted.iter().for_each(|text| reader.read("a vault", text.as_bytes()));
        reader
    }

    pub fn read(&mut self, name: &str, text: &[u8]) {
        let found = &mut self.found;
        found.keys.extend(self.keys.iter().flat_map(|keys| words(keys, text)));
        for (first, pattern) in [
            (&mut found.entangling, &self.entangling),
            (&mut found.unrepeatable, &self.unrepeatable),
        ] {
            if first.is_none() {
                *first = words(pattern, text).next().map(|word| format!("`{word}` in {name}"));
            }
        }
    }
}

/// For each match, the name that starts the group which took part in it.
fn words(pattern: &Regex, text: &[u8]) -> impl Iterator<Item = String> {
    pattern.captures_iter(text).filter_map(|groups| {
        let bytes = groups.iter().skip(1).flatten().next()?.as_bytes().iter();
        Some(
            bytes
                .map(|byte| char::from(*byte))
                .take_while(|c| c.is_alphanumeric() || *c == '_')
                .collect(),
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Mentions {
        let mut tape = CallLog::default();
        let expected = json!({"": "", "mtime": "", "end": "", "env": "", "memfree_mb": ""});
        let call = json!({
            "host": "a", "task": "t", "setting": "s", "line": [], "folder": "/", "real": false,
            "action": {"module": {"module": null, "expected": expected}},
        });
        tape.add(serde_json::from_value(call).unwrap());
        let mut reader = Reader::new(&tape);
        reader.read("site.yml", text.as_bytes());
        reader.found
    }

    #[test]
    fn a_volatile_key_counts_however_it_is_reached() {
        let keys = |text| read(text).keys.into_iter().collect::<Vec<_>>();
        assert_eq!(keys("s.stat.mtime > r['end'] and ansible_env.HOME"), ["end", "env", "mtime"]);
        assert_eq!(keys("loop: [memfree_mb]"), ["memfree_mb"]);
        assert!(keys("the end of the env {% endif %} r.endswith").is_empty());
    }

    #[test]
    fn only_other_hosts_variables_entangle() {
        assert_eq!(read("hostvars[inventory_hostname].x, a serial port").entangling, None);
        assert_eq!(read("hostvars[item].x").entangling.unwrap(), "`hostvars` in site.yml");
        assert_eq!(read("  serial: 1").entangling.unwrap(), "`serial` in site.yml");
    }

    #[test]
    fn the_clock_is_unrepeatable() {
        assert_eq!(read("{{ now (utc=true) }}").unrepeatable.unwrap(), "`now` in site.yml");
        assert_eq!(read("# not now (see above)").unrepeatable, None);
    }
}
