//! The main job: a hand edit shows in the plan, and an apply repairs it.

use acceptance_tests::{Lab, Project, tools};
use serde_json::json;

use crate::{CONFIG, COUNT, HAND_EDIT, SITE};

fn hand_edit_is_shown_and_repaired(cli: &str) {
    let Some(lab) = Lab::start(3) else { return };
    let mut project = Project::new(SITE, &(lab.arguments() + "diff = true"));
    project.cli = cli.to_owned();
    project.set_up();
    project.no_changes();

    lab.hosts[0].sh(HAND_EDIT);
    let plan = project.changes();
    plan.has(
        r#"~ drifted_hosts = [
             - "node1",
           ]
           ~ host_state = {
             ~ "node1" = {
               ~ "Install app.conf" = <<-EOT
                     @@ /etc/app.conf:1 @@
                   - environment=maintenance
                   + environment=production
                     managed_by=ansible
                 EOT
             }
           }"#,
    );
    plan.has(r#"~ status = "drifted" -> "in_sync""#);
    assert!(lab.hosts[0].sh("cat /etc/app.conf").contains("maintenance"), "a plan wrote");

    project.apply_with("../saved.plan");
    assert!(lab.hosts[0].sh("cat /etc/app.conf").contains("production"));
    project.plan("-refresh-only", 0);
    let changed = |host: &str| project.state()["last_run"]["hosts"][host]["changed"].clone();
    // The repair did not run on node2, which keeps the count of the first apply.
    assert_eq!([changed("node1"), changed("node2")], [1, 1]);
}

#[test]
fn on_terraform() {
    hand_edit_is_shown_and_repaired(&tools::default_cli());
}

#[test]
#[ignore = "slow"]
fn on_opentofu() {
    hand_edit_is_shown_and_repaired("opentofu");
}

#[test]
fn refresh_only_records_drift_and_no_refresh_does_not_look() {
    let project = Project::local(&[CONFIG, COUNT].concat(), "");
    project.set_up();
    let id = project.state()["id"].clone();
    project.write("../host/app.conf", "edited\n");

    project.plan("-refresh=false", 0);
    project
        .plan("-refresh-only", 2)
        .has("content differs: 1 line to remove, 2 to add")
        .lacks("edited\n");
    project.run("apply ../saved.plan").exits(0);
    assert_eq!(project.state()["drifted_hosts"], json!(["node1"]));
    assert_eq!(project.read("../host/runs"), "node1\n");

    // Two identical checks give identical state.
    let recorded = project.read("terraform.tfstate");
    project.run("apply -refresh-only -auto-approve").exits(0);
    assert_eq!(project.read("terraform.tfstate"), recorded);

    project.apply_with("-refresh=false -auto-approve");
    assert!(project.read("../host/app.conf").contains("production"));
    assert_eq!(project.state()["id"], id);
}

#[test]
#[ignore = "slow"]
fn for_each_in_a_module_with_values_unknown_until_apply() {
    let project = Project::local(CONFIG, "");
    std::fs::remove_file(project.folder.join("main.tf")).unwrap();
    project.write("my module/versions.tf", acceptance_tests::REQUIRED_PROVIDERS);
    project.write("my module/site.yml", project.read("site.yml"));
    project.write(
        "my module/main.tf",
        r#"
        variable "env" {}
        resource "ansible_run" "app" {
          for_each   = toset(["a", "b"])
          playbook   = "${path.module}/site.yml"
          hosts      = { (each.key) = { connection = var.env.connection } }
          extra_vars = { app_env = var.env.name, root = abspath("../host/${each.key}") }
          forks      = var.env.forks
          lock       = false
        }
        output "status" { value = ansible_run.app["a"].status }
        "#,
    );
    let root = |name: &str, revision: u32| {
        let text = format!(
            r#"
            resource "terraform_data" "env" {{
              input            = {{ name = "{name}", connection = "local", forks = 1 }}
              triggers_replace = {revision}
            }}
            module "app" {{
              source = "./my module"
              env    = terraform_data.env.output
            }}
            "#
        );
        project.write("main.tf", text);
    };
    ["a", "b"].iter().for_each(|key| project.write(&format!("../host/{key}/.keep"), ""));
    root("first", 1);
    project.init();
    project.set_up();
    project.no_changes();

    // The unknown values turn out the same as before, and the drift is still repaired.
    project.write("../host/b/app.conf", "edited\n");
    root("first", 2);
    project.set_up();
    project.no_changes();
    assert!(project.read("../host/b/app.conf").contains("first"));

    root("second", 3);
    project.apply().lacks("Preview");
    assert!(project.read("../host/a/app.conf").contains("second"));
}

#[test]
fn destroy_needs_neither_the_playbook_nor_the_hosts() {
    let project = Project::local(CONFIG, "");
    project.set_up();
    std::fs::remove_file(project.folder.join("site.yml")).unwrap();

    project.apply_fails().has("Error: Cannot find the playbook");
    project.run("destroy -auto-approve").exits(0).has("1 destroyed");
}

#[test]
fn a_forced_replacement_starts_afresh() {
    let project = Project::local("- debug: {}", "");
    project.set_up();
    let id = project.state()["id"].clone();
    project.write("site.yml", project.read("site.yml") + "\n");
    project.apply_with("-auto-approve -replace=ansible_run.app");
    assert_ne!(project.state()["id"], id);
}
