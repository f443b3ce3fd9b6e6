//! Rules for `hosts`, and for the arguments that refer to a host by its name.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use ssh_key::{Algorithm, PublicKey};

use super::argument::{Argument, is_word};

pub const MOST_HOSTS: usize = 10_000;

pub fn check(block: &Argument) {
    let hosts = block.field("hosts");
    let count = hosts.entries().count();
    if count > MOST_HOSTS {
        let rule = format!("has {count} hosts, and the limit is {MOST_HOSTS}");
        hosts.reject("Too many hosts", rule);
        return;
    }
    for (name, host) in hosts.entries() {
        host.require_inventory_name("host", name);
        check_host(&host);
    }
}

/// A misspelt name would leave a host without its variables, or without its hold.
pub fn check_references(block: &Argument) {
    let hosts = block.field("hosts");
    for argument in ["host_vars", "hold"] {
        for (name, entry) in block.field(argument).entries() {
            if hosts.value.get(name).is_none() {
                entry.reject("Unknown host", "names a host that is not in `hosts`");
            }
        }
    }
}

fn check_host(host: &Argument) {
    host.field("port").require_integer(1..=65_535);
    host.field("user").require_user_name();
    check_address(host);
    for field in ["connection", "container", "network"] {
        let rule = "must be a name of letters, digits, `.`, `_` and `-`";
        let is_name = |text: &str| is_word(text, "._-");
        host.field(field).require_text("Invalid name", rule, is_name);
    }
    host.field("instance_id").require_not_blank();
    for key in host.field("host_keys").items() {
        let rule = "must be a public key, such as \"ssh-ed25519 AAAA...\"";
        key.require_text("Invalid host key", rule, is_public_key);
    }
    if host.field("container").is_set() && host.field("address").is_set() {
        let rule = "sets both `address` and `container`, whose address is looked up";
        host.reject("Conflicting arguments", rule);
    }
}

fn check_address(host: &Argument) {
    // Other connection plugins have addresses of their own kind, such as the path of a chroot.
    let uses_ssh = host.value["connection"].as_str().is_none_or(|name| name == "ssh");
    let is_address = |text: &str| {
        // An IPv6 address has at least two colons, so a single one introduces a port.
        let has_path_or_port = text.contains('/') || text.matches(':').count() == 1;
        is_word(text, "._-:%/") && !(uses_ssh && has_path_or_port)
    };
    let rule = "must be a host name or an IP address, with no user, port or brackets";
    host.field("address").require_text("Invalid address", rule, is_address);
}

/// Tells whether `text` is the line of a `.pub` file: a type, a key in base 64, and any comment.
fn is_public_key(text: &str) -> bool {
    if text.trim().contains('\n') {
        return false;
    }
    let Some((key_type, encoded)) = text.split_whitespace().next_tuple() else { return false };
    let Ok(key) = BASE64_STANDARD.decode(encoded) else { return false };
    match Algorithm::new(key_type) {
        // `ssh-key` cannot read the newest types of key, or a certificate that never expires.
        // Every key starts with its own type, after four bytes of length, so that much is checked.
        Ok(Algorithm::Other(_)) | Err(_) => {
            key.get(4..).is_some_and(|rest| rest.starts_with(key_type.as_bytes()))
        }
        Ok(algorithm) => PublicKey::from_bytes(&key).is_ok_and(|key| key.algorithm() == algorithm),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `ssh-keygen` made these: a key of each type, and then two certificates, of which the first
    /// never expires.
    const KEYS: &str = include_str!("host_keys.txt");

    fn first_key() -> (&'static str, &'static str) {
        KEYS.split_whitespace().next_tuple().unwrap()
    }

    #[test]
    fn real_keys_and_certificates_are_accepted() {
        for line in KEYS.lines() {
            assert!(is_public_key(line), "{line}");
        }
    }

    #[test]
    fn spacing_and_comments_do_not_matter() {
        let (key_type, key) = first_key();

        assert!(is_public_key(&format!("{key_type} {key}")));
        assert!(is_public_key(&format!("  {key_type}\t {key}\tthe café's key \r\n")));
    }

    #[test]
    fn what_ssh_could_not_use_is_rejected() {
        let (key_type, key) = first_key();
        let cases = [
            key.to_owned(),
            format!("ssh-rsa {key}"),
            format!("ssh-ed25519-cert-v01@openssh.com {key}"),
            format!("{key_type} {}", &key[..40]),
            format!("{key_type} {key}\n{key_type} {key}"),
            format!("web {key_type} {key}"),
        ];
        for text in cases {
            assert!(!is_public_key(&text), "{text}");
        }
    }
}
