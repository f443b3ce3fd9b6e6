//! The operator decides what is drift, and what is done about it.

use provider::model::lifecycle::assessment::ResourceStatus;
use provider::model::lifecycle::decision::Plan;
use serde_json::json;

use crate::resource::Resource;

#[test]
fn ignore_runs_no_check_and_never_claims_to_be_in_sync() {
    let mut resource = Resource::new(json!({"on_drift": "ignore", "lock": false}));
    resource.expect(&["apply"]);
    resource.apply();
    assert_eq!(resource.refresh().status, ResourceStatus::Unknown);
    assert_eq!(resource.plan(), Plan::default());
    assert_eq!(resource.history(), ["apply on node1 node2"]);
}

#[test]
fn remediate_drifted_leaves_the_clean_hosts_alone() {
    let mut resource = Resource::applied(json!({"remediate": "drifted"}));
    resource.refresh_with("drifted");
    assert_eq!(resource.apply_cleanly(), ["apply on node1", "check on node1", "release"]);
    assert_eq!(resource.refresh_with("baseline").status, ResourceStatus::InSync);
}

#[test]
fn a_rule_hides_drift_that_was_seen_before_it_and_runs_nothing() {
    let mut resource = Resource::applied(json!({}));
    resource.refresh_with("drifted");
    resource.configure(json!({"ignore_drift": [{"task": "Install *", "path": "*/node1.conf"}]}));
    assert_eq!(resource.apply().error, None);
    assert!(resource.history().is_empty());
    assert_eq!(resource.refresh_with("drifted").status, ResourceStatus::InSync);
}

#[test]
fn a_held_host_is_checked_but_gets_a_deploy_only_when_the_hold_ends() {
    let held_until = |until: &str| json!({"node1": {"reason": "incident", "until": until}});
    let mut resource = Resource::applied(json!({}));
    resource.configure(json!({"triggers": 1, "hold": held_until("2999-01-01T00:00:00Z")}));
    assert_eq!(resource.apply_cleanly()[0], "apply on node2");
    assert_eq!(resource.refresh_with("drifted").status, ResourceStatus::Drifted);
    assert_eq!(resource.plan(), Plan::default());

    resource.configure(json!({"triggers": 1, "hold": held_until("2001-01-01T00:00:00Z")}));
    resource.apply();
    assert_eq!(resource.refresh_with("baseline").status, ResourceStatus::Outdated);
    assert_eq!(resource.apply_cleanly()[0], "apply on node1");
}

#[test]
fn a_new_watched_path_is_listed_without_a_run() {
    let mut resource = Resource::applied(json!({}));
    resource.configure(json!({"watch": ["/etc/app"]}));
    let listings = json!({"/etc/app": {"entries": {"/etc/app": "drwxr-xr-x 0:0 00"}}});
    let watched = json!({"watched": {"host": "node1", "step": {}, "listings": listings}});
    resource.expect_events(vec![watched]);
    assert_eq!(resource.apply().error, None);
    assert_eq!(resource.history(), ["listing on node1"]);
    assert!(resource.private.accepted("node1").contains_key("/etc/app"));
}

#[test]
fn a_stale_plan_is_found_under_the_locks_and_leaves_the_resource_as_it_was() {
    let mut resource = Resource::applied(json!({"on_stale_plan": "fail"}));
    resource.refresh_with("drifted");
    let planned = resource.private.clone();
    let edited_again = resource.stream("drifted").into_iter().map(|mut event| {
        if let Some(digest) = event.pointer_mut("/result/steps/0/diffs/0/digest") {
            *digest = json!("another");
        }
        event
    });
    resource.expect_events(edited_again.collect());
    assert_eq!(resource.apply().error.unwrap().summary, "The plan is stale on node1");
    assert_eq!(resource.history(), ["check on node1 node2", "locks on ", "release"]);
    assert_eq!(resource.private, planned);

    resource.expect(&["drifted"]);
    let history = resource.apply_cleanly();
    assert_eq!(history, ["check on node1 node2", "apply on node1", "check on node1", "release"]);
}
