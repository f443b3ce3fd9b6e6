//! Rules for the arguments that make up [`crate::model::config::Credentials`].

use super::validator::{Argument, Validator, is_word};

pub fn check(validator: &mut Validator, root: &Argument) {
    let ssh = root.field("ssh");
    check_ssh(validator, &ssh);
    for password in [ssh.field("password"), root.field("become_password")] {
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
    let private_key = ssh.field("private_key");
    let private_key_file = ssh.field("private_key_file");

    validator.require_user_name(&ssh.field("user"));
    validator.require_not_blank(&private_key_file);
    validator.require_one_of(&ssh.field("host_key_checking"), &["pin", "strict", "off"]);

    let rule = "must be the text of a private key; give a path in `private_key_file`";
    let is_private_key = |text: &str| text.contains("PRIVATE KEY-----");
    validator.require_text(&private_key, "Invalid private key", rule, is_private_key);
    if private_key.is_set() && private_key_file.is_set() {
        let rule = "sets both `private_key` and `private_key_file`";
        validator.reject(ssh, "Conflicting arguments", rule);
    }

    let rule = "must be `[user@]host[:port]`, or several of those joined by commas";
    validator.require_text(&ssh.field("proxy_jump"), "Invalid jump host", rule, is_jump_list);
}

/// An IPv6 address in the list stands in brackets.
fn is_jump_list(text: &str) -> bool {
    text.split([',', '@']).all(|part| is_word(&part.replace(['[', ']'], ""), "._-:"))
}
