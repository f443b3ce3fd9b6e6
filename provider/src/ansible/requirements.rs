//! Tells one content of a `requirements_file` from another.

use std::path::Path;
use std::{fs, io};

use crate::model::support::digest::digest;
use crate::model::support::names::Digest;

/// Two projects can say `./role.tar.gz` and mean different things, so local sources count too.
pub fn identity(file: &Path, working_folder: &Path) -> io::Result<Digest> {
    let content = fs::read(file)?;
    let text = String::from_utf8_lossy(&content).into_owned();
    let words = text.split(|c: char| c.is_whitespace() || "\"',{}[]".contains(c));

    let mut parts = vec![content];
    for word in words.filter(|word| word.contains(['/', '.']) && word.len() > 2) {
        let path = working_folder.join(word.trim_start_matches("file://"));
        if path.is_file() {
            parts.extend(fs::read(path));
        } else if path.is_dir() {
            parts.push(path.into_os_string().into_encoded_bytes());
        }
    }
    Ok(digest(parts))
}
