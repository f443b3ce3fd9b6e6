//! The fast check, the full check and an apply all agree with plain Ansible.
//!
//! These tests are long. Tests start in the order of their names, so these start early.

use std::process::Command;

use acceptance_tests::{Host, Lab, Plan, Project, TaskResults};
use serde_json::Value as Json;

use crate::fast::{FULL, REPLAYED, logging};

const DIFFERENTIAL: &str = r#"
- hosts: all
  become: true
  gather_subset: ["!all", "!min", local, pkg_mgr]
  tasks:
    - {name: Package, apt: {name: hello}}
    - {name: User, user: {name: app}}
    - {name: Home path, lineinfile: {path: ~/note, line: kept, create: true}, become: false}
    - {name: Stamp, stat: {path: /stamp}, register: stamp}
    - {name: Probe, command: cat /version, register: version, check_mode: false, changed_when: false}
    - name: Derived
      template: {src: "{{ playbook_dir }}/../host/derived.j2", dest: /etc/derived, mode: "0640"}
"#;

const DERIVED: &str = "{{ stamp.stat.mtime }} {{ version.stdout }} {{ ansible_facts.ansible_local | default({}) }} \
                       {{ lookup('env', 'COLOUR') }} {{ query('fileglob', playbook_dir ~ '/../host/*.part') | length }}\n";

enum Change {
    /// A script for the host, and one that undoes it.
    Host(&'static str, &'static str),
    /// A file beside the project, and its content.
    File(&'static str, &'static str),
    Variable(&'static str),
}

/// With whether each is drift. Those that a fingerprint or a plain replay would miss are all here.
const CHANGES: [(Change, bool); 15] = [
    (Change::Host("echo x >>/etc/derived", "cp -p /d /etc/derived"), true),
    (Change::Host("chmod 666 /etc/derived", "chmod 640 /etc/derived"), true),
    (
        Change::Host("tr 1 2 </d >/etc/derived; touch -r /d /etc/derived", "cp -p /d /etc/derived"),
        true,
    ),
    (Change::Host("dpkg -r hello", "dpkg -i /srv/packages/hello*"), true),
    (Change::Host("mv /home/app /home/gone", "mv /home/gone /home/app"), true),
    (Change::Host("mv /home/ansible /home/gone", "mv /home/gone /home/ansible"), true),
    (Change::Host("echo other >/home/ansible/note", "echo kept >/home/ansible/note"), true),
    (Change::Host("touch -d @2000 /stamp", "touch -d @1000 /stamp"), true),
    (Change::Host("echo 2 >/version", "echo 1 >/version"), true),
    (
        Change::Host(
            "mkdir -p /etc/ansible/facts.d; echo '{\"a\": 1}' >/etc/ansible/facts.d/x.fact",
            "rm -r /etc/ansible",
        ),
        true,
    ),
    (Change::Host("echo x >/etc/ssh/sshd_config.d/x", "rm /etc/ssh/sshd_config.d/x"), true),
    (Change::Host("touch /unrelated; cat /stamp /etc/derived", "true"), false),
    (Change::File("derived.j2", "edited\n"), true),
    (Change::File("new.part", ""), true),
    (Change::Variable("COLOUR"), true),
];

/// `SEED` gives another order, and so other second opinions.
#[test]
#[ignore = "slow"]
fn both_paths_give_the_same_verdict_after_any_change() {
    let Some(lab) = Lab::start(1) else { return };
    let host = &lab.hosts[0];
    host.sh("touch -d @1000 /stamp; echo 1 >/version");
    let mut project = logging(Project::new(
        DIFFERENTIAL,
        &(lab.arguments() + "watch = [\"/etc/ssh/sshd_config.d\"]"),
    ));
    project.write("../host/derived.j2", DERIVED);
    project.set_up();
    host.sh("cp -p /etc/derived /d");
    let left_on_host = || host.sh("find /tmp /root /home -mindepth 1 | sort");
    let recording = project.recordings().remove(0);
    let (before, clean) = (left_on_host(), std::fs::read(&recording).unwrap());
    project.no_changes().has(REPLAYED);
    assert_eq!(left_on_host(), before);

    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut random, mut order) =
        (fastrand::Rng::with_seed(seed), Vec::from_iter(0..CHANGES.len()));
    random.shuffle(&mut order);
    for (turn, index) in order.into_iter().enumerate() {
        let (change, is_drift) = &CHANGES[index];
        match change {
            Change::Host(script, _) => _ = host.sh(script),
            Change::File(name, content) => project.write(&format!("../host/{name}"), content),
            Change::Variable(name) => project.set(name, "set"),
        }
        let verdict = |mut plan: Plan| -> (Json, bool) { (plan.refreshed(), plan.contains(FULL)) };
        let (fast, fell_back) = verdict(project.plan("", 2 * i32::from(*is_drift)));
        assert_eq!(fell_back, *is_drift, "change {index} with seed {seed}");
        // After a fallback the verdict is Ansible's own, so a few second opinions are enough.
        if !fell_back || turn % 7 == 0 {
            std::fs::remove_file(&recording).unwrap();
            let (full, _) = verdict(project.plan("", 2 * i32::from(*is_drift)));
            assert_eq!(fast, full, "change {index} with seed {seed}");
        }

        match change {
            Change::Host(_, undo) => _ = host.sh(undo),
            Change::File("derived.j2", _) => project.write("../host/derived.j2", DERIVED),
            Change::File(name, _) => {
                std::fs::remove_file(project.outside("host").join(name)).unwrap()
            }
            Change::Variable(name) => _ = project.environment.remove(*name),
        }
        // Each change meets a recording that would otherwise say clean.
        std::fs::write(&recording, &clean).unwrap();
        project.no_changes().has(REPLAYED);
    }
}

#[test]
#[ignore = "slow"]
fn the_flat_workload_has_the_results_of_plain_ansible_and_is_replayed() {
    let edits = "echo x >>/etc/app/app.conf; chmod 777 /var/log/app; userdel bob; rm /etc/motd";
    assert_agreement_on("base-server", edits);
}

#[test]
#[ignore = "slow"]
fn the_workload_of_roles_has_the_results_of_plain_ansible_and_is_replayed() {
    assert_agreement_on("role-server", "echo x >>/etc/web/web.conf; chmod 777 /etc/web");
}

#[test]
#[ignore = "slow"]
fn each_task_sees_what_the_earlier_ones_have_changed_about_a_login() {
    let Some(lab) = Lab::start(0) else { return };
    let (project, host) = assert_same_apply(&lab, "changing-logins");
    // The playbook asserts what each change must show, and the comparison covers all else.
    assert_eq!(Lab::docker(&["inspect", "-f", "{{.RestartCount}}", &host.container]), "1");
    assert_eq!(project.state()["status"], "in_sync");
}

fn assert_agreement_on(workload: &str, edits: &str) {
    let Some(lab) = Lab::start(0) else { return };
    let (mut project, host) = assert_same_apply(&lab, workload);

    // The apply's recording is bound to the variables that the test's callback has read.
    project.no_changes().has("the environment variable `KEEP_");
    // A hazard that is too wide costs only speed, so no test of a verdict would notice it.
    project.set("JOB_ID", 2);
    project.no_changes().has(REPLAYED).lacks(FULL);

    // Most tasks still find nothing, so one pair of checks covers both kinds of result.
    host.sh(edits);
    let (own, plan) = TaskResults::of(&mut project.command("plan -detailed-exitcode"));
    plan.exits(2);
    let (plain, _) =
        TaskResults::of(plain_ansible(&project, &lab, &host).args(["--check", "--diff"]));
    let differences = own.differences(&plain);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// Applies `workload` to a new host, which it returns, and has plain Ansible do so on a twin.
fn assert_same_apply(lab: &Lab, workload: &str) -> (Project, Host) {
    let [host, twin] = ["node1", "twin"]
        .map(|name| lab.launch(name, &["--hostname=node1", "--restart=on-failure:2"]));
    let project = logging(Project::default());
    project.copy(&format!("acceptance-tests/playbooks/{workload}"));
    project.resource(&format!(
        "hosts = {{ node1 = {{ address = {:?} }} }}\n{}",
        host.address,
        lab.ssh()
    ));
    TaskResults::prepare(&project);
    [&host, &twin].into_iter().for_each(Host::wait_for_sshd);

    let commands = [project.command("apply -auto-approve"), plain_ansible(&project, lab, &twin)];
    let [own, plain] = commands.map(|mut command| {
        let (results, output) = TaskResults::of_real_run(&mut command);
        output.exits(0);
        results.of_any_machine()
    });
    let differences = own.differences(&plain);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    let [own, plain] = [&host, &twin].map(|it| it.files(&[]));
    assert_eq!(Vec::from_iter(own.symmetric_difference(&plain)), [""; 0]);
    (project, host)
}

fn plain_ansible(project: &Project, lab: &Lab, host: &Host) -> Command {
    let mut plain = project.program("ansible-playbook");
    plain.args(["--inventory=node1,", "--user=ansible", "site.yml"]);
    plain.arg("--private-key").arg(lab.key_file());
    plain.arg(format!("--extra-vars=ansible_host={}", host.address));
    plain.arg("--ssh-common-args=-o UserKnownHostsFile=/dev/null -o ControlPersist=5s");
    plain.envs([("ANSIBLE_PIPELINING", "1"), ("ANSIBLE_HOST_KEY_CHECKING", "0")]);
    plain
}
