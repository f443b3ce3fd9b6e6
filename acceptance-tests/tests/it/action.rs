//! The `ansible_playbook` action, which only Terraform 1.14 and later has.

use acceptance_tests::Project;

#[test]
fn it_streams_progress_keeps_secrets_and_reports_failure() {
    let mut project = Project::default();
    project.cli = "terraform".to_owned();
    std::fs::remove_file(project.folder.join("versions.tf")).unwrap();
    project.copy("examples/action");
    project.set("TF_VAR_token", "canary-token");
    let output = project.run("apply -auto-approve -invoke=action.ansible_playbook.rotate").exits(0);
    output.has("task 1 \"Write the token\"").has("node1: ok=0 changed=1").lacks("canary");
    assert_eq!(project.read("token"), "canary-token");

    project.write(
        "rotate.yml",
        r#"
- hosts: all
  gather_facts: false
  tasks:
    - debug: {msg: "Round {{ item }} with {{ token }}"}
      loop: [1, 2]
    - debug: {var: inventory_hostname}
    - {debug: {msg: unsaid}, no_log: true}
    - {name: Fail, fail: {msg: "{{ token }}"}}
"#,
    );
    let output = project.run("apply -auto-approve -invoke=action.ansible_playbook.rotate").exits(1);
    output.has("Task \"Fail\" failed on node1").lacks("canary").lacks("unsaid");
    output
        .has("node1: Round 1 with")
        .has("node1: Round 2 with")
        .has("node1: inventory_hostname: node1");
}

#[test]
fn what_it_changes_on_a_host_is_no_unmanaged_finding() {
    let mut project = Project::local("- ping:", r#"watch = [abspath("../host/etc")]"#);
    project.cli = "terraform".to_owned();
    project.write("../host/etc/key", "first");
    project.write(
        "rotate.yml",
        "- {hosts: all, gather_facts: false, tasks: [copy: {dest: '{{ root }}/etc/key', content: second}]}",
    );
    project.write(
        "action.tf",
        r#"action "ansible_playbook" "rotate" {
             config {
               playbook = "rotate.yml"
               hosts    = { node1 = { connection = "local" } }
             }
           }"#,
    );
    project.set_up();
    project.run("apply -auto-approve -invoke=action.ansible_playbook.rotate").exits(0);
    assert_eq!(project.read("../host/etc/key"), "second");
    project.no_changes().lacks("Unmanaged changes");

    project.write("../host/etc/key", "by hand");
    project.changes().has("Unmanaged changes").has("etc/key");
}
