//! `remediate = "tasks"` runs the drifted tasks and what follows from them, and names what it leaves out.

use std::fs;

use acceptance_tests::Project;
use serde_json::json;

use crate::{CONFIG, COUNT};

const TASKS: &str = "remediate = \"tasks\"";

const DEPLOY: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - {name: Drain, raw: "echo drain >>{{ root }}/runs", tags: always}
    - {name: Install the banner, copy: {dest: "{{ root }}/banner", content: "welcome\n"}}
    - {name: Migrate, shell: "echo migrate | tee -a {{ root }}/runs", register: migration}
    - {name: "Note {{ migration.stdout }}", set_fact: {step: "{{ migration.stdout_lines[0] }}"},
       when: not ansible_check_mode}
    - {name: Read the port, shell: "echo read >>{{ root }}/runs; echo 80", register: port,
       changed_when: false}
    - name: Install app.conf
      copy: {dest: "{{ root }}/app.conf", content: "port={{ port.stdout }}\n"}
      register: installed
      notify: Reload
    - {name: Rebuild, raw: "echo rebuild >>{{ root }}/runs", when: installed is changed}
    - name: Note the step
      lineinfile: {path: "{{ root }}/steps", line: "{{ item }} {{ step }}", create: true}
      loop: [first, second]
      when: not ansible_check_mode
    - {name: Renew the stamp, file: {path: "{{ root }}/stamp", state: touch}, notify: Ship}
    - {name: Count, raw: "wc -l <{{ root }}/runs", register: lines}
    - {name: Publish, set_stats: {data: {lines: "{{ lines.stdout | default('') | trim }}"}}}
  handlers:
    - {name: Reload, raw: "echo reload >>{{ root }}/runs"}
    - {name: Ship, raw: "echo ship >>{{ root }}/runs"}
"#;

#[test]
fn only_the_drifted_task_runs_with_its_reads_its_sequels_and_what_is_tagged_always() {
    let project = Project::default();
    project.write("site.yml", DEPLOY);
    project.local_resource(TASKS);
    project.set_up();
    let before = project.state();
    project.write("../host/app.conf", "port=8080\n");
    project.write("../host/runs", "");

    let plan = project.changes();
    for task in ["Drain", "Read the port", "Rebuild", "Reload"] {
        plan.has(&format!("\"{task}\":")).lacks(&format!("leaves out \"{task}\""));
    }
    plan.has(r#"leaves out "Migrate": command"#)
        .has(r#"leaves out "Renew the stamp": always changes"#)
        .has(r#"leaves out "Ship": handler, command"#);

    // The plan has not shown this edit, and its task comes before the drifted one.
    project.write("../host/banner", "by hand\n");
    let applied = project.run("apply ../saved.plan").exits(0);
    applied.has("repaired node1").has("Drift remains on node1").lacks("more than its plan");
    assert_eq!(project.read("../host/runs"), "drain\nread\nrebuild\nreload\n");
    assert_eq!(project.read("../host/app.conf"), "port=80\n");
    assert_eq!(project.read("../host/banner"), "by hand\n");
    assert_eq!(project.read("../host/steps"), "first migrate\nsecond migrate\n");

    project.apply().has("repaired node1").lacks("Drift remains");
    assert_eq!(project.read("../host/banner"), "welcome\n");
    assert!(!project.read("../host/runs").contains("migrate"));
    for attribute in ["outputs", "unchecked", "source_digest"] {
        assert_eq!(project.state()[attribute], before[attribute]);
    }
}

#[test]
fn a_repair_converges_past_a_stopped_check_and_runs_all_if_no_drift_explains_the_stop() {
    let tasks = r#"
- {name: Unpack, raw: "mkdir -p {{ root }}/opt && touch {{ root }}/opt/tool"}
- {name: Protect the tool, file: {path: "{{ root }}/opt/tool", mode: "0700"}}
- {name: Make the folder, file: {path: "{{ root }}/app", state: directory}}
- {name: Make the data, copy: {dest: "{{ root }}/app/data", content: ""}}
- {name: Protect the data, file: {path: "{{ root }}/app/data", mode: "0600"}}
- {name: Make a token, raw: echo token, register: token}
- {name: Store it, copy: {dest: "{{ root }}/app/token", content: "{{ token.stdout | default('') }}"}}
- {name: Mark, copy: {dest: "{{ root }}/app/mark", content: "{{ now().isoformat() }}"}}
"#;
    let project = Project::local(&format!("{tasks}{COUNT}"), TASKS);
    project.set_up();
    fs::remove_dir_all(project.outside("host/app")).unwrap();
    project.changes().has(r#"may run "Make a token""#).has(r#"leaves out "Count the run""#);
    project.apply_with("../saved.plan").lacks("more than its plan");
    assert_eq!(project.read("../host/app/token"), "token\n");
    assert!(project.exists("../host/app/mark"));
    assert_eq!(project.read("../host/runs"), "node1\n");

    fs::remove_dir_all(project.outside("host/opt")).unwrap();
    project.changes().has("the whole playbook, since no drifted task explains").lacks("leaves out");
    project.run("apply ../saved.plan").exits(0);
    assert!(project.exists("../host/opt/tool"));
}

#[test]
#[ignore = "slow"]
fn a_clean_host_runs_only_the_command_whose_result_a_drifted_one_needs() {
    let tasks = r#"
- {name: Issue a token, raw: "echo issue >>{{ root }}/runs; echo t", register: token, run_once: true}
- {name: Migrate, raw: "echo migrate >>{{ root }}/runs", register: migration, run_once: true}
- {name: Show it, debug: {msg: "{{ migration.stdout }}"}, when: not ansible_check_mode}
- name: Store the token
  copy: {dest: "{{ root }}/{{ inventory_hostname }}", content: "{{ token.stdout | default('') }}"}
- {name: Drain, raw: "echo drain {{ inventory_hostname }} >>{{ root }}/runs", tags: always}
"#;
    let hosts = "hosts = { for n in [1, 2] : \"node${n}\" => { connection = \"local\" } }";
    let project = Project::local(tasks, &format!("{hosts}\n{TASKS}"));
    project.set_up();
    project.write("../host/node2", "by hand\n");
    project.write("../host/runs", "");
    project
        .changes()
        .has(r#"needs its real results): runs "Issue a token": command leaves out "Migrate""#);
    project.apply_with("../saved.plan").lacks("more than its plan");
    assert_eq!(project.read("../host/runs"), "issue\ndrain node2\n");
    assert_eq!(project.read("../host/node2"), "t\n");
}

#[test]
#[ignore = "slow"]
fn an_adopted_host_is_repaired_without_the_commands_that_it_has_never_had() {
    let mark = "- {name: Mark, file: {path: \"{{ root }}/mark\", state: touch}}";
    let arguments = format!("{TASKS}\non_create = \"adopt\"");
    let project = Project::local(&format!("{COUNT}{CONFIG}{mark}"), &arguments);
    project.set_up();
    project.apply().has(r#"leaves out "Count the run": command"#);
    assert!(project.exists("../host/app.conf") && !project.exists("../host/runs"));
    assert_eq!(project.state()["status"], json!("in_sync"));
}
