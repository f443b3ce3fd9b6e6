//! The arguments of `ansible_playbook`. `docs/actions/playbook.md` is generated from them.

use proto::{Attribute, Schema, Shape};

use crate::terraform::arguments::schema::{
    WITH_PINS, credentials, hosts_and_variables, operation, playbook, string,
};

pub fn schema() -> Schema {
    let own = vec![string(
        "start_at_task",
        "As `--start-at-task`: leaves out the tasks before this one.",
    )];
    let mut attributes =
        [playbook(), own, hosts_and_variables(), operation(), credentials(WITH_PINS)].concat();
    keep_secrets_out_of_plan(&mut attributes);
    Schema {
        version: 0,
        description: "Runs a playbook once, with no state and no drift detection, and streams its \
                      progress. Needs Terraform 1.14 or later.",
        attributes,
    }
}

/// An action has no refresh or destroy that would need its secrets later, so they are write-only.
fn keep_secrets_out_of_plan(attributes: &mut [Attribute]) {
    for attribute in attributes {
        attribute.write_only = attribute.sensitive;
        if let Shape::Nested(_, nested) = &mut attribute.shape {
            keep_secrets_out_of_plan(nested);
        }
    }
}
