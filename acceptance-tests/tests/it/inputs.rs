//! A replay sees all that the controller gave a run.

use std::fs;
use std::os::unix::fs::symlink;

use acceptance_tests::Project;
use serde_json::json;

use crate::fast::{FULL, REPLAYED, logging};

const PLAYBOOK: &str = r#"
- hosts: all
  gather_facts: false
  vars_files: [IN_MEMORY]
  roles: [app, acme.tools.packed]
  tasks:
    - {name: Stage, copy: {src: "{{ playbook_dir }}/$STAGE.conf", dest: "{{ root }}/stage"}}
    - {name: Real, lineinfile: {path: "{{ root }}/real", line: kept}, check_mode: false}
"#;

const COLLECTION_TASKS: &str = "col/roles/packed/tasks/main.yml";

fn publishing(name: &str, value: &str) -> String {
    format!("- set_stats: {{data: {{{name}: \"{value}\"}}}}\n")
}

#[test]
#[ignore = "slow"]
fn links_memory_the_environment_local_collections_and_repairs_are_all_seen() {
    let memory = if cfg!(target_os = "linux") { "/dev/shm".into() } else { std::env::temp_dir() };
    let in_memory = tempfile::NamedTempFile::new_in(memory).unwrap();
    fs::write(&in_memory, "colour: red\n").unwrap();
    let mut project = logging(Project::local("", "requirements_file = \"requirements.yml\""));
    project.write("site.yml", PLAYBOOK.replace("IN_MEMORY", in_memory.path().to_str().unwrap()));
    for release in ["one", "two"] {
        project.write(&format!("releases/{release}/tasks/main.yml"), publishing("role", release));
        project.write(&format!("{release}.conf"), release);
    }
    fs::create_dir(project.folder.join("roles")).unwrap();
    symlink("../releases/one", project.folder.join("roles/app")).unwrap();
    project.write("requirements.yml", "collections: [{name: ./col, type: dir}]\n");
    project.write(
        "col/galaxy.yml",
        "{namespace: acme, name: tools, version: 1.0.0, readme: galaxy.yml, authors: []}\n",
    );
    project.write(COLLECTION_TASKS, publishing("collection", "old {{ colour }}"));
    project.write("../host/real", "kept\n");
    project.set("STAGE", "one");
    project.provider("secret_vars = { token = \"first-token\" }");
    project.set_up();

    // Another job of CI has variables of its own.
    project.set("JOB_ID", 2);
    project.no_changes().has(REPLAYED).lacks(FULL);

    project.write("../host/real", "");
    let mut plan = project.changes();
    plan.has("task \"Real\" runs for real and might change something");
    assert_eq!(plan.refreshed()["status"], "drifted");

    project.set("STAGE", "two");
    let mut plan = project.changes();
    plan.has("the environment variable `STAGE` changed");
    assert_eq!(plan.refreshed()["status"], "drifted");
    project.set("STAGE", "one");

    // With state and the cache, but not the secret, the recording does not open at all.
    project.provider("secret_vars = { token = \"second-token\" }");
    project.no_changes().has("the recording is damaged, or was made with other secrets");

    let moved = project.outside("another checkout");
    fs::rename(&project.folder, &moved).unwrap();
    project.folder = moved;
    fs::remove_file(project.folder.join("roles/app")).unwrap();
    symlink("../releases/two", project.folder.join("roles/app")).unwrap();
    project.write(COLLECTION_TASKS, publishing("collection", "new {{ colour }}"));
    fs::write(&in_memory, "colour: blue\n").unwrap();
    let state = project.changes().refreshed();
    assert_eq!(state["status"], "outdated");
    let edited = state["edited_files"].as_array().unwrap();
    assert!(edited[0].as_str().unwrap().ends_with(in_memory.path().to_str().unwrap()), "{state}");
    assert_eq!(edited[1..], [COLLECTION_TASKS, "roles/app"]);

    project.run("apply ../saved.plan").exits(0);
    let outputs = json!({"role": "two", "collection": "new blue"});
    assert_eq!(project.state()["outputs"]["value"], outputs);
    project.no_changes().has(REPLAYED);
}
