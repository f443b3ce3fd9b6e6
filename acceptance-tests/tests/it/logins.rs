//! Waiting for a host and logging in to it, where either differs from the usual.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::sync::mpsc;
use std::time::Duration;

use acceptance_tests::process::wait_until;
use acceptance_tests::{Lab, Project, tools};

use crate::SITE;
use crate::fast::{FULL, REPLAYED, logging};

/// Starts a WinRM server on loopback that refuses every login. Returns its port, and the
/// `Authorization` header of each request.
fn refusing_winrm_server() -> (u16, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (sender, logins) = mpsc::channel();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut request = BufReader::new(stream.unwrap());
            let lines = request.by_ref().lines().map(Result::unwrap);
            let headers: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let header = |name| headers.iter().find_map(|line| line.strip_prefix(name)).unwrap();
            let mut body = vec![0; header("Content-Length: ").parse().unwrap()];
            request.read_exact(&mut body).unwrap();
            sender.send(header("Authorization: ").to_owned()).unwrap();
            let answer = b"HTTP/1.0 401 Unauthorized\r\nContent-Length: 0\r\n\r\n";
            request.get_mut().write_all(answer).unwrap();
        }
    });
    (port, logins)
}

#[test]
fn winrm_gets_the_password_of_ssh_and_a_wrong_one_only_once() {
    let (port, logins) = refusing_winrm_server();
    let mut project = Project::new(
        "- {hosts: all, gather_facts: false, vars: {ansible_winrm_scheme: http}, tasks: [raw: id]}",
        &format!(
            "hosts = {{ win = {{ address = \"127.0.0.1\", port = {port}, connection = \"winrm\" }} }}
             ssh = {{ user = \"admin\", password = \"canary-wrong\" }}"
        ),
    );
    project.set("PYTHONPATH", tools::folder("windows-clients").display());

    let output = project.apply_fails();
    output.has("Cannot log in to win").has("The password was refused").lacks("canary-wrong");
    // This is `admin:canary-wrong` in base 64.
    assert_eq!(logins.try_iter().collect::<Vec<_>>(), ["Basic YWRtaW46Y2FuYXJ5LXdyb25n"]);
}

#[test]
#[ignore = "slow"]
fn a_new_host_is_waited_for_until_its_key_arrives() {
    let Some(lab) = Lab::start(1) else { return };
    let host = &lab.hosts[0];
    let refusals = || host.sh("grep -c 'authenticating user' /var/log/sshd.log || true");
    host.sh("mv /etc/ssh/authorized_keys /root/late");
    let project = Project::new(SITE, &lab.arguments());

    let apply = project.start("apply -auto-approve");
    wait_until("a login is refused", 120, || refusals() != "0");
    std::thread::sleep(Duration::from_secs(40));
    host.sh("mv /root/late /etc/ssh/authorized_keys");
    apply.wait().exits(0).lacks("without a lock");
    assert!(refusals().parse::<u32>().unwrap() <= 6, "{}", refusals());
}

#[test]
#[ignore = "slow"]
fn a_plan_sends_a_changed_password_once_and_says_why_a_frozen_host_is_unknown() {
    let Some(lab) = Lab::start(1) else { return };
    let host = &lab.hosts[0];
    // The task stays on the host for as long as this file is there.
    let task = "shell: 'while [ -e /slow ]; do touch /tmp/inside; sleep 1; done'";
    let project = Project::new(
        &format!(
            "- {{hosts: all, gather_facts: false, \
                 tasks: [{{{task}, check_mode: false, changed_when: false}}]}}"
        ),
        &format!(
            "hosts = {{ node1 = {{ address = {:?} }} }}
             ssh = {{ user = \"guarded\", password = \"canary-login-password\" }}",
            host.address
        ),
    );
    project.write("ansible.cfg", "[ssh_connection]\nretries = 2\n");
    host.sh("echo >/etc/ssh/authorized_keys");
    project.set_up();
    let recordings = project.recordings();
    let recording = std::fs::read(&recordings[0]).unwrap();

    host.sh("echo guarded:another | chpasswd");
    let replayed = project.changes().refreshed();
    assert_eq!(host.sh("grep -c 'Failed password' /var/log/sshd.log"), "1");
    std::fs::remove_file(&recordings[0]).unwrap();
    let mut plan = project.changes();
    plan.has("node1: authentication: The password was refused");
    assert_eq!(host.sh("grep -c 'Failed password' /var/log/sshd.log"), "2");
    assert_eq!(plan.refreshed()["drift"], replayed["drift"]);

    host.sh("echo guarded:canary-login-password | chpasswd; touch /slow");
    std::fs::write(&recordings[0], recording).unwrap();
    let plan = project.start("plan");
    wait_until("the task runs", 120, || host.has("/tmp/inside"));
    host.docker("pause");
    plan.wait().exits(0).has("The host stopped answering");
}

#[test]
fn neither_a_talkative_login_nor_a_linked_tmpdir_costs_the_replay_or_the_details() {
    let Some(lab) = Lab::start(1) else { return };
    let host = &lab.hosts[0];
    host.sh("chsh -s /bin/bash ansible
         echo 'echo Welcome at $(date +%N); echo Mind the gap >&2' >/home/ansible/.bashrc");
    let mut project = logging(Project::new(
        &format!("{SITE}    - user: {{name: guarded, shell: /bin/sh}}\n"),
        &format!(
            "hosts = {{ node1 = {{ address = {:?} }} }}
             ssh = {{ user = \"ansible\", private_key = file({:?}) }}",
            host.address,
            lab.key_file()
        ),
    ));
    symlink(project.outside("tmp"), project.outside("link")).unwrap();
    project.set("TMPDIR", project.outside("link").display());

    project.set_up().lacks("without a lock").lacks(".pyc");
    project.no_changes().has(REPLAYED).lacks(FULL);
    host.sh("chsh -s /bin/bash guarded");
    project.changes().has("/bin/bash").lacks("differs\"");
}
