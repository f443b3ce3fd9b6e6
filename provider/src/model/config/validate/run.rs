//! Rules for the playbook, and the paths, tags and patterns that go on Ansible's command line.

use super::argument::{Argument, is_word};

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

pub fn check_playbook(block: &Argument) {
    block.require_exactly_one(&["playbook", "playbook_content", "roles"]);
    block.field("playbook_content").require_not_blank();
    block.field("start_at_task").require_not_blank();
    let roles = block.field("roles");
    if roles.is_set() && roles.items().next().is_none() {
        roles.reject("Empty value", "must have a role");
    }
    for role in roles.items() {
        let rule = "must be the name or the path of a role, with no template";
        role.require_text("Invalid role", rule, |text| {
            !text.trim().is_empty() && !text.contains('{')
        });
    }
}

pub fn check_become(block: &Argument) {
    block.field("become_user").require_user_name();
    let rule = "must be the name of a plugin, such as \"sudo\" or \"su\"";
    block.field("become_method").require_text("Invalid method", rule, |text| is_word(text, "._"));
}

pub fn check_paths(block: &Argument) {
    let in_lists = LISTS_OF_PATHS.into_iter().flat_map(|name| block.field(name).items());
    for path in SINGLE_PATHS.map(|name| block.field(name)).into_iter().chain(in_lists) {
        path.require_not_blank();
    }
}

/// Ansible takes a limit of nothing but separators for no limit, and would run on every host.
pub fn check_tags_and_limit(block: &Argument) {
    let names_something = |text: &str| !text.trim_matches([' ', '\t', '\n', ',', ':']).is_empty();
    for name in ["tags", "skip_tags", "limit"] {
        for entry in block.field(name).items() {
            entry.require_text("Empty value", "must not be empty", names_something);
        }
    }
}
