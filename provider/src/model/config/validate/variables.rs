//! Rules for the arguments that hold Ansible variables and environment variables.

use serde_json::Value as Json;

use super::argument::Argument;
use crate::model::support::entries;
use crate::model::support::json::children;

/// The limit is on all the variables together, written as JSON.
pub const MOST_VARIABLE_BYTES: usize = 16 << 20;
pub const DEEPEST_NESTING: usize = 64;

pub fn check(block: &Argument) {
    let mut total_bytes = 0;
    for name in ["extra_vars", "secret_vars", "host_vars", "group_vars"] {
        let argument = block.field(name);
        require_map(&argument);
        if matches!(name, "host_vars" | "group_vars") {
            for (_, variables) in argument.entries() {
                require_map(&variables);
            }
        }
        check_content(&argument);

        total_bytes += argument.value.to_string().len();
        if total_bytes > MOST_VARIABLE_BYTES {
            let rule = "takes the variables past the limit of 16 MiB; use `vars_files`";
            argument.reject("Variables are too large", rule);
            return;
        }
    }
    for (name, variables) in block.field("host_vars").entries() {
        variables.require_inventory_name("host", name);
    }
    check_environment(block);
}

fn check_environment(block: &Argument) {
    let summary = "Invalid environment variable";
    for (name, value) in block.field("environment").entries() {
        if name.is_empty() || name.contains(['=', '\0']) {
            value.reject(summary, "needs a name without `=`");
        }
        value.require_text(summary, "must not hold NUL", |text| !text.contains('\0'));
    }
}

fn require_map(argument: &Argument) {
    if argument.is_set() && !argument.value.is_object() {
        argument.reject("Variables must be a map", "must be a map or an object");
    }
}

fn check_content(argument: &Argument) {
    let depth = nesting_depth(argument.value);
    if depth > DEEPEST_NESTING {
        let rule = format!("has {depth} levels, and the limit is {DEEPEST_NESTING}");
        argument.reject("Variables nest too deeply", rule);
    }
    if has_reserved_key(argument.value) {
        let rule = "has a key that starts with `__ansible_`, which Ansible's JSON reserves";
        argument.reject("Reserved key", rule);
    }
}

fn nesting_depth(value: &Json) -> usize {
    let is_container = value.is_array() || value.is_object();
    usize::from(is_container) + children(value).map(nesting_depth).max().unwrap_or(0)
}

/// Ansible reads an object with a key such as `__ansible_vault` as something other than data.
fn has_reserved_key(value: &Json) -> bool {
    entries(value).any(|(key, _)| key.starts_with("__ansible_"))
        || children(value).any(has_reserved_key)
}
