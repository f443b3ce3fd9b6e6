//! What a report says will run, and what `--forbid-commands` refuses.

use serde_json::{Value as Json, json};

use crate::findings::with_details;
use crate::fleet::HOSTILE;
use crate::plan::{ADDRESS, Plan, change, merged};

const FORMATS: [&str; 6] = ["text", "markdown", "json", "junit", "prometheus", "html"];

fn migrating() -> Json {
    json!({"tasks": [{"task": "Migrate", "kind": "command"}]})
}

fn reload() -> Json {
    json!({"task": "Reload", "kind": "checked", "handler": true})
}

/// Two like web hosts are repaired, and need a command on the database.
fn stack() -> Plan {
    let drain = json!({"task": "Drain", "kind": "command", "may": true, "delegated_to": ["lb"]});
    let reason = json!({"reason": "a drifted host needs its real results"});
    Plan::repair().running(json!({
        "db": merged(&migrating(), &reason),
        "web1": {"tasks": [drain, reload()]},
        "web2": {"same_as": "web1"},
    }))
}

/// Takes the attribute out of a plan, as a release before it would have written it.
fn of_earlier_release(mut plan: Plan) -> Plan {
    for side in ["before", "after"] {
        let values = &mut plan.0["resource_changes"][0]["change"][side];
        values.as_object_mut().unwrap().remove("will_run_json");
    }
    plan
}

#[test]
fn like_hosts_share_an_entry_and_only_the_hidden_effects_are_refused() {
    insta::assert_snapshot!(stack().report("--forbid-commands").exits(4).text, @r#"
    Not in sync: 1 of 1 `ansible_run` resource. The apply may have effects that the plan cannot show.

    Effects that the plan cannot show:
      ansible_run.app: web1 and web2
        may run "Drain": command, delegated to lb
      ansible_run.app: db
        runs "Migrate": command

    ansible_run.app: drifted
      Drift:
        web
      Will run:
        db (a drifted host needs its real results)
          runs "Migrate": command
        web1 and web2
          may run "Drain": command, delegated to lb
          runs "Reload": handler
    "#);
    stack().report("--repairs-only").exits(2).has("Will run").lacks("cannot show");
}

#[test]
fn every_format_has_the_hosts_the_reason_and_the_tasks() {
    for format in FORMATS {
        let report = stack().report(&format!("--format {format}"));
        report.exits(2).has("web2").has("a drifted host needs its real results").has("Migrate");
        assert_eq!(report.text.matches("Drain").count(), 1, "{}", report.text);
        stack().report(&format!("--format {format} --forbid-commands")).exits(4);
    }
    let run = &stack().report_json()["will_run"][0];
    assert_eq!((&run["address"], &run["has_hidden_effect"]), (&json!(ADDRESS), &json!(true)));
    assert_eq!(run["groups"][1]["hosts"], json!(["web1", "web2"]));
    assert_eq!(run["groups"][1]["tasks"][0]["delegated_to"], json!(["lb"]));

    let own = r#"resource="ansible_run.app""#;
    stack()
        .report("--format prometheus --name prod")
        .has(&format!("_will_run_hidden_effect{{{own},workspace=\"prod\"}} 1\n"))
        .has(&format!(r#"_host{{host="web2",incomplete="false",reason="",{own},same_as="web1","#))
        .has(&format!(
            "_will_run_task_hosts{{delegated_to=\"lb\",handler=\"false\",kind=\"command\",\
             may=\"true\",new=\"false\",{own},same_as=\"web1\",task=\"Drain\",workspace=\"prod\"}} 2\n"
        ));
}

#[test]
fn the_junit_case_fails_only_if_commands_are_forbidden() {
    let failure = |options: &str| {
        let text = stack().report(&format!("--format junit {options}")).text;
        let xml = roxmltree::Document::parse(&text).unwrap();
        let case = xml.descendants().find(|node| node.attribute("name") == Some("(will run)"));
        let failure = case.unwrap().children().find(|node| node.has_tag_name("failure"));
        failure.map(|node| node.text().unwrap().to_owned())
    };
    assert_eq!(failure(""), None);
    let text = failure("--forbid-commands").unwrap();
    assert!(text.contains("runs \"Migrate\"") && !text.contains("Reload"), "{text}");
}

#[test]
fn only_tasks_that_a_check_can_judge_pass() {
    let report =
        |host: Json| Plan::repair().running(json!({"web": host})).report("--forbid-commands");
    let delegated = json!({"task": "Register", "kind": "checked", "delegated_to": ["lb"]});
    report(json!({})).exits(2).has("Will run:\n    web\n");
    report(json!({"tasks": [reload(), delegated]})).exits(2).has("Register").lacks("cannot show");

    for kind in ["command", "no_check_mode", "always_changes", "in_doubt", "unread", "later_kind"] {
        report(json!({"tasks": [merged(&reload(), &json!({"kind": kind, "may": true}))]})).exits(4);
    }
    for host in [json!({"incomplete": true}), json!({"same_as": "missing"})] {
        report(host).exits(4).has("ansible_run.app: web\n    may run tasks that no check has read");
    }
    Plan::repair().running(json!({})).report("--forbid-commands").exits(2).has("runs on no host");
}

#[test]
fn the_run_of_the_last_apply_is_not_taken_for_a_new_one() {
    let last = json!({"apply": 1, "hosts": {"web": migrating()}}).to_string();
    let stored = json!({"version": 1, "will_run": {"web": migrating()}}).to_string();
    let refreshed = json!({"will_run_json": last, "details": stored});
    let update = |planned| Plan::update(refreshed.clone(), planned);
    let idle = [
        Plan::no_op(refreshed.clone()),
        update(json!({"forks": 2})).with_unknown(json!({"details": true})),
        update(json!({"will_run_json": null})),
        update(json!({})).with_actions(&["delete"]),
        Plan::no_op(json!({"destroy_playbook": "down.yml"})).with_actions(&["forget"]),
        of_earlier_release(update(json!({"forks": 2})).with_unknown(json!({"details": true}))),
    ];
    for plan in idle {
        plan.report("--forbid-commands").exits(0).lacks("Will run").lacks("Migrate");
    }
    update(json!({})).running(json!({"web": migrating()})).report("--forbid-commands").exits(4);
}

#[test]
fn a_plan_that_cannot_tell_says_why_and_is_refused() {
    let idle = || Plan::no_op(json!({}));
    let with_destroy = json!({"destroy_playbook": "down.yml"});
    let deposed = |address| {
        let mut deposed = change(address, &["delete"]);
        deposed["deposed"] = "00000001".into();
        deposed["change"]["before"] = with_destroy.clone();
        deposed
    };
    let mut invoking = idle();
    let actions = ["module.a.action.ansible_playbook.rotate", "action.other.restart"];
    invoking.0["action_invocations"] = actions.map(|address| json!({"address": address})).into();
    let brief = Plan::update(json!({"brief": true}), json!({}));
    let cases = [
        (Plan::new_variable().with_unknown(json!({"will_run_json": true})), "unknown_arguments"),
        (idle().with_change(change("ansible_run.db", &["create"])), "create"),
        (idle().with_actions(&["delete", "create"]), "replace"),
        (idle().with_actions(&["create", "delete"]), "replace"),
        (Plan::no_op(with_destroy.clone()).with_actions(&["delete"]), "destroy"),
        (idle().with_change(deposed(ADDRESS)), "destroy"),
        (idle().with_change(deposed("ansible_run.gone")), "destroy"),
        (of_earlier_release(Plan::repair()), "earlier_release"),
        (of_earlier_release(brief.with_unknown(json!({"details": true}))), "earlier_release"),
        (invoking, "action"),
    ];
    for (plan, why) in cases {
        let runs = &plan.report_json()["will_run"];
        assert_eq!((runs.as_array().unwrap().len(), &runs[0]["why_unknown"]), (1, &json!(why)));
        for format in ["text", "markdown", "junit", "html"] {
            plan.report(&format!("--format {format}")).has("The plan cannot tell what");
        }
        plan.report("--format prometheus").has(&format!("why=\"{why}\""));
        let address = runs[0]["address"].as_str().unwrap();
        plan.report("--forbid-commands").exits(4).has(&format!("cannot show:\n  {address}\n"));
    }
}

#[test]
fn a_create_that_adopts_runs_nothing() {
    let mut create = change("ansible_run.db", &["create"]);
    create["change"]["after"] = json!({"on_create": "adopt"});
    let plan = Plan::no_op(json!({})).with_change(create);
    assert_eq!(plan.report_json()["will_run"], json!([]));
    plan.report("--forbid-commands").exits(0);
}

#[test]
fn a_plan_with_no_change_tells_what_an_apply_would_run_and_is_not_refused() {
    let details = json!({"will_run": {"web": migrating()}});
    let mut plan = with_details(json!({"status": "drifted"}), details);
    plan.0["resource_changes"] = json!([]);
    for format in FORMATS {
        plan.report(&format!("--format {format} --forbid-commands")).exits(2).has("Migrate");
    }
    plan.report("").has("This plan runs none of it.").lacks("Will run");
    plan.report("--format prometheus").has("_would_run_host{").lacks("will_run");
    assert_eq!(plan.report_json()["will_run"], json!([]));
}

#[test]
fn many_instances_share_their_entries_and_no_task_is_cut() {
    let tasks = (0..30).map(|number| json!({"task": format!("Step {number}"), "kind": "command"}));
    let run = json!({"tasks": tasks.collect::<Json>()});
    let (mut stored, mut changes) = (Vec::new(), Vec::new());
    for number in 0..12 {
        let Plan(own) =
            Plan::update(json!({}), json!({})).running(json!({format!("web{number}"): run}));
        let address = json!({"address": format!("{ADDRESS}[{number}]")});
        stored.push(merged(&own["prior_state"]["values"]["root_module"]["resources"][0], &address));
        changes.push(merged(&own["resource_changes"][0], &address));
    }
    let mut plan = Plan::no_op(json!({}));
    plan.0["prior_state"]["values"]["root_module"]["resources"] = stored.into();
    plan.0["resource_changes"] = changes.into();

    let report = plan.report("--forbid-commands --name prod");
    report.exits(4).has("prod: ansible_run.app[*]: 12 hosts\n").has("Will run:\n    12 hosts\n");
    assert_eq!(report.text.matches("Step 29").count(), 2, "{}", report.text);
}

#[test]
fn the_names_of_hosts_and_tasks_stay_text() {
    let name = format!("{HOSTILE}\n```\n@all");
    let task = json!({"task": name, "kind": "command", "delegated_to": [name]});
    let plan = Plan::repair().running(json!({&name: {"reason": name, "tasks": [task]}}));
    let report = |format: &str| plan.report(&format!("--forbid-commands --format {format}"));
    for format in FORMATS {
        let text = report(format).exits(4).lacks("\u{1b}").text.clone();
        assert!(!text.lines().any(|line| line.trim().starts_with("@all")), "{text}");
    }
    report("markdown").has("  ````diff\n  runs \"</pre>").has("- ```` </pre>");
    assert_eq!(report("html").text.matches("<script>").count(), 1);
    let junit = report("junit").text;
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let output = junit.descendants().find(|node| node.has_tag_name("system-out")).unwrap();
    assert!(output.text().unwrap().contains("runs \"</pre><script>"));
}

#[test]
fn a_damaged_attribute_is_an_error() {
    for value in [json!("{"), json!("{\"apply\": 2}"), json!(2)] {
        Plan::update(json!({}), json!({"will_run_json": value}))
            .report("--forbid-commands")
            .exits(1)
            .has("in `ansible_run.app`, `will_run_json` is damaged");
    }
}
