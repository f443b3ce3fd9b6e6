//! Never the wrong host: pinned keys, and the ways to log in.

use std::process::Command;

use acceptance_tests::process::{Running, wait_until};
use acceptance_tests::{Lab, Output, Project};
use serde_json::json;

use crate::{HAND_EDIT, SITE};

#[test]
fn a_changed_key_stops_everything_until_the_new_machine_is_accepted() {
    let Some(lab) = Lab::start(1) else { return };
    let (host, project) = (&lab.hosts[0], Project::new(SITE, ""));
    let configure = |id: &str| {
        project.resource(
            &(lab.hosts_with(|host| format!("address = {:?}, instance_id = {id:?}", host.address))
                + &lab.ssh()),
        );
    };
    let known_hosts =
        || std::env::home_dir().and_then(|home| std::fs::read(home.join(".ssh/known_hosts")).ok());
    let before = known_hosts();
    configure("i-1");
    project.set_up();

    host.change_host_key();
    let logins = host.logins();
    let mut plan = project.changes();
    plan.has("node1: host key: The SSH host key is not the one that is known for this host");
    assert_eq!(plan.refreshed()["status"], "unknown");
    let output = project.apply_fails();
    output.has("No task or secret was sent").has("give its entry in `hosts` a new `instance_id`");
    project.assert_snapshot("error_changed_host_key", &output.without_stdout());
    assert_eq!(host.logins(), logins);

    configure("i-2");
    project
        .apply()
        .has("About to be rebuilt: node1")
        .has("nothing of what Ansible put on the old one");
    assert_eq!(known_hosts(), before);
    assert!(!project.exists("../home/.ssh/known_hosts"));
}

#[test]
#[ignore = "slow"]
fn given_keys_are_trusted_and_strict_trusts_no_others() {
    let Some(lab) = Lab::start(1) else { return };
    let (host, project) = (&lab.hosts[0], Project::new(SITE, ""));
    let configure = |keys: &[String], mode: &str| {
        let ssh = lab.ssh().replace(" }", &format!(", host_key_checking = {mode:?} }}"));
        project.resource(
            &(lab.hosts_with(|host| format!("address = {:?}, host_keys = {keys:?}", host.address))
                + &ssh),
        );
    };
    configure(&[], "strict");
    project.apply_fails().has("The SSH host key is not among those that are trusted.");

    let old = host.host_key();
    host.change_host_key();
    configure(&[old], "pin");
    project.apply_fails().has("The SSH host key of node1 is not the expected one");
    assert_eq!(host.logins(), 0);

    configure(&[host.host_key()], "strict");
    project.apply();
}

#[test]
#[ignore = "slow"]
fn a_bastion_by_proxy_jump_or_by_the_users_ssh_config() {
    let Some(lab) = Lab::start(2) else { return };
    let [bastion, inner] = &lab.hosts[..] else { unreachable!() };
    // Only Docker's own resolver, inside the network, knows the container's name.
    let hosts = format!("hosts = {{ inner = {{ address = {:?} }} }}\n", inner.container);
    let key = format!("private_key = file({:?})", lab.key_file());
    let ssh = format!(
        "ssh = {{ user = \"ansible\", {key}, proxy_jump = \"ansible@{}\" }}",
        bastion.address
    );
    let mut project = Project::new(SITE, &format!("{hosts}{ssh}"));
    project.set("TF_LOG_PROVIDER", "info");
    project.set_up().lacks("without a lock");
    project.no_changes().has("fast check: no change on inner");
    assert!(inner.has("/etc/app.conf") && !bastion.has("/etc/app.conf"));

    // The user's own `-F` and `-S` apply no less, and cost neither the bastion's key nor its pin.
    let by_alias = ssh.replace(&bastion.address, "gate");
    let project = Project::new(SITE, &format!("{hosts}{by_alias}\non_drift = \"ignore\""));
    let options = "-F ssh.cfg -S shared -o ControlMaster=auto -o ControlPersist=60";
    project.write("ansible.cfg", format!("[ssh_connection]\nssh_args = {options}\n"));
    project.write("ssh.cfg", format!("Host gate\n HostName {}\n", bastion.address));
    project.set_up();
    assert!(!project.exists("shared"));

    let project = Project::new(SITE, &hosts);
    project.write(
        "ansible.cfg",
        "[ssh_connection]\nssh_args = -F ssh.cfg -o ControlMaster=auto -o ControlPersist=60\n",
    );
    project.write(
        "ssh.cfg",
        format!(
            "Host {}\n ProxyJump gate\nHost gate\n HostName {}\n StrictHostKeyChecking no\n UserKnownHostsFile /dev/null\n\
             Host *\n User ansible\n IdentityFile {}\n",
            inner.container, bastion.address, lab.key_file().display()
        ),
    );
    inner.sh(HAND_EDIT);
    project.apply();
    assert_eq!(project.state()["last_run"]["hosts"]["inner"]["changed"], 1);
}

#[test]
fn a_bastion_is_sent_the_password_once_for_each_connection() {
    let Some(lab) = Lab::start(1) else { return };
    let bastion = &lab.hosts[0];
    let arguments = format!(
        "hosts = {{ inner = {{ address = \"127.0.0.1\" }} }}
         timeouts = {{ connect = \"1s\" }}
         ssh = {{ user = \"guarded\", password = \"wrong\", proxy_jump = \"guarded@{}\" }}",
        bastion.address
    );
    Project::new("- {hosts: all, gather_facts: false, tasks: [raw: id]}", &arguments).apply_fails();

    // Each line has the client's port, and so differs from those of other connections.
    let attempts = bastion.sh("grep 'Failed password' /var/log/sshd.log | sort | uniq -c");
    assert!(!attempts.is_empty());
    assert!(attempts.lines().all(|line| line.trim().starts_with("1 ")), "{attempts}");
}

#[test]
fn a_bastion_with_a_login_of_its_own_is_never_sent_that_of_the_hosts() {
    let Some(lab) = Lab::start(2) else { return };
    let [bastion, inner] = &lab.hosts[..] else { unreachable!() };
    bastion.sh("echo guarded:canary-of-the-bastion | chpasswd");
    inner.sh(": >/etc/ssh/authorized_keys");
    let project = |login: &str| {
        let arguments = format!(
            "hosts = {{ inner = {{ address = {:?} }} }}
             on_drift = \"ignore\"
             ssh = {{
               user = \"guarded\", password = \"canary-login-password\"
               proxy_jump = \"guarded@{}\", {login}
             }}",
            inner.container, bastion.address
        );
        Project::new("- {hosts: all, gather_facts: false, tasks: [raw: id]}", &arguments)
    };

    project("proxy_password = \"canary-of-the-bastion\"").set_up().lacks("canary");
    project(&format!("proxy_private_key = file({:?})", lab.key_file())).set_up();
    let log = bastion.sh("cat /var/log/sshd.log");
    assert!(log.contains("Accepted password") && log.contains("Accepted publickey"), "{log}");
    assert!(!log.contains("Failed password"), "{log}");
    assert!(!inner.sh("cat /var/log/sshd.log").contains("Failed password"));
}

#[test]
fn an_agent_logs_in_and_a_missing_sudo_password_fails_at_once() {
    let Some(lab) = Lab::start(1) else { return };
    let hosts = lab.hosts_with(|host| format!("address = {:?}, user = \"guarded\"", host.address));
    let mut project = Project::new(SITE, &hosts);
    let socket = project.outside("agent");
    let agent = Running::start(Command::new("ssh-agent").arg("-D").arg("-a").arg(&socket));
    wait_until("the agent listens", 10, || socket.exists());
    project.set("SSH_AUTH_SOCK", socket.display());
    Output::of(project.program("ssh-add").arg(lab.key_file())).exits(0);

    project
        .apply_fails()
        .within(30)
        .has("Cannot become another user on node1")
        .has("Set `become_password`");
    project.resource(&format!("{hosts}become_password = \"canary-login-password\""));
    project.set_up();
    project.no_changes();

    drop(agent);
    // With the agent gone there is no way in.
    let mut plan = project.changes();
    plan.has("node1: authentication").has("Check `ssh.user`");
    assert_eq!(plan.refreshed()["drifted_hosts"], json!([]));
}
