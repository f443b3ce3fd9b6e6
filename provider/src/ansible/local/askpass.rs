//! Lets `ssh` ask the provider's own program for a password, through `SSH_ASKPASS`.

use std::{env, fs, io};

use crate::ansible::invocation::access::{PASSWORD_FILE_VARIABLE, PROXY_PASSWORD_FILE_VARIABLE};
use crate::parent;

/// Answers `prompt`, or returns `None` if `ssh` did not start this process. Only a prompt for a
/// password gets an answer.
pub fn answer(prompt: Option<&str>) -> Option<io::Result<String>> {
    let for_host = env::var_os(PASSWORD_FILE_VARIABLE);
    let for_proxy = env::var_os(PROXY_PASSWORD_FILE_VARIABLE);
    if for_host.is_none() && for_proxy.is_none() {
        return None;
    }
    let asks_for_password = prompt.is_some_and(|text| text.to_lowercase().contains("password"));
    // `ssh` reaches a jump host through a second `ssh`, which has the option `-W`. The prompt's
    // text cannot tell the two apart safely, since the server can write that text.
    let is_for_a_jump_host = parent::command_line().iter().any(|word| word == "-W");
    let file = if is_for_a_jump_host { for_proxy } else { for_host };
    Some(match file {
        Some(file) if asks_for_password => fs::read_to_string(file),
        _ => Err(io::Error::other("nobody can answer this prompt under Terraform")),
    })
}
