//! The ways to say what runs: a file, a collection's playbook, inline text, or a list of roles.

use itertools::Itertools;
use serde_json::json;

use super::RunArguments;

/// A playbook given as text, which Ansible sees as the file `file_name` in the working folder.
#[derive(Clone, Debug)]
pub struct InlinePlaybook {
    pub file_name: &'static str,
    /// The argument that the text comes from.
    pub argument: &'static str,
    pub text: String,
}

impl RunArguments {
    pub fn inline_playbook(&self) -> Option<InlinePlaybook> {
        let file_name = self.inline_file_name()?;
        // A JSON string is also a YAML string.
        let roles = self.roles.iter().map(|role| format!("    - {}\n", json!(role))).join("");
        let (argument, text) = match &self.playbook_content {
            Some(text) => ("playbook_content", text.clone()),
            None => ("roles", format!("- hosts: all\n  roles:\n{roles}")),
        };
        Some(InlinePlaybook { file_name, argument, text })
    }

    /// Returns the argument `playbook`, or else the name that stands for an inline playbook.
    pub fn playbook_path(&self) -> &str {
        self.inline_file_name().unwrap_or(&self.playbook)
    }

    /// Names an inline playbook. The angle brackets keep the name from hiding a real file.
    fn inline_file_name(&self) -> Option<&'static str> {
        let of_roles = (!self.roles.is_empty()).then_some("<roles>");
        self.playbook_content.as_ref().map(|_| "<playbook_content>").or(of_roles)
    }
}

/// Tells whether `name` has the form `namespace.collection.playbook`, which a file can have too.
pub fn may_name_a_collections_playbook(name: &str) -> bool {
    let is_word =
        |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
    let parts = name.split('.').collect_vec();
    parts.len() >= 3
        && parts.iter().all(|part| is_word(part))
        && !matches!(parts[parts.len() - 1], "yml" | "yaml" | "json")
}
