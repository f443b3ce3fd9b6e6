//! The provider's own program as `ssh`'s askpass.

use std::{env, fs, io};

use crate::ansible::invocation::access::{PASSWORD_FILE_VARIABLE, PROXY_PASSWORD_FILE_VARIABLE};
use crate::parent;

/// The answer to `prompt`, if it is `ssh` that runs this program. Only a password is ever given.
pub fn answer(prompt: Option<&str>) -> Option<io::Result<String>> {
    let for_host = env::var_os(PASSWORD_FILE_VARIABLE);
    let for_proxy = env::var_os(PROXY_PASSWORD_FILE_VARIABLE);
    if for_host.is_none() && for_proxy.is_none() {
        return None;
    }
    let asks_for_password = prompt.is_some_and(|text| text.to_lowercase().contains("password"));
    let file = if is_asked_for_a_jump_host() { for_proxy } else { for_host };
    Some(match file {
        Some(file) if asks_for_password => fs::read_to_string(file),
        _ => Err(io::Error::other("nobody can answer this prompt under Terraform")),
    })
}

/// `ssh` reaches a jump host with another `ssh`, which has `-W`. The prompt could not be trusted to
/// tell the two apart, since the server can write it.
fn is_asked_for_a_jump_host() -> bool {
    parent::command_line().iter().any(|word| word == "-W")
}
