//! A plan shows little but the change, and a repair runs on no more hosts than it must.

use acceptance_tests::Project;
use serde_json::{Value as Json, json};

use crate::CONFIG;

const NOTIFYING: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - name: Install app.conf
      copy: {dest: "{{ root }}/{{ inventory_hostname }}.conf", content: "a=1\nb=2\nport=80\nc=3\nd=4\n"}
      notify: Reload
  handlers:
    - {name: Reload, command: "true"}
"#;

/// Repairs one edited line on `host`, and returns the length of its plan from the header to `Plan:`.
fn repair(project: &Project, host: &str) -> usize {
    let file = format!("../host/{host}.conf");
    project.write(&file, project.read(&file).replace("80", "81"));
    let plan = project.changes();
    let lines = plan.stdout.lines().skip_while(|line| !line.contains("# ansible_run.app"));
    let length = lines.take_while(|line| !line.starts_with("Plan:")).count() + 1;
    println!("The plan for {host} has {length} lines.");
    plan.has(&format!("runs on {host}, and runs 'Reload': handler"));
    project.run("apply ../saved.plan").exits(0);
    length
}

#[test]
#[ignore = "slow"]
fn the_plan_for_one_edited_line_is_short_for_any_fleet() {
    let configure = |project: &Project, size: usize, more: &str| {
        project.local_resource(&format!(
            "hosts = {{ for n in range({size}) : \"web${{n}}\" => {{ connection = \"local\" }} }}\n{more}"
        ));
    };
    let [(small, of_small), (_, of_large)] = [3, 12].map(|size| {
        let project = Project::default();
        project.write("site.yml", NOTIFYING);
        configure(&project, size, "");
        project.set_up();
        let before = project.state()["last_run"].clone();
        let length = repair(&project, "web1");
        let after = project.state()["last_run"].clone();
        assert_eq!(after["hosts"], before["hosts"]);
        assert_eq!(after["slowest_tasks"], before["slowest_tasks"]);
        (project, length)
    });
    assert!(of_small <= 40 && of_large == of_small, "{of_small} and {of_large} lines");

    // Under `brief` the entries are kept in `details`, from where they come back.
    configure(&small, 3, "diff = true\nbrief = true");
    repair(&small, "web2");
    configure(&small, 3, "diff = true");
    repair(&small, "web0");
    assert_eq!(small.state()["last_run"]["hosts"].as_object().unwrap().len(), 3);
    let with_diff = repair(&small, "web1");
    assert_eq!(with_diff, of_small + 4, "`diff` adds two lines of context on each side");
    small.plan("-refresh-only", 0);
}

#[test]
#[ignore = "slow"]
fn the_inventory_stays_known_unless_what_it_is_made_from_has_changed() {
    let tasks = "- group_by: {key: made}\n  changed_when: false\n- debug: {msg: one}";
    let project = Project::local(tasks, "");
    let user = project.outside("host/user");
    project.write("../host/user", "first");
    let script = r#"#!/bin/sh
echo '{"web": ["node1"], "_meta": {"hostvars": {"node1": {"ansible_user": "'$(cat USER)'"}}}}'
"#;
    project.write_script("hosts.sh", &script.replace("USER", user.to_str().unwrap()));
    let configure = |more: &str| {
        project.local_resource(&format!("inventory_files = [\"hosts.sh\"]\n{more}"));
    };
    let is_known = || {
        let plan = project.changes().json();
        let changes = plan["resource_changes"].as_array().unwrap();
        let ours = changes.iter().find(|change| change["type"] == "ansible_run").unwrap();
        ours["change"]["after_unknown"]["inventory"] != true
    };
    let has = |state: Json, text: &str| state["inventory"].as_str().unwrap().contains(text);
    configure("");
    project.set_up();

    // The playbook is edited, and `triggers` is unknown until the apply.
    project.tasks(&tasks.replace("one", "two"));
    project.write("other.tf", "resource \"terraform_data\" \"other\" {}");
    configure("triggers = terraform_data.other.id\nextra_vars = { port = 80 }");
    assert!(is_known());
    project.write("../host/user", "second");
    project.run("apply ../saved.plan").exits(0);
    assert!(has(project.state(), "first"));
    assert!(has(project.no_changes().refreshed(), "second"));

    project.write_script("hosts.sh", &project.read("hosts.sh").replace("web", "db"));
    assert!(!is_known());
    project.run("apply ../saved.plan").exits(0);
    assert!(has(project.state(), "\"db\"") && !has(project.state(), "made"));
}

#[test]
#[ignore = "slow"]
fn a_clean_host_is_neither_drained_nor_migrated_for_the_repair_of_another() {
    let playbook = r#"
- hosts: app
  gather_facts: false
  tasks:
    - {name: Migrate, shell: "echo migrate >>{{ root }}/log", run_once: true, register: migrated}
- hosts: app
  gather_facts: false
  serial: 1
  tasks:
    - name: Drain
      shell: echo drain {{ inventory_hostname }} >>{{ root }}/log
      delegate_to: lb
      changed_when: false
    - name: Install app.conf
      copy: {dest: "{{ root }}/{{ inventory_hostname }}", content: "{{ hostvars.app1.weight }}"}
      notify: Reload
  handlers:
    - {name: Reload, debug: {}}
- hosts: lb
  gather_facts: false
  tasks:
    - name: List the members
      copy:
        dest: "{{ root }}/lb"
        content: "{% for name in groups.app %}{{ name }}={{ hostvars[name].weight }} {% endfor %}"
"#;
    let project = Project::default();
    project.write("site.yml", playbook);
    project.local_resource(
        r#"hosts = { for name in ["lb", "app1", "app2"] :
             name => { connection = "local", groups = name == "lb" ? [] : ["app"] } }
           host_vars = { app1 = { weight = "w1" }, app2 = { weight = "w2" } }"#,
    );
    project.set_up();
    let log_of_repair = |host: &str| {
        project.write("../host/log", "");
        project.write(&format!("../host/{host}"), "by hand");
        project.set_up().has(&format!("site.yml repaired {host}")).lacks("also runs on");
        project.read("../host/log")
    };

    assert_eq!(log_of_repair("lb"), "");
    assert_eq!(project.read("../host/lb"), "app1=w1 app2=w2 ");
    assert_eq!(log_of_repair("app2"), "drain app2\n");
    assert_eq!(project.read("../host/app2"), "w1");
    assert_eq!(project.no_changes().refreshed()["drifted_hosts"], json!([]));
}

#[test]
fn a_warning_is_given_again_only_when_its_content_changes() {
    let tasks = format!("{CONFIG}- {{name: Greet, debug: {{}}, delay: 1, delay: 2}}");
    let project = Project::local(&tasks, "probes = [\"No such task\"]");
    project.set_up().has("has no effect").has("Ansible warns");
    project.write("../host/app.conf", "by hand\n");
    project.set_up().has("repaired node1").lacks("Ansible warns");
    project.local_resource("probes = [\"No such task\"]\ntriggers = 1");
    project.set_up().lacks("has no effect").lacks("Ansible warns");
    project.local_resource("probes = [\"Nor this one\"]\ntriggers = 2");
    project.set_up().has("\"Nor this one\" matches no task");
}
