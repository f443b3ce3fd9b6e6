//! What `watch` finds is not erased by an apply, and what an apply does is no finding.

use provider::model::lifecycle::assessment::ResourceStatus;
use provider::model::lifecycle::decision::{Look, Plan};
use provider::model::state::private::PrivateState;
use serde_json::{Value as Json, json};

use crate::resource::Resource;

const FILE: &str = "-rw-r--r-- 0:0 aa";

/// The stream of this name, in which both hosts have these `files` under `root`.
fn listing(resource: &Resource, name: &str, root: &str, files: &[&str]) -> Vec<Json> {
    let entries: Json = files.iter().map(|file| (*file, FILE)).collect();
    let listings = json!({root: {"entries": entries}});
    let mut events = if name.is_empty() { Vec::new() } else { resource.stream(name) };
    let watched = ["node1", "node2"]
        .map(|host| json!({"watched": {"host": host, "step": {}, "listings": listings}}));
    let after_hello = events.len().min(1);
    events.splice(after_hello..after_hello, watched);
    events
}

fn expect(resource: &Resource, names: &[&str], root: &str, files: &[&str]) {
    for name in names {
        resource.expect_events(listing(resource, name, root, files));
    }
}

fn arguments(root: &str) -> Json {
    json!({"watch": [root], "fast_check": false, "remediate": "drifted"})
}

fn watching(root: &str, files: &[&str]) -> Resource {
    let mut resource = Resource::new(arguments(root));
    expect(&resource, &["apply", "baseline"], root, files);
    assert_eq!(resource.apply().error, None);
    resource.history();
    resource
}

/// Refreshes, and returns the paths of the findings on `node2`.
fn findings(resource: &mut Resource, root: &str, files: &[&str]) -> Vec<String> {
    expect(resource, &["baseline"], root, files);
    resource.refresh();
    resource.history();
    let findings = resource.private.observed.check.hosts["node2"].findings.iter();
    findings.filter_map(|finding| Some(finding.object.path.as_ref()?.to_string())).collect()
}

#[test]
fn a_finding_outlasts_a_deploy_that_also_respells_its_root() {
    let mut resource = watching("/w/*", &[]);
    assert_eq!(findings(&mut resource, "/w/*", &["/w/rogue"]), ["/w/rogue"]);
    assert_eq!(resource.plan(), Plan::default());

    resource.configure(json!({"watch": ["/w/r*"], "fast_check": false, "triggers": 1}));
    expect(&resource, &["apply"], "/w/r*", &["/w/rogue"]);
    expect(&resource, &["baseline"], "/w/r*", &["/w/release", "/w/rogue"]);
    resource.apply();
    assert_eq!(resource.status(), ResourceStatus::Drifted);
    assert_eq!(findings(&mut resource, "/w/r*", &["/w/release", "/w/rogue"]), ["/w/rogue"]);
}

#[test]
fn accepting_leaves_what_a_rule_hides() {
    let mut resource = watching("/w", &[]);
    let files = ["/w/hidden", "/w/shown"];
    findings(&mut resource, "/w", &files);
    let policy = json!({"watch": ["/w"], "ignore_drift": [{"path": "/w/hidden"}]});
    let policy = serde_json::from_value(policy).unwrap();
    resource.private = resource.private.clone().with_findings_accepted(&policy);
    assert_eq!(findings(&mut resource, "/w", &files), ["/w/hidden"]);
}

#[test]
fn a_repair_of_one_host_teaches_the_other_a_new_root_or_new_probes() {
    let mut resource = Resource::applied(json!({"remediate": "drifted", "fast_check": false}));
    resource.refresh_with("drifted");
    resource.configure(arguments("/w"));
    expect(&resource, &["apply", "baseline", ""], "/w", &["/w/a"]);
    resource.apply();
    assert_eq!(resource.history().last().unwrap(), "listing on node2");
    assert!(findings(&mut resource, "/w", &["/w/a"]).is_empty());

    let mut resource = Resource::applied(json!({"remediate": "drifted", "fast_check": false}));
    resource.refresh_with("drifted");
    resource.configure(json!({"remediate": "drifted", "fast_check": false, "probes": ["*"]}));
    resource.expect(&["apply", "baseline", "baseline"]);
    resource.apply();
    assert_eq!(resource.history().last().unwrap(), "check on node1 node2");

    resource.refresh_with("drifted");
    assert_eq!(resource.apply_cleanly().last().unwrap(), "release");
}

#[test]
fn a_host_that_missed_its_first_listing_gets_one_and_no_run() {
    let mut resource = Resource::applied(json!({"fast_check": false}));
    resource.configure(arguments("/w"));
    resource.expect_events(Vec::new());
    resource.apply();
    assert_eq!(findings(&mut resource, "/w", &["/w/a"]), ["/w"]);

    assert_eq!(resource.plan(), Plan { look: Some(Look::default()), ..Plan::default() });
    expect(&resource, &[""], "/w", &["/w/a"]);
    resource.apply();
    assert_eq!(resource.status(), ResourceStatus::InSync);
    assert_eq!(resource.plan(), Plan::default());
}

#[test]
fn what_a_task_wrote_before_its_host_could_not_be_listed_is_accepted_by_the_retry() {
    let mut resource = watching("/w", &[]);
    resource.configure(json!({"watch": ["/w"], "fast_check": false, "triggers": 1}));
    let mut cut_off = listing(&resource, "apply", "/w", &[]);
    cut_off.retain(|event| event.get("stats").is_none());
    for step in cut_off.iter_mut().filter_map(|event| event.pointer_mut("/result/steps/0")) {
        step["status"] = json!("changed");
        step["path"] = json!("/w/written");
    }
    resource.expect_events(cut_off);
    resource.expect_events(Vec::new());
    assert!(resource.apply().error.is_some());

    let files = ["/w/rogue", "/w/written"];
    expect(&resource, &["apply", "baseline"], "/w", &files);
    assert_eq!(resource.apply().error, None);
    assert_eq!(findings(&mut resource, "/w", &files), ["/w/rogue"]);
}

#[test]
fn a_first_apply_that_leaves_out_held_hosts_is_unknown() {
    let hold = json!({"reason": "incident"});
    let mut resource = Resource::new(json!({"hold": {"node1": hold, "node2": hold}}));
    assert_eq!(resource.apply().error, None);
    assert_eq!(resource.status(), ResourceStatus::Unknown);
    assert_eq!(resource.plan(), Plan::default());

    let resource = Resource::applied(json!({"hold": {"node1": hold}}));
    assert_eq!(resource.status(), ResourceStatus::Unknown);
}

#[test]
fn a_like_host_costs_little_state() {
    let files: Vec<_> = (0..4900).map(|number| format!("/w/file-{number}")).collect();
    let resource = watching("/w", &files.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(resource.private.accepted("node1"), resource.private.accepted("node2"));
    let stored = String::from_utf8(resource.private.encode()).unwrap();
    assert_eq!(stored.matches("/w/file-").count(), 4900);
}

#[test]
fn an_upgrade_accepts_once_what_the_earlier_release_did_not_see() {
    let mut resource = watching("/w/*", &[]);
    let host = |name: &str, watched: Json| {
        let marks = &resource.private.baseline(name).unwrap().marks;
        let identity = &resource.private.applied.hosts[name].identity;
        json!({"identity": identity, "baseline": {"marks": marks, "has_coverage": true}, "watched": watched})
    };
    let hosts = json!({
        "node1": host("node1", json!({})),
        "node2": host("node2", json!({"/w/*": {"entries": {"/w/a": FILE}}})),
    });
    let stored = json!({"version": 2, "memory": {
        "key": resource.private.key(), "pins": [], "hosts": hosts, "addresses": {}, "behind": [],
        "sources": {}, "blind_spots": [], "observation": {"hosts": {}}, "new_blind_spots": [],
        "edits": {}, "expired": [],
    }});
    resource.private = PrivateState::decode(stored.to_string().as_bytes()).unwrap();

    assert_eq!(findings(&mut resource, "/w/*", &["/w/.old", "/w/a", "/w/rogue"]), ["/w/rogue"]);
    assert_eq!(findings(&mut resource, "/w/*", &["/w/.new", "/w/.old", "/w/a"]), ["/w/.new"]);
}
