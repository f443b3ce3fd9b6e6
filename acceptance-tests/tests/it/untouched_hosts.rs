//! The playbook does not run on a host that is adopted, or that turns out clean after its plan.

use acceptance_tests::Project;
use serde_json::json;

use crate::{COUNT, closed_port};

const HOSTS: &str = "hosts = { for n in [1, 2] : \"node${n}\" => { connection = \"local\" } }";

const SETTINGS: &str = r#"
- name: Install the settings
  copy: {dest: "{{ root }}/{{ inventory_hostname }}.conf", content: "production\n"}
"#;

const WRITES_IN_A_CHECK: &str = r#"
- name: Warm the cache
  shell: touch {{ root }}/{{ inventory_hostname }}.cache
  check_mode: false
"#;

/// Two hosts that were configured without Terraform.
fn configured(tasks: &str, arguments: &str) -> Project {
    let project = Project::local(&format!("{SETTINGS}{tasks}"), &format!("{HOSTS}\n{arguments}"));
    project.write("../host/node1.conf", "production\n");
    project.write("../host/node2.conf", "production\n");
    project
}

/// Makes node2 unreachable for as long as `../host/down` exists.
fn with_switch_for_node2(project: &Project) {
    let variables = format!(
        "ansible_connection: \"{{{{ 'ssh' if (root ~ '/down') is exists else 'local' }}}}\"\n\
         ansible_host: 127.0.0.1\nansible_port: {}\n",
        closed_port()
    );
    let play = project.read("site.yml");
    project.write("node2.yml", variables);
    project.write("node1.yml", "{}");
    let files = "  vars_files: [\"{{ inventory_hostname }}.yml\"]\n  tasks:";
    project.write("site.yml", play.replace("  tasks:", files));
}

#[test]
#[ignore = "slow"]
fn a_create_adopts_and_the_next_apply_repairs_only_the_edited_host() {
    let project = configured(&format!("{COUNT}{WRITES_IN_A_CHECK}"), "");
    let watch = format!("watch = [{:?}]", project.outside("host/etc"));
    project.local_resource(&format!("{HOSTS}\non_create = \"adopt\"\n{watch}"));
    project.write("../host/etc/old", "");
    project.write("../host/node2.conf", "maintenance\n");

    let adoption = project.set_up();
    adoption.has("Adopted with drift from site.yml: node2").lacks("in every run");
    adoption.has("could write, so no check runs it");
    let state = project.state();
    assert_eq!([&state["status"], &state["drifted_hosts"]], [&json!("drifted"), &json!(["node2"])]);
    assert_eq!([&state["last_run"], &state["outputs"]["value"]], [&json!(null), &json!({})]);
    assert!(state["inventory"].as_str().unwrap().contains("node2"));

    project.changes().has("Apply 1 runs on node2:").has("runs \"Count the run\": command");
    assert!(!project.exists("../host/runs") && !project.exists("../host/node2.cache"));
    assert_eq!(project.read("../host/node2.conf"), "maintenance\n");

    project.apply_with("../saved.plan").has("site.yml repaired node2").lacks("more than its plan");
    assert_eq!(project.read("../host/runs"), "node2\n");
    assert!(project.exists("../host/node2.cache") && !project.exists("../host/node1.cache"));
    project.write("../host/etc/new", "");
    project.changes().has("etc/new").lacks("etc/old");
}

#[test]
#[ignore = "slow"]
fn an_import_that_failed_still_adopts_and_a_host_that_is_back_is_left_alone() {
    let project = configured(COUNT, "on_create = \"adopt\"");
    with_switch_for_node2(&project);
    project.write("import.tf", "import {\n to = ansible_run.app\n id = \"web\"\n}\n");
    project.write("../host/down", "");
    project.apply_fails().has("Cannot reach node2").has("No host was changed or adopted.");

    std::fs::remove_file(project.outside("host/down")).unwrap();
    project.apply().has("Nothing runs").lacks("will_run").lacks("Adopted with drift");
    assert_eq!([&project.state()["id"], &project.state()["status"]], ["web", "in_sync"]);

    project.write("../host/down", "");
    project.changes().has("node2 (it could not be checked)").has("may run \"Count the run\"");
    std::fs::remove_file(project.outside("host/down")).unwrap();
    project.apply_with("../saved.plan").has("site.yml did not run on node2");
    assert!(!project.exists("../host/runs"));
}

#[test]
#[ignore = "slow"]
fn a_move_adopts_and_names_the_tasks_that_always_change() {
    let tasks = r#"
- {name: Mark the deploy, file: {path: "{{ root }}/{{ inventory_hostname }}.mark", state: touch}}
- {name: Announce, debug: {}, changed_when: true}
- name: Write the banner
  copy: {dest: "{{ root }}/{{ inventory_hostname }}.banner", content: "{{ now().isoformat() }}\n"}
"#;
    let mut project = configured(&format!("{tasks}{COUNT}"), "on_create = \"adopt\"");
    // Terraform 1.5 refuses to move between types.
    project.cli = project.cli.replace("terraform-1.5", "terraform");
    let resource = project.read("main.tf");
    project.write("main.tf", "resource \"terraform_data\" \"app\" {}\n");
    project.set_up();
    project.write("main.tf", resource);
    project.write("moved.tf", "moved {\n from = terraform_data.app\n to = ansible_run.app\n}\n");
    project.write("../host/node1.conf", "maintenance\n");

    let adoption = project.set_up();
    adoption.has("0 to add, 1 to change, 0 to destroy").has("Nothing runs").lacks("will_run");
    adoption
        .has("3 tasks of site.yml may report a change in every run")
        .has("\"Announce\" changes only by its `changed_when`")
        .has("\"Mark the deploy\" has `state: touch`")
        .has("\"Write the banner\" wants other content in each check");
    assert!(!project.exists("../host/runs") && !project.exists("../host/node1.mark"));

    project.apply().has("site.yml repaired node1 and node2");
    assert_eq!(project.read("../host/node1.conf"), "production\n");
}
