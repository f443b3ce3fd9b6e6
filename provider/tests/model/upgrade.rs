//! Private state of earlier versions, with the values that the releases' own fixtures lack.

use provider::model::config::Policy;
use provider::model::drift::baseline::MarkForm;
use provider::model::drift::findings::Finding;
use provider::model::drift::observation::UnknownCause;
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

/// `upgrade.rs` reads these parts with live types. If this test fails, the stored form of one has
/// changed: freeze its old form there, and assert here what the conversion makes of it.
#[test]
fn each_live_type_that_reads_old_state_still_has_its_old_form() {
    let reasons = "runs_for_real lookup_runs_for_real fails_in_check not_reached never_settles \
                   never_settles_file skipped avoids_check_mode hides_change unreachable \
                   watch_failed track_failed not_posix";
    let causes = [json!({"skipped": {"offer": null}}), json!("reads_check_mode")];
    let causes = causes.into_iter().chain([json!("fails"), json!("notifies")]).cycle();
    let blind_spots = reasons.split(' ').zip(causes).map(
        |(reason, kind)| json!({"reason": reason, "task": "B", "root": {"task": "A", "kind": kind}}),
    );
    let need =
        |kind| json!([{"task": "A", "kind": kind, "on": ["b"], "seen_in_check": true}, ["a"]]);
    let needs =
        [json!({"values": ["x"]}), json!("presence"), json!({"delegation": {"changes": true}})];
    let sources = json!({"b": {"w": "inventory", "x": "unseen", "y": "check", "z": "apply"}});
    let extents = ["found", "missing", "listing", "glob", "link", "file", "tree", "role"];
    let files = json!({"a": "00", "b": "listed", "c": "unreadable", "d": "gone"});
    let unknown =
        |cause| json!({"result": {"unknown": {"why": "", "standing": false, "cause": cause}}});
    let old = json!({
        "key": "00", "pins": ["pin"], "addresses": {}, "behind": [], "expired": [],
        "blind_spots": blind_spots.collect::<Json>(), "new_blind_spots": [],
        "needs": {
            "needs": needs.map(need), "sources": sources, "group_readers": {"web": ["a"]},
            "are_independent": true,
        },
        "outputs": {"vary": true, "unplanned": {"url": 1}},
        "sources": {
            "dependencies": extents.map(|extent| json!({"extent": extent, "name": "x"})),
            "snapshot": files,
        },
        "edits": files,
        "hosts": {"a": {"watched": {"/w": {"entries": {"/w": "x"}}, "/x": {"error": "denied"}}}},
        "tracked": {"users": {
            "listed": {"common": {"user:a": "1"}, "variants": [{}], "hosts": {"a": 0}},
            "errors": {"b": "lost"},
        }},
        "unaccepted": {"/w": {"common": {"/w/a": null}, "variants": [{"/w/b": "x"}], "hosts": {"a": 0}}},
        "observation": {
            "hosts": {"a": unknown("not_reached"), "b": unknown("unmet_need")},
            "obstacle": "locked_vault",
        },
    });
    let stored = json!({"version": 2, "memory": old}).to_string();
    let private = PrivateState::decode(stored.as_bytes()).unwrap();
    let new: Json = serde_json::from_slice(&private.encode()).unwrap();

    for (before, after) in [
        ("/pins", "/pins"),
        ("/blind_spots", "/applied/blind_spots"),
        ("/needs", "/applied/needs"),
        ("/outputs", "/applied/outputs"),
        ("/sources/snapshot", "/applied/inputs/snapshot"),
        ("/edits", "/observed/edits"),
        ("/unaccepted", "/observed/unaccepted"),
        ("/observation/obstacle", "/observed/check/obstacle"),
    ] {
        assert_eq!(new["memory"].pointer(after), Some(old.pointer(before).unwrap()), "{before}");
    }
    let listings = json!([
        {"/w": {"entries": {"/w": "x"}}, "/x": {"error": "denied"}, "users": {"entries": {"user:a": "1"}}},
        {"users": {"error": "lost"}},
    ]);
    assert_eq!(json!([private.accepted("a"), private.accepted("b")]), listings);
    assert_eq!(private.applied.inputs.dependencies.len(), extents.len());
    let causes: Vec<_> = private.observed.check.unknown().map(|(_, host)| host.cause).collect();
    assert_eq!(causes, [UnknownCause::NotReached, UnknownCause::UnmetNeed]);
}

#[test]
fn old_findings_keep_their_texts_and_become_data() {
    let texts = |observed| json!({"observed": observed, "wanted": "@@ /a @@\nright"});
    let finding =
        |kind, task| json!({"kind": kind, "task": task, "brief": texts("@@ /a @@\nbrief")});
    let attribution = json!({"changed_at": "then", "is_exact": true, "evidence": ["someone"]});
    let change = json!({
        "kind": "change", "task": "Write {{ x }}", "title": "Write a", "mark": "01", "path": "/a",
        "names": ["user:a"], "brief": texts("@@ /a @@\nbrief"), "full": texts("@@ /a @@\nfull"),
        "attribution": attribution,
    });
    let findings = [
        change,
        finding("consequence", "Handler: Reload"),
        finding("stop", "Handler: a task"),
        finding("edit", "Copy"),
        finding("new_machine", "(whole host)"),
    ];
    let private = upgraded(2, json!({"a": {"findings": findings, "result": {"judged": null}}}));

    let found = &private.observed.check.hosts["a"].findings;
    let titles: Vec<_> = found.iter().map(Finding::title).collect();
    assert_eq!(titles, ["Write a", "Handler: Reload", "Handler: a task", "Copy", "(whole host)"]);
    assert_eq!(found[1].task_label(), Some("Reload"));
    assert_eq!(found[0].subjects().collect::<Vec<_>>(), ["/a", "user:a"]);
    assert_eq!(json!([found[0].mark, found[0].attribution]), json!(["01", attribution]));
    for (diff, observed) in [(false, "@@ /a @@\nbrief"), (true, "@@ /a @@\nfull")] {
        assert_eq!(json!(found[0].texts(&Policy { diff, ..Policy::default() })), texts(observed));
    }
}

#[test]
fn earlier_releases_can_read_the_version_of_a_state_and_refuse_it() {
    let stored: Json = serde_json::from_slice(&PrivateState::default().encode()).unwrap();
    assert!(stored["version"].as_u64() > Some(2) && stored["memory"].is_object());
}
