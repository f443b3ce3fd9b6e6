//! A file that a run uses is an input whatever its name, and one that it builds is none.

use std::fs;

use acceptance_tests::{Output, Project, tools};
use serde_json::json;

/// It stages in a play of its own and by delegation, with modules and with commands.
const STAGING: &str = r#"
- hosts: localhost
  gather_facts: false
  check_mode: false
  tasks:
    - {name: Make the folder, file: {path: build/release, state: directory}}
    - {name: Render, template: {src: version.j2, dest: build/release/version}}
- hosts: all
  gather_facts: false
  tasks:
    - name: Pack
      shell: test -e build/release/packed || { cp build/release/version build/release/packed; echo new; }
      register: packing
      changed_when: packing.stdout == 'new'
      check_mode: false
      delegate_to: localhost
    - name: Probe
      command: cat {{ root }}/health
      register: health
      changed_when: health.stdout != 'well'
      check_mode: false
      delegate_to: localhost
    - {name: Send, copy: {src: build/release/, dest: "{{ root }}/release/"}}
"#;

/// It stands in for `rsync`, which the tests do not install, and reports no change.
const RSYNC: &str = "#!/bin/sh\n";

/// Leaves the project as a new runner of a CI system would have it.
fn start_afresh(project: &Project) {
    for folder in [project.folder.join("build"), project.outside("home")] {
        fs::remove_dir_all(folder).unwrap();
    }
    fs::create_dir(project.outside("home")).unwrap();
}

#[test]
#[ignore = "slow"]
fn a_staged_release_is_neither_an_edit_nor_drift_on_a_fresh_runner() {
    let project = Project::local("", "");
    project.write("site.yml", STAGING);
    project.write("version.j2", "1\n");
    project.write("../host/health", "well");
    project.set_up();
    start_afresh(&project);
    assert_eq!(project.no_changes().refreshed()["status"], "in_sync");

    // An edit explains the change of a file that was built from it.
    project.write("version.j2", "2\n");
    start_afresh(&project);
    let state = project.changes().refreshed();
    assert_eq!(state["edited_files"], json!(["version.j2"]));
    assert_eq!(state["drifted_hosts"], json!([]));
    assert!(state["host_state"]["node1"]["Send"].is_string(), "{state}");

    // A command on the controller that builds nothing still tells of drift.
    project.write("../host/health", "ill");
    project.write("version.j2", "1\n");
    start_afresh(&project);
    let state = project.changes().refreshed();
    assert_eq!(state["status"], "drifted");
    assert_eq!(Vec::from_iter(state["host_state"]["node1"].as_object().unwrap().keys()), ["Probe"]);
}

#[test]
#[ignore = "slow"]
fn a_repair_is_planned_and_applied_on_fresh_runners_though_the_first_apply_built_nothing() {
    // The first task names only a folder, so nothing but a check can show that it builds `version`.
    let tasks = r#"
- delegate_to: localhost
  check_mode: false
  block:
    - {name: Gather, copy: {src: parts/, dest: build/release/}}
    - {name: Pack, command: cp build/release/version build/release/packed, args: {creates: build/release/packed}}
- {name: Send, copy: {src: build/release/, dest: "{{ root }}/release/"}}
"#;
    let project = Project::local(tasks, "on_stale_plan = \"fail\"");
    for name in ["parts/version", "parts/notes"] {
        project.write(name, "1\n");
    }
    for name in ["version", "notes", "packed"] {
        project.write(&format!("build/release/{name}"), "1\n");
    }
    project.set_up();

    project.write("../host/release/packed", "by hand\n");
    start_afresh(&project);
    let state = project.changes().refreshed();
    assert_eq!((&state["status"], &state["drifted_hosts"]), (&json!("drifted"), &json!(["node1"])));
    assert_eq!(Vec::from_iter(state["host_state"]["node1"].as_object().unwrap().keys()), ["Send"]);
    start_afresh(&project);
    project.run("apply ../saved.plan").exits(0);
    assert_eq!(project.read("../host/release/packed"), "1\n");
}

#[test]
#[ignore = "slow"]
fn what_a_task_sends_counts_whatever_its_name_and_terragrunts_manifest_does_not() {
    let tasks = r#"
- {name: Folder, copy: {src: home/, dest: "{{ root }}/home/"}}
- include_role: {name: app}
"#;
    let mut project = Project::local(tasks, "");
    let role = "- {name: Render, template: {src: .terraformrc.j2, dest: \"{{ root }}/rc\"}}";
    let (template, manifest) =
        ("roles/app/templates/.terraformrc.j2", "roles/app/tasks/.terragrunt-source-manifest");
    project.write("roles/app/tasks/main.yml", role);
    for name in [template, manifest, "home/.profile", "group_vars/all/.terragrunt-source-manifest"]
    {
        project.write(name, "first\n");
    }
    project.set_up();

    let second = project.outside("second checkout");
    fs::rename(&project.folder, &second).unwrap();
    project.folder = second;
    project.write(manifest, "second\n");
    project.write("group_vars/all/.root.yml.swp", "");
    project.no_changes();

    project.write("home/.terraformrc", "new\n");
    project.write(template, "second\n");
    let state = project.changes().refreshed();
    assert_eq!((&state["status"], &state["drifted_hosts"]), (&json!("outdated"), &json!([])));
    assert_eq!(state["edited_files"], json!(["home/.terraformrc", template]));
}

#[test]
fn the_source_of_synchronize_is_an_input_but_for_what_it_excludes() {
    let task = "- ansible.posix.synchronize: {src: site/, dest: \"{{ root }}\", rsync_opts: [--exclude=*.log]}";
    let mut project = Project::local(task, "");
    project.write_script("../rsync", RSYNC);
    let program = project.outside("rsync");
    project.write("group_vars/all/rsync.yml", format!("ansible_rsync_path: {program:?}"));
    project.set("ANSIBLE_COLLECTIONS_PATH", tools::folder("collections").display());
    let names = ["files/site/.terraformrc", "files/site/css/a.css", "files/site/css/debug.log"];
    names.iter().for_each(|name| project.write(name, "first"));
    project.set_up();

    names.iter().for_each(|name| project.write(name, "second"));
    let state = project.changes().refreshed();
    assert_eq!(
        (&state["status"], &state["edited_files"]),
        (&json!("outdated"), &json!(names[..2]))
    );
}

#[test]
fn a_comment_in_one_hosts_variables_hides_no_drift_on_another() {
    let task = "- {name: Own, copy: {dest: \"{{ root }}/{{ inventory_hostname }}\", content: \"{{ text }}\"}}";
    let hosts =
        "hosts = { for name in [\"a\", \"b\", \"c\"] : name => { connection = \"local\" } }";
    let project = Project::local(task, hosts);
    for host in ["a", "b", "c"] {
        project.write(&format!("host_vars/{host}.yml"), "text: first\n");
    }
    project.set_up();

    project.write("host_vars/a.yml", "# A comment\ntext: first\n");
    project.write("../host/b", "by hand");
    project.write("host_vars/c.yml", "text: second\n");
    let mut plan = project.changes();
    assert_eq!(plan.refreshed()["drifted_hosts"], json!(["b"]));
    project.write("../plan.json", plan.json().to_string());
    let mut report = project.program(tools::provider());
    let report = Output::of(report.args(["report", "../plan.json", "--format=json"])).exits(2);
    let statuses = json!({"a": "in_sync", "b": "drifted", "c": "outdated"});
    assert_eq!(report.json()["resources"][0]["hosts"], statuses);
}
