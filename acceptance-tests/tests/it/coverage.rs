//! No task or host drops out of a check in silence. The tests of `model` have more of the ways in
//! which one task depends on another.

use std::collections::BTreeMap;
use std::fs;

use acceptance_tests::{Lab, Project};
use serde_json::{Value as Json, json};

use crate::CONFIG;

const DEPENDS_ON_THE_PROBE: &str = "depends on \"Probe\", a task that check mode skips";

/// By task, one field of its entry in `unchecked`.
fn unchecked(state: &Json, field: &str) -> BTreeMap<String, String> {
    let text = |value: &Json| value.as_str().unwrap().to_owned();
    let entries = state["unchecked"].as_array().unwrap().iter();
    entries.map(|entry| (text(&entry["task"]), text(&entry[field]))).collect()
}

fn details(state: &Json) -> Json {
    serde_json::from_str(state["details"].as_str().unwrap()).unwrap()
}

const BEHIND_A_PROBE: &str = r#"
- {name: Probe, command: echo one, register: out, changed_when: false}
- {name: Loop, copy: {dest: "{{ root }}/{{ item }}", content: right}, loop: "{{ out.stdout_lines }}"}
- set_fact: {needed: "{{ out.stdout == 'one' }}"}
- {name: Fact, copy: {dest: "{{ root }}/fact", content: right}, when: needed | bool}
- block:
    - assert: {that: out.stdout == 'one'}
    - {name: Block, copy: {dest: "{{ root }}/block", content: right}}
  rescue: [debug: {}]
"#;

#[test]
fn what_depends_on_a_skipped_task_is_listed_until_that_is_a_probe() {
    let project = Project::local(BEHIND_A_PROBE, "log_file = \"log\"");
    let line = "probes = [\"Probe\"]";
    project.set_up().has(&format!("If this task only reads, add to the resource: {line}"));
    let state = project.state();
    for task in ["Loop", "Fact", "Block"] {
        assert_eq!(unchecked(&state, "reason")[task], DEPENDS_ON_THE_PROBE);
        assert!(unchecked(&state, "hint")[task].ends_with(line));
    }
    let spots = details(&state)["blind_spots"].clone();
    let in_loop = spots.as_array().unwrap().iter().find(|spot| spot["task"] == "Loop").unwrap();
    assert_eq!((&in_loop["root"], &in_loop["probes"]), (&json!("Probe"), &json!(["Probe"])));

    // The line runs nothing, and does not accept what it brings to light.
    project.write("../host/one", "by hand");
    project.local_resource(&format!("log_file = \"log\"\n{line}"));
    project.set_up();
    assert_eq!(project.read("log").matches("--- apply").count(), 1);
    assert_eq!(project.state()["unchecked"], json!([]));
    project.write("../host/fact", "by hand");
    project.write("../host/block", "by hand");
    let state = project.changes().refreshed();
    let found = state["host_state"]["node1"].as_object().unwrap();
    assert_eq!(Vec::from_iter(found.keys()), ["Block", "Fact", "Loop"]);
    let host = &details(&state)["hosts"]["node1"];
    assert_eq!((&host["result"], &host["findings"][0]["task"]), (&json!("judged"), &json!("Loop")));

    // Taking it out again is no drift.
    project.run("apply ../saved.plan").exits(0);
    project.local_resource("log_file = \"log\"");
    project.set_up();
    assert_eq!(
        unchecked(&project.no_changes().refreshed(), "reason")["Loop"],
        DEPENDS_ON_THE_PROBE
    );
    assert_eq!(project.read("log").matches("--- apply").count(), 2);
}

const SURVIVED: &str = r#"
- block:
    - {name: Rescued, lineinfile: {path: "{{ root }}/a", line: kept}}
    - {name: Behind it, copy: {dest: "{{ root }}/b", content: right}}
  rescue: [debug: {}]
- name: Ignored
  lineinfile: {path: "{{ root }}/c", line: kept}
  ignore_errors: "{{ ansible_check_mode }}"
- name: Creates
  shell: {cmd: "echo made | tee {{ root }}/d", creates: "{{ root }}/d"}
  register: made
  changed_when: "'made' in made.stdout"
- {name: Hidden, copy: {dest: "{{ root }}/e", content: right}, changed_when: false}
- {name: Publish, set_stats: {data: {far: .inf}}}
"#;

#[test]
fn a_failure_or_a_change_is_seen_though_the_playbook_gets_past_it() {
    let project = Project::local(SURVIVED, "");
    project.write("../host/a", "");
    project.write("../host/c", "");
    project.set_up();
    assert_eq!(project.state()["unchecked"], json!([]));
    assert_eq!(project.state()["outputs"]["value"]["far"], "Infinity");

    project.write("../host/e", "by hand");
    let state = project.no_changes().refreshed();
    assert_eq!(
        unchecked(&state, "reason")["Hidden"],
        "would change something, which its `changed_when` hides"
    );

    project.write("../host/b", "by hand");
    for name in ["a", "c", "d"] {
        fs::remove_file(project.outside("host").join(name)).unwrap();
    }
    let state = project.changes().refreshed();
    let found = |task: &str| state["host_state"]["node1"][task].as_str().unwrap_or_default();
    assert_eq!(state["status"], "drifted");
    assert!(found("Rescued").contains("/a does not exist"), "{state:#}");
    assert!(found("Rescued").ends_with("the rest of its block was not checked."));
    assert!(found("Ignored").contains("/c does not exist"), "{state:#}");
    assert!(found("Creates").contains("would now run"), "{state:#}");
}

#[test]
fn a_host_that_can_run_no_module_or_has_moved_its_sshd_is_unknown() {
    let Some(lab) = Lab::start(2) else { return };
    let playbook = r#"
- hosts: all
  gather_facts: false
  become: true
  tasks:
    - {lineinfile: {path: /etc/hostname, line: kept, unsafe_writes: true}, ignore_errors: "{{ ansible_check_mode }}"}
    - raw: kill $(cat /run/sshd.pid); /usr/sbin/sshd -p 2222
      when: inventory_hostname == 'node2'
"#;
    let project = Project::new(playbook, &(lab.arguments() + "lock = false"));
    project
        .set_up()
        .has("The check after the apply did not finish on node2")
        .has("Connection refused");
    assert_eq!(project.state()["status"], "unknown");

    lab.hosts[0].sh("rm /usr/bin/python3*");
    let state = project.changes().refreshed();
    assert_eq!((&state["status"], &state["drifted_hosts"]), (&json!("unknown"), &json!([])));
    let why = |host: &str| state["host_state"][host]["(not checked)"].as_str().unwrap_or_default();
    assert!(why("node1").starts_with("Python did not start there"), "{state:#}");
    assert!(why("node2").contains("Connection refused"), "{state:#}");
}

#[test]
fn a_short_secret_that_ansible_masks_in_the_keys_of_results_hides_no_drift() {
    let tasks =
        format!("- debug: {{msg: \"{{{{ zone }}}}\"}}\n- {{ping: {{}}, when: false}}{CONFIG}");
    let mut project = Project::local(&tasks, "vault_password_files = [\"password\"]");
    project.ansible = "ansible-2.22".to_owned();
    project.write("password", "canary-vault");
    project.write("group_vars/all/vault.yml", "zone: a\n");
    let mut encrypt = project.program("ansible-vault");
    encrypt.args(["encrypt", "--vault-password-file=password", "group_vars/all/vault.yml"]);
    acceptance_tests::Output::of(&mut encrypt).exits(0);
    project.set_up();
    assert_eq!(project.state()["unchecked"], json!([]));

    project.write("../host/app.conf", "edited\n");
    let state = project.changes().refreshed();
    let found = state["host_state"]["node1"]["Install app.conf"].as_str().unwrap();
    assert!(found.contains("content differs"), "{found}");
}

#[test]
fn a_host_that_a_dynamic_inventory_drops_is_named() {
    let project = Project::local("- debug: {}", "inventory_files = [\"hosts.sh\"]");
    project.write_script("hosts.sh", "#!/bin/sh\ncat ../host/listed\n");
    let list = |hosts: Json| {
        project
            .write("../host/listed", json!({"web": hosts, "_meta": {"hostvars": {}}}).to_string());
    };
    project.write("group_vars/web.yml", "ansible_connection: local\n");
    list(json!(["web1"]));
    project.set_up();
    list(json!([]));
    let mut plan = project.no_changes();
    plan.has("Warning: site.yml no longer targets web1");
    assert_eq!(details(&plan.refreshed())["hosts"]["web1"]["result"], "no_longer_targeted");
}

#[test]
fn two_resources_can_each_keep_a_block_with_a_timestamp_in_one_file() {
    let task = r##"
- blockinfile:
    path: "{{ root }}/shared"
    create: true
    marker: "# {mark} {{ owner }}"
    block: "{{ now().isoformat() }}\nsetting={{ owner }}"
"##;
    let project =
        Project::local(task, "for_each = toset([\"a\", \"b\"])\nextra_vars = { owner = each.key }");
    project.run("apply -auto-approve -parallelism=1").exits(0);
    project.no_changes();

    project.write("../host/shared", project.read("../host/shared").replace("setting=a\n", ""));
    project.changes().has("ansible_run.app[\"a\"] will be updated").has("1 to change");
}

#[test]
fn a_repair_of_one_host_learns_what_a_check_of_all_reports() {
    let hosts = "hosts = { for n in [1, 2] : \"node${n}\" => { connection = \"local\" } }";
    let project = Project::local("", &format!("{hosts}\nremediate = \"drifted\""));
    let playbook = r#"
- hosts: all
  gather_facts: false
  serial: 1
  tasks:
    - {name: Own file, copy: {dest: "{{ root }}/{{ inventory_hostname }}", content: right}}
    - {raw: "true", run_once: true, when: "ansible_play_hosts_all | length > 1"}
    - {raw: "true", loop: "{{ ['a', 'b', 'c'] | shuffle }}", when: item == 'a'}
"#;
    project.write("site.yml", playbook);
    project.set_up();
    project.write("../host/node1", "by hand");
    let of_node2 = || project.state()["last_run"]["hosts"]["node2"].clone();
    let before = of_node2();
    project.set_up().has("site.yml repaired node1");
    // A run on node2 would have counted one change fewer.
    assert!(before != Json::Null && of_node2() == before, "{before}");
    project.no_changes();
}

#[test]
fn damaged_private_state_blocks_no_destroy() {
    let project = Project::local("- debug: {}", "");
    project.set_up();
    let mut state: Json = serde_json::from_str(&project.read("terraform.tfstate")).unwrap();
    state["resources"][0]["instances"][0]["private"] = "ew==".into();
    project.write("terraform.tfstate", state.to_string());
    project.changes().has("private state is damaged");
    project.run("destroy -auto-approve").exits(0).has("1 destroyed");
}
