//! A plan writes nothing that has not been applied, and its hints lead to nothing that writes.

use acceptance_tests::Project;
use serde_json::json;

const TWO_HOSTS: &str = r#"hosts = { a = { connection = "local" }, b = { connection = "local" } }"#;

const REAL_TASKS: &str = r#"
- name: Stage
  copy: {dest: "{{ root }}/staged", content: "{{ v }}"}
  delegate_to: localhost
  run_once: true
  check_mode: false
- name: Read
  command: echo read
  register: answer
  changed_when: false
  check_mode: false
- name: Write
  copy: {dest: "{{ root }}/{{ inventory_hostname }}", content: "{{ v }} {{ answer.stdout }}"}
  check_mode: false
- name: Log
  shell: echo {{ v }} >{{ root }}/{{ inventory_hostname }}.log
  check_mode: false
"#;

#[test]
#[ignore = "slow"]
fn check_mode_false_deploys_nothing_in_a_plan() {
    let configure = |project: &Project, v: &str, more: &str| {
        project.local_resource(&format!("{TWO_HOSTS}\nextra_vars = {{ v = {v:?} }}\n{more}"));
    };
    let project = Project::local(REAL_TASKS, "");
    let files =
        || ["a", "a.log", "b", "b.log"].map(|name| project.read(&format!("../host/{name}")));
    configure(&project, "one", "");
    project.set_up();
    let applied = files();

    configure(&project, "two", "");
    project.changes().has("Preview of site.yml").has("not run by this plan");
    assert_eq!((files(), project.read("../host/staged")), (applied.clone(), "two".into()));

    configure(&project, "one", "");
    project.tasks(&REAL_TASKS.replace("{{ v }}", "edited"));
    project.changes().has("not run by this plan");
    assert_eq!(files(), applied);
    project.tasks(REAL_TASKS);

    configure(&project, "two", "hold = { b = { reason = \"hand fix\" } }");
    project.set_up();
    project.write("../host/b", "fixed");
    project.write("../host/b.log", "fixed");
    project.no_changes().has("b is held").has("Applies leave it out");
    assert_eq!(files(), ["two read", "two\n", "fixed", "fixed"]);

    // The plan that ends the hold warns by the new policy, and writes nothing either.
    configure(&project, "two", "");
    project.changes().lacks("Applies leave it out");
    assert_eq!(files(), ["two read", "two\n", "fixed", "fixed"]);
    project.set_up();
    assert_eq!(files(), ["two read", "two\n", "two read", "two\n"]);
}

#[test]
fn a_check_leaves_the_fact_cache_and_retries_nothing_that_it_skips() {
    let tasks = r#"
- name: Wait
  command: echo token
  register: made
  until: made.stdout == "token"
  retries: 100
  delay: 60
- set_fact: {token: "{{ made.stdout }}", cacheable: true}
"#;
    let project = Project::local(tasks, "timeouts = { check = \"100s\" }");
    let config = "[defaults]\nfact_caching = jsonfile\nfact_caching_connection = ../facts\n";
    project.write("ansible.cfg", config);
    project.apply();

    assert_eq!(project.state()["status"], "in_sync");
    let cached = std::fs::read_dir(project.outside("facts")).unwrap();
    let cached: Vec<_> = cached.map(|file| std::fs::read_to_string(file.unwrap().path())).collect();
    let [Ok(facts)] = &cached[..] else { panic!("{cached:?}") };
    assert_eq!(facts.matches("token").count(), 2, "{facts}");
}

#[test]
fn a_hint_offers_only_a_command_that_it_shows_and_that_a_task_reads() {
    let tasks = r#"
- {name: Version, command: "echo {{ 1 }}", register: version, changed_when: false}
- {name: Drain, command: "true", register: drained, changed_when: false, delegate_to: localhost}
- {name: Folder, tempfile: {path: "{{ root }}"}, register: folder, changed_when: false}
- {name: Unread, command: "true", register: unread, changed_when: false}
- {name: Twin, command: "true", register: twin, changed_when: false}
- {name: Twin, command: "touch {{ root }}/written", changed_when: false}
- debug: {var: unread}
- name: Use them
  copy:
    dest: "{{ root }}/used"
    content: "{{ [version, drained, folder, twin] | map(attribute='failed', default=false) | list }}"
"#;
    let project = Project::local(tasks, "");
    project.set_up().has("\"Version\" runs `echo {{ 1 }}`.").has("probes = [\"Version\"]");

    let details: serde_json::Value =
        serde_json::from_str(project.state()["details"].as_str().unwrap()).unwrap();
    for blind_spot in details["blind_spots"].as_array().unwrap() {
        assert!([json!([]), json!(["Version"])].contains(&blind_spot["probes"]), "{blind_spot}");
    }

    project.local_resource(r#"probes = ["Version", "Verison", "Use *"]"#);
    let output = project.set_up();
    output.has("\"Verison\" matches no task").lacks("\"Version\" matches");
    output.has("\"Use *\" matches only tasks that lack a literal `changed_when: false`");
}
