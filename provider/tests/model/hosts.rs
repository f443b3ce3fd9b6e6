//! Which machine a host is.

use provider::model::config::{Config, Policy};
use provider::model::drift::verdict::Verdict;
use provider::model::hosts::pins;
use provider::model::hosts::rebuilds::{is_machine_of, rebuilt};
use provider::model::hosts::targets::{Target, Targets};
use provider::model::replay::{RecordedCheck, Recording};
use provider::model::run::trace::Trace;
use provider::model::state::private::PrivateState;
use serde_json::{Value as Json, json};

fn declared(hosts: Json) -> (Config, Targets) {
    let config = Config::parse(&json!({"hosts": hosts})).unwrap();
    let targets =
        config.run.hosts().map(|(name, host)| (name.clone(), Target::declared(host))).collect();
    (config, targets)
}

#[test]
fn a_pin_follows_the_instance_and_not_the_address() {
    let (config, targets) = declared(
        json!({"a": {"address": "one", "instance_id": "i-1", "host_keys": ["ssh-ed25519 KEY"]}}),
    );
    let pins = pins::known_hosts(&config.run, &targets, &pins::Pins::new());
    let kept = |hosts| {
        let mut pins = pins.clone();
        pins::prune(&mut pins, &declared(hosts).1);
        pins.len()
    };
    assert_eq!(kept(json!({"a": {"address": "two", "instance_id": "i-1"}})), 1);
    assert_eq!(kept(json!({"a": {"address": "one", "instance_id": "i-2"}})), 0);
    assert_eq!(kept(json!({})), 0);
}

#[test]
fn a_host_is_rebuilt_when_its_identity_changes_or_is_unknown() {
    let before = json!({
        "same": {"instance_id": "1", "address": "x"}, "new": {"container": "1"}, "unknown": {"instance_id": "1"},
        "removed": {"instance_id": "1"}, "named": {"address": "x"},
    });
    let after = json!({"same": {"instance_id": "1"}, "new": {"container": "2"}, "named": {"instance_id": "1", "address": "x"}});
    let is_unknown = |host: &str, field: &str| {
        [("unknown", "instance_id"), ("same", "address")].contains(&(host, field))
    };
    assert_eq!(Vec::from_iter(rebuilt(&before, &after, is_unknown)), ["new", "unknown"]);
}

#[test]
fn a_deleted_machine_is_recognised_by_id_name_or_address() {
    let machine =
        json!({"id": "i-1", "name": "web", "image": "x", "network": [{"private_ip": "web.test"}]});
    let fits = |host| is_machine_of(&machine, &host);
    assert!(
        fits(json!({"instance_id": "i-1"}))
            && fits(json!({"container": "web"}))
            && fits(json!({"address": "web.test"}))
    );
    assert!(
        !fits(json!({}))
            && !is_machine_of(&json!({"records": ["web.test"]}), &json!({"address": "web.test"}))
    );
}

/// Whether `node1` can be replayed `age` seconds after a check with one task, `action`.
fn replayable(release: &str, action: &str, age: i64) -> Result<(), String> {
    let task = json!({
        "id": "1", "name": "Only", "action": action, "file": "site.yml", "line": 1, "handler": false,
        "answers_to": [], "arguments": [], "registers": [], "when": "", "ends_play": false,
    });
    let events = [
        json!({"hello": {"version": 1, "ansible": release}}),
        json!({"task": task}),
        json!({"result": {"host": "node1", "task": "1", "at": 0, "status": "ok", "steps": [], "ignored": false, "notify": [], "delegated": false}}),
        json!({"recorded": {"bundle": "", "program": "", "files": []}}),
        json!({"stats": {"hosts": {}, "published": {}}}),
    ];
    let (mut trace, mut recording, memory) =
        (Trace::default(), Recording::default(), PrivateState::default());
    events
        .into_iter()
        .for_each(|event| trace.record(serde_json::from_str(&event.to_string()).unwrap()));
    let (verdict, mentions) = (&Verdict::default(), &Default::default());
    let take = RecordedCheck {
        trace: &trace,
        verdict,
        mentions,
        folders: ["a", "b"],
        hazard: None,
        partial: false,
    };
    recording.add(&take, &memory, &Policy::default(), 0);
    recording.entry("node1", &memory, age).map(drop)
}

#[test]
fn a_recording_needs_a_tested_release_a_call_for_each_module_and_youth() {
    assert_eq!(replayable("2.19.1", "debug", 86_399), Ok(()));
    assert_eq!(
        replayable("2.19.1", "debug", 86_400).unwrap_err(),
        "its recording is more than a day old"
    );
    assert!(
        replayable("2.99.0", "debug", 0)
            .unwrap_err()
            .starts_with("ansible-core 2.99.0 is not one of")
    );
    assert_eq!(
        replayable("2.19.1", "ping", 0).unwrap_err(),
        "task \"Only\" made no call that could be recorded"
    );
}
