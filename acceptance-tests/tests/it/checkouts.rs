//! Another checkout is the same checkout: content decides whether the playbook runs.

use std::fs;

use acceptance_tests::Project;
use serde_json::json;

use crate::{CONFIG, COUNT};

fn runs(project: &Project) -> usize {
    fs::read_to_string(project.outside("host/runs")).unwrap().lines().count()
}

fn rename(project: &Project, from: &str, to: &str) {
    fs::rename(project.folder.join(from), project.folder.join(to)).unwrap();
}

#[test]
fn absolute_paths_move_with_the_checkout() {
    let arguments = r#"playbook = abspath("site.yml")
        ssh = { private_key_file = abspath("key") }
        vault_password_files = [abspath("password")]"#;
    let mut project = Project::local(&format!("{CONFIG}{COUNT}"), arguments);
    project.write("key", "not used by a local host");
    project.write("password", "opens no vault");
    project.set_up();

    let elsewhere = project.outside("elsewhere");
    fs::rename(&project.folder, &elsewhere).unwrap();
    project.folder = elsewhere;
    let saved = project.set_up();
    saved.has("0 added, 1 changed").lacks("Warning: Could not check").lacks("Preview");
    assert_eq!((runs(&project), &project.state()["status"]), (1, &json!("in_sync")));

    // These two are not where Terraform's folder would lead.
    rename(&project, "key", "../key");
    rename(&project, "password", "../password");
    project
        .local_resource(&arguments.replace("(\"key", "(\"../key").replace("(\"pass", "(\"../pass"));
    project.set_up().has("No host was checked against");
    assert_eq!((runs(&project), &project.state()["status"]), (1, &json!("unknown")));
    assert_eq!(project.no_changes().refreshed()["status"], "in_sync");
}

#[test]
#[ignore = "slow"]
fn a_playbook_that_moves_runs_only_if_its_files_differ() {
    let project = Project::default();
    let habit = "- {name: Touch, file: {path: '{{ root }}/touched', state: touch}}";
    project.tasks(&format!("{COUNT}{habit}\n- include_tasks: ../shared/tasks.yml"));
    project.write("old/app/site.yml", project.read("site.yml"));
    project.write("old/shared/tasks.yml", CONFIG);
    project.local_resource("playbook = \"old/app/site.yml\"");
    rename(&project, "group_vars", "old/app/group_vars");
    project.set_up();

    rename(&project, "old", "new");
    rename(&project, "new/app/site.yml", "new/app/main.yml");
    project.local_resource("playbook = \"new/app/main.yml\"");
    project.apply().has("No host was checked against new/app/main.yml");
    assert_eq!(runs(&project), 1);

    rename(&project, "new", "newer");
    project.write("newer/shared/tasks.yml", CONFIG.replace("production", "staging"));
    project.local_resource("playbook = \"newer/app/main.yml\"");
    project.set_up();
    assert_eq!(runs(&project), 2);
}

#[test]
fn an_inventory_that_terraform_makes_again_runs_nothing() {
    let project =
        Project::local(COUNT, "hosts = {}\ninventory_files = [local_file.hosts.filename]");
    project.write(
        "inventory.tf",
        "resource \"local_file\" \"hosts\" {
           filename        = \"hosts.ini\"
           file_permission = \"0644\"
           content         = \"node1 ansible_connection=local ansible_python_interpreter='{{ ansible_playbook_python }}'\"
         }",
    );
    project.init();
    project.set_up();
    fs::remove_file(project.folder.join("hosts.ini")).unwrap();
    project.apply().has("No host was checked against site.yml");
    assert_eq!(runs(&project), 1);
}

#[test]
#[ignore = "slow"]
fn inline_inventories_and_folders_of_variables_reach_imported_plays() {
    let project = Project::local(CONFIG, "");
    project
        .write("playbooks/app.yml", project.read("site.yml").replace("hosts: all", "hosts: web"));
    project.write("site.yml", "- import_playbook: playbooks/app.yml\n");
    project.write("group_vars/web.yml", "app_env: staging\n");
    let arguments = format!(
        r#"inventory_content = [
             "\ufeff[web]\r\nnode1 ansible_connection=local\r\n",
             yamlencode({{ all = {{ vars = {{ root = {:?}, ansible_python_interpreter = "{{{{ ansible_playbook_python }}}}" }} }} }}),
           ]
           lock = false
           diff = true
        "#,
        project.outside("host")
    );
    project.resource(&arguments);
    project.set_up().has("Add its folder to `vars_directories`.");
    assert!(project.read("../host/app.conf").contains("production"));

    project.resource(&format!("{arguments}vars_directories = [\"group_vars\"]"));
    project.changes().has("has neither `group_vars` nor `host_vars`");
    project.resource(&format!("{arguments}vars_directories = [path.module]"));
    project.apply().lacks("Add its folder");
    assert!(project.read("../host/app.conf").contains("staging"));
    project.write("host_vars/node1.yml", "app_env: testing\n");
    let mut plan = project.changes();
    plan.has("+ environment=testing");
    assert_eq!(plan.refreshed()["edited_files"], json!(["host_vars/node1.yml"]));
}
