//! A repair checks again the hosts that its plan could not check.

use provider::model::drift::{HostObservation, Observation};
use provider::model::lifecycle::assessment::ResourceStatus;
use serde_json::{Value as Json, json};

use crate::resource::Resource;

/// Returns a resource whose refresh has found `stream`, and could not check `host`.
fn with_unchecked(host: &str, stream: &str, arguments: Json) -> Resource {
    let mut resource = Resource::applied(arguments);
    resource.refresh_with(stream);
    resource.private.observed.check.insert(host, HostObservation::unknown("refused"));
    resource
}

#[test]
fn no_playbook_runs_if_the_unchecked_host_turns_out_clean() {
    let mut resource = with_unchecked("node2", "baseline", json!({}));
    resource.expect(&["baseline"]);
    let outcome = resource.apply();
    assert_eq!(resource.history(), ["check on node2"]);
    assert_eq!(outcome.error, None);
    assert_eq!(outcome.warnings[0].summary, "site.yml did not run on node2");
    assert_eq!(resource.status(), ResourceStatus::InSync);
}

#[test]
fn the_repair_goes_on_for_the_drifted_hosts() {
    for unchecked in ["node1", "node2"] {
        let mut resource = with_unchecked(unchecked, "drifted", json!({}));
        resource.expect(&["drifted"]);
        let first = format!("check on {unchecked}");
        assert_eq!(
            resource.apply_cleanly(),
            [&first, "apply on node1", "check on node1", "release"]
        );
        assert_eq!(resource.status(), ResourceStatus::InSync);
    }
}

#[test]
fn after_a_check_that_could_not_start_only_the_drifted_hosts_are_run() {
    let mut resource = Resource::applied(json!({}));
    resource.private.observed.check = Observation::failed("Ansible is missing.".to_owned());
    resource.expect(&["drifted"]);
    assert_eq!(resource.apply_cleanly()[..2], ["check on node1 node2", "apply on node1"]);
    assert_eq!(resource.status(), ResourceStatus::InSync);
}

#[test]
fn a_host_that_is_still_unreachable_fails_the_apply() {
    let mut resource = with_unchecked("node2", "baseline", json!({}));
    resource.expect(&["troubled", "failed"]);
    assert_eq!(resource.apply().error.unwrap().summary, "Cannot reach node2");
    assert_eq!(resource.history(), ["check on node2", "apply on node2", "release"]);
}

#[test]
fn remediate_all_runs_everywhere_with_no_check_first() {
    let mut resource = with_unchecked("node2", "baseline", json!({"remediate": "all"}));
    assert_eq!(resource.apply_cleanly()[0], "apply on node1 node2");
}
