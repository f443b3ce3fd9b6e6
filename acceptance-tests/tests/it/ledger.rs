//! The ledger sees the drift that check mode misses, and knows what no task manages any longer. The
//! tests of `model` and of the Python have more of its rules.

use std::fs;
use std::process::Command;

use acceptance_tests::{Lab, Output, Project, http};
use serde_json::Value as Json;

use crate::fast::{REPLAYED, logging};

fn unchecked(state: &Json) -> Vec<&str> {
    let entries = state["unchecked"].as_array().unwrap().iter();
    entries.map(|entry| entry["task"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_found(state: &Json, expected: &[(&str, &str)]) {
    let found = state["host_state"]["node1"].as_object().unwrap();
    let mut tasks: Vec<_> = expected.iter().map(|(task, _)| *task).collect();
    tasks.sort();
    assert_eq!(Vec::from_iter(found.keys()), tasks, "{found:#?}");
    for (task, text) in expected {
        assert!(found[*task].as_str().unwrap().ends_with(text), "{task}: {found:#?}");
    }
}

const MISJUDGED: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - name: Checkout
      git: {repo: "{{ root }}/origin", dest: "{{ root }}/app", force: true}
      notify: Restart
    - {name: Folder, copy: {src: tree/, dest: "{{ root }}/tree"}}
    - {name: Probe, command: echo one, register: out, changed_when: false}
    - {name: Template, template: {src: app.j2, dest: "{{ root }}/app.conf"}}
    - {name: Download, get_url: {url: "URL", dest: "{{ root }}/tool", force: true}}
    - {name: Once, copy: {content: first, dest: "{{ root }}/once", force: false}}
    - {name: Stamp, file: {path: "{{ root }}/stamp", state: touch}}
  handlers: [{name: Restart, command: "true"}]
"#;

#[test]
fn an_edit_that_check_mode_misses_is_drift_and_a_repair_undoes_it() {
    let project = logging(Project::local("", ""));
    let url = http::serve(|_| ("200 OK", "right\n".into())) + "/tool";
    project.write("site.yml", MISJUDGED.replace("URL", &url));
    project.write("tree/sub/only.conf", "right\n");
    project.write("app.j2", "first\n{% if out.stdout %}\nvalue={{ out.stdout }}\n{% endif %}\n");
    project.write("../host/origin/main.py", "right\n");
    let commit =
        "git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm a";
    let mut git = Command::new("sh");
    Output::of(git.args(["-ec", commit]).current_dir(project.outside("host/origin"))).exits(0);
    project.set_up();
    assert_eq!(unchecked(&project.state()), ["Stamp", "Template", "Probe"]);

    project.write("../host/once", "by hand");
    project.write("../host/app/untracked", "by hand");
    project.no_changes();
    project.no_changes().has(REPLAYED);

    // Check mode has nothing to say of this edit, so only the ledger can end the replay.
    project.write("../host/app/main.py", "by hand\n");
    project.changes().has("edited files: main.py").has("Restart");

    project.write("../host/tree/sub/only.conf", "by hand\n");
    project.write("../host/app.conf", "first\n");
    fs::remove_file(project.outside("host/tool")).unwrap();
    let expected = [
        ("Checkout", "/app @@\nedited files: main.py"),
        ("Folder", "/tree/sub/only.conf @@\ncontent changed since the last apply"),
        ("Template", "/app.conf @@\ncontent changed since the last apply"),
        ("Download", "/tool @@\nstate: absent"),
    ];
    assert_found(&project.changes().refreshed(), &expected);

    project.apply_with("../saved.plan").lacks("more than its plan").lacks("put everything back");
    for file in ["app/main.py", "tree/sub/only.conf", "tool"] {
        assert_eq!(project.read(&format!("../host/{file}")), "right\n");
    }
    assert_eq!(project.read("../host/app.conf"), "first\nvalue=one\n");
}

const LAZY_PLUGIN: &str = r#"
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        if self._task.check_mode:
            return {}
        path = self._task.args["path"]
        if self._task.args["by"] == "shell":
            self._low_level_execute_command("echo right >" + path)
            return {}
        source = {"src": self._task.args["from"], "remote_src": True}
        return self._execute_module("ansible.legacy.copy", {"dest": path, **source}, task_vars=task_vars)
"#;

#[test]
fn a_plugin_that_ignores_check_mode_is_compared_or_listed_and_its_ignored_edit_stays() {
    let tasks = r#"
- {name: By module, lazy: {path: "{{ root }}/a", by: module, from: "{{ root }}/source"}}
- {name: By shell, lazy: {path: "{{ root }}/b", by: shell}}
- {name: Plain, copy: {dest: "{{ root }}/c", content: right}}
"#;
    let project = Project::local(tasks, "");
    project.write("action_plugins/lazy.py", LAZY_PLUGIN);
    project.write("../host/source", "right");
    project.set_up().has("does not look at the host in check mode");
    assert_eq!(unchecked(&project.state()), ["By shell"]);

    project.write("../host/a", "by hand");
    let expected = [("By module", "/a @@\ncontent changed since the last apply")];
    assert_found(&project.changes().refreshed(), &expected);

    project.write("../host/c", "by hand");
    project.local_resource("ignore_drift = [{ path = \"*/a\" }]");
    project.set_up().has("repaired node1");
    assert_eq!([project.read("../host/a"), project.read("../host/c")], ["by hand", "right"]);
    project.local_resource("");
    project.changes().has("content as the task writes it");
}

const COMMANDS: &str = r#"
- hosts: all
  gather_facts: false
  become: true
  tasks:
    - {name: Editor, shell: "echo vim > /etc/team-editor"}
    - {name: Shared, shell: "grep -q ours /etc/shells || echo ours >> /etc/shells; sed -i s/a/a/ /etc/issue"}
    - {name: Log, shell: "date > /var/log/deploy; date > /opt/deploy.log; touch /etc/issue.net"}
    - {name: Once, shell: "[ -e /etc/once ] || echo first > /etc/once"}
    - {name: Package, apt: {name: hello}}
    - {name: Restrict, command: chmod 750 /usr/bin/hello}
    - {name: Folder, file: {path: /opt/tool, state: directory}}
    - {name: Data, copy: {dest: /opt/tool/settings, content: ""}}
    - {name: Protect, file: {path: /opt/tool/settings, mode: "0600"}}
    - {name: Build, shell: "echo built > /opt/tool/program"}
"#;

#[test]
#[ignore = "slow"]
fn what_a_command_wrote_is_compared_unless_others_may_change_it() {
    let Some(lab) = Lab::start(1) else { return };
    let host = &lab.hosts[0];
    let arguments = lab.arguments() + "remediate = \"tasks\"\n";
    let project = logging(Project::new(COMMANDS, &arguments));
    project.set_up();
    assert_eq!(unchecked(&project.state()), ["Log", "Shared"]);

    host.sh("for file in /etc/shells /etc/issue /etc/issue.net /var/log/deploy /opt/deploy.log; do
               echo theirs >>$file
             done");
    project.no_changes().has(REPLAYED);

    host.sh("echo nano >/etc/team-editor; echo mine >/etc/once");
    let expected = [
        ("Editor", "@@ /etc/team-editor @@\ncontent changed since the last apply"),
        ("Once", "@@ /etc/once @@\ncontent changed since the last apply"),
    ];
    assert_found(&project.changes().refreshed(), &expected);
    project
        .run("apply ../saved.plan")
        .exits(0)
        .has("site.yml did not put everything back on node1")
        .has("/etc/once (task \"Once\")")
        .lacks("/etc/team-editor (task");
    assert_eq!(host.sh("cat /etc/team-editor /etc/once"), "vim\nmine");
    assert_eq!(unchecked(&project.no_changes().refreshed()), ["Log", "Once", "Shared"]);

    // The check stops at "Protect", and never looks at what "Build" wrote.
    host.sh("rm -r /opt/tool");
    let repair = project.set_up();
    repair.has("may run \"Build\"").has("leaves out \"Editor\"").lacks("Drift remains");
    assert_eq!(host.sh("cat /opt/tool/program"), "built");

    // A run would undo this, but it is the package's right.
    host.sh("apt-get install -qq --reinstall hello");
    assert_eq!(host.sh("stat -c %a /usr/bin/hello"), "755");
    assert!(unchecked(&project.no_changes().refreshed()).contains(&"Restrict"));
}

const SERVICE: &str = r#"
- hosts: all
  gather_facts: false
  become: true
  vars: {unit: toy}
  tasks:
    - name: Unit
      copy:
        dest: /etc/systemd/system/toy.service
        content: "[Service]\nExecStart=/bin/sleep infinity\nExecReload=/bin/true\n"
    - {name: Settings, copy: {dest: /etc/toy.conf, content: "right\n"}, notify: Restart}
  handlers:
    - {name: Restart, systemd: {name: "{{ unit }}", state: restarted, daemon_reload: true}}
"#;

#[test]
#[ignore = "slow"]
fn a_file_that_its_unit_has_not_read_is_told_once_and_an_orphaned_unit_is_stopped() {
    const WARNING: &str = "What runs may not be what is on disk on node1";
    let Some(mut lab) = Lab::start(0) else { return };
    let host = lab.boot("node1");
    let project = Project::new(SERVICE, &(lab.arguments() + "on_orphan = \"remove\""));
    project.set_up().lacks(WARNING);

    let try_and_restore = "cp -p /etc/toy.conf /root/; echo trial >/etc/toy.conf
        systemctl restart toy; sleep 0.1; mv /root/toy.conf /etc/";
    host.sh(try_and_restore);
    let process = host.sh("systemctl daemon-reload; systemctl show -p MainPID toy");
    project.no_changes().has(WARNING).has("/etc/toy.conf was written at").has("after toy last");
    project.no_changes().lacks(WARNING);
    assert_eq!(host.sh("systemctl show -p MainPID toy"), process);

    host.sh(&format!("{try_and_restore}; sleep 0.1; systemctl reload toy"));
    fs::remove_dir_all(project.outside("home/.cache")).unwrap();
    project.no_changes().lacks(WARNING);

    project.run("destroy -auto-approve").exits(0).has("Removed orphans of site.yml on node1");
    assert_eq!(host.sh("pgrep -f '^/bin/sleep infinity' || ls /etc/toy.conf || echo none"), "none");
}

#[test]
fn track_adds_the_files_that_a_task_made_once() {
    let tasks = r#"
- {name: Key, shell: {cmd: "echo >{{ root }}/etc/key; echo >{{ root }}/etc/key.pub", creates: "{{ root }}/etc/key"}}
- {name: Once, copy: {content: first, dest: "{{ root }}/once", force: false}}
- {name: Log, copy: {content: "", dest: "{{ root }}/app.log", force: false}}
"#;
    let project = Project::local(tasks, "track = [\"files\"]\ntriggers = 1");
    project.write("../host/etc/other", "");
    project.set_up();
    // In a second apply the tasks write nothing, and their files are still theirs.
    project.local_resource("track = [\"files\"]\ntriggers = 2");
    project.set_up();

    for file in ["etc/key.pub", "etc/other", "once", "app.log"] {
        project.write(&format!("../host/{file}"), "by hand");
    }
    let mut plan = project.changes();
    plan.has("Unmanaged changes on node1").lacks("app.log").lacks("etc/other");
    let text = plan.refreshed()["host_state"]["node1"]["track: files"].to_string();
    assert_eq!(text.matches("content changed").count(), 2, "{text}");
    assert!(text.contains("/etc/key.pub @@") && text.contains("/once @@"), "{text}");

    project.local_resource("triggers = 2");
    project.set_up().lacks("repaired");
    assert_eq!(project.read("../host/once"), "by hand");
}

/// It has a database that always differs, and others that are files.
const DATABASE_MODULE: &str = r#"#!/usr/bin/python
import os
from ansible.module_utils.basic import AnsibleModule
module = AnsibleModule({"name": {}, "login_host": {}}, supports_check_mode=True)
name = module.params["name"]
module.exit_json(changed=not os.path.exists(os.path.join(module.params["login_host"], name)))
"#;

#[test]
fn every_finding_names_its_thing() {
    let tasks = r#"
- {name: Creates, shell: {cmd: "echo >{{ root }}/made", creates: "{{ root }}/made"}}
- {name: Folder, copy: {src: tree/, dest: "{{ root }}/tree"}}
- {name: Databases, toy_db: {name: "{{ item }}", login_host: "{{ root }}"}, loop: [shop, restless]}
"#;
    let project = Project::local(tasks, "");
    project.write("library/toy_db.py", DATABASE_MODULE);
    for file in ["tree/a.conf", "tree/b.conf", "../host/shop"] {
        project.write(file, "right");
    }
    project.set_up();

    project.write("../host/tree/b.conf", "by hand");
    for file in ["host/made", "host/shop"] {
        fs::remove_file(project.outside(file)).unwrap();
    }
    let expected = [
        ("Creates", "/made @@\nstate: absent"),
        ("Folder", "/tree/b.conf @@\ndiffers"),
        ("Databases", "@@ toy_db shop @@\nstate: absent"),
    ];
    let mut plan = project.changes();
    plan.lacks("restless").lacks("a.conf");
    assert_found(&plan.refreshed(), &expected);
}

#[test]
fn a_warning_names_both_tasks_when_two_resources_undo_each_other() {
    let project =
        Project::local("- {name: Whole, copy: {dest: \"{{ root }}/a\", content: \"one\\n\"}}", "");
    let line = "{name: Line, lineinfile: {path: \"{{ root }}/a\", line: two}}";
    project.write("line.yml", format!("- {{hosts: all, gather_facts: false, tasks: [{line}]}}"));
    let second = project.read("main.tf").replace("\"app\"", "\"line\"");
    let second = second.replace("\"site.yml\"", "\"line.yml\"\ndepends_on = [ansible_run.app]");
    project.write("line.tf", second);
    project.set_up();
    project
        .changes()
        .has("Two resources undo each other's work on node1")
        .has("/host/a: task \"Line\" of line.yml undoes task \"Whole\" of site.yml");
}

#[test]
fn a_task_that_avoids_check_mode_has_its_files_compared_and_is_not_run() {
    let tasks = r#"
- name: Write the list
  shell: echo {{ lookup('pipe', 'echo x >>' ~ root ~ '/lookups') }} {{ item }} >{{ root }}/etc/{{ item }}
  loop: [first, second]
  when: not ansible_check_mode
- name: Write once
  shell: echo once >{{ root }}/etc/once; touch {{ root }}/done
  when: not ansible_check_mode and not (root ~ '/done') is file
"#;
    let project = Project::local(tasks, "");
    project.write("../host/etc/other", "");
    project.apply();
    let lookups = project.read("../host/lookups");

    // No run would put this one back.
    project.write("../host/etc/once", "by hand\n");
    project.no_changes();

    project.write("../host/etc/second", "by hand\n");
    project.changes().has("Write the list").has("etc/second").lacks("etc/first");
    assert_eq!(project.read("../host/lookups"), lookups);
    project.apply();
    assert_eq!(project.read("../host/etc/second"), "second\n");
}
