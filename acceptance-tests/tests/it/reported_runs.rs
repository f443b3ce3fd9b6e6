//! What `report` says will run, and what `--forbid-commands` refuses, on real plans.

use acceptance_tests::{Output, Project, tools};

const SITE: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - name: Install app.conf
      copy: {dest: "{{ root }}/{{ inventory_hostname }}.conf", content: "workers=4\n"}
      notify: Reload
    - name: Migrate
      raw: echo migrated >>{{ root }}/runs
      when: inventory_hostname == "db"
  handlers:
    - name: Reload
      copy: {dest: "{{ root }}/{{ inventory_hostname }}.reloaded", content: ""}
"#;

const HOSTS: &str =
    "hosts = { for name in [\"db\", \"web\"] : name => { connection = \"local\" } }\ndiff = true\n";

/// Makes a plan with `options` that exits with `code`, and reports on it.
fn report(project: &Project, options: &str, code: i32) -> Output {
    project.write("../plan.json", project.plan(options, code).json().to_string());
    let arguments = ["report", "../plan.json", "--forbid-commands"];
    Output::of(project.program(tools::provider()).args(arguments))
}

#[test]
#[ignore = "slow"]
fn a_repair_is_refused_only_if_its_own_plan_runs_a_command() {
    let project = Project::default();
    project.write("site.yml", SITE);
    project.local_resource(HOSTS);
    report(&project, "", 2).exits(4).has("cannot tell what runs, since it creates the resource");
    project.set_up();

    project.write("../host/web.conf", "workers=8\n");
    report(&project, "", 2).exits(2).has("Will run: web runs \"Reload\": handler Blind spots:");
    project.run("apply ../saved.plan").exits(0);
    assert_eq!(project.read("../host/runs"), "migrated\n");

    project.write("../host/db.conf", "workers=8\n");
    report(&project, "-refresh-only", 2)
        .exits(2)
        .has("It holds for the stored arguments. db runs \"Migrate\": command");
    let refused = report(&project, "", 2).exits(4);
    refused.has("cannot show: ansible_run.app: db runs \"Migrate\": command ansible_run.app:");
    project.run("apply ../saved.plan").exits(0);
    assert_eq!(project.read("../host/runs"), "migrated\nmigrated\n");

    // State still has the command of that apply, which this plan does not repeat.
    project.local_resource(&format!("{HOSTS}forks = 2"));
    report(&project, "", 2).exits(0).has("Changed arguments: forks").lacks("Will run");

    let unknown = "extra_vars = { at = timestamp() }";
    project.local_resource(&format!("{HOSTS}{unknown}"));
    report(&project, "", 2)
        .exits(4)
        .has("cannot tell what runs, since some arguments are not known");
}
