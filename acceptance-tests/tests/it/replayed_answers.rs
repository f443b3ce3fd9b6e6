//! A full check does not ask a host again what the replay before it has just asked.

use acceptance_tests::Project;

use crate::CONFIG;
use crate::fast::{FULL, logging};

/// It adds its `word` to the file `calls`, and returns the content of the file `state`.
const COUNTED_MODULE: &str = r#"#!/usr/bin/python
import pathlib
from ansible.module_utils.basic import AnsibleModule
module = AnsibleModule({"root": {}, "word": {}}, supports_check_mode=True)
root = pathlib.Path(module.params["root"])
with open(root / "calls", "a") as calls:
    calls.write(module.params["word"] + " ")
module.exit_json(state=(root / "state").read_text())
"#;

/// Applies `tasks`, in which `COUNT word` stands for a call of the counted module.
fn converged(tasks: &str) -> Project {
    let call = regex::Regex::new(r"COUNT (\w+)").unwrap();
    let tasks = call.replace_all(tasks, r#"counted: {root: "{{ root }}", word: $1}"#);
    let project = logging(Project::local(&tasks, ""));
    project.write("library/counted.py", COUNTED_MODULE);
    project.write("../host/state", "first");
    project.set_up();
    project.write("../host/calls", "");
    project
}

#[test]
fn each_call_reaches_a_drifted_host_once() {
    let probe =
        r#"{shell: "printf 'probe ' >>{{ root }}/calls", check_mode: false, changed_when: false}"#;
    let project = converged(&format!(
        "- {probe}\n- {{COUNT twice}}\n- {{COUNT twice}}\n- {{COUNT other, environment: {{A: b}}}}\n\
         - {probe}\n{CONFIG}\n- {{COUNT after}}"
    ));
    project.write("../host/app.conf", "by hand\n");
    project.changes().has(FULL).has("app.conf");
    let mut calls: Vec<_> = project.read("../host/calls").split(' ').map(String::from).collect();
    calls.sort();
    assert_eq!(calls.join(" "), " after other probe probe twice twice");
}

#[test]
fn a_task_that_asks_again_reaches_the_host() {
    let project = converged(
        "- {COUNT poll, register: seen, until: seen.state == 'first', retries: 2, delay: 0, \
            ignore_errors: true}",
    );
    project.write("../host/state", "second");
    project.run("plan").has(FULL);
    assert_eq!(project.read("../host/calls"), "poll poll poll ");
}

/// The replay asks for `state` before it learns of the flag, since that takes another process.
#[test]
fn no_answer_outlasts_a_real_call_that_the_replay_did_not_make() {
    let project = converged(
        r#"- {COUNT before}
- {stat: {path: "{{ root }}/flag", get_mime: false, get_attributes: false}, register: flag, environment: {A: b}}
- {shell: "printf second >{{ root }}/state", check_mode: false, changed_when: false, when: flag.stat.exists}
- {COUNT after, register: seen}
- {copy: {content: "{{ seen.state }}", dest: "{{ root }}/derived"}}"#,
    );
    project.write("../host/flag", "");
    project.changes().has("derived");
    assert_eq!(project.read("../host/calls"), "before after after ");
}

/// A replay spares `stat` the search for a file's attributes, unless the playbook has read them.
#[test]
fn a_stat_task_gets_its_whole_result_though_the_replay_asked_for_less() {
    let project = converged(&format!(
        "- {{stat: {{path: \"{{{{ root }}}}/state\"}}, register: seen}}\n{CONFIG}\n  register: config\n\
         - {{copy: {{content: x, dest: \"{{{{ root }}}}/has-{{{{ seen.stat.attr_flags is defined }}}}\"}}, \
             when: config is changed and ansible_check_mode}}"
    ));
    project.write("../host/app.conf", "by hand\n");
    project.changes().has("has-True");
}
