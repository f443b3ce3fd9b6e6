//! Rules for `hosts`, and for the arguments that refer to a host by its name.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use ssh_key::{Algorithm, PublicKey};

use super::validator::{Argument, Validator, is_word};

pub const MOST_HOSTS: usize = 10_000;

pub fn check(validator: &mut Validator, root: &Argument) {
    let hosts = root.field("hosts");
    let count = hosts.entries().count();
    if count > MOST_HOSTS {
        let rule = format!("has {count} hosts, and the limit is {MOST_HOSTS}");
        validator.reject(&hosts, "Too many hosts", rule);
        return;
    }
    for (name, host) in hosts.entries() {
        validator.require_inventory_name(&host, "host", name);
        check_host(validator, &host);
    }
}

/// A misspelt name would leave a host without its variables, or without its hold.
pub fn check_references(validator: &mut Validator, root: &Argument) {
    let hosts = root.field("hosts");
    for argument in ["host_vars", "hold"] {
        for (name, entry) in root.field(argument).entries() {
            if hosts.value.get(name).is_none() {
                validator.reject(&entry, "Unknown host", "names a host that is not in `hosts`");
            }
        }
    }
}

fn check_host(validator: &mut Validator, host: &Argument) {
    validator.require_integer(&host.field("port"), 1..=65_535);
    validator.require_user_name(&host.field("user"));
    check_address(validator, host);
    for field in ["connection", "container", "network"] {
        let rule = "must be a name of letters, digits, `.`, `_` and `-`";
        let is_name = |text: &str| is_word(text, "._-");
        validator.require_text(&host.field(field), "Invalid name", rule, is_name);
    }
    validator.require_not_blank(&host.field("instance_id"));
    for key in host.field("host_keys").items() {
        let rule = "must be a public key, such as \"ssh-ed25519 AAAA...\"";
        validator.require_text(&key, "Invalid host key", rule, is_public_key);
    }
    if host.field("container").is_set() && host.field("address").is_set() {
        let rule = "sets both `address` and `container`, whose address is looked up";
        validator.reject(host, "Conflicting arguments", rule);
    }
}

fn check_address(validator: &mut Validator, host: &Argument) {
    // Other connection plugins have addresses of their own kind, such as the path of a chroot.
    let uses_ssh = host.value["connection"].as_str().is_none_or(|name| name == "ssh");
    let is_address = |text: &str| {
        // An IPv6 address has at least two colons, so a single one introduces a port.
        let has_path_or_port = text.contains('/') || text.matches(':').count() == 1;
        is_word(text, "._-:%/") && !(uses_ssh && has_path_or_port)
    };
    let rule = "must be a host name or an IP address, with no user, port or brackets";
    validator.require_text(&host.field("address"), "Invalid address", rule, is_address);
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
