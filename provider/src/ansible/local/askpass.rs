//! The provider's own program as `ssh`'s askpass.

use std::{fs, io};

use crate::ansible::plan::access::PASSWORD_FILE_VARIABLE;

/// The answer to `prompt`, if it is `ssh` that runs this program. Only a password is ever given.
pub fn answer(prompt: Option<&str>) -> Option<io::Result<String>> {
    let file = std::env::var_os(PASSWORD_FILE_VARIABLE)?;
    Some(match prompt {
        Some(prompt) if prompt.to_lowercase().contains("password") => fs::read_to_string(file),
        _ => Err(io::Error::other("nobody can answer this prompt under Terraform")),
    })
}
