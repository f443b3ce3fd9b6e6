//! Hides secrets in text: those that are known, and whatever looks like one.

use std::collections::BTreeSet;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use regex::{Captures, Regex};
use serde_json::Value as Json;

use crate::model::support::text::{first_lines, printable};

pub const HIDDEN: &str = "(hidden)";

/// Shorter secrets are masked only as whole words, or `1` would garble every number.
const DISTINCTIVE: usize = 6;

#[derive(Clone, Debug)]
pub struct Mask {
    secrets: BTreeSet<String>,
    finder: OnceLock<AhoCorasick>,
}

impl Mask {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Mask {
        // Where Ansible has masked a secret, the other side of a diff may hold its old value.
        let markers = ["$REDACTED$", "VALUE_SPECIFIED_IN_NO_LOG_PARAMETER"];
        let mut mask = Mask { secrets: markers.map(Into::into).into(), finder: OnceLock::new() };
        secrets.into_iter().for_each(|secret| mask.add(&secret, 1));
        mask
    }

    /// Vaults also hold ports and flags, so their short values are not taken for secrets.
    pub fn add_decrypted(&mut self, text: &str, values: &[String]) {
        for secret in values.iter().map(String::as_str).chain([text]) {
            self.add(secret, DISTINCTIVE);
        }
    }

    /// Hides the known secrets.
    pub fn text(&self, text: &str) -> String {
        let (mut masked, mut done) = (String::new(), 0);
        for (start, end) in self.spans(text) {
            if start >= done {
                masked.extend([&text[done..start], HIDDEN]);
            }
            done = done.max(end);
        }
        masked + &text[done..]
    }

    pub fn json(&self, value: &Json) -> Json {
        match value {
            Json::String(text) => self.text(text).into(),
            Json::Number(number) if self.secrets.contains(number.as_str()) => HIDDEN.into(),
            Json::Array(items) => items.iter().map(|item| self.json(item)).collect(),
            Json::Object(map) => map.iter().map(|(k, v)| (self.text(k), self.json(v))).collect(),
            other => other.clone(),
        }
    }

    /// Hides known secrets and what looks like a credential. `in_key` carries, from line to line,
    /// whether a private key has begun.
    pub fn line(&self, line: &str, in_key: &mut bool) -> String {
        let (begin, end) = (line.rfind("-----BEGIN "), line.rfind("-----END "));
        if let Some(begin) = begin.filter(|_| line.contains("PRIVATE KEY")) {
            let first = line.find("-----BEGIN ").unwrap_or(begin);
            *in_key = end.is_none_or(|end| end < begin);
            return format!("{}(hidden private key)", self.text(&line[..first]));
        }
        if *in_key {
            *in_key = end.is_none();
            return HIDDEN.to_owned();
        }
        hide_credentials(&self.text(line))
    }

    pub fn lines<'a>(&self, lines: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let mut in_key = false;
        lines.into_iter().map(|line| self.line(line, &mut in_key)).collect()
    }

    /// A message from Ansible, safe to show and the same from run to run.
    pub fn message(&self, message: &str) -> String {
        self.excerpt(message, 12)
    }

    pub fn excerpt(&self, message: &str, most_lines: usize) -> String {
        static TEMPORARY: LazyLock<Regex> = LazyLock::new(|| {
            let names = "tf-ansible-|ansible-tmp-|ansible-moduletmp-|.ansible_tmp|ansible-local-|ansible_[a-z_.]+_payload_";
            Regex::new(&format!(r#"[^\s'"]*({names})[^\s'":]*"#)).expect("valid")
        });
        let lines = self.lines(message.lines().map(str::trim_end).filter(|line| !line.is_empty()));
        let lines =
            lines.iter().map(|line| printable(&TEMPORARY.replace_all(line, "(temporary file)")));
        first_lines(lines, most_lines)
    }

    /// Whether `after` holds a known secret that `before` lacks, as when one was rotated.
    pub fn is_new_in(&self, before: &str, after: &str) -> bool {
        self.spans(after).into_iter().any(|(start, end)| !before.contains(&after[start..end]))
    }

    /// Where the first known secret starts.
    pub fn find(&self, text: &str) -> Option<usize> {
        self.spans(text).first().map(|(start, _)| *start)
    }

    fn add(&mut self, secret: &str, shortest: usize) {
        let whole = secret.trim();
        // Diffs and logs go line by line. A line such as `}` or `-----END` gives nothing away.
        let lines = whole.lines().map(str::trim);
        let lines = lines.filter(|line| line.len() >= DISTINCTIVE && !line.starts_with("-----"));
        for part in lines.chain([whole]).filter(|part| part.len() >= shortest) {
            let escaped = Json::from(part).to_string();
            self.secrets.insert(escaped[1..escaped.len() - 1].to_owned());
            self.secrets.insert(part.to_owned());
            if part.len() >= DISTINCTIVE {
                self.secrets.insert(BASE64_STANDARD_NO_PAD.encode(part));
            }
        }
        self.finder = OnceLock::new();
    }

    fn spans(&self, text: &str) -> Vec<(usize, usize)> {
        let finder = self.finder.get_or_init(|| AhoCorasick::new(&self.secrets).expect("fits"));
        let stands_alone = |start: usize, end: usize| {
            let mut neighbours =
                text[..start].chars().last().into_iter().chain(text[end..].chars().next());
            !neighbours.any(char::is_alphanumeric)
        };
        let found = finder.find_overlapping_iter(text).map(|found| (found.start(), found.end()));
        let mut spans: Vec<_> = found
            .filter(|&(start, end)| end - start >= DISTINCTIVE || stands_alone(start, end))
            .collect();
        spans.sort_unstable();
        spans
    }
}

fn hide_credentials(line: &str) -> String {
    // In each pattern the first group is kept and the second is hidden.
    static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        let word = "[a-z0-9_.-]*";
        let name = format!(
            "{word}(?:(?:passw(?:or)?d|passphrase|secret|token|credential|authorization\
             |(?:api|access|private|auth|encryption|license|signing|preshared)[_.-]?key){word}\
             |pass|pwd|_pw|psk|[_.-]key|masterauth)"
        );
        let value = r#"("(?:[^"\\]|\\.)*"|'[^']*'|[^\s].*)"#;
        [
            format!(r#"(?i)({name}["']?\]?\s*(?:=>|[:=>]|["'],)\s*){value}"#),
            format!(r"(?i)(^[\s#;]*(?:export\s+|set\s+)?{name}\s+)([^\s=:].*)"),
            format!(r#"(?i)(\s--{name}\s+|\bbearer\s+|identified by\s+)("[^"]*"|'[^']*'|\S+)"#),
            r"(://[^\s:/@]*:)([^\s@]+@)".to_owned(),
            r"()(\$(?:[0-9][a-z]?|y|apr1|argon2[a-z]*)\$[^\s:]{8,})".to_owned(),
            r"()\b((?:AKIA|ASIA)[0-9A-Z]{16}|(?:gh[pousr]_|glpat-|xox[a-z]-|eyJ)[\w.-]{16,})"
                .to_owned(),
            // A line from the middle of a key whose first line is not in view.
            r"^(\s*)([A-Za-z0-9+/]{60,}={0,2}\s*)$".to_owned(),
        ]
        .map(|pattern| Regex::new(&pattern).expect("valid"))
        .into()
    });
    let hide = |found: &Captures| {
        let (kept, value) = (&found[1], found[2].trim().trim_matches(['"', '\'', ';', ',']));
        // Settings such as `PasswordAuthentication no` are the drift that people most want to see.
        let flags = ["", "yes", "no", "true", "false", "on", "off", "none", "null", "0", "1", "{"];
        let proxies = ["proxy_pass", "fastcgi_pass", "uwsgi_pass", "grpc_pass"];
        if flags.contains(&value.to_lowercase().as_str()) || proxies.contains(&kept.trim()) {
            return found[0].to_owned();
        }
        format!(
            "{kept}{HIDDEN}{}",
            if value.ends_with('@') && kept.starts_with("://") { "@" } else { "" }
        )
    };
    PATTERNS.iter().fold(line.to_owned(), |line, pattern| pattern.replace_all(&line, hide).into())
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
    fn what_looks_like_a_credential_is_hidden() {
        let cases = [
            ("db_password = hunter 2", "db_password = (hidden)"),
            (r#"{"apiKey": "abc", "port": 1}"#, r#"{"apiKey": (hidden), "port": 1}"#),
            ("requirepass abc", "requirepass (hidden)"),
            ("export AWS_SECRET_ACCESS_KEY=abc", "export AWS_SECRET_ACCESS_KEY=(hidden)"),
            ("url: postgres://app:abc@db/x", "url: postgres://app:(hidden)@db/x"),
            ("bob:$6$salt$hashhash:19000:0", "bob:(hidden):19000:0"),
            ("<password>abc</password>", "<password>(hidden)"),
            ("define('DB_PASSWORD', 'abc');", "define('DB_PASSWORD', (hidden));"),
            ("mysql --password abc -h db", "mysql --password (hidden) -h db"),
        ];
        for (line, masked) in cases {
            assert_eq!(Mask::new([]).lines([line]), [masked]);
        }
    }

    #[test]
    fn settings_stay_readable() {
        let lines = [
            "PasswordAuthentication yes",
            "PASS_MAX_DAYS 365",
            "  proxy_pass http://app;",
            "server_tokens off;",
            "Permission denied (publickey,password).",
            "Missing sudo password",
        ];
        assert_eq!(Mask::new([]).lines(lines), lines);
    }

    #[test]
    fn a_private_key_is_hidden_to_its_last_line() {
        let lines =
            ["a", "-----BEGIN EC PRIVATE KEY-----", "Zm9v", "-----END EC PRIVATE KEY-----", "b"];
        assert_eq!(Mask::new([]).lines(lines), ["a", "(hidden private key)", HIDDEN, HIDDEN, "b"]);
    }
}
