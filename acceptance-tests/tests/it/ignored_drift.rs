//! A repair leaves what `ignore_drift` matches, and runs no task where a whole run would not.

use acceptance_tests::{Output, Project};
use serde_json::json;

const FILES: &str = r#"
- hosts: all
  gather_facts: false
  handlers:
    - {name: kept, shell: "echo kept >>{{ root }}/handlers"}
    - {name: mended, shell: "echo mended >>{{ root }}/handlers"}
  tasks:
    - name: Loop
      copy: {dest: "{{ root }}/{{ item }}", content: "wanted"}
      loop: [kept, mended]
      notify: "{{ item }}"
    - {name: Line, lineinfile: {path: "{{ root }}/line.kept", line: wanted, create: true}}
    - {name: Twice, copy: {dest: "{{ root }}/first", content: "wanted"}, notify: kept}
    - {name: Twice, copy: {dest: "{{ root }}/second", content: "wanted"}, notify: kept}
"#;

const RULES: &str = r#"ignore_drift = [{ path = "*kept" }, { task = "Twice" }]"#;
const IGNORED: [&str; 4] = ["kept", "line.kept", "first", "second"];

#[test]
fn a_repair_leaves_ignored_edits_and_a_deploy_names_them() {
    let project = Project::local("", RULES);
    project.write("site.yml", FILES);
    let on_host = |name: &str| project.read(&format!("../host/{name}"));
    let edit = |name: &str| project.write(&format!("../host/{name}"), "edited");
    project.set_up();
    project.write("../host/handlers", "");

    IGNORED.into_iter().for_each(edit);
    project.no_changes();
    edit("mended");
    project.apply().lacks("overwrites ignored drift").lacks("more than its plan");
    assert_eq!(IGNORED.map(on_host), ["edited"; 4]);
    assert_eq!(on_host("mended"), "wanted");
    assert_eq!(on_host("handlers"), "mended\n");

    // What was left has not become a habit of the playbook.
    project.local_resource("");
    project.changes().has("Twice (2)").has("host/line.kept");

    project.local_resource(&format!("{RULES}\ntriggers = 1"));
    let output = project.set_up();
    output.has("site.yml overwrites ignored drift on node1").has("host/line.kept").has("Twice (2)");
    assert_eq!(IGNORED.map(on_host), ["wanted", "edited\nwanted\n", "wanted", "wanted"]);
}

#[test]
fn a_rule_matches_the_real_path_that_a_secret_is_part_of() {
    // The newest release masks a result itself, before the provider gets it.
    for ansible in ["ansible-2.19", "ansible-2.22"] {
        let tasks = r#"- copy: {dest: "{{ root }}/{{ item }}/", src: conf}
  loop: ["{{ first }}", "{{ second }}"]"#;
        let arguments = r#"ignore_drift = [{ path = "*/myapp1/*" }]
            vault_password_files = ["password"]"#;
        let mut project = Project::local(tasks, arguments);
        project.ansible = ansible.to_owned();
        project.write("conf", "wanted");
        project.write("password", "vault-password");
        project.write("group_vars/all/vault.yml", "first: myapp1\nsecond: myapp2\n");
        let encrypt = "encrypt --vault-password-file=password group_vars/all/vault.yml";
        Output::of(project.program("ansible-vault").args(encrypt.split(' '))).exits(0);
        project.set_up();

        project.write("../host/myapp1/conf", "edited");
        project.write("../host/myapp2/conf", "edited");
        project.set_up().has("/conf").lacks("host/myapp");
        let on_host = ["1", "2"].map(|app| project.read(&format!("../host/myapp{app}/conf")));
        assert_eq!(on_host, ["edited", "wanted"]);
        project.no_changes();
    }
}

#[test]
fn run_once_stays_on_the_host_that_a_whole_run_picks() {
    let playbook = |more: &str| {
        format!(
            r#"
- hosts: all
  gather_facts: false
  serial: 2
  tasks:
    - name: Migrate
      shell: {{cmd: "touch {{{{ marker }}}}", creates: "{{{{ marker }}}}"}}
      vars: {{marker: "{{{{ root }}}}/migrated-{{{{ inventory_hostname }}}}"}}
      run_once: true
    - copy: {{dest: "{{{{ root }}}}/{{{{ inventory_hostname }}}}", content: wanted}}
{more}"#
        )
    };
    let arguments = r#"hosts = { for name in ["a", "b", "c"] : name => { connection = "local" } }
        remediate = "drifted""#;
    let project = Project::local("", arguments);
    let repair_b = || {
        project.write("../host/b", "edited");
        let output = project.set_up();
        assert_eq!(project.read("../host/b"), "wanted");
        let migrated =
            ["a", "b", "c"].map(|host| project.exists(&format!("../host/migrated-{host}")));
        assert_eq!(migrated, [true, false, true], "{}", output.text);
        let planned = project.state()["will_run_json"].as_str().unwrap().to_owned();
        let planned: serde_json::Value = serde_json::from_str(&planned).unwrap();
        json!(planned["hosts"].as_object().unwrap().keys().collect::<Vec<_>>())
    };
    project.write("site.yml", playbook(""));
    project.set_up();
    assert_eq!(repair_b(), json!(["b"]));

    // A result that only a real run gives comes from that same host.
    project.write(
        "site.yml",
        playbook(
            r#"    - {command: "echo {{ inventory_hostname }}", register: picked, run_once: true}
    - shell: echo {{ picked.stdout }} >{{ root }}/{{ inventory_hostname }}.picked"#,
        ),
    );
    project.set_up();
    assert!(repair_b().as_array().unwrap().contains(&json!("a")));
    assert_eq!(project.read("../host/b.picked"), "a\n");
}
