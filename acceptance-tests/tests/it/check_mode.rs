//! The playbooks in `playbooks/check-mode`, each of which misleads a naive check.

use acceptance_tests::{Lab, Project};
use serde_json::{Value as Json, json};

const SKIPPED: &str = "is skipped in check mode";
const NEVER_SETTLES: &str = "reports a change even straight after an apply";
const FOR_REAL: &str = "really runs during every plan, because of `check_mode: false`";

fn case(name: &str, arguments: &str) -> Project {
    let project = Project::default();
    project.copy("acceptance-tests/playbooks/check-mode");
    project.resource(&format!("playbook = \"{name}.yml\"\n{arguments}"));
    project
}

/// The tasks in `unchecked` whose reason contains `reason`.
fn unchecked(project: &Project, reason: &str) -> Vec<String> {
    let text = |value: &Json| value.as_str().unwrap().to_owned();
    let state = project.state();
    let entries = state["unchecked"].as_array().unwrap().iter();
    entries
        .filter(|each| text(&each["reason"]).contains(reason))
        .map(|each| text(&each["task"]))
        .collect()
}

#[test]
#[ignore = "slow"]
fn always_changed() {
    let Some(lab) = Lab::start(1) else { return };
    let project = case("always_changed", &lab.arguments());
    project.apply().has("A plan cannot vouch for").has("Make it idempotent");

    let never = unchecked(&project, "even straight after an apply");
    let expected = [
        "touch",
        "changed_when true",
        "timestamp",
        "template_run_date",
        "unsalted hash",
        "restarted",
        "reloaded",
        "flip a",
    ];
    assert!(expected.iter().all(|task| never.contains(&task.to_string())), "{never:?}");
    assert!(
        ["add_host", "group_by", "update_cache"]
            .iter()
            .all(|task| !never.contains(&task.to_string()))
    );
    assert!(unchecked(&project, NEVER_SETTLES).contains(&"touch".to_owned()));

    lab.hosts[0].sh("echo by hand >>/tmp/ts2");
    let mut plan = project.changes();
    plan.lacks("cannot vouch");
    let found = plan.refreshed()["host_state"]["node1"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect::<Vec<_>>();
    assert_eq!(found, ["template_run_date"]);
}

#[test]
#[ignore = "slow"]
fn stale_apt_cache() {
    let Some(lab) = Lab::start(1) else { return };
    let project = case("stale_apt_cache", &lab.arguments());
    project.apply();
    lab.hosts[0].sh("find /var/lib/apt -exec touch -h -d '2 days ago' {} +");
    assert_eq!(project.no_changes().refreshed()["status"], "in_sync");
}

#[test]
#[ignore = "slow"]
fn skip_kinds() {
    let Some(lab) = Lab::start(1) else { return };
    let project = case("skip_kinds", &lab.arguments());
    // As it stands the playbook cannot be applied: nothing listens on the port that `uri` asks.
    project.write(
        "skip_kinds.yml",
        project.read("skip_kinds.yml").replace("22299/\"}", "22299/\", status_code: [-1]}"),
    );
    project.apply();

    let skipped = [
        "command",
        "command changed_when false",
        "command changed_when true",
        "command loop mixed",
        "command no_log",
        "raw",
        "script",
        "shell",
        "tempfile",
        "uri",
        "wait_for",
    ];
    assert_eq!(unchecked(&project, SKIPPED), skipped);
    assert_eq!(unchecked(&project, "ansible_check_mode"), ["not in check mode"]);
    let all = unchecked(&project, "");
    assert!(
        !all.iter().any(|task| ["when false", "empty", "present", "removes"]
            .iter()
            .any(|it| task.contains(it) && !task.contains("changed_when"))),
        "{all:?}"
    );
}

#[test]
fn no_log_skip() {
    let project =
        case("no_log_skip", "hosts = { node1 = { connection = \"local\" } }\nlock = false");
    project.apply();
    assert_eq!(unchecked(&project, ""), ["command at no_log_skip.yml:5"]);
}

#[test]
fn skipped_probe() {
    let Some(lab) = Lab::start(1) else { return };
    let project = case("skipped_probe", &lab.arguments());
    project.apply();
    assert_eq!(unchecked(&project, SKIPPED), ["probe", "probe2"]);
    assert_eq!(unchecked(&project, "straight after an apply"), ["fix invented"]);
    assert_eq!(unchecked(&project, "fails in check mode"), ["fails only in check"]);
    assert_eq!(unchecked(&project, "a task that check mode skips"), ["fix hidden"]);
}

#[test]
#[ignore = "slow"]
fn blank_host() {
    let Some(lab) = Lab::start(1) else { return };
    let project = case("blank_host", &lab.arguments());
    project.apply();
    lab.hosts[0].sh("dpkg --purge cron");

    let plan = project.changes();
    plan.has("- cron: not installed + cron: installed")
        .has("@@ blank_host.yml:5 @@")
        .lacks("Error");
    plan.has("The check stopped here, so later tasks were not checked.");
    project.apply();
}

#[test]
#[ignore = "slow"]
fn check_writes_and_check_override() {
    let Some(lab) = Lab::start(1) else { return };
    let project = case("check_writes", &lab.arguments());
    let own = format!("'{}/", project.outside("host").display());
    project.write(
        "check_writes.yml",
        project
            .read("check_writes.yml")
            .replace("'/tmp/", &own)
            .replace(">>/tmp/piped", &format!(">>{}piped", &own[1..])),
    );
    project.apply().has("Each of these really runs during every plan");
    assert_eq!(unchecked(&project, FOR_REAL), ["inherited", "real"]);
    assert_eq!(unchecked(&project, "has a lookup"), ["password lookup", "pipe lookup"]);

    let project = case("check_override", &lab.arguments());
    project.apply();
    assert_eq!(unchecked(&project, FOR_REAL), ["copy at check_override.yml:4"]);
}

/// Its tasks undo each other, so they are applied under one tag and shown under the rest.
#[test]
#[ignore = "slow"]
fn diff_shapes() {
    let Some(lab) = Lab::start(1) else { return };
    let project = case("diff_shapes", &(lab.arguments() + "diff = true"));
    let gated = project
        .read("diff_shapes.yml")
        .replace("\n    - {name:", "\n    - {when: armed.stat.exists, name:");
    let more = [
        "{when: armed.stat.exists, name: owner, file: {path: /tmp/d/m, owner: ansible}}",
        "{when: armed.stat.exists, name: link, file: {src: /etc/hostname, dest: /tmp/link, state: link}}",
        "{when: armed.stat.exists, name: service, service: {name: cron, state: started}}",
    ];
    let gated =
        gated.replace("  tasks:\n", "  tasks:\n    - {stat: {path: /armed}, register: armed}\n");
    project.write("diff_shapes.yml", format!("{gated}    - {}\n", more.join("\n    - ")));
    project.apply();
    lab.hosts[0].sh("touch /armed; ln -s /etc/issue /tmp/link; printf '#!/bin/sh\\necho stopped; exit 3' >/etc/init.d/cron; chmod +x /etc/init.d/cron");

    let mut plan = project.changes();
    let state = plan.refreshed();
    let expected = [
        ("template", "@@ /tmp/d/t:1 @@\nold"),
        ("copy mode only", "@@ /tmp/d/m @@\nmode: 0644"),
        ("copy dir", "@@ /tmp/d/dir/"),
        ("dst binary", "@@ /tmp/d/bin @@\ncontent differs (binary)"),
        ("dst large", "content differs (too large to compare by line)"),
        ("latin1", "caf\\xe9"),
        ("file absent", "@@ /tmp/d @@\nstate: directory"),
        ("lineinfile large", "@@ /tmp/d/big:99998 @@\n99998\n99999"),
        ("apt", "hello: not installed"),
        ("user", "@@ user nobody2 @@"),
        ("loop", "@@ /tmp/d/t:1 @@\nold"),
        ("no_log", "hidden by `no_log`"),
        ("no_log loop", "hidden by `no_log`"),
        ("diff false", "@@ /tmp/d/t @@\ndiffers"),
        ("owner", "owner: 0"),
        ("link", "link to: /etc/issue"),
        ("service", "@@ service cron @@"),
    ];
    let found = &state["host_state"]["node1"];
    for (task, text) in expected {
        assert!(
            found[task].as_str().is_some_and(|found| found.contains(text)),
            "{task}: {found:#}"
        );
    }
    assert_eq!([&found["copy unchanged"], &found["changed_when false"]], [&Json::Null; 2]);
    assert!(found.to_string().len() < 4000, "{found:#}");
    plan.has("+ state: started");
    assert_eq!(project.changes().refreshed(), state);
}

#[test]
#[ignore = "slow"]
fn flow() {
    let Some(lab) = Lab::start(1) else { return };
    let project = case("flow", &lab.arguments());
    // As it stands, one failure is ignored only in a check, so it could not be applied.
    let own = format!("{}/never", project.outside("host").display());
    project.write(
        "flow.yml",
        project
            .read("flow.yml")
            .replace("/tmp/never", &own)
            .replace("\"{{ ansible_check_mode }}\"", "true"),
    );
    project.apply();
    lab.hosts[0].sh("rm /tmp/n");

    let mut plan = project.changes();
    plan.has("+ \"Handler: h2\" = \"runs as a consequence of the changes\"");
    assert_eq!(
        plan.refreshed()["host_state"]["node1"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["notify"]
    );
}

#[test]
fn identity() {
    let project = case("identity", "hosts = { node1 = { connection = \"local\" } }\nlock = false");
    project.write(
        "identity.yml",
        project
            .read("identity.yml")
            .replace("  tasks:", "  module_defaults: {}\n  tasks:")
            .replace("debug: {", "changed_when: true, debug: {")
            .replace("- changed_when: true, debug: {msg: 3}", "- {changed_when: true, debug: {}}"),
    );
    project.write("files/inc.yml", "- {name: included, changed_when: true, debug: {}}\n");
    project.apply();

    let names = [
        "debug at identity.yml:7",
        "dup",
        "dup (2)",
        "for {{ inventory_hostname }} {{ 9999 | random }}",
        "included",
        "included (2)",
    ];
    assert_eq!(unchecked(&project, NEVER_SETTLES), names);
}

#[test]
fn ignore_unreachable() {
    let project = case(
        "ignore_unreachable",
        "hosts = { node1 = { address = \"127.0.0.1\" } }\ntimeouts = { connect = \"0s\" }",
    );
    let output = project.apply_fails();
    output.has("Cannot reach node1").has("Connection refused");
    project.assert_snapshot("error_unreachable", &output.without_stdout());

    let Some(lab) = Lab::start(1) else { return };
    let project = case("ignore_unreachable", &lab.arguments());
    project.write(
        "ignore_unreachable.yml",
        project.read("ignore_unreachable.yml").replace("22299", "22"),
    );
    project.apply();
    lab.hosts[0].sh("kill $(cat /run/sshd.pid)");
    assert_eq!(project.changes().refreshed()["status"], "unknown");
}

#[test]
fn serial() {
    let hosts =
        "hosts = { for n in [1, 2] : \"node${n}\" => { connection = \"local\" } }\nlock = false";
    let project = case("serial", hosts);
    project.apply_fails().has("No host finished.").has("node2 did not start (not reached).");

    project.write(
        "serial.yml",
        project
            .read("serial.yml")
            .replace("boom | default(true) | bool", "(playbook_dir ~ '/../host/boom') is exists"),
    );
    project.apply();
    project.write("../host/boom", "");
    let state = project.changes().refreshed();
    // Plain Ansible would end the check with the first batch.
    assert_eq!(state["drifted_hosts"], json!(["node1"]));
    assert_eq!(state["host_state"]["node2"], json!(null));
}

#[test]
#[ignore = "slow"]
fn lost_handler() {
    let Some(lab) = Lab::start(1) else { return };
    let (host, arguments) = (&lab.hosts[0], lab.arguments());
    let project = case("lost_handler", &arguments);
    project.write(
        "lost_handler.yml",
        project
            .read("lost_handler.yml")
            .replace("when: boom", "when: not ansible_check_mode and boom"),
    );
    project.apply();
    host.sh("rm /tmp/app.conf /tmp/reloaded");

    project.resource(&format!(
        "playbook = \"lost_handler.yml\"\n{arguments}extra_vars = {{ boom = true }}"
    ));
    project.apply_fails().has("still owed");
    assert!(!host.has("/tmp/reloaded"));
    // Every task is converged, and the plan retries all the same.
    let mut plan = project.changes();
    plan.has("status = \"failed\" -> \"in_sync\"");
    assert_eq!(plan.refreshed()["drifted_hosts"], json!(["node1"]));
}
