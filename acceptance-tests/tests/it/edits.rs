//! Edits of the playbook's files are told from drift on the hosts.

use acceptance_tests::{Project, tools};
use serde_json::json;

use crate::{CONFIG, COUNT};

const FILES: [(&str, &str); 10] = [
    (
        "roles/app/tasks/main.yml",
        "- {name: Template, template: {src: app.j2, dest: \"{{ root }}/templated\"}}\n",
    ),
    ("roles/app/templates/app.j2", "{% include 'shared.j2' %}\n"),
    ("roles/app/templates/unused.j2", "only another OS reads this\n"),
    ("templates/shared.j2", "{{ colour }}\n"),
    ("templates/handler.j2", "only a handler that never fires reads this\n"),
    ("included.yml", "- debug: {}\n"),
    ("migrate.sh", "#!/bin/sh\ntrue\n"),
    ("group_vars/all/colour.yml", "colour: green\n"),
    ("assets/logo.txt", "logo\n"),
    ("conf.d/a.conf", "a\n"),
];

fn with_sources() -> Project {
    let project = Project::local(CONFIG, "source_paths = [\"assets\"]");
    let more = r#"
- {include_tasks: included.yml, when: not ansible_check_mode}
- script: migrate.sh
- {debug: {}, with_fileglob: ["conf.d/*.conf"]}
"#;
    project.tasks(&[CONFIG, more].concat());
    let handler =
        "  handlers: [{name: never, template: {src: handler.j2, dest: \"{{ root }}/never\"}}]\n";
    project.write("site.yml", project.read("site.yml") + "  roles: [app]\n" + handler);
    FILES.iter().for_each(|(name, content)| project.write(name, content));
    project
}

#[test]
fn each_file_that_a_run_depends_on_counts_and_no_other() {
    let mut project = with_sources();
    project.set_up();
    for name in [
        "README.md",
        "roles/app/README.md",
        "roles/other/tasks/main.yml",
        "conf.d/a.txt",
        "terraform.tfstate.backup",
    ] {
        project.write(name, "unrelated\n");
    }
    project.run("plan -out=assets/tfplan").exits(0);
    let moved = project.outside("another checkout");
    tools::copy_tree(&project.folder, &moved);
    std::fs::remove_dir_all(std::mem::replace(&mut project.folder, moved)).unwrap();
    project.no_changes();

    let mut edited: Vec<_> =
        FILES.iter().map(|(name, _)| *name).filter(|name| !name.starts_with("conf.d")).collect();
    edited.iter().for_each(|name| project.write(name, project.read(name) + "\n"));
    for name in ["conf.d/b.conf", "host_vars/node1.yml", "ansible.cfg"] {
        project.write(name, "");
        edited.push(name);
    }
    edited.sort();
    let mut plan = project.changes();
    plan.has("status = \"outdated\" -> \"in_sync\"").has("- \"migrate.sh\",");
    assert_eq!(plan.refreshed()["edited_files"], json!(edited));
    project.apply_with("../saved.plan");
}

#[test]
fn a_saved_plan_applies_only_the_files_that_it_saw() {
    let project = Project::local(COUNT, "");
    let edit = || project.write("site.yml", project.read("site.yml") + "\n");
    project.changes();
    edit();
    project.run("apply ../saved.plan").exits(1).has("source_digest");
    assert!(!project.exists("../host/runs"));

    project.set_up();
    project.local_resource("triggers = 2");
    project.changes();
    edit();
    project.run("apply ../saved.plan").exits(1).has("`site.yml` changed after the plan was saved");
    assert_eq!(project.read("../host/runs"), "node1\n");

    // An edit from before a plan with no refresh is part of that plan.
    project.plan("-refresh=false", 2).has("`site.yml` changed since the last apply");
    project.apply_with("../saved.plan");
    assert_eq!(project.read("../host/runs"), "node1\nnode1\n");
}

#[test]
fn the_same_apply_may_generate_a_file_that_the_playbook_uses() {
    let project = Project::local(CONFIG, "");
    let configure = |value: &str| {
        project.local_resource(
            "vars_files = [local_file.vars.filename]\ntriggers = local_file.vars.content",
        );
        project.write("vars.tf", format!("resource \"local_file\" \"vars\" {{\n filename = \"vars.yml\"\n content = \"app_env: {value}\"\n}}\n"));
    };
    configure("first");
    project.init();
    project.set_up();
    project.no_changes();
    configure("second");
    project.apply();
    assert!(project.read("../host/app.conf").contains("second"));
}

#[test]
fn an_edit_during_the_apply_is_not_taken_for_applied() {
    let project = Project::local(
        "- shell: echo >>{{ playbook_dir }}/group_vars/all/root.yml\n  when: not ansible_check_mode",
        "",
    );
    project.run("apply -auto-approve").exits(0);
    assert_eq!(project.changes().refreshed()["edited_files"], json!(["group_vars/all/root.yml"]));
}

#[test]
fn new_arguments_are_previewed_once() {
    let project = Project::local(CONFIG, "diff = true");
    project.apply().lacks("Preview");
    project.local_resource(
        "diff = true\nextra_vars = { app_env = \"staging\" }\nhosts = { for n in [1, 2] : \"node${n}\" => { connection = \"local\" } }",
    );

    project
        .changes()
        .has("Warning: Preview of site.yml")
        .has("node1: Install app.conf @@ ")
        .has("- environment=production + environment=staging")
        .has("node2: (whole host) - new, so not looked at");
    assert!(project.read("../host/app.conf").contains("production"));
    project.apply_with("../saved.plan").lacks("Preview");
}
