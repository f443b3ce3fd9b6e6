//! What a plan says will run, from the effects that state has.

use provider::model::config::Config;
use provider::model::drift::{
    Baseline, Finding, FindingChange, FindingKind, FindingTask, HostObservation,
};
use provider::model::graph::{Effect, EffectKind, Likelihood, Relevance};
use provider::model::lifecycle::WillRun;
use provider::model::lifecycle::decision::decide;
use provider::model::lifecycle::will_run::will_run;
use provider::model::state::{AppliedHost, PrivateState};
use provider::model::support::HostName;
use serde_json::{Value as Json, json};

fn command(task: &str, likelihood: Likelihood) -> Effect {
    Effect {
        task: task.to_owned(),
        fingerprint: task.into(),
        signature: task.into(),
        key: None,
        kind: EffectKind::Command,
        likelihood,
        is_handler: false,
        run_once: false,
        delegates: Vec::new(),
        depends_on: None,
        relevance: Relevance::Unrelated,
    }
}

fn finding(kind: FindingKind, task: &str) -> Finding {
    let task = FindingTask { signature: Some(task.into()), ..FindingTask::default() };
    Finding::new(kind, Some(task), FindingChange::WouldRun)
}

/// Each of `count` hosts has `effects`, and `host0` has drifted.
fn fleet(count: usize, effects: &[Effect]) -> PrivateState {
    let mut private = PrivateState::default();
    let names: Vec<_> = (0..count).map(|index| HostName::from(format!("host{index}"))).collect();
    let judged: HostObservation =
        serde_json::from_value(json!({"result": {"judged": null}})).unwrap();
    for name in &names {
        let applied = AppliedHost { baseline: Some(Baseline::default()), ..Default::default() };
        private.applied.hosts.insert(name.clone(), applied);
        private.observed.check.insert(name, judged.clone());
    }
    let findings = vec![finding(FindingKind::Change, "Install")];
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

#[test]
fn a_repair_of_tasks_keeps_more_the_less_its_check_has_seen() {
    let routine = |task, relevance| Effect { relevance, ..command(task, Likelihood::Will) };
    let effects = [
        routine("Drain", Relevance::Tagged),
        routine("Read", Relevance::Needed),
        routine("Sign", Relevance::AfterAStop),
        routine("Migrate", Relevance::Unrelated),
        Effect {
            kind: EffectKind::InDoubt,
            depends_on: Some("Migrate".to_owned()),
            ..command("Note", Likelihood::May)
        },
    ];
    let left_out = |private: &PrivateState| {
        let WillRun(groups) = planned(json!({"remediate": "tasks"}), private);
        let [(_, run)] = &groups[..] else { panic!("{groups:?}") };
        assert_eq!(run.tasks.len() + run.left_out.len(), effects.len());
        (Vec::from_iter(run.left_out.iter().map(|task| task.task.clone())), run.reason.clone())
    };
    let with = |finding: Finding| {
        let mut private = fleet(2, &effects);
        private.observed.check.hosts.get_mut("host0").unwrap().findings.push(finding);
        private
    };
    assert_eq!(left_out(&fleet(2, &effects)).0, ["Sign", "Migrate", "Note"]);
    assert_eq!(left_out(&with(finding(FindingKind::Stop, "Protect"))).0, ["Migrate", "Note"]);
    assert_eq!(left_out(&with(finding(FindingKind::Change, "Migrate"))).0, ["Sign"]);

    let mut behind = fleet(2, &effects);
    behind.applied.behind.insert("host0".into());
    let whole = "the whole playbook, since it has missed an apply".to_owned();
    assert_eq!(left_out(&behind), (Vec::new(), Some(whole)));
}
