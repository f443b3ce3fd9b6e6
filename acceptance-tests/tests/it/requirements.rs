//! `requirements_file`, with sources on this machine.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use acceptance_tests::{Output, Project};

fn sh(project: &Project, script: &str) {
    Output::of(project.program("sh").args(["-ec", script]).current_dir(project.outside("host")))
        .exits(0);
}

fn role(project: &Project, name: &str) {
    project.write(&format!("../host/{name}/meta/main.yml"), "galaxy_info: {}\n");
    project.write(
        &format!("../host/{name}/tasks/main.yml"),
        format!("- set_stats: {{data: {{{name}: 1}}}}\n"),
    );
}

#[test]
#[ignore = "slow"]
fn roles_and_collections_are_installed_once_and_then_work_offline() {
    let mut project = Project::local(
        "- debug: {}",
        "for_each = toset([\"a\", \"b\", \"c\"])\nrequirements_file = \"requirements.yml\"",
    );
    project.set("TF_LOG_PROVIDER", "info");
    project.write(
        "site.yml",
        "- {hosts: all, gather_facts: false, roles: [from_git, from_tar, acme.tools.packed]}\n",
    );
    ["from_git", "from_tar", "tools/roles/packed"].iter().for_each(|name| role(&project, name));
    project
        .write("../host/tools/roles/packed/tasks/main.yml", "- set_stats: {data: {packed: 1}}\n");
    project.write(
        "../host/tools/galaxy.yml",
        "{namespace: acme, name: tools, version: 1.0.0, readme: galaxy.yml, authors: []}\n",
    );
    sh(&project, "tar czf from_tar.tar.gz from_tar; ansible-galaxy collection build tools; cd from_git; git init -q; git add .
                  git -c user.name=test -c user.email=test@localhost commit -qm role");
    let host = project.outside("host").display().to_string();
    project.write(
        "requirements.yml",
        format!(
            "roles:\n  - {{name: from_git, src: \"git+file://{host}/from_git\"}}\n  - {{name: from_tar, src: \"file://{host}/from_tar.tar.gz\"}}\n\
             collections:\n  - {{name: \"{host}/acme-tools-1.0.0.tar.gz\", type: file}}\n"
        ),
    );
    let output = project.set_up();
    assert_eq!(output.text.matches("attempt 1").count(), 1);
    project.no_changes();
    assert_eq!(
        project.state()["outputs"]["value"],
        serde_json::json!({"from_git": 1, "from_tar": 1, "packed": 1})
    );

    sh(&project, "rm -rf from_git ../home/.cache/terraform-provider-ansible/recordings");
    project.no_changes().lacks("attempt 1").has("--- check of");
    project.write("requirements.yml", project.read("requirements.yml") + "\n");
    project.changes().has("- \"requirements.yml\",");
}

#[test]
#[ignore = "slow"]
fn a_file_that_a_local_collection_uses_is_an_input_whatever_its_name() {
    const TEMPLATE: &str = "col/roles/packed/templates/.terraformrc.j2";
    let project = Project::local("", "requirements_file = \"requirements.yml\"");
    project.write("site.yml", "- {hosts: all, gather_facts: false, roles: [acme.tools.packed]}\n");
    project.write("requirements.yml", "collections: [{name: ./col, type: dir}]\n");
    project.write(
        "col/galaxy.yml",
        "{namespace: acme, name: tools, version: 1.0.0, readme: galaxy.yml, authors: []}\n",
    );
    project.write(
        "col/roles/packed/tasks/main.yml",
        "- template: {src: .terraformrc.j2, dest: \"{{ root }}/terraformrc\"}\n",
    );
    project.write(TEMPLATE, "one\n");
    project.set_up();

    project.write(&format!("{TEMPLATE}~"), "one\n");
    project.no_changes();

    project.write(TEMPLATE, "two\n");
    assert_eq!(project.changes().refreshed()["edited_files"], serde_json::json!([TEMPLATE]));
    project.apply();
    assert_eq!(project.read("../host/terraformrc"), "two\n");
}

#[test]
fn a_download_goes_through_the_proxy_and_is_retried_before_any_host_is_touched() {
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let arguments = format!(
        "requirements_file = \"requirements.yml\"\nenvironment = {{ http_proxy = \"http://{}\" }}",
        proxy.local_addr().unwrap()
    );
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    std::thread::spawn(move || {
        proxy.incoming().for_each(|_| _ = counter.fetch_add(1, Ordering::SeqCst))
    });
    let project = Project::local(crate::CONFIG, &arguments);
    project.write(
        "requirements.yml",
        "roles: [{name: gone, src: \"http://127.0.0.1:22299/gone.tar.gz\"}]\n",
    );

    project
        .apply_fails()
        .has("Error: Cannot install the requirements")
        .has("failed 3 times")
        .has("No host was touched.");
    assert!(requests.load(Ordering::SeqCst) >= 3);
    assert!(!project.exists("../host/app.conf"));
}
