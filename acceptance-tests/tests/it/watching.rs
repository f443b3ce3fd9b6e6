//! A finding of `watch` stands until someone deals with it, and `watch` sees a thing or lists it.

use std::os::unix::fs::symlink;

use acceptance_tests::process::{Signal, signal, wait_until};
use acceptance_tests::{Lab, Project};

use crate::{COUNT, SITE};

/// Writes a watched file, and then stalls for as long as `../host/stall` exists.
const WRITE_AND_STALL: &str = r#"
- shell: |
    touch {{ root }}/w/{{ version }}
    while [ -e {{ root }}/stall ]; do sleep 0.1; done
"#;

fn watch(project: &Project, path: &str, more: &str) {
    project.local_resource(&format!(
        "watch = [\"{}{path}\"]\n{more}",
        project.outside("host").display()
    ));
}

#[test]
#[ignore = "slow"]
fn by_default_a_finding_stands_and_runs_nothing_until_it_is_accepted() {
    let project = Project::local(COUNT, "");
    project.write("../host/w/a", "");
    project.write("../host/target", "");
    symlink("../target", project.outside("host/w/link")).unwrap();
    watch(&project, "/w", "");
    project.set_up();

    project.write("../host/w/.rogue", "");
    project.write("../host/target", "edited");
    let plan = project.changes();
    plan.has("w/.rogue").has("host/target: content changed").lacks("KEPT").lacks("in_sync");
    plan.has("give `accept_unmanaged` a new value");
    project.run("apply ../saved.plan").exits(0).has("Unmanaged changes on node1");
    assert_eq!(project.state()["status"], "drifted");

    for respelt in ["/w/", "/w/*"] {
        watch(&project, respelt, "");
        project.set_up().has("A finding stands if another entry covers its path");
        let state = project.state();
        assert_eq!(state["status"], "drifted");
        let shown = state["host_state"].to_string();
        assert!(shown.contains("w/.rogue") && shown.contains("w/link") && !shown.contains("w/a "));
    }

    watch(&project, "/w/*", "accept_unmanaged = \"T-1\"");
    project.set_up();
    assert_eq!(project.no_changes().refreshed()["status"], "in_sync");
    assert_eq!(project.read("../host/runs").lines().count(), 1);
}

#[test]
#[ignore = "slow"]
fn a_cancelled_apply_accepts_only_its_own_work_and_a_killed_one_says_what_was_lost() {
    let project = Project::local(WRITE_AND_STALL, "");
    let configure = |version: &str| {
        watch(&project, "/w", &format!("extra_vars = {{ version = {version:?} }}"));
    };
    let stall = |version: &str| {
        configure(version);
        project.write("../host/stall", "");
        let running = project.start("apply -auto-approve");
        wait_until("the task writes", 180, || project.exists(&format!("../host/w/{version}")));
        running
    };
    project.write("../host/w/a", "");
    configure("one");
    project.set_up();
    project.write("../host/w/rogue", "");

    let running = stall("two");
    running.press_ctrl_c();
    running.wait().exits(1);
    std::fs::remove_file(project.outside("host/stall")).unwrap();
    project.write("../host/w/late", "");
    project.set_up();
    let details = project.state()["details"].to_string();
    assert!(details.contains("w/rogue") && details.contains("w/late"), "{details}");
    assert!(!details.contains("w/two"), "{details}");

    let running = stall("three");
    let mut processes = running.descendants().into_iter();
    let provider = processes.find(|process| process.command.contains("terraform-provider-ansible"));
    signal(provider.unwrap().id, Signal::KILL);
    running.wait().exits(1);
    std::fs::remove_file(project.outside("host/stall")).unwrap();
    let plan = project.changes();
    plan.has("the next apply accepts all that is on the hosts");
    plan.has("2 unmanaged changes that nobody had accepted").has("w/rogue");
}

#[test]
#[ignore = "slow"]
fn watch_lists_what_it_cannot_see_and_says_why_a_host_cannot_be_checked() {
    let Some(lab) = Lab::start(1) else { return };
    let host = &lab.hosts[0];
    host.sh("for user in ansible guarded; do
           install -dm700 -o $user /home/$user/.ssh
           install -m600 -o $user /dev/null /home/$user/.ssh/authorized_keys
         done
         mkdir /srv/app; ln -s /var/log /srv/app/logs");
    let playbook = SITE.replace("become: true", "become: false").replace("/etc/", "/tmp/");
    let watched = r#"watch = ["/home/*/.ssh/authorized_keys", "/srv/app"]"#;
    let project = Project::new(&playbook, &(lab.arguments() + watched));
    let applied = project.set_up();
    applied.has("only a part of it is watched: - watch: /home/*/.ssh/authorized_keys");
    applied.has("whose content is not watched: - watch: /srv/app");

    host.sh("echo key >/home/ansible/.ssh/authorized_keys");
    project.changes().has("@@ /home/ansible/.ssh/authorized_keys @@").lacks("guarded");

    host.change_host_key();
    project.changes().has("is not the one that is known").lacks("ended before it was through");
    host.docker("stop -t 0");
    project.changes().has("node1: unreachable").lacks("ended before it was through");
}

#[test]
#[ignore = "slow"]
fn new_watch_and_probes_beside_the_repair_of_one_host_leave_an_empty_plan() {
    let tasks = r#"
- {name: Read the name, command: echo name, register: read, changed_when: false}
- copy: {dest: "{{ root }}/{{ inventory_hostname }}.name", content: "{{ read.stdout }}"}
- copy: {dest: "{{ root }}/{{ inventory_hostname }}", content: managed}
- {command: "true", when: read.stdout == "name"}
"#;
    let fleet = "hosts = { for n in [1, 2] : \"node${n}\" => { connection = \"local\" } }\n\
                 remediate = \"drifted\"";
    let project = Project::local(tasks, fleet);
    project.write("../host/w/a", "");
    project.set_up();
    project.write("../host/node1", "by hand");
    watch(&project, "/w", &format!("{fleet}\nprobes = [\"Read the name\"]"));
    project.set_up().has("repaired node1");
    assert_eq!(project.no_changes().refreshed()["status"], "in_sync");
}
