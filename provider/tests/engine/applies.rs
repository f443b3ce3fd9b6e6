//! The order of an apply's steps, and what is left when one of them fails.

use provider::model::lifecycle::assessment::ResourceStatus;
use provider::model::lifecycle::decision::Plan;
use serde_json::{Value as Json, json};

use crate::resource::Resource;

#[test]
fn the_locks_are_held_through_the_check_and_the_next_plan_is_empty() {
    let mut resource = Resource::new(json!({}));
    let history = resource.apply_cleanly();
    assert_eq!(history, ["apply on node1 node2", "check on node1 node2", "release"]);

    let after_apply = resource.private.clone();
    assert_eq!(resource.refresh_with("baseline").status, ResourceStatus::InSync);
    assert_eq!(resource.plan(), Plan::default());
    assert_eq!(resource.private, after_apply);
}

#[test]
fn drift_is_repaired_and_two_equal_checks_store_equal_state() {
    let mut resource = Resource::applied(json!({}));
    assert_eq!(Vec::from_iter(resource.refresh_with("drifted").drifted), ["node1"]);
    let first = resource.private.clone();
    resource.refresh_with("drifted");
    assert_eq!(resource.private, first);

    assert!(resource.plan().is_repair());
    resource.apply_cleanly();
    assert_eq!(resource.status(), ResourceStatus::InSync);
}

#[test]
fn a_failed_apply_has_no_check_and_is_retried_though_the_hosts_look_clean() {
    let mut resource = Resource::applied(json!({}));
    resource.configure(json!({"triggers": 1}));
    resource.expect(&["failed"]);
    assert_eq!(resource.apply().error.unwrap().summary, "Task \"Last\" failed on node1");
    assert_eq!(resource.history(), ["apply on node1 node2", "release"]);

    let seen = resource.refresh_with("baseline");
    assert_eq!(seen.status, ResourceStatus::Failed);
    // The old baseline still holds, so the handler that the failure cancelled is the only drift.
    assert_eq!(Vec::from_iter(&seen.drifted), ["node1"]);
    assert_eq!(Vec::from_iter(seen.texts["node1"].keys()), ["(last apply)", "Handler: Reload"]);
    assert!(resource.plan().is_deploy());
}

#[test]
fn a_check_that_breaks_off_after_an_apply_is_a_warning() {
    let mut resource = Resource::new(json!({}));
    resource.expect(&["apply"]);
    resource.expect_events(resource.stream("baseline")[..8].to_vec());
    let outcome = resource.apply();
    assert_eq!(outcome.error, None);
    assert_eq!(
        outcome.warnings[0].summary,
        "The check after the apply did not finish on node1 and node2"
    );
}

#[test]
fn a_preview_leaves_a_new_machine_alone() {
    let mut resource = Resource::applied(json!({}));
    let replaced = json!({"connection": "local", "instance_id": "another"});
    resource.configure(json!({"hosts": {"node1": {"connection": "local"}, "node2": replaced}}));
    resource.expect(&["drifted"]);
    let seen = resource.preview();
    assert_eq!(resource.history(), ["check on node1"]);
    assert_eq!(seen.hosts["node1"].findings[0].label(), "Install the settings");
    let task = seen.hosts["node1"].findings[0].task.as_ref().unwrap();
    assert!(task.key.is_some() && task.place.as_ref().is_some_and(|(_, line)| *line > 0));
    assert_eq!(seen.hosts["node2"].findings[0].label(), "(whole host)");
}

#[test]
fn a_destroy_drops_the_tags_and_passes_over_held_hosts() {
    let hold = json!({"node2": {"reason": "incident"}});
    let resource =
        Resource::applied(json!({"destroy_playbook": "down.yml", "tags": ["up"], "hold": hold}));
    resource.write("down.yml", "");
    resource.expect(&["apply"]);
    assert_eq!(resource.destroy().error, None);
    assert_eq!(resource.history(), ["apply on node1", "release"]);

    let arguments = resource.executor.stage().runs.pop().unwrap().arguments;
    assert!(arguments.last().unwrap().ends_with("/down.yml"));
    assert!(!arguments.iter().any(|argument| argument.starts_with("--tags")));
}

#[test]
fn only_on_unreachable_warn_lets_a_destroy_do_without_a_dead_host() {
    let hold = json!({"node1": {"reason": "its task would fail"}});
    for (reaction, succeeds) in [("warn", true), ("update", false)] {
        let resource = Resource::applied(
            json!({"destroy_playbook": "site.yml", "on_unreachable": reaction, "hold": hold}),
        );
        resource.expect(&["failed"]);
        let outcome = resource.destroy();
        assert_eq!(outcome.succeeded(), succeeds);
        assert_eq!(outcome.warnings.len(), usize::from(succeeds));
    }
}

fn missing_names(feature: &str, guard: bool) -> Json {
    json!({"missing_names": {"feature": feature, "guard": guard, "names": ["Thing._gone"]}})
}

#[test]
fn a_missing_name_of_ansibles_is_a_warning_unless_a_guard_needs_it() {
    let mut resource = Resource::applied(json!({}));
    let mut events = resource.stream("baseline");
    events.insert(1, missing_names("the fast check", false));
    resource.expect_events(events);
    assert_eq!(resource.refresh().status, ResourceStatus::InSync);
    assert_eq!(resource.warnings[0].summary, "Running without the fast check");
    assert!(resource.warnings[0].detail.starts_with("ansible-core 2.19.15 lacks `Thing._gone`"));

    resource.configure(json!({"triggers": 1}));
    let hello = resource.stream("apply").remove(0);
    resource.expect_events(vec![hello, missing_names("checking host keys", true)]);
    let error = resource.apply().error.unwrap();
    assert_eq!(error.summary, "This release of Ansible is not supported");
    assert!(error.detail.contains("which checking host keys needs. No task ran."));
}
