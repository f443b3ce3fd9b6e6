//! Rules for the playbook, and the paths, tags and patterns that go on Ansible's command line.

use super::validator::{Argument, Validator, is_word};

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

pub fn check_playbook(validator: &mut Validator, root: &Argument) {
    validator.require_exactly_one(root, &["playbook", "playbook_content", "roles"]);
    validator.require_not_blank(&root.field("playbook_content"));
    validator.require_not_blank(&root.field("start_at_task"));
    let roles = root.field("roles");
    if roles.is_set() && roles.items().next().is_none() {
        validator.reject(&roles, "Empty value", "must have a role");
    }
    for role in roles.items() {
        let rule = "must be the name or the path of a role, with no template";
        validator.require_text(&role, "Invalid role", rule, |it| {
            !it.trim().is_empty() && !it.contains('{')
        });
    }
}

pub fn check_become(validator: &mut Validator, root: &Argument) {
    validator.require_user_name(&root.field("become_user"));
    let rule = "must be the name of a plugin, such as \"sudo\" or \"su\"";
    validator
        .require_text(&root.field("become_method"), "Invalid method", rule, |it| is_word(it, "._"));
}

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
