//! What `--repairs-only` refuses, and what it lets through.

use serde_json::json;

use crate::plan::{Plan, change, merged};

#[test]
fn any_change_of_another_object_is_listed() {
    let mut imported = change("vm.a", &["no-op"]);
    imported["change"]["importing"] = json!({"id": "i-1"});
    let moved = json!({"previous_address": "vm.old"});
    let deposed = json!({"deposed": "00000001"});
    let cases = [
        (change("vm.a", &["create"]), "vm.a: create\n"),
        (change("vm.a", &["update"]), "vm.a: update\n"),
        (change("vm.a", &["delete"]), "vm.a: delete\n"),
        (change("vm.a", &["delete", "create"]), "vm.a: replace\n"),
        (change("vm.a", &["create", "delete"]), "vm.a: replace\n"),
        (change("vm.a", &["forget"]), "vm.a: forget\n"),
        (change("vm.a", &["create", "forget"]), "vm.a: create and forget\n"),
        (imported, "vm.a: import\n"),
        (merged(&change("vm.a", &["no-op"]), &moved), "vm.a: move\n    moved from vm.old\n"),
        (change("ansible_run.new", &["create"]), "ansible_run.new: create\n"),
        (merged(&change("ansible_run.app", &["delete"]), &deposed), "delete\n    a deposed object"),
    ];
    for (change, expected) in cases {
        let plan = Plan::repair().with_change(change);
        plan.report("--repairs-only").exits(4).has(expected).lacks("ansible_run.app: update");
        plan.report("").exits(2).lacks("Beyond repairs");
    }
}

#[test]
fn an_action_is_listed_once() {
    let mut plan = Plan::no_op(json!({}));
    let invocation = json!({"address": "action.ansible_playbook.rotate"});
    plan.0["action_invocations"] = json!([invocation, invocation]);

    plan.report("--repairs-only").exits(4);
    assert_eq!(
        plan.report_json()["other_changes"],
        json!([{"address": invocation["address"], "actions": ["invoke"], "reasons": []}])
    );
}

#[test]
fn a_run_that_is_no_repair_is_listed_with_the_reason() {
    let update = |refreshed| Plan::update(refreshed, json!({"status": "in_sync"}));
    let cases = [
        (Plan::new_variable(), "update\n    changed arguments: extra_vars\n"),
        (Plan::repair().with_unknown(json!({"triggers": true})), "changed arguments: triggers\n"),
        (update(json!({"status": "outdated", "edited_files": ["a.j2"]})), "edited files: a.j2\n"),
        (update(json!({"status": "outdated"})), "a host has not had the latest playbook"),
        (update(json!({"status": "failed"})), "the last apply did not finish"),
        (Plan::update(json!({}), json!({"source_digest": "2"})), "the playbook's files changed"),
        (Plan::repair().with_actions(&["delete"]), "ansible_run.app: delete\n"),
        (Plan::repair().with_actions(&["delete", "create"]), "ansible_run.app: replace\n"),
    ];
    for (plan, expected) in cases {
        plan.report("--repairs-only").exits(4).has(expected);
    }
}

#[test]
fn repairs_reads_outputs_and_what_the_plan_leaves_alone_pass() {
    let mut plan = Plan::repair()
        .with_change(change("data.vm.a", &["read"]))
        .with_change(change("vm.a", &["no-op"]));
    plan.0["output_changes"] = json!({"url": {"actions": ["update"]}});
    plan.report("--repairs-only").exits(2).lacks("Beyond repairs");

    Plan::no_op(json!({})).report("--repairs-only").exits(0);
    let mut refresh_only = Plan::no_op(json!({"status": "outdated", "edited_files": ["a.j2"]}));
    refresh_only.report("--repairs-only").exits(2);
    refresh_only.0["resource_changes"] = json!([]);
    refresh_only.report("--repairs-only").exits(2);
}

#[test]
fn a_forbidden_rebuild_comes_first() {
    let machine = |id: &str| json!({"hosts": {"web": {"instance_id": id}}});
    let plan = Plan::update(machine("i-1"), machine("i-2"));

    plan.report("--repairs-only").exits(4);
    plan.report("--repairs-only --forbid-rebuild").exits(3).has("changed arguments: hosts");
}
