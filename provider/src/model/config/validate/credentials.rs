//! Rules for the arguments that make up [`crate::model::config::Credentials`].

use super::argument::{Argument, is_word};

pub fn check(block: &Argument) {
    let ssh = block.field("ssh");
    check_ssh(&ssh);
    for password in
        [ssh.field("password"), ssh.field("proxy_password"), block.field("become_password")]
    {
        let is_one_line = |text: &str| !text.contains('\n');
        password.require_text("Invalid password", "must be one line", is_one_line);
    }
    for (vault_id, password) in block.field("vault_passwords").entries() {
        if !is_word(vault_id, "._-") {
            let rule = "must have a vault id of letters, digits, `.`, `_` and `-`";
            password.reject("Invalid vault id", rule);
        }
        password.require_not_blank();
    }
}

fn check_ssh(ssh: &Argument) {
    ssh.field("user").require_user_name();
    ssh.field("host_key_checking").require_one_of(&["pin", "strict", "off"]);
    check_private_key(ssh, "private_key", "private_key_file");
    check_private_key(ssh, "proxy_private_key", "proxy_private_key_file");

    let rule = "must be `[user@]host[:port]`, or several of those joined by commas";
    ssh.field("proxy_jump").require_text("Invalid jump host", rule, is_jump_list);
}

/// Checks one key. `name` is the argument for its text, and `file_name` the one for its path.
fn check_private_key(ssh: &Argument, name: &'static str, file_name: &'static str) {
    let text = ssh.field(name);
    let file = ssh.field(file_name);
    file.require_not_blank();

    let rule = format!("must be the text of a private key; give a path in `{file_name}`");
    let is_private_key = |text: &str| text.contains("PRIVATE KEY-----");
    text.require_text("Invalid private key", &rule, is_private_key);
    if text.is_set() && file.is_set() {
        let rule = format!("sets both `{name}` and `{file_name}`");
        ssh.reject("Conflicting arguments", &rule);
    }
}

/// Tells whether `text` is a list of `[user@]host[:port]`, with each IPv6 address in brackets.
fn is_jump_list(text: &str) -> bool {
    text.split([',', '@']).all(|part| is_word(&part.replace(['[', ']'], ""), "._-:"))
}
