//! Plans and errors that a person can read: short, and with the object or the cause named.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use acceptance_tests::{Lab, Output, Project, tools};
use serde_json::Value as Json;

use crate::CONFIG;

#[test]
fn the_readme_shows_the_whole_of_a_brief_plan() {
    let project = Project::with_pinned_tools();
    project.tasks(&CONFIG.replace("{{ root }}/app.conf", "{{ inventory_hostname }}/app.conf"));
    project.resource(
        "hosts = { for n in [1, 2, 3] : \"web${n}\" => { connection = \"local\" } }
         diff = true\nbrief = true\nlock = false",
    );
    for host in ["web1", "web2", "web3"] {
        project.write(&format!("{host}/app.conf"), "");
    }
    project.set_up();
    project.write("web1/app.conf", "environment=maintenance\nmanaged_by=ansible\n");

    let plan = project.changes();
    let start = plan.stdout.find("  # ansible_run.app").unwrap();
    let end = start + plan.stdout[start..].find("to destroy.").unwrap() + "to destroy.".len();
    let shown = plan.stdout[start..end].replace(project.state()["id"].as_str().unwrap(), "ID");
    assert!(shown.lines().count() <= 24, "{shown}");
    let readme = fs::read_to_string(tools::repository().join("README.md")).unwrap();
    let (before_id, after_id) = shown.split_once("ID").unwrap();
    assert!(readme.contains(before_id) && readme.contains(after_id), "{shown}");

    project.run("apply ../saved.plan").exits(0);
    let state = project.state();
    let details: Json = serde_json::from_str(state["details"].as_str().unwrap()).unwrap();
    assert!(state["last_run"].is_null() && state["unchecked"].is_null());
    assert_eq!(details["last_run"]["hosts"]["web1"]["changed"], 1);
    project.plan("-refresh-only", 0);
}

#[test]
fn a_finding_says_what_is_so_now_of_an_account_a_group_a_service_and_a_package() {
    let Some(lab) = Lab::start(1) else { return };
    let project = Project::new(
        r#"
- hosts: all
  gather_facts: false
  become: true
  tasks:
    - {name: Have the group, group: {name: deploy, gid: 2000}}
    - {name: Have the tools, apt: {name: [procps, hello]}, diff: false}
    - {name: Run the service, sysvinit: {name: app, state: started}}
    - {include_tasks: account.yml, loop: [{name: alice}, {name: bob}], loop_control: {loop_var: person}}
"#,
        &lab.arguments(),
    );
    project.write(
        "account.yml",
        "- {name: 'Account {{ person.name }} on {{ inventory_hostname }}', user: {name: '{{ person.name }}', groups: users, password_expire_max: 90}}",
    );
    let host = &lab.hosts[0];
    host.sh(
        "printf '#!/bin/sh\\ncase $1 in start) touch /run/app;; status) test -e /run/app || exit 3;; esac\\n' >/etc/init.d/app
         chmod +x /etc/init.d/app",
    );
    project.set_up();
    host.sh(
        "usermod -aG sudo bob; chage -M 999 bob; userdel alice; groupmod -g 2001 deploy; dpkg -r hello; rm /run/app",
    );
    project
        .changes()
        .has("\"Account bob on ...\" = <<-EOT @@ user bob @@ - password_expire_max: 999 - groups: sudo, users + password_expire_max: 90 + groups: users")
        .has("@@ user alice @@ - state: absent + state: present")
        .has("@@ group deploy @@ - gid: 2001 + gid: 2000")
        .has("@@ package procps, hello @@ - hello: not installed + hello: installed")
        .has("@@ service app @@ - state: stopped + state: started")
        .lacks("differs");
}

#[test]
fn an_error_gives_a_commands_status_and_last_lines_beside_ansibles_warnings() {
    let task = "- shell: seq 100; echo the disk is full for {{ token }} >&2; exit 4";
    let project = Project::local(task, "secret_vars = { token = \"canary-token\" }");
    project.write("ansible.cfg", "");
    fs::set_permissions(&project.folder, Permissions::from_mode(0o777)).unwrap();
    let failed = project.apply_fails();
    failed.has("The command exited with status 4. ... 97 98 99 100 the disk is full for (hidden)");
    assert_eq!(failed.text.matches("world writable directory").count(), 1, "{}", failed.text);
}

#[test]
fn a_vault_that_does_not_open_is_named_and_promises_nothing() {
    let project = Project::local("- debug: {var: token}", "");
    project.write("../password", "right");
    let mut vault = project.program(tools::folder(&project.ansible).join("bin/ansible-vault"));
    project.write("group_vars/all/vault.yml", "token: canary-token\n");
    vault.args(["encrypt", "--vault-password-file=../password", "group_vars/all/vault.yml"]);
    Output::of(&mut vault).exits(0);
    project.provider("vault_passwords = { default = \"right\" }");
    project.set_up();

    project.provider("vault_passwords = { default = \"wrong\" }");
    project
        .changes()
        .has("group_vars/all/vault.yml")
        .has("the apply will fail too")
        .has("\"unknown\" -> (known after apply)");
    project.run("destroy -auto-approve").exits(0);
}

#[test]
fn a_bastion_that_refuses_the_login_is_named_at_once() {
    let Some(lab) = Lab::start(1) else { return };
    let bastion = &lab.hosts[0];
    let arguments = format!(
        "hosts = {{ inner = {{ address = \"127.0.0.1\" }} }}
         ssh = {{ user = \"ansible\", private_key_file = {:?}, proxy_jump = \"stranger@{}\" }}",
        lab.key_file(),
        bastion.address
    );
    Project::new("- {hosts: all, gather_facts: false, tasks: [raw: id]}", &arguments)
        .apply_fails()
        .within(60)
        .has("Cannot log in to the bastion on the way to inner")
        .has(&format!("The bastion refused the login: stranger@{}", bastion.address));
    let logins: usize = bastion.sh("grep -c '^Invalid user' /var/log/sshd.log").parse().unwrap();
    assert!(logins <= 3, "{logins}");
}
