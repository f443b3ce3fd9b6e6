//! `on_create = "adopt"` checks the hosts, and leaves every change to a later repair.

use provider::model::lifecycle::assessment::ResourceStatus;
use provider::model::lifecycle::decision::Plan;
use provider::model::lifecycle::outcome::ApplyOutcome;
use serde_json::{Value as Json, json};

use crate::resource::Resource;

/// Adopts with the checks in `streams`. `arguments` come on top of `on_create`.
fn adopt(mut arguments: Json, streams: &[&str]) -> (Resource, ApplyOutcome) {
    arguments["on_create"] = json!("adopt");
    let mut resource = Resource::new(arguments);
    resource.expect(streams);
    let outcome = resource.apply();
    assert_eq!(resource.history(), vec!["check on node1 node2"; streams.len()]);
    (resource, outcome)
}

/// Returns the hosts on which the run with this index let `check_mode: false` tasks write.
fn writable_hosts(resource: &Resource, run: usize) -> Json {
    let text = resource.executor.stage().runs[run].files["/files/settings.json"].clone();
    serde_json::from_str::<Json>(&text).unwrap()["run"]["tasks"]["applied"]["only"].clone()
}

#[test]
fn what_always_changes_is_named_and_is_drift_until_the_first_repair() {
    let (mut resource, outcome) = adopt(json!({}), &["baseline"]);
    assert_eq!(outcome.error, None);
    assert_eq!(outcome.warnings[0].summary, "Adopted with drift from site.yml: node1 and node2");
    let named = outcome.warnings[1].detail.lines().next();
    assert_eq!(named, Some("  \"Always changed\" changes only by its `changed_when`"));

    let adopted = resource.private.clone();
    let seen = resource.refresh_with("baseline");
    assert_eq!(resource.private, adopted);
    // The rescued failure is drift too, and the commands are not.
    assert_eq!(Vec::from_iter(seen.texts["node1"].keys()), ["Always changed", "Rescued"]);
    assert!(resource.private.all_blind_spots().iter().any(|spot| spot.task == "Quiet"));

    assert!(resource.plan().is_repair());
    resource.apply_cleanly();
    assert_eq!(resource.refresh_with("baseline").status, ResourceStatus::InSync);
    assert_eq!(resource.plan(), Plan::default());
}

#[test]
fn no_check_writes_on_an_adopted_host_before_its_first_run() {
    let hold = json!({"node2": {"reason": "incident"}});
    let (mut resource, _) = adopt(json!({"hold": hold, "on_stale_plan": "fail"}), &["baseline"]);
    assert_eq!(Vec::from_iter(resource.private.adopted_hosts()), ["node1", "node2"]);
    resource.refresh_with("baseline");
    resource.expect(&["baseline"]);
    assert_eq!(resource.apply_cleanly()[1], "apply on node1");
    resource.refresh_with("baseline");

    let last = resource.executor.stage().runs.len() - 1;
    let checks = [0, 1, 2, last].map(|run| writable_hosts(&resource, run));
    assert_eq!(checks, [json!([]), json!([]), json!([]), json!(["node1"])]);
    // The repair itself spares what `ignore_drift` matches, as any repair does.
    assert_eq!(writable_hosts(&resource, 3), json!(["node1", "node2"]));
}

#[test]
fn a_lost_host_fails_the_adoption_unless_it_is_held_and_a_failed_task_is_drift() {
    let (resource, outcome) = adopt(json!({}), &["troubled"]);
    let error = outcome.error.unwrap();
    assert_eq!(error.summary, "Cannot reach node2");
    assert!(resource.private.applied.hosts.is_empty());

    let mut resource =
        Resource::new(json!({"on_create": "adopt", "hold": {"node2": {"reason": "down"}}}));
    resource.expect(&["troubled", "troubled"]);
    assert_eq!(resource.apply().error, None);
    assert_eq!(Vec::from_iter(resource.private.adopted_hosts()), ["node1"]);
    assert_eq!(resource.private.baseline("node1"), None);
    assert!(resource.assessment().texts["node1"].contains_key("Last"));
}

#[test]
fn under_on_drift_ignore_an_adoption_checks_once_and_plans_only_for_edits() {
    let (mut resource, outcome) = adopt(json!({"on_drift": "ignore"}), &["baseline"]);
    assert!(outcome.warnings[0].detail.contains("No plan will show the drift"));
    let adopted = resource.private.clone();
    assert_eq!(resource.refresh().status, ResourceStatus::Unknown);
    assert_eq!((resource.plan(), &resource.private), (Plan::default(), &adopted));

    resource.write("site.yml", "# Edited.\n");
    resource.refresh();
    assert!(resource.plan().is_deploy());
}

#[test]
fn on_create_has_no_effect_on_an_existing_resource() {
    let mut resource = Resource::applied(json!({}));
    resource.configure(json!({"on_create": "adopt"}));
    assert_eq!(resource.plan(), Plan::default());
    resource.configure(json!({"on_create": "adopt", "triggers": 1}));
    assert!(resource.plan().is_deploy());
}
