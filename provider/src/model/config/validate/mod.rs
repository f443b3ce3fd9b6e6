//! Rejects arguments that cannot work, or that Ansible or `ssh` would take for something else.
//!
//! The input is JSON in which a value that Terraform does not know yet is null. Null passes every
//! rule, and the arguments are validated again once they are known.

mod argument;
mod credentials;
mod groups;
mod hosts;
mod installation;
mod policy;
mod run;
mod variables;

use serde_json::Value as Json;

use self::argument::{Argument, problems_in};
pub use self::hosts::MOST_HOSTS;
pub use self::variables::{DEEPEST_NESTING, MOST_VARIABLE_BYTES};
use crate::model::support::Problem;

const MOST_FORKS: u64 = 10_000;

const OTHER_INVENTORIES: [&str; 2] = ["inventory_files", "inventory_content"];

/// Validates the arguments of a type that runs a playbook. `is_known` tells whether the argument of a
/// given name is known in full.
pub fn resource(arguments: &Json, is_known: impl Fn(&str) -> bool) -> Vec<Problem> {
    [problems_in(arguments, run::check_playbook), without_playbook(arguments, is_known)].concat()
}

pub fn vault(arguments: &Json) -> Vec<Problem> {
    let own = problems_in(arguments, |block| {
        block.require_exactly_one(&["file", "content"]);
        block.field("file").require_not_blank();
    });
    [own, without_playbook(arguments, |_| true)].concat()
}

/// Validates the arguments of a type that brings its own playbook.
pub fn without_playbook(arguments: &Json, is_known: impl Fn(&str) -> bool) -> Vec<Problem> {
    problems_in(arguments, |block| {
        run::check_paths(block);
        run::check_become(block);
        hosts::check(block);
        groups::check(block);
        variables::check(block);
        run::check_tags_and_limit(block);
        policy::check(block);
        credentials::check(block);
        let knows_inventory = is_known("hosts") && OTHER_INVENTORIES.into_iter().all(is_known);
        if knows_inventory && declares_every_host(block) {
            hosts::check_references(block);
        }
    })
}

/// Validates the arguments of the provider block, with `is_known` as for [`resource`].
pub fn provider(arguments: &Json, is_known: impl Fn(&str) -> bool) -> Vec<Problem> {
    problems_in(arguments, |block| {
        run::check_paths(block);
        variables::check(block);
        credentials::check(block);
        installation::check(block, is_known);
        block.field("max_forks").require_integer(1..=MOST_FORKS);
    })
}

/// Tells whether `hosts` is the whole inventory.
fn declares_every_host(block: &Argument) -> bool {
    let is_empty = |name| block.field(name).items().next().is_none();
    block.field("hosts").is_set() && OTHER_INVENTORIES.into_iter().all(is_empty)
}
