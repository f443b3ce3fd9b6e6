//! What a recording needs before a host may be replayed.

use jiff::Timestamp;
use provider::model::config::Config;
use provider::model::graph::TaskGraph;
use provider::model::hosts::scope::Scope;
use provider::model::replay::groups::ReplayGroups;
use provider::model::replay::hazards::RecordedCheck;
use provider::model::replay::host_inputs::HostInputs;
use provider::model::replay::recording::{Completeness, Recording};
use provider::model::run::trace::Trace;
use provider::model::state::private::PrivateState;
use provider::model::verdict::Verdict;
use serde_json::json;

/// Whether `node1` can be replayed `age` seconds after a check with one task, `action`.
fn replayable(release: &str, action: &str, age: i64, max_age: Option<&str>) -> Result<(), String> {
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
        groups: ReplayGroups::of(&TaskGraph::new(&trace, None)),
        foreign_values: Default::default(),
        inventory_hazard: None,
        bound: Default::default(),
    };
    let mut arguments = json!({"playbook": "site.yml"});
    if let Some(max_age) = max_age {
        arguments["fast_check_max_age"] = json!(max_age);
    }
    let config = Config::parse(&arguments);
    let inputs = HostInputs {
        config: &config.unwrap(),
        targets: &Default::default(),
        private: &PrivateState::default(),
    };
    let recording = Recording::default().with_check(&check, &inputs, Timestamp::UNIX_EPOCH);
    let (_, host) =
        recording.usable_hosts(&inputs, Timestamp::from_second(age).unwrap()).next().unwrap();
    host.map(drop).map_err(|why| why.to_string())
}

#[test]
fn a_recording_needs_a_tested_release_and_a_call_for_each_module() {
    for minor in 17..=22 {
        assert_eq!(replayable(&format!("2.{minor}.1"), "debug", 0, None), Ok(()));
    }
    assert!(
        replayable("2.99.0", "debug", 0, None)
            .unwrap_err()
            .starts_with("ansible-core 2.99.0 is not one of")
    );
    assert_eq!(
        replayable("2.19.1", "ping", 0, None).unwrap_err(),
        "task \"Only\" made no call that could be recorded"
    );
}

#[test]
fn a_recording_holds_for_a_day_or_for_the_maximum_age() {
    let too_old = Err("its recording is older than `fast_check_max_age`".to_owned());
    for (max_age, seconds) in [(None, 86_400), (Some("10m"), 600), (Some("168h"), 604_800)] {
        assert_eq!(replayable("2.19.1", "debug", seconds - 1, max_age), Ok(()));
        assert_eq!(replayable("2.19.1", "debug", seconds, max_age), too_old);
    }
    // A clock that was set back could make a recording young for ever.
    assert_eq!(replayable("2.19.1", "debug", -3600, None), too_old);
}
