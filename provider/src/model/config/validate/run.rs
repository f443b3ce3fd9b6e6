//! Rules for the paths, tags and patterns that go on Ansible's command line.

use super::validator::{Argument, Validator};

const SINGLE_PATHS: [&str; 7] = [
    "playbook",
    "destroy_playbook",
    "working_directory",
    "requirements_file",
    "log_file",
    "ansible_playbook",
    "cache_dir",
];

const LISTS_OF_PATHS: [&str; 5] =
    ["inventory_files", "vars_files", "vars_directories", "source_paths", "vault_password_files"];

pub fn check_paths(validator: &mut Validator, root: &Argument) {
    for name in SINGLE_PATHS {
        validator.require_not_blank(&root.field(name));
    }
    for name in LISTS_OF_PATHS {
        for path in root.field(name).items() {
            validator.require_not_blank(&path);
        }
    }
}

/// Ansible takes a limit of nothing but separators for no limit, and would run on every host.
pub fn check_tags_and_limit(validator: &mut Validator, root: &Argument) {
    let names_something = |text: &str| !text.trim_matches([' ', '\t', '\n', ',', ':']).is_empty();
    for name in ["tags", "skip_tags", "limit"] {
        for entry in root.field(name).items() {
            validator.require_text(&entry, "Empty value", "must not be empty", names_something);
        }
    }
}
