//! An apply does nothing beyond its plan.

use acceptance_tests::Project;

use crate::{CONFIG, COUNT};

const OTHER: &str = r#"
- name: Install other.conf
  copy: {dest: "{{ root }}/other.conf", content: "other\n"}
"#;

#[test]
fn outputs_stay_known_until_a_repair_publishes_others() {
    let publish =
        "\n- set_stats: {data: {endpoint: \"{{ lookup('env', 'ENDPOINT') }}\", load: 1.0}}";
    let mut project = Project::local(&format!("{CONFIG}{publish}"), "");
    project.write(
        "user.tf",
        "resource \"terraform_data\" \"user\" {
           triggers_replace = [ansible_run.app.outputs.endpoint, ansible_run.app.inventory]
         }",
    );
    project.set("ENDPOINT", "first");
    project.set_up();
    project.write("../host/app.conf", "by hand\n");
    project.set_up().has("0 added, 1 changed, 0 destroyed").lacks("other outputs");

    project.set("ENDPOINT", "second");
    project.write("../host/app.conf", "by hand\n");
    project.set_up().has("0 added, 1 changed, 0 destroyed").has("published other outputs");
    let carried = project.set_up();
    carried.has("\"first\" -> \"second\"").has("1 added, 1 changed, 1 destroyed").lacks("repaired");
    project.no_changes();

    project.write("../host/app.conf", "by hand\n");
    project.changes().has("terraform_data.user must be replaced");
}

#[test]
#[ignore = "slow"]
fn drift_after_the_plan_is_named_or_stops_the_repair() {
    let project = Project::local(&format!("{CONFIG}{OTHER}{COUNT}"), "");
    project.set_up();
    project.write("../host/app.conf", "by hand\n");
    project.changes();
    project.write("../host/other.conf", "by hand\n");
    let applied = project.run("apply ../saved.plan").exits(0);
    project.assert_snapshot("apply_repair_of_stale_plan", &applied);
    applied.has("changed more than its plan showed on node1");

    // This resource takes the lock, under which the check runs.
    project.resource("hosts = { node1 = { connection = \"local\" } }\non_stale_plan = \"fail\"");
    project.write("../host/app.conf", "by hand\n");
    project.changes();
    // The second edit reads as the first does, since the plan shows no content.
    project.write("../host/app.conf", "by another hand\n");
    project.run("apply ../saved.plan").exits(1).has("The plan is stale on node1");
    assert_eq!(project.state()["status"], "drifted");
    assert_eq!(project.read("../host/app.conf"), "by another hand\n");
    assert_eq!(project.read("../host/runs").lines().count(), 2);

    project.set_up().has("site.yml repaired node1").lacks("more than its plan");
    assert_eq!(project.state()["status"], "in_sync");
}

#[test]
fn a_teardown_spares_the_machine_that_its_replacement_has_set_up() {
    let arguments = "destroy_playbook = \"down.yml\"\nlifecycle { create_before_destroy = true }";
    let project = Project::local(CONFIG, arguments);
    project.write(
        "down.yml",
        "- {hosts: all, gather_facts: false, tasks: [file: {path: '{{ root }}/app.conf', state: absent}]}",
    );
    project.set_up();
    let replaced = project.run("apply -auto-approve -replace=ansible_run.app").exits(0);
    replaced.has("`destroy_playbook` was skipped on node1");
    assert!(project.exists("../host/app.conf"));

    project.run("destroy -auto-approve -refresh=false").exits(0).lacks("was skipped");
    assert!(!project.exists("../host/app.conf"));
}
