//! What makes no difference to a check does not cost a replay either.

use std::fs;
use std::sync::{Arc, Mutex};

use acceptance_tests::{Lab, Project, http, tools};

use crate::fast::{FULL, REPLAYED, logging};
use crate::{CONFIG, SITE};

const TWO_HOSTS: &str = "hosts = { for n in [1, 2] : \"node${n}\" => { connection = \"local\" } }";

const BOTH_REPLAYED: &str = "fast check: no change on node1 and node2";

const RESPAWNING_MODULE: &str = r#"#!/usr/bin/python
import datetime, sys
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.respawn import has_respawned, respawn_module
module = AnsibleModule({}, supports_check_mode=True)
if not has_respawned():
    respawn_module(sys.executable)
module.exit_json(is_this_century=datetime.datetime.now().year < 2100)
"#;

const HARMLESS_TASKS: &str = r#"
- {setup: {gather_subset: ["!all", "!min", date_time]}}
- {respawning: {}}
- {assert: {that: tls_validate_timeout > 0}, run_once: true, vars: {tls_validate_timeout: 5}}
- {command: "true", check_mode: false, changed_when: false}
- {debug: {}, with_community.general.flattened: [[1], [[2]]]}
- debug:
    msg:
      - "{{ '192.168.0.1/24' | ansible.utils.ipaddr('network') }}"
      - "{{ [{'a': 1}] | community.general.json_query('[].a') }}"
- {systemd: {name: app, state: started}, environment: {PATH: "{{ root }}:/usr/bin:/bin"}}
"#;

/// It answers as for a service whose state, process and start time are in the file `service`.
const SYSTEMCTL: &str = r#"#!/bin/sh
read state process <"${0%/*}/service"
printf 'LoadState=loaded\nActiveState=%s\nMainPID=%s\nActiveEnterTimestampMonotonic=%s\n' $state $process $process
"#;

#[test]
fn words_pure_plugins_a_respawn_and_a_restarted_service_are_no_reason() {
    let mut project = logging(Project::local(HARMLESS_TASKS, TWO_HOSTS));
    project.set("ANSIBLE_COLLECTIONS_PATH", tools::folder("collections").display());
    project.write("library/respawning.py", RESPAWNING_MODULE);
    project.write_script("../host/systemctl", SYSTEMCTL);
    project.write("../host/service", "active 100\n");
    project.set_up().lacks("could be faster");

    project.write("../host/service", "active 200\n");
    project.no_changes().has(BOTH_REPLAYED).lacks(FULL);
    project.write("../host/service", "inactive 0\n");
    project.changes();
}

/// As a CI runner has it: the files, the state and the cache, with another folder and another home.
fn copy_of(project: &Project) -> Project {
    let copy = logging(Project::default());
    tools::copy_tree(&project.folder, &copy.folder);
    tools::copy_tree(&project.outside("home"), &copy.outside("home"));
    copy
}

#[test]
#[ignore = "slow"]
fn a_recording_holds_in_another_folder_unless_that_reached_the_host() {
    let tasks = "- {template: {src: \"{{ playbook_dir }}/note.j2\", dest: \"{{ root }}/note\"}}\n\
                 - {include_role: {name: part}}";
    let project = logging(Project::local(tasks, ""));
    project.write("note.j2", "{{ lookup('file', 'files/word') }}\n");
    project.write("files/word", "kept");
    project.write("roles/part/tasks/main.yml", CONFIG);
    project.set_up();

    let copy = copy_of(&project);
    copy.no_changes().has(REPLAYED).lacks(FULL);
    // The first checkout, which is still there, must not vouch for this one.
    copy.write("files/word", "edited");
    copy.changes().lacks(REPLAYED);
    let copy = copy_of(&project);
    copy.write("../home/.ansible/plugins/modules/copy.py", "");
    copy.run("plan").has(".ansible/plugins").lacks(REPLAYED);

    project.write("note.j2", "{{ playbook_dir }}\n");
    project.set_up();
    project.no_changes().has(REPLAYED);
    copy_of(&project)
        .changes()
        .has("the check uses the path of the project's folder, which changed");
}

#[test]
#[ignore = "slow"]
fn a_recording_holds_on_another_machine_unless_its_name_or_user_reached_the_host() {
    let Some(lab) = Lab::start(1) else { return };
    let playbook = format!("{SITE}    - {{template: {{src: note.j2, dest: /etc/note}}}}\n");
    let hosts = lab.hosts_with(|host| format!("address = {:?}", host.address));
    let login = "ssh = { user = \"ansible\", private_key_file = \"key\" }";
    let project = logging(Project::new(&playbook, &(hosts + login)));
    fs::copy(lab.key_file(), project.folder.join("key")).unwrap();
    let elsewhere = |note: &str| {
        project.write("note.j2", note);
        project.set_up();
        let mut copy = copy_of(&project);
        copy.set("USER", "runner");
        copy.no_changes()
    };
    elsewhere("{{ inventory_hostname }}\n").has(REPLAYED).lacks(FULL);
    elsewhere("{{ template_uid }}\n").has("the check uses the user who runs Terraform");
}

#[test]
fn a_new_watch_keeps_the_recording_and_is_replayed_with_it() {
    let project = logging(Project::local(CONFIG, ""));
    project.write("../host/watched/a", "");
    project.set_up();
    project.local_resource(&format!("watch = [{:?}]", project.outside("host/watched")));
    project.set_up();
    project.no_changes().has(REPLAYED).lacks(FULL);
    project.write("../host/watched/b", "");
    project.changes().has("watched/b");
}

#[test]
fn a_host_that_is_down_keeps_the_others_replayed_and_is_checked_once_it_is_back() {
    let Some(lab) = Lab::start(2) else { return };
    let hosts = lab.hosts_with(|host| format!("container = {:?}", host.container));
    let project = logging(Project::new(SITE, &(hosts + &lab.ssh())));
    project.set_up();
    let down = &lab.hosts[1];
    down.sh(crate::HAND_EDIT);
    down.docker("stop -t 0");
    project.changes().has(REPLAYED).lacks(FULL);

    // This recording has never had the host.
    fs::remove_file(&project.recordings()[0]).unwrap();
    project.changes().has(FULL);
    down.docker("start");
    down.wait_for_sshd();
    let mut plan = project.changes();
    plan.has(REPLAYED);
    assert_eq!(plan.refreshed()["drifted_hosts"], serde_json::json!(["node2"]));
}

#[test]
fn a_reason_that_can_be_mended_is_said_once_with_its_task_and_file() {
    let tasks = "- {name: Stamp, debug: {msg: \"{{ now() }}\"}}\n";
    let project = Project::local(tasks, "fast_check_max_age = \"168h\"");
    let reason =
        "task \"Stamp\" at site.yml:4: the function `now` can give another answer each time";
    project.set_up().has("Plans of site.yml could be faster").has(reason);
    project.no_changes().lacks("could be faster");

    // Only a replay shows that this value changes.
    let tasks = "- {command: \"true\", check_mode: false, changed_when: false, register: probe}\n\
                 - {name: Timed, debug: {var: probe.start}}";
    project.tasks(tasks);
    project.set_up().lacks("could be faster");
    project.no_changes().has("task \"Timed\" at site.yml:5 uses `start`, which has changed");
    project.no_changes().lacks("could be faster");
}

#[test]
fn a_repair_that_restores_the_recorded_host_needs_no_second_check() {
    let tasks = r#"
- name: Write a file behind a command
  shell: echo same >{{ root }}/etc/made.conf
- name: Read the version
  command: cat {{ root }}/version
  register: version
  check_mode: false
  changed_when: false
- assert: {that: version.stdout != ''}
"#;
    let project = logging(Project::local(&format!("{tasks}{}", crate::CONFIG), ""));
    project.write("../host/version", "1");
    project.write("../host/etc/other.conf", "");
    project.set_up();
    let repair = |change: &dyn Fn()| {
        project.write("../host/app.conf", "by hand\n");
        project.changes();
        change();
        project.run("apply ../saved.plan").exits(0)
    };

    let replayed = repair(&|| {});
    replayed.has("repaired node1").has(REPLAYED).lacks("--- check of");
    assert_eq!(project.state()["status"], "in_sync");
    project.no_changes().has(REPLAYED).lacks(FULL);

    // The ledger is still a witness after a repair that had no check.
    project.write("../host/etc/made.conf", "by hand\n");
    project.changes().has("made.conf");

    // An answer that is not the recorded one has to be judged by Ansible.
    repair(&|| project.write("../host/version", "2")).has("--- check of");
    project.no_changes().has(REPLAYED).lacks(FULL);
}

#[test]
fn own_plugins_a_staged_archive_and_an_unread_time_are_no_reason() {
    let tasks = r#"
- {command: date +%N, register: unread, check_mode: false, changed_when: false}
- {shout: {word: "{{ colour }}"}, register: loud}
- unarchive: {src: release.tar, dest: "{{ root }}/staged"}
  delegate_to: localhost
  check_mode: false
- copy: {src: "{{ root }}/staged/part", dest: "{{ root }}/part"}
- copy: {content: "{{ loud.word }}", dest: "{{ root }}/word"}
"#;
    let action = "from ansible.plugins.action import ActionBase
class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None): return {'word': self._task.args['word'].upper()}";
    let variables = "import os
from ansible.plugins.vars import BaseVarsPlugin
class VarsModule(BaseVarsPlugin):
    def get_vars(self, loader, path, entities): return {'colour': os.environ['COLOUR']}";
    let mut project = logging(Project::local(tasks, ""));
    project.write("action_plugins/shout.py", action);
    project.write("vars_plugins/colours.py", variables);
    project.write("../host/staged/part", "of the release");
    let mut tar = project.program("tar");
    let pack = tar.args(["-cf", "release.tar", "-C", "../host/staged", "part"]);
    acceptance_tests::Output::of(pack).exits(0);
    project.set("COLOUR", "blue");
    project.set_up();
    project.no_changes().has(REPLAYED).lacks(FULL);

    project.set("COLOUR", "red");
    project.changes().has("the environment variable `COLOUR` changed").has("host/word");
}

const DOWNLOADED_RELEASE: &str = r#"
- delegate_to: localhost
  check_mode: false
  block:
    - uri: {url: URL/release, dest: "{{ root }}/release", status_code: [200, 304]}
    - {uri: {url: URL/version, return_content: true}, register: version, run_once: true}
- copy: {src: "{{ root }}/release", dest: "{{ root }}/{{ inventory_hostname }}-{{ version.content }}"}
"#;

#[test]
fn a_download_to_the_controller_is_no_reason_unless_it_follows_a_value_of_another_host() {
    let version = Arc::new(Mutex::new("1"));
    let served = version.clone();
    let url = http::serve(move |request| {
        if request.iter().any(|line| line.starts_with("If-Modified-Since")) {
            return ("304 Not Modified", Vec::new());
        }
        ("200 OK", served.lock().unwrap().as_bytes().into())
    });
    let tasks = DOWNLOADED_RELEASE.replace("URL", &url);
    let project = logging(Project::local(&tasks, TWO_HOSTS));
    project.set_up();
    project.no_changes().has(BOTH_REPLAYED).lacks(FULL);

    *version.lock().unwrap() = "2";
    let mut plan = project.changes();
    plan.has("full check of node2: it depends on a host");
    assert_eq!(plan.refreshed()["drifted_hosts"], serde_json::json!(["node1", "node2"]));

    // The first host has fetched the version itself, and the second has it from the first.
    let probe =
        "- {command: \"echo {{ version.content }}\", check_mode: false, changed_when: false}";
    project.tasks(&format!("{tasks}{probe}"));
    project.set_up();
    project
        .no_changes()
        .has("full check of node2: task \"command")
        .has("has `check_mode: false`, and");
}
