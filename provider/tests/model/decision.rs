//! What a plan does about what a refresh saw.

use provider::model::config::arguments::{Policy, Spec};
use provider::model::drift::findings::{Finding, Kind, Texts};
use provider::model::drift::observation::{HostView, Observation};
use provider::model::hosts::inventory::Scope;
use provider::model::state::decision::{Action, Status, decide, standing};
use provider::model::state::private::{Memory, MemoryError};
use serde_json::{Value as Json, json};

fn change(kind: Kind, task: &str) -> Finding {
    Finding::new(kind, task, Some("/etc/a"), Texts::under("/etc/a", "found", "wanted"))
}

/// `drifted` has drifted, and `dead` cannot be reached.
fn troubled() -> Memory {
    let mut memory = Memory::default();
    let findings = vec![change(Kind::Change, "Write")];
    memory.observation.insert("drifted", HostView { findings, ..HostView::default() });
    memory.observation.insert("dead", HostView::unknown("refused"));
    memory
}

fn scope(only: Option<&[&str]>, except: &[&str]) -> Scope {
    let set = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
    Scope { only: only.map(set), except: set(except) }
}

fn spec(arguments: Json) -> Spec {
    Spec::parse(&arguments).unwrap()
}

#[test]
fn the_policy_picks_the_hosts_to_repair() {
    let hold = json!({"drifted": {"reason": "incident"}});
    let cases = [
        (json!({}), Action::Repair(scope(None, &[]))),
        (json!({"remediate": "drifted"}), Action::Repair(scope(Some(&["dead", "drifted"]), &[]))),
        (json!({"on_unreachable": "warn"}), Action::Repair(scope(None, &["dead"]))),
        (json!({"on_drift": "warn"}), Action::Repair(scope(Some(&["dead"]), &[]))),
        (json!({"on_drift": "warn", "on_unreachable": "warn"}), Action::Save),
        (json!({"on_drift": "ignore"}), Action::Save),
        (json!({"hold": hold}), Action::Repair(scope(None, &["drifted"]))),
        (json!({"hold": hold, "on_unreachable": "warn"}), Action::Save),
        (json!({"ignore_drift": [{"path": "/etc/*"}], "on_unreachable": "warn"}), Action::Save),
        (json!({"on_drift": "warn", "on_unreachable": "warn", "watch": ["/etc"]}), Action::Survey),
        (json!({"hold": hold, "triggers": 1}), Action::Deploy(scope(None, &["drifted"]))),
    ];
    for (arguments, expected) in cases {
        assert_eq!(
            decide(&Spec::default(), &spec(arguments.clone()), &troubled()),
            expected,
            "{arguments}"
        );
    }
}

#[test]
fn status_is_the_first_that_holds() {
    let mut memory = troubled();
    memory.failure = Some(Default::default());
    memory.edits.insert("site.yml".into(), String::new());
    type Mend = fn(&mut Memory);
    let steps: [(Status, Mend); 5] = [
        (Status::Failed, |memory| memory.failure = None),
        (Status::Outdated, |memory| memory.edits.clear()),
        (Status::Drifted, |memory| _ = memory.observation.hosts.remove("drifted")),
        (Status::Unknown, |memory| memory.observation.hosts.clear()),
        (Status::InSync, |_| {}),
    ];
    for (expected, mend) in steps {
        assert_eq!(standing(&Policy::default(), &memory).status, expected);
        mend(&mut memory);
    }
}

#[test]
fn a_host_that_was_held_through_a_deploy_gets_it_afterwards() {
    let (held, mut memory) =
        (spec(json!({"hold": {"a": {"reason": "x"}}, "triggers": 1})), Memory::default());
    decide(&Spec::default(), &held, &memory).settle(&held, &mut memory);
    assert_eq!(decide(&held, &held, &memory), Action::Save);

    // No check need show it: the missed change may be one that check mode skips.
    let released = spec(json!({"triggers": 1, "remediate": "drifted"}));
    assert_eq!(decide(&held, &released, &memory), Action::Repair(scope(Some(&["a"]), &[])));
}

#[test]
fn a_stopped_check_cannot_be_ignored() {
    let policy = spec(json!({"ignore_drift": [{"task": "*"}]})).policy;
    let view = HostView { findings: vec![change(Kind::Stop, "Write")], ..HostView::default() };
    assert!(view.is_drifted("a", &policy));
}

#[test]
fn state_stays_small_however_much_has_drifted() {
    let (mut observation, policy) = (Observation::default(), Policy::default());
    for host in 0..1000 {
        let findings = (0..200).map(|task| change(Kind::Change, &format!("Task {task}"))).collect();
        observation.insert(&format!("host{host}"), HostView { findings, ..HostView::default() });
    }
    observation.trim(&policy);

    assert_eq!(observation.drifted(&policy).len(), 1000);
    assert!(serde_json::to_vec(&observation).unwrap().len() < 1 << 20);
    assert_eq!(observation.texts(&policy)["host999"]["(not shown)"].observed, "200 more findings");
}

#[test]
fn private_state_from_a_newer_release_is_not_guessed_at() {
    assert_eq!(Memory::decode(br#"{"version": 2, "memory": []}"#), Err(MemoryError::Newer(2)));
    assert!(matches!(Memory::decode(b"{"), Err(MemoryError::Damaged(_))));
}
