//! The operator decides what is drift, and what is done about it.

use acceptance_tests::{Lab, Project};
use serde_json::json;

use crate::{COUNT, SITE};

const HOSTS: &str = "hosts = { for n in [1, 2] : \"node${n}\" => { connection = \"local\" } }\n";

/// Two local hosts, each with a file of its own, already applied.
fn applied(arguments: &str) -> Project {
    let task = "- {name: Own file, copy: {dest: \"{{ root }}/{{ inventory_hostname }}\", content: \"{{ text | default('right') }}\"}}";
    let project = Project::local(&[task, COUNT].concat(), &[HOSTS, arguments].concat());
    project.set_up();
    project.no_changes();
    project.write("../host/runs", "");
    project
}

fn runs(project: &Project) -> Vec<String> {
    let mut hosts: Vec<_> = project.read("../host/runs").lines().map(Into::into).collect();
    hosts.sort();
    hosts
}

#[test]
#[ignore = "slow"]
fn changing_only_policy_or_credentials_runs_nothing() {
    let project = applied("");
    let before = project.state()["last_run"].clone();
    project.local_resource(&format!(
        r#"{HOSTS}
        diff = true
        on_drift = "warn"
        on_unreachable = "warn"
        ignore_drift = [{{ task = "x" }}]
        hold = {{ node1 = {{ reason = "x" }} }}
        watch = ["{}/nothing"]
        remediate = "drifted"
        fast_check = false
        ssh = {{ user = "ops" }}
        become_password = "canary-unused"
        vault_passwords = {{ a = "canary-unused" }}
        destroy_playbook = "site.yml"
        forks = 2
        log_file = "log"
        verbosity = 1
        timeouts = {{ check = "5m" }}"#,
        project.outside("host").display()
    ));
    project.apply().lacks("known after apply");
    assert!(runs(&project).is_empty());
    assert_eq!(project.state()["last_run"], before);
}

#[test]
#[ignore = "slow"]
fn warn_reports_and_a_postcondition_can_fail_the_plan() {
    let project = applied("on_drift = \"warn\"");
    project.write("../host/node2", "by hand");
    project.no_changes().has("Warning: Drift from site.yml on node2").has("Own file");

    let condition = "lifecycle {\n postcondition {\n condition = self.status == \"in_sync\"\n error_message = \"It drifted.\"\n }\n}";
    project.local_resource(&format!("{HOSTS}on_drift = \"warn\"\n{condition}"));
    project.run("plan").exits(1).has("It drifted.");
}

#[test]
#[ignore = "slow"]
fn an_ignored_finding_is_not_drift_and_a_repair_of_another_host_leaves_it() {
    let project = applied("");
    project.write("../host/node1", "by hand");
    project.local_resource(&format!(
        "{HOSTS}ignore_drift = [{{ task = \"Own *\", path = \"*/node1\" }}]"
    ));
    project.apply();
    assert_eq!(project.read("../host/node1"), "by hand");

    project.write("../host/node2", "by hand");
    assert_eq!(project.changes().refreshed()["drifted_hosts"], json!(["node2"]));
    project.apply_with("../saved.plan");
    let files = ["node1", "node2"].map(|host| project.read(&format!("../host/{host}")));
    assert_eq!(files, ["by hand", "right"]);
}

#[test]
#[ignore = "slow"]
fn a_held_host_keeps_its_hand_fix_until_the_hold_ends() {
    let project = applied("");
    project.write("../host/node1", "emergency fix");
    let configure = |until: &str| {
        let hold = format!("hold = {{ node1 = {{ reason = \"incident\", until = \"{until}\" }} }}");
        project.local_resource(&format!("{HOSTS}{hold}\nextra_vars = {{ text = \"new\" }}"));
    };
    configure("2999-01-01T00:00:00Z");
    project.apply();
    assert_eq!(
        [project.read("../host/node1"), project.read("../host/node2")],
        ["emergency fix", "new"]
    );
    let mut plan = project.no_changes();
    plan.has("node1 is held until 2999-01-01T00:00:00Z").has("Reason: incident");
    assert_eq!(plan.refreshed()["drifted_hosts"], json!(["node1"]));

    // As if the time had come.
    configure("2001-01-01T00:00:00Z");
    project.write("terraform.tfstate", project.read("terraform.tfstate").replace("2999-", "2001-"));
    project.apply().has("The hold on node1 has ended");
    assert_eq!(project.read("../host/node1"), "new");
}

#[test]
#[ignore = "slow"]
fn watch_sees_a_rogue_sshd_drop_in_and_says_that_accepting_it_keeps_it() {
    let Some(lab) = Lab::start(1) else { return };
    let (host, path) = (&lab.hosts[0], "/etc/ssh/sshd_config.d/99-rogue.conf");
    let project = Project::new(
        SITE,
        &(lab.arguments()
            + "watch = [\"/etc/ssh/sshd_config.d\", \"/root/*.key\"]\non_unmanaged = \"accept\""),
    );
    host.sh("echo canary-content >/root/a.key");
    project.apply();
    host.sh(&format!("echo 'PermitRootLogin yes' >{path}; echo canary-other >/root/a.key"));

    let plan = project.changes();
    plan.has(&format!("@@ {path} @@ - added since the last apply (-rw-r--r-- 0:0)"));
    plan.has("+ KEPT: apply does not remove or restore it unless a task does");
    plan.has("@@ /root/a.key @@ - content changed since the last apply").lacks("canary");
    project.apply_with("../saved.plan");
    assert!(host.has(path));
}
