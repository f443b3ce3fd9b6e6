//! Rejects arguments that cannot work, or that Ansible or `ssh` would take for something else.
//!
//! The input is JSON in which a value that Terraform does not know yet is null. Null passes every
//! rule, and the arguments are validated again once they are known.

mod credentials;
mod groups;
mod hosts;
mod installation;
mod policy;
mod run;
mod validator;
mod variables;

use serde_json::Value as Json;

pub use self::hosts::MOST_HOSTS;
use self::validator::{Argument, Validator};
pub use self::variables::{DEEPEST_NESTING, MOST_VARIABLE_BYTES};
use crate::model::support::problem::Problem;

const MOST_FORKS: u64 = 10_000;

const OTHER_INVENTORIES: [&str; 2] = ["inventory_files", "inventory_content"];

/// Validates the arguments of a type that runs a playbook. `is_known` tells whether the argument of a
/// given name is known in full.
pub fn resource(arguments: &Json, is_known: impl Fn(&str) -> bool) -> Vec<Problem> {
    let mut validator = Validator::default();
    run::check_playbook(&mut validator, &Argument::root(arguments));
    [validator.into_problems(), without_playbook(arguments, is_known)].concat()
}

pub fn vault(arguments: &Json) -> Vec<Problem> {
    let root = Argument::root(arguments);
    let mut validator = Validator::default();
    validator.require_exactly_one(&root, &["file", "content"]);
    validator.require_not_blank(&root.field("file"));
    [validator.into_problems(), without_playbook(arguments, |_| true)].concat()
}

/// Validates the arguments of a type that brings its own playbook.
pub fn without_playbook(arguments: &Json, is_known: impl Fn(&str) -> bool) -> Vec<Problem> {
    let root = Argument::root(arguments);
    let mut validator = Validator::default();
    run::check_paths(&mut validator, &root);
    run::check_become(&mut validator, &root);
    hosts::check(&mut validator, &root);
    groups::check(&mut validator, &root);
    variables::check(&mut validator, &root);
    run::check_tags_and_limit(&mut validator, &root);
    policy::check(&mut validator, &root);
    credentials::check(&mut validator, &root);
    if is_known("hosts")
        && OTHER_INVENTORIES.into_iter().all(is_known)
        && declares_every_host(&root)
    {
        hosts::check_references(&mut validator, &root);
    }
    validator.into_problems()
}

/// Validates the arguments of the provider block, with `is_known` as for [`resource`].
pub fn provider(arguments: &Json, is_known: impl Fn(&str) -> bool) -> Vec<Problem> {
    let root = Argument::root(arguments);
    let mut validator = Validator::default();
    run::check_paths(&mut validator, &root);
    variables::check(&mut validator, &root);
    credentials::check(&mut validator, &root);
    installation::check(&mut validator, &root, is_known);
    validator.require_integer(&root.field("max_forks"), 1..=MOST_FORKS);
    validator.into_problems()
}

/// Tells whether `hosts` is the whole inventory.
fn declares_every_host(root: &Argument) -> bool {
    let is_empty = |name| root.field(name).items().next().is_none();
    root.field("hosts").is_set() && OTHER_INVENTORIES.into_iter().all(is_empty)
}
