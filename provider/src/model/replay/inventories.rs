//! Finds an inventory that could give other hosts or variables though its files stay the same.
//!
//! Ansible parses the inventory before the plugins are loaded, so its text has to tell.

use std::path::Path;

use regex::bytes::Regex;

use super::fallback::Fallback;

/// The key that makes a YAML or JSON file the settings of an inventory plugin.
const INVENTORY_PLUGIN: &str = r#"(?m-u)(^(\xEF\xBB\xBF)?|[{,])\s*["']?plugin["']?\s*:"#;

/// The parsers that read a file and nothing else. `auto` and `script` are judged by the file.
const PLAIN_PARSERS: [&str; 6] = ["host_list", "script", "auto", "yaml", "ini", "toml"];

pub struct InventoryFile<'a> {
    pub path: &'a Path,
    pub mode: u32,
    pub text: Vec<u8>,
}

/// `parsers` are the inventory plugins that are enabled.
pub fn hazard<'a>(
    files: impl IntoIterator<Item = InventoryFile<'a>>,
    parsers: Vec<String>,
) -> Option<Fallback> {
    let mut files = files.into_iter().peekable();
    files.peek()?;
    if let Some(file) = files.find(InventoryFile::is_dynamic) {
        return Some(Fallback::DynamicInventory(file.path.to_owned()));
    }
    let is_plain =
        |name: &str| PLAIN_PARSERS.contains(&name.trim_start_matches("ansible.builtin."));
    parsers.into_iter().find(|name| !is_plain(name)).map(Fallback::InventoryPlugin)
}

impl InventoryFile<'_> {
    /// Returns whether the file is a script, a vault or the settings of a plugin.
    fn is_dynamic(&self) -> bool {
        let InventoryFile { path, mode, text } = self;
        if path.iter().any(|part| part == "group_vars" || part == "host_vars") {
            return false;
        }
        let is_program = mode & 0o111 != 0 && (text.starts_with(b"#!") || text.contains(&0));
        let names_plugin = Regex::new(INVENTORY_PLUGIN).expect("valid").is_match(text);
        is_program || names_plugin || text.starts_with(b"$ANSIBLE_VAULT")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inventory_is_dynamic_by_its_text() {
        let is_dynamic = |path: &str, mode, text: &str| {
            let file = InventoryFile { path: Path::new(path), mode, text: text.into() };
            hazard([file], Vec::new()).is_some()
        };
        assert!(is_dynamic("/hosts.py", 0o755, "#!/bin/sh"));
        assert!(is_dynamic("/aws.yml", 0o644, "---\nplugin: aws_ec2"));
        assert!(!is_dynamic("/hosts.ini", 0o755, "[web]\na"));
        assert!(!is_dynamic("/group_vars/all.yml", 0o644, "plugin: x"));
    }
}
