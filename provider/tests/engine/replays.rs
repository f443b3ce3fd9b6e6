//! Which hosts are replayed, and which go to Ansible.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use provider::model::lifecycle::assessment::ResourceStatus;
use provider::model::replay::fallback::Fallback;
use provider::model::replay::routing::ReplayResult;
use serde_json::{Value as Json, json};

use crate::resource::Resource;

const BOTH_REPLAYED: [&str; 2] = ["replay on node1", "replay on node2"];

/// The stream of this name, with a call for each result and then `more`, as a recorder reports it.
fn recorded(resource: &Resource, name: &str, more: &[Json]) -> Vec<Json> {
    let mut events = resource.stream(name);
    let results = events.iter().filter_map(|event| event.get("result"));
    let calls = results.map(|result| {
        json!({"call": {
            "host": result["host"], "task": result["task"], "setting": result["host"],
            "line": [result["host"]], "folder": "/", "prompt": null, "real": false,
            "action": {"module": {"module": null, "expected": {"": "00"}}},
        }})
    });
    let end = json!({"recorded": {"bundle": "", "program": "/ansible-playbook", "files": []}});
    let all: Vec<_> = calls.chain(more.iter().cloned()).chain([end]).collect();
    events.splice(1..1, all);
    events
}

fn with_recording(arguments: Json, more: &[Json]) -> Resource {
    let mut resource = Resource::new(arguments);
    resource.expect(&["apply"]);
    resource.expect_events(recorded(&resource, "baseline", more));
    assert_eq!(resource.apply().error, None);
    resource.history();
    resource
}

fn answers(resource: &Resource, host: &str, result: ReplayResult) {
    resource.executor.stage().replays.insert(host.to_owned(), result);
}

fn kind_of(event: &Json) -> &str {
    event.as_object().and_then(|fields| fields.keys().next()).unwrap()
}

fn tie() -> Json {
    json!({"other_hosts_read": {"variable": "hostvars"}})
}

fn differs() -> ReplayResult {
    ReplayResult::NeedsAnsible(Fallback::AnswerDiffers("Install the settings".to_owned()))
}

#[test]
fn a_clean_replay_stores_what_a_full_check_does() {
    let mut resource = with_recording(json!({}), &[]);
    assert_eq!(resource.refresh().status, ResourceStatus::InSync);
    assert_eq!(resource.history(), BOTH_REPLAYED);
    let replayed = resource.private.clone();

    resource.configure(json!({"fast_check": false}));
    resource.apply();
    resource.refresh_with("baseline");
    assert_eq!(resource.private, replayed);
}

#[test]
fn only_the_host_that_differs_goes_to_ansible_and_its_script_outlasts_the_drift() {
    let mut resource = with_recording(json!({}), &[]);
    answers(&resource, "node1", differs());
    resource.expect_events(recorded(&resource, "drifted", &[]));
    assert_eq!(Vec::from_iter(resource.refresh().drifted), ["node1"]);
    assert_eq!(resource.history()[2..], ["check on node1"]);

    answers(&resource, "node1", ReplayResult::Same);
    assert_eq!(resource.refresh().status, ResourceStatus::InSync);
    assert_eq!(resource.history(), BOTH_REPLAYED);
}

#[test]
fn hosts_that_depend_on_each_other_go_to_ansible_together() {
    let mut resource = with_recording(json!({}), &[tie()]);
    answers(&resource, "node1", differs());
    resource.expect(&["drifted"]);
    resource.refresh();
    assert_eq!(resource.history()[2..], ["check on node1 node2"]);
}

#[test]
fn a_dependency_that_only_the_partial_check_shows_brings_back_the_clean_hosts() {
    let mut resource = with_recording(json!({}), &[]);
    answers(&resource, "node1", differs());
    resource.expect_events(recorded(&resource, "drifted", &[tie()]));
    resource.expect(&["drifted"]);
    resource.refresh();
    assert_eq!(resource.history()[2..], ["check on node1", "check on node1 node2"]);
}

#[test]
fn a_partial_check_that_ends_the_playbook_brings_back_the_clean_hosts() {
    let mut resource = with_recording(json!({}), &[]);
    answers(&resource, "node1", differs());
    let mut broken_off = recorded(&resource, "drifted", &[]);
    broken_off.retain(|event| !["batch", "start", "evaluated", "result"].contains(&kind_of(event)));
    resource.expect_events(broken_off);
    resource.expect(&["drifted"]);
    assert_eq!(Vec::from_iter(resource.refresh().drifted), ["node1"]);
    assert_eq!(resource.history()[2..], ["check on node1", "check on node1 node2"]);
}

#[test]
fn turned_off_it_leaves_even_a_good_recording_unused() {
    let mut resource = with_recording(json!({}), &[]);
    resource.configure(json!({"fast_check": false}));
    assert_eq!(resource.apply().error, None);
    assert_eq!(resource.refresh_with("baseline").status, ResourceStatus::InSync);
}

#[test]
fn a_lost_host_is_unknown_and_ansible_does_not_wait_for_it_again() {
    let mut resource = with_recording(json!({}), &[]);
    answers(&resource, "node2", ReplayResult::Lost("timed out".to_owned()));
    let seen = resource.refresh();
    assert_eq!(seen.status, ResourceStatus::Unknown);
    assert_eq!(seen.texts["node2"]["(not checked)"].observed, "unreachable: timed out");
    assert_eq!(resource.history(), BOTH_REPLAYED);
}

#[test]
fn a_hazard_sends_its_host_to_ansible_or_else_all_of_them() {
    for (host, checked) in
        [(json!("node2"), "check on node2"), (json!(null), "check on node1 node2")]
    {
        let hazard = json!({"hazard": {"host": host, "task": null, "why": "it reads the clock"}});
        let mut resource = with_recording(json!({}), &[hazard]);
        resource.expect(&["baseline"]);
        resource.refresh();
        assert_eq!(resource.history().last().unwrap(), checked);
    }
}

#[test]
fn what_keeps_plans_slow_is_said_once() {
    let hazard = |why: &str| json!({"hazard": {"host": null, "task": null, "why": why}});
    let mut resource = Resource::new(json!({}));
    resource.expect(&["apply"]);
    resource.expect_events(recorded(&resource, "baseline", &[hazard("it reads the clock")]));
    let warnings = resource.apply().warnings;
    let advice = warnings.iter().find(|it| it.summary == "Plans of site.yml could be faster");
    assert!(advice.unwrap().detail.contains("- it reads the clock\n"));

    let mut warnings_of_refresh = |why: &str| {
        resource.expect_events(recorded(&resource, "baseline", &[hazard(why)]));
        resource.refresh();
        resource.warnings.iter().map(|warning| warning.detail.clone()).collect::<String>()
    };
    assert_eq!(warnings_of_refresh("it uses the network"), "");
    assert!(warnings_of_refresh("it uses the network").contains("- it uses the network\n"));
    assert_eq!(warnings_of_refresh("it uses the network"), "");
}

#[test]
fn a_task_is_named_once_it_has_caused_three_full_checks_in_vain() {
    let mut resource = with_recording(json!({}), &[]);
    answers(&resource, "node1", differs());
    let streams = ["baseline", "drifted", "baseline", "baseline", "baseline", "baseline"];
    let is_named = streams.map(|stream| {
        resource.expect_events(recorded(&resource, stream, &[]));
        resource.refresh();
        let words = "task \"Install the settings\" keeps getting another answer";
        resource.warnings.iter().any(|warning| warning.detail.contains(words))
    });
    assert_eq!(is_named, [false, false, false, false, true, false]);
}

#[test]
fn a_link_that_leads_to_no_edit_still_voids_the_recording() {
    let mut resource = with_recording(json!({}), &[]);
    ["one", "two"].iter().for_each(|name| resource.write(name, ""));
    let link = resource.path("link");
    std::os::unix::fs::symlink("one", &link).unwrap();
    std::fs::remove_dir_all(resource.path("../cache")).unwrap();
    let look = json!({"how": "found", "path": link, "installed": false, "task": null, "at": 1});
    resource.expect_events(recorded(&resource, "baseline", &[json!({"file": look})]));
    resource.refresh();
    resource.refresh();
    assert_eq!(resource.history()[1..], BOTH_REPLAYED);

    std::fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink("two", &link).unwrap();
    resource.refresh_with("baseline");
}

#[test]
fn any_change_on_the_controller_voids_the_recording() {
    type Change = fn(&Resource);
    let changes: [Change; 5] = [
        |it| _ = it.executor.stage().variables.insert("COLOUR".into(), "red".into()),
        |it| _ = it.executor.stage().variables.insert("ANSIBLE_TIMEOUT".into(), "11".into()),
        |it| it.write("password", "second"),
        |it| std::fs::remove_dir_all(it.path("../cache")).unwrap(),
        |it| std::fs::set_permissions(it.path("../cache"), Permissions::from_mode(0o777)).unwrap(),
    ];
    for change in changes {
        let mut resource = with_recording(json!({}), &[]);
        resource.write("password", "first");
        resource.configure(json!({"vault_password_files": ["password"]}));
        resource.apply();
        let lookup = json!({"variables": {"names": ["COLOUR"]}});
        resource.expect_events(recorded(&resource, "baseline", &[lookup]));
        resource.refresh();
        resource.refresh();
        assert_eq!(resource.history()[1..], BOTH_REPLAYED);

        change(&resource);
        resource.refresh_with("baseline");
    }
}
