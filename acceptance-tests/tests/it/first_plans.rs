//! The plans of a create and of a destroy say what will run, and contact no host that is not trusted.

use std::io::Write;
use std::process::Stdio;

use acceptance_tests::{Lab, Project};
use serde_json::json;

use crate::{CONFIG, COUNT, SITE};

const TWO_PLAYS: &str = r#"
- name: App hosts
  hosts: app
  gather_facts: false
  serial: 1
  tasks:
    - {name: Make the file, copy: {dest: "{{ root }}/{{ inventory_hostname }}", content: ""}}
    - {name: Protect the file, file: {path: "{{ root }}/{{ inventory_hostname }}", mode: "0600"}}
    - {name: Migrate, raw: "true"}
- hosts: lb
  gather_facts: false
  tasks:
    - name: Install lb.conf
      copy: {dest: "{{ root }}/lb.conf", content: "{{ groups.app | join(' ') }}\n"}
"#;

const EXPECTED: &str = "The check ends here, as expected before a first run";

#[test]
fn a_blank_host_that_fails_its_check_hides_no_other_host_or_play() {
    let project = Project::default();
    project.write("site.yml", TWO_PLAYS);
    let inventory = format!("#!/bin/sh\ncat {:?}\n", project.outside("inventory.json"));
    project.write_script("inventory.sh", &inventory);
    let python = "{{ ansible_playbook_python }}";
    let variables = json!({"ansible_connection": "local", "ansible_python_interpreter": python});
    let set_app_hosts = |names: &[&str]| {
        let all = json!({"hosts": ["lb"], "vars": variables});
        let groups = json!({"app": names, "all": all, "_meta": {"hostvars": {}}});
        project.write("../inventory.json", groups.to_string());
    };
    set_app_hosts(&["app2", "app3"]);
    project.local_resource("hosts = null\ninventory_files = [\"inventory.sh\"]\ndiff = true");
    project
        .changes()
        .has("Preview of site.yml for its first run on app2, app3 and lb")
        .has(EXPECTED)
        .has(r#"may run "Migrate": command"#)
        .has("+ app2 app3");
    assert!(!project.exists("../host/app2"));
    project.run("apply ../saved.plan").exits(0).lacks("Preview of");

    set_app_hosts(&["app1", "app2", "app3"]);
    let mut plan = project.changes();
    plan.has(EXPECTED).has("+ app1 app2 app3").lacks("Could not check");
    assert_eq!(plan.refreshed()["drifted_hosts"], json!(["app1", "lb"]));
}

#[test]
#[ignore = "slow"]
fn only_a_host_whose_key_is_trusted_is_contacted_and_an_adoption_pins_the_others() {
    let Some(lab) = Lab::start(3) else { return };
    let [declared, known, stranger] = &lab.hosts[..] else { unreachable!() };
    let project = Project::default();
    project.write("site.yml", format!("{SITE}    - {{name: Migrate, command: touch /migrated}}\n"));
    project.write("../known_hosts", format!("{} {}\n", known.address, known.host_key()));
    let file = format!("UserKnownHostsFile={}", project.outside("known_hosts").display());
    project.write("ansible.cfg", format!("[ssh_connection]\nssh_common_args = -o {file}\n"));
    let hosts = lab.hosts_with(|host| {
        let keys = if host.name == declared.name { vec![host.host_key()] } else { Vec::new() };
        format!("address = {:?}, host_keys = {keys:?}", host.address)
    });
    project.resource(&format!("{hosts}\n{}", lab.ssh()));
    let before = stranger.sh("cat /var/log/sshd.log");

    project
        .changes()
        .has("The plan has not contacted node3")
        .has(r#"node1 and node2: (will run) runs "Migrate": command Install app.conf"#)
        .has(r#"node3: (will run) play "all" runs "Install app.conf" runs "Migrate": command"#);
    assert_eq!(stranger.sh("cat /var/log/sshd.log"), before);
    assert!(lab.hosts.iter().all(|host| !host.has("/etc/app.conf")));

    project.resource(&format!("{hosts}\n{}\non_create = \"adopt\"", lab.ssh()));
    project.set_up();
    assert!(project.state()["pinned_keys"].as_str().unwrap().contains(&stranger.host_key()));
    assert!(lab.hosts.iter().all(|host| !host.has("/migrated")));
}

#[test]
fn a_create_with_unknown_arguments_and_a_destroy_list_their_tasks() {
    let project = Project::local(&format!("{CONFIG}{COUNT}"), "");
    let wipe =
        "- {name: Clean up, hosts: all, gather_facts: false, tasks: [{name: Wipe, raw: 'true'}]}";
    project.write("destroy.yml", wipe);
    project.write("data.tf", "resource \"terraform_data\" \"name\" {}\n");
    project.local_resource("destroy_playbook = \"destroy.yml\"\ntriggers = terraform_data.name.id");
    project
        .changes()
        .has("not contacted node1, since some arguments are not known")
        .has(r#"runs "Install app.conf" runs "Count the run": command"#);

    // Terraform plans the create again as it applies, and the preview must not come twice.
    let mut command = project.command("apply -input=true");
    let mut apply = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    apply.stdin.take().unwrap().write_all(b"yes\n").unwrap();
    let output = String::from_utf8(apply.wait_with_output().unwrap().stdout).unwrap();
    assert!(output.contains("Apply complete"), "{output}");
    assert_eq!(output.matches("Preview of site.yml").count(), 1, "{output}");

    project
        .plan("-destroy", 2)
        .has("Preview of destroy.yml for the destroy")
        .has(r#"node1: (will run) play "Clean up" runs "Wipe": command"#);
}

#[test]
fn a_host_that_lacks_the_value_of_a_blank_one_is_not_checked() {
    let plays = r#"
- hosts: db
  gather_facts: false
  tasks:
    - {name: Protect the data, file: {path: "{{ root }}/data", mode: "0600"}}
    - {name: Name the port, set_fact: {db_port: 5432}}
- hosts: app
  gather_facts: false
  tasks:
    - name: Install app.conf
      copy: {dest: "{{ root }}/app.conf", content: "{{ hostvars.db.db_port | default(0) }}"}
"#;
    let project = Project::default();
    project.write("site.yml", plays);
    project.local_resource(
        r#"hosts = { for name in ["db", "app"] : name => { connection = "local" } }"#,
    );
    project
        .changes()
        .has(r#"app: (not checked) "Install app.conf" reads a value of db, whose check stopped"#)
        .lacks("app.conf @@");
}
