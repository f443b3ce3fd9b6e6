//! What users read, pinned whole. `errors.rs` pins the errors.

use acceptance_tests::{Output, Project, tools};

const ARGUMENTS: &str = r#"hosts = { for n in [1, 2] : "node${n}" => { connection = "local" } }
diff = true
lock = false
"#;

const HAND_EDITED: &str = "environment=maintenance\nmanaged_by=ansible\n";

fn small_app() -> Project {
    let project = Project::with_pinned_tools();
    project.copy("acceptance-tests/playbooks/small-app");
    project.write("hosts/.keep", "");
    project.resource(ARGUMENTS);
    project
}

/// Pins a plan, and what `report` makes of it in each format.
#[track_caller]
fn assert_plan_and_reports(project: &Project, name: &str, code: i32) {
    let mut plan = project.plan("", code);
    project.assert_snapshot(&format!("plan_{name}"), &plan);
    project.write("../plan.json", plan.json().to_string());
    for format in ["text", "markdown", "json"] {
        let mut report = project.program(tools::provider());
        report.args(["report", "../plan.json", "--format", format]);
        project.assert_snapshot(&format!("report_{name}_{format}"), &Output::of(&mut report));
    }
}

#[test]
fn of_a_create_then_drift_an_edit_and_a_repair() {
    let project = small_app();
    project.assert_snapshot("apply_create", &project.run("apply -auto-approve"));
    assert_plan_and_reports(&project, "in_sync", 0);

    project.write("hosts/node1.conf", HAND_EDITED);
    assert_plan_and_reports(&project, "drifted", 2);

    let template = "roles/app/templates/app.conf.j2";
    project.write(template, project.read(template) + "workers=4\n");
    assert_plan_and_reports(&project, "outdated", 2);
    project.assert_snapshot("apply_update", &project.run("apply ../saved.plan"));
}

#[test]
fn of_a_preview_a_failed_apply_and_a_hold() {
    let project = small_app();
    project.run("apply -auto-approve").exits(0);

    let arguments = format!("{ARGUMENTS}extra_vars = {{ app_env = \"staging\" }}\n");
    project.resource(&arguments);
    project.assert_snapshot("plan_preview", &project.changes());
    project.write("hosts/node2.broken", "");
    project.assert_snapshot("apply_failed", &project.run("apply ../saved.plan"));
    assert_plan_and_reports(&project, "failed", 2);

    project.write("hosts/node2.conf", HAND_EDITED);
    project.resource(&format!("{arguments}hold = {{ node2 = {{ reason = \"incident\" }} }}"));
    project.run("apply -auto-approve").exits(0);
    assert_plan_and_reports(&project, "held", 0);
}

#[test]
fn of_a_host_that_cannot_be_reached() {
    let mut project = small_app();
    // Over SSH, `node2` is a closed port.
    project.write(
        "host_vars/node2.yml",
        r#"ansible_connection: "{{ lookup('env', 'NODE2_CONNECTION') or 'local' }}"
ansible_host: 127.0.0.1
ansible_port: 22299
"#,
    );
    project.run("apply -auto-approve").exits(0);
    project.set("NODE2_CONNECTION", "ssh");
    assert_plan_and_reports(&project, "unknown", 2);
}
