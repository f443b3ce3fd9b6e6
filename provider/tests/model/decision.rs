//! What a plan does about what a refresh saw.

use provider::model::config::{Config, Policy};
use provider::model::drift::findings::{
    DiffTexts, Finding, FindingChange, FindingKind, FindingObject, FindingTask, Subject,
};
use provider::model::drift::observation::{HostObservation, Observation};
use provider::model::hosts::scope::Scope;
use provider::model::inputs::edits::FileState;
use provider::model::lifecycle::assessment::{ResourceStatus, assess};
use provider::model::lifecycle::decision::{Look, Plan, decide};
use provider::model::state::private::{DecodeError, PrivateState};
use serde_json::{Value as Json, json};

fn change(kind: FindingKind, task: &str) -> Finding {
    let task = FindingTask { label: task.to_owned(), ..FindingTask::default() };
    let path = Some(Subject::Plain("/etc/a".into()));
    let object = FindingObject { path, names: Vec::new(), title: Some("/etc/a".into()) };
    let change = FindingChange::Values(DiffTexts::whole("found", "wanted"));
    Finding { object, ..Finding::new(kind, Some(task), change) }
}

fn judged() -> HostObservation {
    serde_json::from_value(json!({"result": {"judged": null}})).unwrap()
}

/// `drifted` has drifted, and `dead` cannot be reached.
fn troubled() -> PrivateState {
    let mut private = PrivateState::default();
    let findings = vec![change(FindingKind::Change, "Write")];
    private.observed.check.insert("drifted", HostObservation { findings, ..judged() });
    private.observed.check.insert("dead", HostObservation::unknown("refused"));
    private
}

fn scope(only: Option<&[&str]>, except: &[&str]) -> Scope {
    let set = |names: &[&str]| names.iter().map(|name| (*name).into()).collect();
    Scope { only: only.map(set), except: set(except) }
}

fn config(arguments: Json) -> Config {
    Config::parse(&arguments).unwrap()
}

#[test]
fn the_policy_picks_the_hosts_to_repair() {
    let hold = json!({"drifted": {"reason": "incident"}});
    let cases = [
        (json!({"remediate": "all"}), Plan::repair(scope(None, &[]))),
        (json!({}), Plan::repair(scope(Some(&["dead", "drifted"]), &[]))),
        (json!({"on_unreachable": "warn"}), Plan::repair(scope(Some(&["drifted"]), &["dead"]))),
        (
            json!({"on_unreachable": "warn", "remediate": "all"}),
            Plan::repair(scope(None, &["dead"])),
        ),
        (json!({"on_drift": "warn"}), Plan::repair(scope(Some(&["dead"]), &[]))),
        (json!({"on_drift": "warn", "on_unreachable": "warn"}), Plan::default()),
        (json!({"on_drift": "ignore"}), Plan::default()),
        (json!({"hold": hold}), Plan::repair(scope(Some(&["dead"]), &["drifted"]))),
        (json!({"hold": hold, "remediate": "all"}), Plan::repair(scope(None, &["drifted"]))),
        (json!({"hold": hold, "on_unreachable": "warn"}), Plan::default()),
        (json!({"ignore_drift": [{"path": "/etc/*"}], "on_unreachable": "warn"}), Plan::default()),
        (
            json!({"on_drift": "warn", "on_unreachable": "warn", "watch": ["/etc"]}),
            Plan { look: Some(Look::default()), ..Plan::default() },
        ),
        (json!({"hold": hold, "triggers": 1}), Plan::deploy(scope(None, &["drifted"]))),
    ];
    for (arguments, expected) in cases {
        assert_eq!(
            decide(&Config::default(), &config(arguments.clone()), &troubled()),
            expected,
            "{arguments}"
        );
    }
}

#[test]
fn status_is_the_first_that_holds() {
    let mut private = troubled();
    private.applied.failure = Some(Default::default());
    private.observed.edits.insert("site.yml".into(), FileState::Gone);
    type Mend = fn(&mut PrivateState);
    let steps: [(ResourceStatus, Mend); 5] = [
        (ResourceStatus::Failed, |private| private.applied.failure = None),
        (ResourceStatus::Outdated, |private| private.observed.edits.clear()),
        (ResourceStatus::Drifted, |private| _ = private.observed.check.hosts.remove("drifted")),
        (ResourceStatus::Unknown, |private| private.observed.check.hosts.clear()),
        (ResourceStatus::InSync, |_| {}),
    ];
    for (expected, mend) in steps {
        assert_eq!(assess(&Policy::default(), &private).status, expected);
        mend(&mut private);
    }
}

#[test]
fn a_host_that_was_held_through_a_deploy_gets_it_afterwards() {
    let held = config(json!({"hold": {"a": {"reason": "x"}}, "triggers": 1}));
    let deploy = decide(&Config::default(), &held, &PrivateState::default());
    let private = PrivateState::default().after_success(&deploy, &held.policy);
    assert_eq!(decide(&held, &held, &private), Plan::default());

    // No check need show it: the missed change may be one that check mode skips.
    let released = config(json!({"triggers": 1, "remediate": "drifted"}));
    assert_eq!(decide(&held, &released, &private), Plan::repair(scope(Some(&["a"]), &[])));
}

#[test]
fn a_stopped_check_cannot_be_ignored() {
    let policy = config(json!({"ignore_drift": [{"task": "*"}]})).policy;
    let view = HostObservation { findings: vec![change(FindingKind::Stop, "Write")], ..judged() };
    assert!(view.is_drifted("a", &policy));
}

#[test]
fn state_stays_small_however_much_has_drifted() {
    let (mut observation, policy) = (Observation::default(), Policy::default());
    for host in 0..1000 {
        let findings =
            (0..200).map(|task| change(FindingKind::Change, &format!("Task {task}"))).collect();
        observation.insert(&format!("host{host}"), HostObservation { findings, ..judged() });
    }
    observation.trim(&policy);

    assert_eq!(observation.drifted(&policy).len(), 1000);
    assert!(serde_json::to_vec(&observation).unwrap().len() < 1 << 20);
    assert_eq!(observation.texts(&policy)["host999"]["(not shown)"].observed, "200 more findings");
}

#[test]
fn private_state_from_a_newer_release_is_not_guessed_at() {
    assert_eq!(
        PrivateState::decode(br#"{"version": 4, "memory": []}"#),
        Err(DecodeError::Newer(4))
    );
    assert!(matches!(PrivateState::decode(b"{"), Err(DecodeError::Damaged(_))));
}
