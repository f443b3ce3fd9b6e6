//! Private state of earlier versions, with the values that the releases' own fixtures lack.

use provider::model::config::Policy;
use provider::model::drift::baseline::MarkForm;
use provider::model::drift::signals::SignalKind;
use provider::model::graph::blind_spots::BlindSpotReason;
use provider::model::state::private::PrivateState;
use serde_json::{Value as Json, json};

/// Opens a state in which the hosts `a` and `b` were applied to, and `seen` was observed.
fn upgraded(version: u32, seen: Json) -> PrivateState {
    let host = json!({"baseline": {"marks": ["00"], "out_of_reach": true}});
    let dependency = json!({"extent": "file", "name": "../x", "otherwise": "/x"});
    let stored = json!({"version": version, "memory": {
        "key": "00", "pins": ["pin"], "hosts": {"a": host, "b": host}, "addresses": {}, "behind": [],
        "sources": {"dependencies": [dependency]},
        "blind_spots": [{"reason": "depends_on_skipped", "task": "Fix"}],
        "observation": {"hosts": seen}, "new_blind_spots": [], "edits": {}, "expired": [],
    }});
    let state = PrivateState::decode(stored.to_string().as_bytes()).unwrap();
    assert_eq!(PrivateState::decode(&state.encode()).unwrap(), state);
    state
}

#[test]
fn version_1_keeps_each_result_and_each_renamed_value() {
    let private = upgraded(1, json!({"b": {"unknown": {"why": "no answer", "standing": true}}}));

    assert!(private.observed.check.hosts["a"].is_clean("a", &Policy::default()));
    let unknown = private.observed.check.hosts["b"].why_unknown().unwrap();
    assert_eq!((&*unknown.why, unknown.since_apply), ("no answer", true));
    assert!(private.baseline("a").unwrap().check_is_cut_short);
    assert_eq!(private.applied.blind_spots.first().unwrap().reason, BlindSpotReason::InDoubt);
    assert_eq!(
        private.applied.inputs.dependencies.first().unwrap().absolute_path,
        Some("/x".into())
    );
}

#[test]
fn version_2_keeps_a_standing_finding_and_the_form_of_an_older_baseline() {
    let finding = json!({
        "kind": {"watched": "/w"}, "task": "watch: /w", "path": "/w/rogue",
        "brief": {"observed": "added", "wanted": ""},
    });
    let private = upgraded(2, json!({"a": {"findings": [finding], "result": {"judged": null}}}));

    let policy = Policy { watch: vec!["/w".into()], ..Policy::default() };
    assert!(private.observed.check.hosts["a"].has_standing("a", &policy));
    assert!(!private.observed.check.hosts.contains_key("b"));
    let baseline = private.baseline("a").unwrap();
    assert_eq!(baseline.form, MarkForm::Unsalted);
    assert!(baseline.records(SignalKind::Skipped) && !baseline.records(SignalKind::WouldRun));
}

#[test]
fn earlier_releases_can_read_the_version_of_a_state_and_refuse_it() {
    let stored: Json = serde_json::from_slice(&PrivateState::default().encode()).unwrap();
    assert!(stored["version"].as_u64() > Some(2) && stored["memory"].is_object());
}
