//! What a report reads from `details`, and from the other attributes where there is none.

use serde_json::{Value as Json, json};

use crate::plan::{Plan, merged};

pub fn with_details(attributes: Json, details: Json) -> Plan {
    let details = merged(&json!({"version": 1}), &details).to_string();
    Plan::no_op(merged(&attributes, &json!({"details": details})))
}

pub fn finding(task: &str, observed: &str, wanted: &str) -> Json {
    json!({"task": task, "observed": observed, "wanted": wanted})
}

fn edited() -> Json {
    json!({"status": "outdated", "edited_files": ["motd.j2"]})
}

/// The attributes that release 0.1.0 refreshed and planned.
fn released(case: &str, plan: &str) -> Plan {
    let fixtures =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../acceptance-tests/fixtures/state/e8a8b1e");
    let plans = std::fs::read_to_string(format!("{fixtures}/{case}/plans.json")).unwrap();
    let plans: Json = serde_json::from_str(&plans).unwrap();
    Plan::update(plans[plan]["before"].clone(), plans[plan]["planned"].clone())
}

#[test]
fn drift_and_the_effects_of_edits_are_told_apart_on_one_host() {
    let web = json!({
        "result": "judged",
        "findings": [finding("Users", "a", "b"), finding("Users", "c", "d")],
        "omitted_findings": 2,
        "edit_findings": [finding("Motd", "old", "new")],
        "handlers": ["Reload"],
    });
    let details = json!({
        "hosts": {
            "web": web,
            "db": {"result": "not_checked", "reason": "unreachable"},
            "old": {"result": "no_longer_targeted"},
        },
        "blind_spots": [{"task": "Migrate", "reason": "is skipped in check mode"}],
    });
    let plan = with_details(merged(&edited(), &json!({"drifted_hosts": ["web"]})), details);

    insta::assert_snapshot!(plan.report("").exits(2).text, @r"
    Not in sync: 1 of 1 `ansible_run` resource.

    ansible_run.app: outdated
      Drift:
        web: (not shown)
          2 more findings
        web: Users
          - a
          - c
          + b
          + d
      Edited since the last apply:
        motd.j2
      With the edited files:
        A run would make these changes. Some may undo a change on the host.
        New tasks that check mode skips are not shown, here or as blind spots.
        web: Motd
          - old
          + new
      Handlers that would run:
        web: Reload
      Could not be checked:
        db
          unreachable
      Not checked, since no play targets them:
        old
      Blind spots:
        Migrate: is skipped in check mode
    ");
}

#[test]
fn an_edit_is_said_to_change_nothing_only_after_a_check() {
    let judged = json!({"hosts": {"web": {"result": "judged"}}});
    with_details(edited(), judged).report("").has("A check finds nothing to change.");

    let not_checked = json!({"hosts": {"web": {"result": "not_checked", "reason": "why"}}});
    let failed = with_details(edited(), merged(&not_checked, &json!({"check_failure": "why"})));
    failed.report("").has("Their effect is not known").lacks("nothing to change");
    assert_eq!(
        failed.report_json()["resources"][0]["unknown_hosts"],
        json!({"(all hosts)": "why"})
    );

    let checks_off = with_details(merged(&edited(), &json!({"on_drift": "ignore"})), not_checked);
    checks_off.report("").has("Their effect was not checked.").lacks("Could not be checked");
}

#[test]
fn a_plan_of_the_first_release_is_read_without_details() {
    let change = "app : Install the configuration\n        @@ hosts/node1.conf:1 @@\n";
    released("drifted", "with a refresh")
        .report("--repairs-only")
        .exits(2)
        .has(&format!("Drift:\n    node1: {change}      - environment=maintenance\n"))
        .has("app : Migrate: is skipped in check mode");
    released("converged", "after a change")
        .report("")
        .has("With the edited files:")
        .has(&format!("node1 and node2: {}", change.replace("node1", "<host>")))
        .lacks("Drift:");
    released("failed", "with a refresh").report("").has("Last apply did not finish:\n    node2");
}

#[test]
fn details_of_another_version_are_not_read() {
    let attributes = json!({"status": "unknown", "host_state": {"web": {"(not checked)": "down"}}});
    let plan = with_details(attributes, json!({"version": 2, "check_failure": "misread"}));
    plan.report("").has("web\n      down").lacks("misread");
}

#[test]
fn the_text_of_a_host_stays_text_in_markdown() {
    let edit = finding("`Motd` @all", "```\n# Title\u{1b}", "<b>");
    let web = json!({"result": "judged", "edit_findings": [edit], "handlers": ["@all\n# Title"]});
    with_details(edited(), json!({"hosts": {"web": web}}))
        .report("--format markdown")
        .has("- `` web: `Motd` @all ``\n  ````diff\n  - ```\n  - # Title\\u{1b}\n  + <b>\n  ````\n")
        .has("- `web: @all\\n# Title`\n");
}
