//! Recognises by their look the credentials that nobody declared, and Ansible's temporary paths.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::HIDDEN;

/// The values that are never hidden. A setting such as `PasswordAuthentication no` is the drift
/// that people most want to see.
const HARMLESS_VALUES: [&str; 12] =
    ["", "yes", "no", "true", "false", "on", "off", "none", "null", "0", "1", "{"];

/// The directives of nginx that end in `pass` but whose value is an address.
const HARMLESS_NAMES: [&str; 4] = ["proxy_pass", "fastcgi_pass", "uwsgi_pass", "grpc_pass"];

/// In each pattern, the first group is kept and the second is hidden.
static CREDENTIALS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let word = "[a-z0-9_.-]*";
    let name = format!(
        "{word}(?:(?:passw(?:or)?d|passphrase|secret|token|credential|authorization\
         |(?:api|access|private|auth|encryption|license|signing|preshared)[_.-]?key){word}\
         |pass|pwd|_pw|psk|[_.-]key|masterauth)"
    );
    let value = r#"("(?:[^"\\]|\\.)*"|'[^']*'|[^\s].*)"#;

    let assignment = format!(r#"(?i)({name}["']?\]?\s*(?:=>|[:=>]|["'],)\s*){value}"#);
    let directive = format!(r"(?i)(^[\s#;]*(?:export\s+|set\s+)?{name}\s+)([^\s=:].*)");
    let after_option_or_keyword =
        format!(r#"(?i)(\s--{name}\s+|\bbearer\s+|identified by\s+)("[^"]*"|'[^']*'|\S+)"#);
    let password_in_url = r"(://[^\s:/@]*:)([^\s@]+@)";
    let password_hash = r"()(\$(?:[0-9][a-z]?|y|apr1|argon2[a-z]*)\$[^\s:]{8,})";
    let token_with_known_prefix =
        r"()\b((?:AKIA|ASIA)[0-9A-Z]{16}|(?:gh[pousr]_|glpat-|xox[a-z]-|eyJ)[\w.-]{16,})";
    // A diff can show the middle of a private key without its first line.
    let line_of_a_key = r"^(\s*)([A-Za-z0-9+/]{60,}={0,2}\s*)$";

    let patterns: [&str; 7] = [
        &assignment,
        &directive,
        &after_option_or_keyword,
        password_in_url,
        password_hash,
        token_with_known_prefix,
        line_of_a_key,
    ];
    patterns.map(|pattern| Regex::new(pattern).expect("the pattern is valid")).into()
});

static TEMPORARY_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let names = "tf-ansible-|ansible-tmp-|ansible-moduletmp-|.ansible_tmp|ansible-local-\
                 |ansible_[a-z_.]+_payload_";
    Regex::new(&format!(r#"[^\s'"]*({names})[^\s'":]*"#)).expect("the pattern is valid")
});

/// Hides whatever looks like a password, a token or a key in one line.
pub fn hide_credentials(line: &str) -> String {
    CREDENTIALS.iter().fold(line.to_owned(), |line, pattern| hide_matches(pattern, &line))
}

/// Replaces the paths that have a random part, which would make two identical checks differ.
pub fn hide_temporary_paths(line: &str) -> Cow<'_, str> {
    TEMPORARY_PATH.replace_all(line, "(temporary file)")
}

/// Hides the value in each match of `pattern`. A value without quotes runs to the end of the line,
/// unless it is a harmless one that plainly ends sooner. The search then goes on after it.
fn hide_matches(pattern: &Regex, line: &str) -> String {
    let mut masked = String::new();
    let mut position = 0;
    while let Some(found) = pattern.captures_at(line, position) {
        let whole = found.get(0).expect("each match has this group").range();
        let value_start = whole.start + found[1].len();
        if let Some(length) = harmless_start(&line[..whole.start], &found[2]) {
            masked += &line[position..value_start + length];
            position = value_start + length;
        } else {
            masked += &line[position..whole.start];
            masked += &hide_value(&found);
            position = whole.end;
        }
    }
    masked + &line[position..]
}

/// Returns the length of the harmless word that `value` starts with, if what follows is no part of
/// the value. `before` is the line up to the setting's name.
fn harmless_start(before: &str, value: &str) -> Option<usize> {
    static END_OF_VALUE: LazyLock<Regex> = LazyLock::new(|| {
        let option = r"\s+--?[a-zA-Z]";
        let next_setting = r#"(?:,\s*|;?\s+)["']?[\w.-]+["']?(?:=|:\s)"#;
        let closing = r#"["')\]}]+(?:$|,?\s|\(-)"#;
        Regex::new(&format!("^(?:{option}|{next_setting}|{closing})"))
            .expect("the pattern is valid")
    });
    let length = value.find(|letter: char| !letter.is_alphanumeric())?;
    let (word, rest) = value.split_at(length);
    let is_harmless = length > 0 && HARMLESS_VALUES.contains(&word.to_lowercase().as_str());
    let is_ssh_option = before.ends_with("-o ") && rest.starts_with(' ');
    (is_harmless && (is_ssh_option || END_OF_VALUE.is_match(rest))).then_some(length)
}

/// Returns the replacement for one match of a pattern in [`CREDENTIALS`].
fn hide_value(found: &Captures) -> String {
    let kept = &found[1];
    let value = found[2].trim().trim_matches(['"', '\'', ';', ',']);
    if HARMLESS_VALUES.contains(&value.to_lowercase().as_str())
        || HARMLESS_NAMES.contains(&kept.trim())
    {
        return found[0].to_owned();
    }
    // In a URL, the match includes the `@` that follows the password.
    if kept.starts_with("://") && value.ends_with('@') {
        return format!("{kept}{HIDDEN}@");
    }
    format!("{kept}{HIDDEN}")
}

#[cfg(test)]
mod tests {
    use super::super::tests::shown;
    use crate::model::support::mask::Mask;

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
            ("password=on the road", "password=(hidden)"),
            ("password=no)way", "password=(hidden)"),
            ("mount -o password=abc //a/b", "mount -o password=(hidden)"),
            ("use_token=no token=abc", "use_token=no token=(hidden)"),
            (
                r#"{"has_secret": true, "secret": "a"}"#,
                r#"{"has_secret": true, "secret": (hidden)}"#,
            ),
        ];
        for (line, masked) in cases {
            assert_eq!(shown(Mask::new([]).lines([line])), [masked]);
        }
    }

    #[test]
    fn settings_stay_readable() {
        let lines = [
            "PasswordAuthentication yes",
            "ssh -o PasswordAuthentication=no -o 'User=\"ops\"' -o NumberOfPasswordPrompts=1 web ls",
            "SSH: not set: (-o)(PasswordAuthentication=no)(-o)(ConnectTimeout=10)",
            "['ssh', '-o', 'PasswordAuthentication=no', 'web']",
            "PASS_MAX_DAYS 365",
            "  proxy_pass http://app;",
            "server_tokens off;",
            "Permission denied (publickey,password).",
            "Missing sudo password",
        ];
        assert_eq!(shown(Mask::new([]).lines(lines)), lines);
    }
}
