//! A guard that cannot work stops the run.

use acceptance_tests::process::{Signal, signal, wait_until};
use acceptance_tests::{Lab, Project, tools};
use serde_json::json;

#[test]
fn under_any_wrapper_the_plugins_load_or_no_task_runs() {
    let mut project = Project::local("- raw: touch {{ root }}/ran", "on_drift = \"ignore\"");
    project.provider("ansible_playbook = \"./wrapper\"");
    let export = |project: &Project, variable: &str| {
        let script = format!("#!/bin/sh\n{variable}=/nowhere exec ansible-playbook \"$@\"\n");
        project.write_script("wrapper", &script);
    };

    export(&project, "ANSIBLE_VARS_PLUGINS");
    project.apply_fails().has("Ansible did not load the provider's plugins").has("no task ran");
    assert!(!project.exists("../host/ran"));

    export(&project, "ANSIBLE_CALLBACK_PLUGINS");
    project.write("../tmp/a:b/keep", "");
    project.set("TMPDIR", project.outside("tmp/a:b").display());
    project.set_up();
    assert_eq!(project.state()["last_run"]["hosts"]["node1"]["changed"], 1);
}

#[test]
fn a_host_is_never_taken_for_the_group_of_its_name() {
    let tasks = "- copy: {dest: '{{ root }}/{{ inventory_hostname }}', content: right}";
    let project = Project::local(tasks, "");
    let configure = |more: &str| {
        project.resource(&format!("inventory_files = [\"hosts.ini\"]\nlock = false\n{more}"));
    };
    project.write(
        "hosts.ini",
        "[primary]\ndb\n[db]\ndb2\n[all:vars]\nansible_connection=local\n\
         ansible_python_interpreter={{ ansible_playbook_python }}\n",
    );
    configure("");
    project.set_up();

    project.write("../host/db2", "edited");
    assert_eq!(project.changes().refreshed()["drifted_hosts"], json!(["db2"]));

    project.write("../host/db", "edited");
    configure("hold = { db = { reason = \"incident\" } }");
    project.set_up();
    assert_eq!([project.read("../host/db"), project.read("../host/db2")], ["edited", "right"]);
}

/// Stands for `rsync`: it runs one command on the host, over the `ssh` that it is given.
const RSYNC: &str = r#"#!/bin/sh
for word; do
  case $word in --rsh=*) ssh=${word#*=} ;; --dry-run) command=true ;; esac
done
eval "$ssh ${word%%:*} ${command:-touch /tmp/sent}"
"#;

#[test]
fn synchronize_sends_nothing_to_a_host_whose_key_has_changed() {
    let Some(lab) = Lab::start(1) else { return };
    let host = &lab.hosts[0];
    let playbook = "
- hosts: all
  gather_facts: false
  tasks:
    - ansible.posix.synchronize: {src: site.yml, dest: /tmp/}
      delegate_to: localhost
      ignore_errors: true
    - ansible.posix.synchronize: {src: site.yml, dest: /tmp/}
";
    let mut project = Project::new(playbook, &lab.arguments());
    project.write_script("rsync", RSYNC);
    let program = project.folder.join("rsync");
    project.write("group_vars/all.yml", format!("ansible_rsync_path: {program:?}"));
    project.set("ANSIBLE_COLLECTIONS_PATH", tools::folder("collections").display());
    project.set_up();
    assert_eq!(project.state()["last_run"]["hosts"]["node1"]["ok"], 2);
    host.sh("rm /tmp/sent");

    host.change_host_key();
    let logins = host.logins();
    assert_eq!(project.changes().refreshed()["status"], "unknown");
    project.apply_fails().has("The SSH host key of node1 is not the expected one");
    assert_eq!(host.logins(), logins);
    assert!(!host.has("/tmp/sent"));
}

#[test]
fn a_hangup_that_terraform_survives_does_not_cancel_the_apply() {
    let tasks = "- raw: cd {{ root }}; touch inside; while [ -e inside ]; do sleep 0.1; done";
    let project = Project::local(tasks, "on_drift = \"ignore\"");
    let running = project.start("apply -auto-approve");
    wait_until("the task runs", 60, || project.exists("../host/inside"));

    let processes = running.descendants();
    let provider = processes.iter().find(|process| process.parent == Some(running.id)).unwrap();
    assert!(provider.command.contains("terraform-provider-ansible"), "{}", provider.command);
    signal(provider.id, Signal::HUP);
    std::thread::sleep(std::time::Duration::from_millis(500));
    std::fs::remove_file(project.outside("host/inside")).unwrap();
    running.wait().exits(0);
}
