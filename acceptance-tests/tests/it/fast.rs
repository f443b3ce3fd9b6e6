//! The fast check never says clean where a full check would not.

use std::os::unix::fs::PermissionsExt;

use acceptance_tests::process::{self, wait_until};
use acceptance_tests::{Project, tools};

use crate::CONFIG;

pub const REPLAYED: &str = "fast check: no change on node1";
pub const FULL: &str = "--- check of site.yml";

pub fn logging(mut project: Project) -> Project {
    project.set("TF_LOG_PROVIDER", "info");
    project
}

#[test]
fn a_recording_is_private_and_a_bad_one_costs_only_a_full_check() {
    let project = logging(Project::local(CONFIG, ""));
    project.set_up();
    project.no_changes().has(REPLAYED).lacks(FULL);
    let [file] = &project.recordings()[..] else { panic!("one recording") };
    let mut bytes = std::fs::read(file).unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!String::from_utf8_lossy(&bytes).contains("app.conf"));

    bytes[100] ^= 1;
    std::fs::write(file, bytes).unwrap();
    let both = [(); 2].map(|()| project.start("plan -detailed-exitcode -lock=false"));
    both.map(|running| running.wait().exits(0))[0].has("the recording is damaged");
    project.no_changes().has(REPLAYED);

    project.provider("cache_dir = \"/dev/null/nowhere\"");
    project.no_changes().has("there is no recording").has("cannot write to `cache_dir`");
}

#[test]
fn each_input_on_the_controller_is_in_the_key() {
    let mut project =
        logging(Project::local("- debug: {msg: \"{{ lookup('env', 'COLOUR') }}\"}", ""));
    let wrapper = |name: &str| {
        format!("#!/bin/sh\nexec {}/bin/ansible-playbook \"$@\"\n", tools::folder(name).display())
    };
    project.write_script("../host/outer", "#!/bin/sh\nexec \"$(dirname \"$0\")/inner\" \"$@\"\n");
    project.write_script("../host/inner", &wrapper("ansible-2.19"));
    project.provider("ansible_playbook = \"../host/outer\"");
    project.set_up();
    project.no_changes().has(REPLAYED);

    project.set("COLOUR", "red");
    project.no_changes().has("the environment variable `COLOUR` changed");
    project.set("ANSIBLE_TIMEOUT", 11);
    project.no_changes().has("environment variable changed");
    project.write("../home/.ansible.cfg", "[defaults]\n");
    project.no_changes().has("`ansible.cfg` changed");
    project.write("../home/.ansible/collections/ansible_collections/a/b/MANIFEST.json", "{}");
    project.no_changes().has(".ansible/collections").has(FULL);
    project.write_script("../host/inner", &wrapper("ansible-2.17"));
    project.no_changes().has("the Ansible that `ansible_playbook` runs changed");
    project.no_changes().has(REPLAYED);
}

/// Each host has one hazard, so that one run tells about them all.
#[test]
fn what_is_not_known_to_be_safe_goes_to_ansible_with_a_reason() {
    let cases = [
        ("debug: {msg: \"{{ lookup('pipe', 'true') }}\"}", "the lookup `pipe` starts a process"),
        (
            "debug: {msg: \"{{ 9 | random }}\"}",
            "the filter `random` can give another answer each time, unless it is given `seed`",
        ),
        ("debug: {msg: \"{{ '/' is mount }}\"}", "the test `mount` can give"),
        ("debug: {msg: \"{{ 1 | mine }}\"}", "the filter `mine` reads the clock"),
        ("debug: {msg: \"{{ lookup('file', '/proc/uptime') | length > 0 }}\"}", "it reads `/proc/"),
        ("mine: {}", "the action plugin of `mine` reads the clock"),
        ("ping: {}, vars: {ansible_pipelining: false}", "turn pipelining on"),
    ];
    let tasks = cases.iter().enumerate().map(|(index, (task, _))| {
        format!("- {{when: inventory_hostname == 'h{index}', {task}}}\n")
    });
    let safe = "- debug: {msg: \"{{ 9 | random(seed='a') }} {{ [1] | map('string') | select('string') | list }}\"}\n";
    let hosts = "hosts = { for name in concat([\"node1\"], formatlist(\"h%d\", range(7))) : name => { connection = \"local\" } }";
    let project = logging(Project::local(&(tasks.collect::<String>() + safe), hosts));
    project.write(
        "filter_plugins/mine.py",
        "import time\nclass FilterModule:\n    def filters(self): return {'mine': time.ctime}\n",
    );
    project.write(
        "action_plugins/mine.py",
        "import time\nfrom ansible.plugins.action import ActionBase\nclass ActionModule(ActionBase):\n    def run(self, tmp=None, task_vars=None): return {'at': time.time()}\n",
    );
    project.set_up();

    let plan = project.no_changes();
    plan.has(REPLAYED);
    for (index, (_, reason)) in cases.iter().enumerate() {
        let line =
            plan.text.lines().find(|line| line.contains(&format!("full check of h{index}:")));
        assert!(line.is_some_and(|line| line.contains(reason)), "{reason}:\n{}", plan.text);
    }
}

#[test]
#[ignore = "slow"]
fn some_hazards_concern_every_host() {
    let cases = [
        ("inventory_files = [\"hosts.py\"]", "hosts.py` is dynamic"),
        ("environment = { ANSIBLE_STRATEGY = \"host_pinned\" }", "the strategy `host_pinned`"),
        (
            "environment = { ANSIBLE_VARS_PLUGINS = \"mine\" }",
            "the vars plugin `mine.py` reads the clock",
        ),
        (
            "environment = { ANSIBLE_CACHE_PLUGIN = \"jsonfile\", ANSIBLE_CACHE_PLUGIN_CONNECTION = \"../host\" }",
            "persistent cache",
        ),
    ];
    for (arguments, reason) in cases {
        let project = logging(Project::local("- debug: {}", arguments));
        project.write_script("hosts.py", "#!/bin/sh\necho '{\"_meta\": {\"hostvars\": {}}}'\n");
        project.write(
            "mine/mine.py",
            "import time\nfrom ansible.plugins.vars import BaseVarsPlugin\nNOW = time.time()\nclass VarsModule(BaseVarsPlugin):\n    def get_vars(self, *a, **k): return {'now': NOW}\n",
        );
        project.run("apply -auto-approve").exits(0);
        project.no_changes().has(reason).has(FULL).lacks(REPLAYED);
    }
}

#[test]
#[ignore = "slow"]
fn only_the_changed_host_goes_to_ansible_unless_hosts_depend_on_each_other() {
    let hosts = "hosts = { for n in [1, 2] : \"node${n}\" => { connection = \"local\" } }";
    let own = "- {command: \"cat {{ root }}/{{ inventory_hostname }}\", register: own, check_mode: false, changed_when: false}\n";
    let project =
        logging(Project::local(&format!("{own}- {{assert: {{that: own.stdout == ''}}}}"), hosts));
    project.write(
        "site.yml",
        project.read("site.yml").replace("  tasks:", "  strategy: free\n  tasks:"),
    );
    ["node1", "node2"].iter().for_each(|name| project.write(&format!("../host/{name}"), ""));
    project.apply();
    project.write("../host/node2", "changed");
    project
        .changes()
        .has(REPLAYED)
        .has("full check of node2: task \"command at site.yml:5\" got another answer")
        .lacks("ok: [node1]");

    let peer = "- {stat: {path: \"{{ root }}/{{ inventory_hostname }}\"}, register: own}\n\
                - {assert: {that: \"inventory_hostname == 'node2' or hostvars.node2.own.stat.exists\"}}";
    project.tasks(peer);
    project.set_up();
    project.no_changes().has("no change on node1 and node2");
    std::fs::remove_file(project.outside("host/node2")).unwrap();
    let mut plan = project.changes();
    plan.has("full check of node1: it depends on a host").has("reads `hostvars` of another host");
    assert_eq!(plan.refreshed()["drifted_hosts"], serde_json::json!(["node1"]));
}

#[test]
fn a_real_task_is_not_replayed_once_its_condition_may_have_changed() {
    let tasks = "- {stat: {path: \"{{ root }}/halt\"}, register: halt}\n\
                 - {shell: \"echo >>{{ root }}/runs\", check_mode: false, changed_when: false, when: not halt.stat.exists}";
    let project = logging(Project::local(tasks, ""));
    project.apply();
    project.write("../host/runs", "");
    project.write("../host/halt", "");
    project.no_changes().has("full check of node1");
    assert_eq!(project.read("../host/runs"), "");
}

#[test]
fn a_changing_value_counts_only_if_it_is_used_even_as_part_of_a_whole_result() {
    let look = "- {stat: {path: \"{{ root }}/log\", get_checksum: false}, register: log}\n";
    let project = logging(Project::local(&format!("{look}{CONFIG}"), ""));
    project.write("../host/log", "");
    project.set_up();
    project.no_changes();
    project.write("../host/log", "grown");
    project.no_changes().has(REPLAYED);

    let dump = "- blockinfile: {path: \"{{ root }}/copy\", create: true, block: \"{{ log.stat | to_nice_yaml }}\"}";
    project.tasks(&format!("{look}{dump}"));
    project.set_up();
    project.no_changes().has(REPLAYED);
    let log = std::fs::File::open(project.outside("host/log")).unwrap();
    log.set_modified(std::time::UNIX_EPOCH).unwrap();
    project.changes();
}

/// Its child always exits between the two polls of `run_command`. It notes how long that took, and
/// returns what its children inherit.
const RACING_MODULE: &str = r#"#!/usr/bin/python
import subprocess, time
from ansible.module_utils.basic import AnsibleModule
module = AnsibleModule({"note": {}}, supports_check_mode=True)
def poll(child):
    before = child.returncode
    child.wait()
    return before
subprocess.Popen.poll = poll
start = time.monotonic()
module.run_command(["true"])
with open(module.params["note"], "w") as note:
    note.write(str(time.monotonic() - start))
module.exit_json(masks=[module.run_command(["sh", "-c", "umask"], umask=it) for it in (None, 0o37)])
"#;

#[test]
fn a_replay_runs_commands_as_ansible_does_but_waits_for_none_that_has_ended() {
    let project = logging(Project::local("- racing: {note: \"{{ root }}/seconds\"}", ""));
    project.write("library/racing.py", RACING_MODULE);
    project.set_up();
    project.no_changes().has(REPLAYED).lacks(FULL);
    let seconds: f64 = project.read("../host/seconds").parse().unwrap();
    assert!(seconds < 1.0, "{seconds}");
}

#[test]
fn ctrl_c_ends_a_replay_and_all_its_processes() {
    let tasks = "- {shell: \"cd {{ root }}; [ ! -e slow ] || { touch stalled; sleep 300; }\", check_mode: false, changed_when: false}";
    let project = logging(Project::local(tasks, ""));
    project.set_up();
    project.write("../host/slow", "");
    let running = project.start("plan");
    wait_until("the replay stalls", 60, || project.exists("../host/stalled"));
    let ids: Vec<_> = running.descendants().iter().map(|each| each.id).collect();

    running.press_ctrl_c();
    wait_until("all is gone", 10, || !process::all().iter().any(|each| ids.contains(&each.id)));
    running.wait().lacks(FULL).lacks(REPLAYED);
    assert!(project.leftovers().is_empty());
}

#[test]
fn a_host_that_no_check_reaches_keeps_the_status_unknown() {
    let project = Project::local(
        "- {add_host: {name: late, groups: added, ansible_host: 127.0.0.1, ansible_port: 1}, when: not ansible_check_mode}",
        "",
    );
    project.write(
        "site.yml",
        project.read("site.yml") + "- {hosts: added, gather_facts: false, tasks: [debug: {}]}\n",
    );
    project.set_up();
    assert_eq!(project.no_changes().refreshed()["status"], "unknown");
}

#[test]
fn nothing_is_recorded_if_an_input_changes_during_the_check() {
    let tasks = "- {raw: \"echo >>{{ playbook_dir }}/group_vars/all/root.yml\", check_mode: false}";
    let output = logging(Project::local(tasks, "")).run("apply -auto-approve").exits(0);
    output.has("nothing recorded:").has("group_vars/all` changed during the check");
}

#[test]
fn a_check_after_a_replay_asks_for_no_settings_unless_they_may_have_changed() {
    let mut project = Project::local("- copy: {content: one, dest: \"{{ root }}/file\"}", "");
    let starts = project.outside("starts");
    let note_start = format!("import sys\nprint(sys.orig_argv, file=open({starts:?}, 'a'))\n");
    project.write("../site/sitecustomize.py", note_start);
    project.set("PYTHONPATH", project.outside("site").display());
    project.set_up();
    project.write("../host/file", "two");
    let asks_for_settings = || {
        project.write("../starts", "");
        project.changes();
        project.read("../starts").contains("ansible-config")
    };
    assert!(!asks_for_settings());

    project.write("ansible.cfg", "[defaults]\nforks = 2\n");
    assert!(asks_for_settings());
}

#[test]
fn a_long_replay_shows_the_hosts_that_it_waits_for() {
    let tasks = "- {shell: \"[ ! -e {{ root }}/{{ inventory_hostname }} ] || sleep 11\", check_mode: false, changed_when: false}";
    let hosts = "hosts = { for n in [1, 2] : \"node${n}\" => { connection = \"local\" } }";
    let project = logging(Project::local(tasks, hosts));
    project.apply();
    project.write("../host/node2", "");
    let line = "Ansible's check of site.yml: replayed 1 of 2 hosts, waiting for node2";
    project.no_changes().has(line).lacks(FULL);
}
