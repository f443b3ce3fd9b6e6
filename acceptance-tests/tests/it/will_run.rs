//! A plan names each host that its apply touches, and each task there whose effect it cannot show.

use acceptance_tests::Project;
use serde_json::{Value as Json, json};

use crate::{CONFIG, COUNT};

const STACK: &str = r#"
- hosts: lb
  gather_facts: false
  tasks:
    - name: Install lb.conf
      copy: {dest: "{{ root }}/lb.conf", content: "balance\n"}
      notify: Reload the balancer
    - name: Renew the stamp
      file: {path: "{{ root }}/stamp", state: touch}
      notify: Ship the stamp
  handlers:
    - name: Reload the balancer
      shell: echo reload >>{{ root }}/runs
      when: not ansible_check_mode
    - name: Ship the stamp
      shell: echo ship >>{{ root }}/runs

- hosts: app
  gather_facts: false
  tasks:
    - name: Migrate
      shell: echo migrate >>{{ root }}/runs
      run_once: true

- hosts: app
  gather_facts: false
  serial: 1
  tasks:
    - name: Drain
      shell: echo drain {{ inventory_hostname }} >>{{ root }}/runs
      delegate_to: lb
      changed_when: false
    - name: Read the version
      command: echo 1
      check_mode: false
      changed_when: false
"#;

const HOSTS: &str = r#"hosts = {
  lb   = { connection = "local" }
  app1 = { connection = "local", groups = ["app"] }
  app2 = { connection = "local", groups = ["app"] }
}"#;

#[test]
fn a_repair_of_the_balancer_runs_there_only_and_names_all_that_runs() {
    let project = Project::default();
    project.write("site.yml", STACK);
    project.local_resource(HOSTS);
    project.set_up();
    project.write("../host/lb.conf", "by hand\n");
    project.write("../host/runs", "");

    // Neither app host has a finding, so the plan says why it would run there.
    project.local_resource(&format!("{HOSTS}\nremediate = \"all\""));
    project
        .changes()
        .has(r#"app1 (`remediate` is "all"): runs "Migrate": command runs "Drain": command, delegated to lb"#)
        .has(r#"app2 (`remediate` is "all"): runs "Drain": command, delegated to lb"#)
        .lacks("runs \"Read the version\"");

    project.local_resource(HOSTS);
    let mut plan = project.changes();
    plan.has(r#"runs "Renew the stamp": always changes"#)
        .has(r#"may run "Reload the balancer": handler, command"#)
        .has(r#"runs "Ship the stamp": handler, command, notified in every run by "Renew the stamp""#)
        .lacks("Handler: Ship the stamp")
        .lacks("Migrate")
        .lacks("Drain");
    let details: Json =
        serde_json::from_str(plan.refreshed()["details"].as_str().unwrap()).unwrap();
    assert_eq!(Vec::from_iter(details["will_run"].as_object().unwrap().keys()), ["lb"]);
    assert_eq!(details["will_run"]["lb"]["tasks"][0]["kind"], json!("always_changes"));

    project.run("apply ../saved.plan").exits(0).has("repaired lb").lacks("more than its plan");
    assert_eq!(project.read("../host/runs"), "reload\nship\n");
    project.plan("-refresh-only", 0);
}

#[test]
fn a_command_that_an_edit_adds_is_new_and_one_that_it_moves_is_not() {
    let project = Project::local(&format!("{CONFIG}{COUNT}"), "");
    project.set_up();
    let wipe = "\n- name: Wipe the cache\n  shell: rm -f {{ root }}/cache";
    project.tasks(&format!("{wipe}{CONFIG}{COUNT}"));
    project
        .changes()
        .has("node1 (the playbook's files were edited):")
        .has(r#"runs "Wipe the cache": new, command runs "Count the run": command"#)
        .has("this task is new, and will run")
        .lacks("skipped after the last apply");
    project.run("apply ../saved.plan").exits(0).lacks("more than its plan");

    // The same list must show again, though state still has it from the last apply.
    project.local_resource("triggers = 1");
    project.changes().has(r#"runs "Wipe the cache": command runs "Count the run": command"#);
}

#[test]
fn the_commands_after_a_check_has_stopped_may_run() {
    let tasks = r#"
- name: Make the folder
  file: {path: "{{ root }}/app", state: directory}
- name: Make the file
  copy: {dest: "{{ root }}/app/data", content: ""}
- name: Protect the file
  file: {path: "{{ root }}/app/data", mode: "0600"}
"#;
    let project = Project::local(&format!("{tasks}{COUNT}"), "");
    project.set_up();
    std::fs::remove_dir_all(project.outside("host/app")).unwrap();
    project
        .changes()
        .has(r#"may run any task from "Protect the file" on, where the check stopped"#)
        .has(r#"may run "Count the run": command"#);
    project.run("apply ../saved.plan").exits(0).lacks("more than its plan");
}

#[test]
fn an_import_names_the_command_that_will_run_unless_every_host_is_held() {
    let project = Project::local(COUNT, "");
    project.write("import.tf", "import {\n to = ansible_run.app\n id = \"app\"\n}\n");
    project.changes().has(r#"runs "Count the run": command"#).lacks("nothing to change");

    project.local_resource("hold = { node1 = { reason = \"incident\" } }");
    project.changes().has("no task runs").lacks("The playbook runs");
}

#[test]
fn a_command_that_no_plan_named_is_reported_even_if_it_reports_no_change() {
    let tasks = r#"
- {name: Look for the flag, stat: {path: "{{ root }}/flag"}, register: flag}
- {name: Purge, shell: "true", changed_when: false, when: flag.stat.exists}
"#;
    let project = Project::local(&format!("{CONFIG}{tasks}"), "");
    project.set_up();
    project.write("../host/app.conf", "by hand\n");
    project.changes().lacks("Purge");
    project.write("../host/flag", "");
    let applied = project.run("apply ../saved.plan").exits(0);
    applied.has("changed more than its plan showed on node1").has("node1: Purge");
}
