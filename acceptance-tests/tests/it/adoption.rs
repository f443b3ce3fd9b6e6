//! Existing hosts come under `ansible_run` with nothing destroyed, and stored state keeps opening.

use acceptance_tests::Project;
use serde_json::{Value as Json, json};

use crate::CONFIG;

/// Terraform 1.5 refuses to move between types.
fn with_moves() -> Project {
    let mut project = Project::local(CONFIG, "");
    if project.cli == "terraform-1.5" {
        project.cli = "terraform".to_owned();
    }
    project
}

#[test]
#[ignore = "slow"]
fn moved_from_null_resource_and_terraform_data() {
    for source in ["null_resource", "terraform_data"] {
        let project = with_moves();
        let provisioner =
            "provisioner \"local-exec\" {\n when = destroy\n command = \"touch destroyed\"\n}";
        project.write("main.tf", format!("resource \"{source}\" \"app\" {{\n{provisioner}\n}}\n"));
        project.init();
        project.set_up();

        project.local_resource("");
        project.write(
            "moved.tf",
            format!("moved {{\n from = {source}.app\n to = ansible_run.app\n}}\n"),
        );
        project
            .apply()
            .has("0 to add, 1 to change, 0 to destroy")
            .has("Preview of site.yml")
            .has("2 lines to add");
        assert!(project.exists("../host/app.conf") && !project.exists("destroyed"));
    }
}

/// Only the source's state takes part in a move, so our own binary stands in for that provider.
#[test]
#[ignore = "slow"]
fn moved_from_the_official_providers_ansible_playbook() {
    move_from("ansible/ansible", "ansible_playbook");
}

#[test]
fn moved_from_marshallfords_ansible_navigator_run() {
    move_from("marshallford/ansible", "ansible_navigator_run");
}

fn move_from(provider: &str, kind: &str) {
    let mut project = Project::local(CONFIG, "provider = osdrift");
    project.cli = "terraform".to_owned();
    let both = format!("ansible = {{ source = {provider:?} }}\nosdrift =");
    project.write("versions.tf", project.read("versions.tf").replace("ansible =", &both));
    let config = project.read("../cli.tfrc");
    let plugins = project.outside("plugins");
    project.write(
        "../cli.tfrc",
        config
            .replace("dev_overrides {", &format!("dev_overrides {{\n{provider:?} = {plugins:?}\n"))
            .replacen(" }\n", "\n}\n", 1),
    );
    let state = json!({
        "version": 4, "terraform_version": "1.5.7", "serial": 1, "lineage": "0", "outputs": {},
        "resources": [{
            "mode": "managed", "type": kind, "name": "app",
            "provider": format!("provider[{provider:?}]"),
            "instances": [{"schema_version": 0, "attributes": {"id": "old-id", "name": "node1", "playbook": "site.yml"}}],
        }],
    });
    project.write("terraform.tfstate", state.to_string());
    project.write("moved.tf", format!("moved {{\n from = {kind}.app\n to = ansible_run.app\n}}\n"));
    project.apply().has("0 to add, 1 to change, 0 to destroy");
    assert_eq!(project.state()["id"], "old-id");
}

#[test]
#[ignore = "slow"]
fn import() {
    let project = Project::local(CONFIG, "");
    project.write("import.tf", "import {\n to = ansible_run.app\n id = \"web\"\n}\n");
    project.apply().has("1 to import, 0 to add, 1 to change, 0 to destroy");
    assert_eq!([&project.state()["id"], &project.state()["status"]], ["web", "in_sync"]);
}

/// This state has values of every kind. `released_state.rs` has the other states of each release.
#[test]
fn state_from_the_oldest_terraform_opens_whole() {
    let project = Project::default();
    project.copy("acceptance-tests/fixtures/state/e8a8b1e/values");
    project.write("terraform.tfstate", project.read("state.json"));
    let stored = project.state();

    // The baseline and the sources came through, or this plan would have changes.
    let refreshed = project.no_changes().refreshed();
    for name in ["id", "status", "unchecked", "last_run", "inventory", "hold", "hosts", "ssh"] {
        assert_eq!(without_nulls(&refreshed[name]), without_nulls(&stored[name]), "{name}");
    }
    project.write("site.yml", project.read("site.yml") + "\n");
    assert_eq!(project.changes().refreshed()["edited_files"], json!(["site.yml"]));
}

#[test]
fn state_from_a_newer_release_is_refused() {
    let project = Project::default();
    project.copy("acceptance-tests/fixtures/state/e8a8b1e/values");
    project.write(
        "terraform.tfstate",
        project.read("state.json").replace("\"schema_version\": 1", "\"schema_version\": 99"),
    );
    project.run("plan").exits(1).has("newer");
}

/// A field that a later release has added is null in an upgraded state.
fn without_nulls(value: &Json) -> Json {
    let Json::Object(fields) = value else { return value.clone() };
    let set = fields.iter().filter(|(_, it)| !it.is_null());
    set.map(|(name, it)| (name, without_nulls(it))).collect()
}
