//! What a plan says will run, from the effects that state has.

use provider::model::config::Config;
use provider::model::drift::{Finding, FindingChange, FindingKind, HostObservation};
use provider::model::graph::{Effect, EffectKind, Likelihood};
use provider::model::lifecycle::WillRun;
use provider::model::lifecycle::decision::decide;
use provider::model::lifecycle::will_run::will_run;
use provider::model::state::PrivateState;
use provider::model::support::HostName;
use serde_json::{Value as Json, json};

fn command(task: &str, likelihood: Likelihood) -> Effect {
    Effect {
        task: task.to_owned(),
        fingerprint: task.into(),
        key: None,
        kind: EffectKind::Command,
        likelihood,
        is_handler: false,
        run_once: false,
        delegates: Vec::new(),
        depends_on: None,
    }
}

/// Each of `count` hosts has `effects`, and `host0` has drifted.
fn fleet(count: usize, effects: &[Effect]) -> PrivateState {
    let mut private = PrivateState::default();
    let names: Vec<_> = (0..count).map(|index| HostName::from(format!("host{index}"))).collect();
    let judged: HostObservation =
        serde_json::from_value(json!({"result": {"judged": null}})).unwrap();
    for name in &names {
        private.applied.hosts.insert(name.clone(), Default::default());
        private.observed.check.insert(name, judged.clone());
    }
    let findings = vec![Finding::new(FindingKind::Change, None, FindingChange::WouldRun)];
    private.observed.check.insert("host0", HostObservation { findings, ..judged });
    private.observed.effects = names.iter().map(|name| (name, effects)).collect();
    private.applied.effects = private.observed.effects.clone();
    private.applied.tasks = effects.iter().map(|effect| effect.fingerprint.clone()).collect();
    private
}

fn planned(mut arguments: Json, private: &PrivateState) -> WillRun {
    let old = Config::parse(&json!({"playbook": "site.yml"})).unwrap();
    arguments["playbook"] = "site.yml".into();
    let new = Config::parse(&arguments).unwrap();
    will_run(&old, &new, &decide(&old, &new, private), private)
}

#[test]
fn the_less_a_check_has_seen_of_the_run_the_more_may_run() {
    let effects = [command("Migrate", Likelihood::Will), command("Seed", Likelihood::Dormant)];
    let private = fleet(2, &effects);
    let both = "host0 and host1 (the arguments have changed):";
    let possible = "\n  may run \"Migrate\": command\n  may run \"Seed\": command";
    let cases = [
        (json!({}), "host0:\n  runs \"Migrate\": command".to_owned()),
        (json!({"triggers": 1}), format!("{both}\n  runs \"Migrate\": command")),
        (json!({"extra_vars": {"a": 1}}), format!("{both}{possible}")),
        (
            json!({"tags": ["a"]}),
            format!("{both}{possible}\n  may run tasks that no check has read"),
        ),
        (json!({"on_drift": "warn"}), String::new()),
    ];
    for (arguments, expected) in cases {
        assert_eq!(planned(arguments.clone(), &private).text(), expected, "{arguments}");
    }
}

#[test]
fn a_host_that_was_not_checked_and_a_delegate_are_named_with_the_reason() {
    let drain = Effect { delegates: vec!["host2".into()], ..command("Drain", Likelihood::Will) };
    let mut private = fleet(3, &[drain]);
    private.observed.check.insert("host1", HostObservation::unknown("refused"));
    let expected = "host0:\n  runs \"Drain\": command, delegated to host2\n\
                    host1 (it could not be checked):\n  may run \"Drain\": command, delegated to host2\n\
                    host2 (only the tasks that are delegated to it)";
    assert_eq!(planned(json!({}), &private).text(), expected);
}

#[test]
fn a_long_list_is_cut_with_a_count_and_keeps_what_is_new() {
    let effects =
        Vec::from_iter((0..50).map(|index| command(&format!("T{index}"), Likelihood::Will)));
    let mut private = fleet(10_000, &effects);
    private.applied.tasks.remove("T49");
    let will_run = planned(json!({"triggers": 1}), &private);
    let text = will_run.text();
    assert_eq!(text.lines().count(), 22, "{text}");
    assert!(text.ends_with("  runs \"T49\": new, command\n  ... and 30 more tasks"), "{text}");
    assert_eq!(will_run.by_host().len(), 10_000);
}
