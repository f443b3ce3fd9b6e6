//! What a recording needs before a host may be replayed.

use jiff::Timestamp;
use provider::model::config::Policy;
use provider::model::drift::verdict::Verdict;
use provider::model::hosts::scope::Scope;
use provider::model::replay::hazards::RecordedCheck;
use provider::model::replay::recording::{Completeness, Recording};
use provider::model::run::trace::Trace;
use provider::model::state::private::PrivateState;
use serde_json::json;

/// Whether `node1` can be replayed `age` seconds after a check with one task, `action`.
fn replayable(release: &str, action: &str, age: i64) -> Result<(), String> {
    let task = json!({
        "id": "1", "name": "Only", "action": action, "file": "site.yml", "line": 1, "handler": false,
        "answers_to": [], "arguments": [], "registers": [], "when": "", "never_changes": false,
    "probe": false, "notifies": [], "includes": [], "rescued_by": [], "rescues": [],
    });
    let events = [
        json!({"hello": {"version": 1, "ansible": release}}),
        json!({"task": task}),
        json!({"result": {"host": "node1", "task": "1", "at": 0, "status": "ok", "steps": [], "ignored": false, "notify": [], "delegated": false}}),
        json!({"recorded": {"bundle": "", "program": "", "files": []}}),
        json!({"stats": {"hosts": {}, "published": {}}}),
    ];
    let mut trace = Trace::default();
    for event in events {
        trace.record(serde_json::from_str(&event.to_string()).unwrap());
    }
    let mut verdict = Verdict::default();
    let clean = serde_json::from_value(json!({"result": {"judged": null}})).unwrap();
    verdict.observation.insert("node1", clean);
    let check = RecordedCheck {
        trace: &trace,
        verdict: &verdict,
        scope: &Scope::default(),
        completeness: Completeness::AllHosts,
        locations: &Default::default(),
        mentions: &Default::default(),
        inventory_hazard: None,
    };
    let private = PrivateState::default();
    let recording = Recording::default().with_check(
        &check,
        &private,
        &Policy::default(),
        Timestamp::UNIX_EPOCH,
    );
    let (_, host) =
        recording.usable_hosts(&private, Timestamp::from_second(age).unwrap()).next().unwrap();
    host.map(drop).map_err(|why| why.to_string())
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
