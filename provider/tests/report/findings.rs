//! What a report reads from `details`, and the plans that it refuses for them.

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

/// Makes a plan of the attributes that a release stored.
fn released(commit: &str, case: &str) -> Plan {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/../acceptance-tests/fixtures/state");
    let state = std::fs::read_to_string(format!("{fixtures}/{commit}/{case}/state.json")).unwrap();
    let state: Json = serde_json::from_str(&state).unwrap();
    let attributes = &state["resources"][0]["instances"][0]["attributes"];
    Plan::no_op(merged(&json!({"details": null}), attributes))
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
        Tasks that check mode skips are not among these changes.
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
fn the_details_of_an_earlier_release_are_read() {
    let change = "app : Install the configuration\n        @@ hosts/node1.conf:1 @@\n";
    released("81125a5", "drifted")
        .report("--repairs-only")
        .exits(2)
        .has(&format!("Drift:\n    node1: {change}      - environment=maintenance\n"))
        .has("Handlers that would run:\n    node1: app : Reload")
        .has("app : Migrate: is skipped in check mode");
    released("81125a5", "failed").report("").has("Last apply did not finish:\n    node2");
    released("81125a5", "converged").report("").exits(0);
}

#[test]
fn a_plan_with_no_details_is_refused_as_too_old() {
    let report = released("e8a8b1e", "converged").report("");
    report.exits(1).has("`ansible_run.app` has no `details`").has("too old");
}

#[test]
fn an_imported_resource_has_no_details_yet_and_is_unknown() {
    let imported = json!({"status": "unknown", "details": null, "source_digest": null});
    Plan::no_op(imported).report("").exits(2).has("ansible_run.app: unknown");
}

#[test]
fn details_that_are_damaged_or_of_another_version_are_refused() {
    let report = |details| with_details(json!({}), details).report("");
    report(json!({"version": 2, "hosts": []})).exits(1).has("`details` has version 2");
    report(json!({"hosts": []})).exits(1).has("in `ansible_run.app`, `details` is damaged");
}

#[test]
fn a_host_whose_result_is_new_or_missing_is_unknown() {
    let hosts = json!({"new": {"result": "adopted", "new_field": 1}, "missing": {}});
    let report = with_details(json!({}), json!({"hosts": hosts})).report_json();
    assert_eq!(report["resources"][0]["hosts"], json!({"new": "unknown", "missing": "unknown"}));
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
