//! Rules for the arguments that make up [`crate::model::config::Credentials`].

use super::validator::{Argument, Validator, is_word};

pub fn check(validator: &mut Validator, root: &Argument) {
    let ssh = root.field("ssh");
    check_ssh(validator, &ssh);
    for password in
        [ssh.field("password"), ssh.field("proxy_password"), root.field("become_password")]
    {
        let is_one_line = |text: &str| !text.contains('\n');
        validator.require_text(&password, "Invalid password", "must be one line", is_one_line);
    }
    for (vault_id, password) in root.field("vault_passwords").entries() {
        if !is_word(vault_id, "._-") {
            let rule = "must have a vault id of letters, digits, `.`, `_` and `-`";
            validator.reject(&password, "Invalid vault id", rule);
        }
        validator.require_not_blank(&password);
    }
}

fn check_ssh(validator: &mut Validator, ssh: &Argument) {
    validator.require_user_name(&ssh.field("user"));
    validator.require_one_of(&ssh.field("host_key_checking"), &["pin", "strict", "off"]);
    check_private_key(validator, ssh, "private_key", "private_key_file");
    check_private_key(validator, ssh, "proxy_private_key", "proxy_private_key_file");

    let rule = "must be `[user@]host[:port]`, or several of those joined by commas";
    validator.require_text(&ssh.field("proxy_jump"), "Invalid jump host", rule, is_jump_list);
}

/// Checks one key. `name` is the argument for its text, and `file_name` the one for its path.
fn check_private_key(
    validator: &mut Validator,
    ssh: &Argument,
    name: &'static str,
    file_name: &'static str,
) {
    let text = ssh.field(name);
    let file = ssh.field(file_name);
    validator.require_not_blank(&file);

    let rule = format!("must be the text of a private key; give a path in `{file_name}`");
    let is_private_key = |text: &str| text.contains("PRIVATE KEY-----");
    validator.require_text(&text, "Invalid private key", &rule, is_private_key);
    if text.is_set() && file.is_set() {
        let rule = format!("sets both `{name}` and `{file_name}`");
        validator.reject(ssh, "Conflicting arguments", &rule);
    }
}

/// Tells whether `text` is a list of `[user@]host[:port]`, with each IPv6 address in brackets.
fn is_jump_list(text: &str) -> bool {
    text.split([',', '@']).all(|part| is_word(&part.replace(['[', ']'], ""), "._-:"))
}
