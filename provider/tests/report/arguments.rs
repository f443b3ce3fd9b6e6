//! What a report says of changed arguments and new resources.

use proto::Presence;
use provider::terraform::run::schema::schema;
use serde_json::{Value as Json, json};

use crate::plan::{Plan, change};

#[test]
fn every_argument_of_the_schema_is_named_and_no_computed_attribute() {
    let attributes = schema().attributes;
    let all_changed: Json =
        attributes.iter().map(|attribute| (attribute.name, "changed")).collect();
    let arguments = attributes.iter().filter(|attribute| attribute.presence != Presence::Computed);
    let mut expected: Vec<_> = arguments.map(|argument| argument.name).collect();
    expected.sort();

    let report = Plan::update(json!({}), all_changed).running(json!({})).report_json();
    assert_eq!(report["resources"][0]["changed_arguments"], json!(expected));
}

#[test]
fn changed_arguments_show_no_value_and_are_not_called_clean_but_keep_the_exit_status() {
    for format in ["text", "markdown"] {
        let report = Plan::new_variable().report(&format!("--format {format}"));
        report.exits(0).has("extra_vars").has("--plan-log").lacks("No drift").lacks("canary");
    }
    Plan::new_variable().report("--format json").exits(0).has("\"clean\": true").lacks("canary");
}

#[test]
fn a_removed_argument_and_a_partly_unknown_one_are_changed() {
    let plan = Plan::update(json!({"tags": ["a"], "limit": ["web"]}), json!({"tags": null}))
        .with_unknown(json!({"hosts": {"web": {"groups": [false, true]}}, "limit": [false]}));
    plan.report("").has("  Changed arguments:\n    hosts (known after apply)\n    tags\n");
    assert_eq!(plan.report_json()["resources"][0]["changed_arguments"], json!(["hosts", "tags"]));
}

#[test]
fn a_missing_preview_has_its_reason_unless_nothing_runs() {
    let unknown = Plan::new_variable().with_unknown(json!({"extra_vars": true}));
    unknown.report("").has("Not checked, since some are not known until the apply.");

    let checks_off = Plan::update(json!({"on_drift": "ignore"}), json!({"tags": ["a"]}))
        .with_unknown(json!({"pinned_keys": true}))
        .running(json!({"web": {}}));
    checks_off.report("").has("Not checked, since `on_drift` is \"ignore\".");

    let only_saved = Plan::update(json!({}), json!({"forks": 2}));
    only_saved.report("").has("forks").lacks("With the new arguments");

    let only_pins = only_saved.with_unknown(json!({"pinned_keys": true}));
    only_pins.report("").has("forks").lacks("With the new arguments");

    let repairs = Plan::update(json!({}), json!({"forks": 2})).running(json!({"web": {}}));
    repairs.report("").has("Will run").lacks("With the new arguments");
}

#[test]
fn a_new_resource_is_said_to_be_unchecked() {
    let plan = Plan::no_op(json!({})).with_change(change("ansible_run.db", &["create"]));
    plan.report("").exits(0).has("ansible_run.db: new (not checked").lacks("No drift");
    assert_eq!(plan.report_json()["new_resources"], json!(["ansible_run.db"]));
}
