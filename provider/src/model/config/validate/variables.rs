//! Rules for the arguments that hold Ansible variables and environment variables.

use serde_json::Value as Json;

use super::validator::{Argument, Validator};

/// The limit is on all the variables together, written as JSON.
pub const MOST_VARIABLE_BYTES: usize = 16 << 20;
pub const DEEPEST_NESTING: usize = 64;

pub fn check(validator: &mut Validator, root: &Argument) {
    let mut total_bytes = 0;
    for name in ["extra_vars", "secret_vars", "host_vars", "group_vars"] {
        let argument = root.field(name);
        require_map(validator, &argument);
        if matches!(name, "host_vars" | "group_vars") {
            for (_, variables) in argument.entries() {
                require_map(validator, &variables);
            }
        }
        check_content(validator, &argument);

        total_bytes += argument.value.to_string().len();
        if total_bytes > MOST_VARIABLE_BYTES {
            let rule = "takes the variables past the limit of 16 MiB; use `vars_files`";
            validator.reject(&argument, "Variables are too large", rule);
            return;
        }
    }
    for (name, variables) in root.field("host_vars").entries() {
        validator.require_inventory_name(&variables, "host", name);
    }
    check_environment(validator, root);
}

fn check_environment(validator: &mut Validator, root: &Argument) {
    let summary = "Invalid environment variable";
    for (name, value) in root.field("environment").entries() {
        if name.is_empty() || name.contains(['=', '\0']) {
            validator.reject(&value, summary, "needs a name without `=`");
        }
        validator.require_text(&value, summary, "must not hold NUL", |text| !text.contains('\0'));
    }
}

fn require_map(validator: &mut Validator, argument: &Argument) {
    if argument.is_set() && !argument.value.is_object() {
        validator.reject(argument, "Variables must be a map", "must be a map or an object");
    }
}

fn check_content(validator: &mut Validator, argument: &Argument) {
    let depth = nesting_depth(argument.value);
    if depth > DEEPEST_NESTING {
        let rule = format!("has {depth} levels, and the limit is {DEEPEST_NESTING}");
        validator.reject(argument, "Variables nest too deeply", rule);
    }
    if has_reserved_key(argument.value) {
        let rule = "has a key that starts with `__ansible_`, which Ansible's JSON reserves";
        validator.reject(argument, "Reserved key", rule);
    }
}

fn nesting_depth(value: &Json) -> usize {
    match value {
        Json::Array(items) => 1 + items.iter().map(nesting_depth).max().unwrap_or(0),
        Json::Object(entries) => 1 + entries.values().map(nesting_depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Ansible reads an object with a key such as `__ansible_vault` as something other than data.
fn has_reserved_key(value: &Json) -> bool {
    match value {
        Json::Array(items) => items.iter().any(has_reserved_key),
        Json::Object(entries) => entries
            .iter()
            .any(|(key, item)| key.starts_with("__ansible_") || has_reserved_key(item)),
        _ => false,
    }
}
