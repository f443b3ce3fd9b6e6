//! The arguments of `ansible_playbook`. `docs/actions/playbook.md` is generated from them.

use proto::{Attribute, Schema, Shape};

use crate::terraform::arguments::schema::{credentials, operation, playbook_and_hosts};

pub fn schema() -> Schema {
    let mut attributes = [playbook_and_hosts(), operation(), credentials()].concat();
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
