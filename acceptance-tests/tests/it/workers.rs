//! With `workers`, Ansible runs on other machines.

use acceptance_tests::process::{self, Signal, wait_until};
use acceptance_tests::{HOST_IMAGE, Host, Lab, Place, Project, ansible_image};

use crate::fast::{FULL, logging};
use crate::{CONFIG, COUNT, HAND_EDIT, SITE, closed_port};

const SECRET: &str = "canary-worker-secret";

/// Each worker is on the lab's network and on one of its own, where its host has only a name.
struct Networks {
    workers: [Host; 2],
    hosts: [Host; 2],
    lab: Lab,
}

impl Networks {
    fn start() -> Option<Networks> {
        let lab = Lab::start(0)?;
        let workers =
            ["eu", "us"].map(|name| lab.launch_image(&ansible_image(), &lab.name, name, &[]));
        let hosts = workers.each_ref().map(|worker| {
            let network = format!("{}-network", worker.container);
            Lab::docker(&["network", "create", "--internal", &network]);
            Lab::docker(&["network", "connect", &network, &worker.container]);
            lab.launch_image(HOST_IMAGE, &network, &format!("{}1", worker.name), &[])
        });
        workers.iter().chain(&hosts).for_each(Host::wait_for_sshd);
        Some(Networks { workers, hosts, lab })
    }

    /// Its `PATH` has no Ansible.
    fn project(&self, playbook: &str, arguments: &str) -> Project {
        let pairs = self.workers.iter().zip(&self.hosts);
        let hosts = pairs.map(|(worker, host)| {
            let Host { name, container, .. } = host;
            format!("{name} = {{ address = {container:?}, worker = {:?} }}\n", worker.name)
        });
        let hosts = format!("hosts = {{\n{}}}\n", hosts.collect::<String>());
        let mut project = Project::new(playbook, &format!("{hosts}{}{arguments}", self.lab.ssh()));
        project.place = Place::Here;
        project.set("PATH", "/usr/bin:/bin");
        let workers = self.workers.iter().map(|Host { name, address, .. }| {
            let options =
                "-oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -oConnectTimeout=5";
            let key = self.lab.key_file();
            let line = format!(
                "ssh {options} -i {} ansible@{address} ansible-runner worker",
                key.display()
            );
            format!("{name} = {{ command = {:?} }}\n", line.split(' ').collect::<Vec<_>>())
        });
        let workers = workers.collect::<String>();
        project.provider(&format!(
            "workers = {{\n{workers}}}\nsecret_vars = {{ token = {SECRET:?} }}"
        ));
        project
    }
}

/// The files of `worker` that hold the secret or a private key, and Ansible's processes there.
fn remains_on(worker: &Host) -> String {
    let folders = "/tmp /var/tmp /dev/shm /home";
    worker.sh(&format!(
        "grep -rlE '{SECRET}|^-----BEGIN OPENSSH' {folders} || true
         pgrep -fa '[a]nsible-playbook|[l]auncher|[m]ux' || true"
    ))
}

fn is_locked(host: &Host) -> bool {
    !host.sh("find /tmp -name '.terraform-ansible-lock.*' -user ansible").is_empty()
}

fn on_local_workers(tasks: &str, arguments: &str) -> Project {
    let host = |worker| format!("{{ connection = \"local\", worker = \"{worker}\" }}");
    let hosts = format!("hosts = {{ one = {}, two = {} }}", host("a"), host("b"));
    let mut project = Project::local(tasks, &format!("{hosts}\n{arguments}"));
    project.run_ansible(Place::Workers);
    project
}

#[test]
#[ignore = "slow"]
fn each_reaches_its_own_network_and_keeps_nothing() {
    let Some(networks) = Networks::start() else { return };
    let Networks { workers, hosts, .. } = &networks;
    let more = r#"
    - copy: {dest: /etc/token, content: "{{ token }} {{ playbook_dir }}"}
    - import_role: {name: look}
"#;
    let project = logging(networks.project(&format!("{SITE}{more}"), "diff = true"));
    project.write("ansible.cfg", "[defaults]\nroles_path = ../roles\n");
    let look = r#"- copy:
    dest: /root/seen
    content: |
      {{ lookup('pipe', 'find . -type f; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>&1 | tr "\0" " "') }}
  when: not ansible_check_mode"#;
    project.write("../roles/look/tasks/main.yml", look);
    for name in ["prod.tfvars", "old.tfstate", ".git/config", ".terraform/environment"] {
        project.write(name, "default");
    }

    project.set_up().lacks(SECRET);
    let seen = hosts[0].sh("cat /root/seen");
    assert!(seen.contains("./site.yml") && seen.contains("ansible-runner worker"), "{seen}");
    for unwanted in [SECRET, ".tfvars", ".tfstate", ".git/", ".terraform/"] {
        assert!(!seen.contains(unwanted), "{unwanted} in {seen}");
    }
    assert_eq!(project.state()["pinned_keys"].as_str().unwrap().lines().count(), 2);
    project.no_changes().has("fast check: no change on eu1 and us1").lacks(FULL);

    hosts[1].sh(&format!("{HAND_EDIT}; echo old >/etc/token"));
    let plan = project.changes();
    plan.has("environment=maintenance").has("no change on eu1").lacks(SECRET);
    project.run("apply ../saved.plan").exits(0).lacks(SECRET);
    assert!(hosts[1].sh("cat /etc/app.conf").contains("production"));

    workers[0].sh("mkdir /etc/ansible; echo '[defaults]' >/etc/ansible/ansible.cfg");
    project.no_changes().has("uses on the worker `eu` changed").has("no change on us1");
    project.write("../roles/look/tasks/main.yml", "[]");
    project.changes().has("../roles/look/tasks/main.yml");
    assert_eq!(workers.each_ref().map(remains_on), ["", ""]);
    assert!(!hosts.iter().any(is_locked));
}

#[test]
#[ignore = "slow"]
fn one_is_killed_in_mid_apply_and_then_the_others_link_is_cut() {
    let Some(networks) = Networks::start() else { return };
    let Networks { workers: [eu, us], hosts: [eu1, us1], lab } = &networks;
    let playbook = r#"
- hosts: all
  gather_facts: false
  tasks:
    - name: Wait
      shell: touch /tmp/waits; while [ -e /tmp/hold ]; do sleep 0.2; done
    - file: {path: /tmp/done, state: touch}
"#;
    let project = networks.project(playbook, "timeouts = { apply = \"4m\" }");
    let start_and_hold = |host: &Host| {
        host.sh("rm -f /tmp/waits /tmp/done; touch /tmp/hold");
        let apply = project.start("apply -auto-approve -replace=ansible_run.app");
        wait_until("the task runs", 120, || host.has("/tmp/waits") || apply.is_over());
        assert!(host.has("/tmp/waits"), "the apply ended first:\n{}", apply.wait().text);
        apply
    };
    project.set_up();

    us1.sh("rm /tmp/done");
    let apply = start_and_hold(eu1);
    eu.docker("kill");
    let output = apply.wait().exits(1);
    output.has("The provider lost the worker `eu`").has("us1 finished.");
    output.has("eu1 stopped after 0 of 2 tasks, at \"Wait\"");
    assert!(us1.has("/tmp/done") && !is_locked(us1));

    eu1.sh("rm /tmp/hold /tmp/.terraform-ansible-lock.*");
    eu.docker("start");
    eu.wait_for_sshd();
    assert_ne!(remains_on(eu), "");
    project.set_up();
    assert_eq!(remains_on(eu), "");

    eu.docker("stop -t0");
    let mut plan = project.changes();
    plan.has("Cannot run Ansible on the worker `eu`");
    plan.has("Could not check eu1 against");
    assert_eq!(plan.refreshed()["status"], "unknown");
    eu.docker("start");
    eu.wait_for_sshd();

    // A link that closes stops the playbook at once.
    let apply = start_and_hold(us1);
    let is_link = |it: &process::Process| it.command.contains(&format!("@{} ", us.address));
    process::signal(apply.descendants().into_iter().find(is_link).unwrap().id, Signal::KILL);
    wait_until("the worker stops", 15, || remains_on(us).is_empty() && !is_locked(us1));
    apply.wait().exits(1).has("The provider lost the worker `us`").has("eu1 finished.");

    // One that falls silent leaves it to the time limit. On a busy machine, so short a limit could
    // have ended the earlier applies.
    project.write("main.tf", project.read("main.tf").replace("\"4m\"", "\"45s\""));
    let apply = start_and_hold(us1);
    Lab::docker(&["network", "disconnect", &lab.name, &us.container]);
    apply.wait().exits(1).has("It was silent for 30s").has("eu1 finished.");
    wait_until("the worker stops", 30, || remains_on(us).is_empty() && !is_locked(us1));
    assert!(!us1.has("/tmp/done"));
}

#[test]
#[ignore = "slow"]
fn no_worker_starts_until_all_have_their_locks() {
    let Some(networks) = Networks::start() else { return };
    let [eu1, us1] = &networks.hosts;
    let hold = |seconds| {
        us1.sh(&format!(
            "echo $(($(date +%s) + {seconds})) ops >/tmp/.terraform-ansible-lock.other"
        ))
    };
    hold(110);
    let impatient = networks.project(SITE, "timeouts = { lock = \"1s\" }");
    impatient.apply_fails().has("Another apply holds the lock on us1").has("After 1s");
    assert!(!eu1.has("/etc/app.conf") && !is_locked(eu1));

    hold(20);
    networks.project(SITE, "").set_up();
    assert!(networks.hosts.iter().all(|host| host.has("/etc/app.conf") && !is_locked(host)));
}

#[test]
#[ignore = "slow"]
fn ctrl_c_stops_a_playbook_behind_docker_exec_or_says_that_it_may_be_running() {
    let Some(lab) = Lab::start(0) else { return };
    let worker = lab.launch_image(&ansible_image(), &lab.name, "eu", &[]);
    let tasks = "- shell: touch /tmp/waits; while [ -e /tmp/hold ]; do sleep 0.2; done\n\
                 - file: {path: /tmp/done, state: touch}";
    let mut project = Project::local(tasks, "");
    project.place = Place::Here;
    let script = format!(
        "[ ! -e ../cut ] && exec docker exec -i {} ansible-runner worker",
        worker.container
    );
    project.provider(&format!("workers = {{ eu = {{ command = [\"sh\", \"-c\", {script:?}] }} }}"));
    let start = || {
        worker.sh("rm -f /tmp/waits; touch /tmp/hold");
        let apply = project.start("apply -auto-approve");
        wait_until("the task runs", 120, || worker.has("/tmp/waits"));
        apply
    };

    let apply = start();
    apply.press_ctrl_c();
    apply.wait().exits(1).has("The playbook was cancelled").lacks("may still be running");
    assert_eq!(worker.sh("rm /tmp/hold; pgrep -fa '[a]nsible-playbook' || true"), "");
    wait_until("the worker is clean", 30, || remains_on(&worker).is_empty());
    assert_eq!(worker.sh("ls -A /tmp | grep -e done -e ansible- || true"), "");

    let apply = start();
    project.write("../cut", "");
    apply.press_ctrl_c();
    apply.wait().exits(1).has("It may still be running there").lacks("The playbook was cancelled");
}

#[test]
fn a_play_that_ties_its_hosts_together_is_refused_before_any_change() {
    let project = on_local_workers(COUNT, "");
    let play = project.read("site.yml");
    project.write("site.yml", play.replace("  tasks:", "  serial: 1\n  tasks:"));
    let output = project.apply_fails();
    output.has("A play with `serial` cannot span workers").has("on the workers `a` and `b`");

    project.tasks(&format!("{COUNT}- include_role: {{name: once}}"));
    project.write("roles/once/tasks/main.yml", "- include_tasks: \"{{ 'Deb' }}ian.yml\"");
    project.write("roles/once/tasks/Debian.yml", "- block: [{debug: {}, run_once: yes}]");
    project.apply_fails().has("has `run_once` at roles/once/tasks/Debian.yml");
    assert!(!project.exists("../host/runs"));

    // Which worker has a host is no reason for a run.
    project.write("main.tf", project.read("main.tf").replace("\"b\"", "\"a\""));
    project.set_up();
    project.write("main.tf", project.read("main.tf").replace("\"a\"", "\"b\""));
    project.set_up();
    assert_eq!(project.read("../host/runs").lines().count(), 2);
}

#[test]
fn a_task_gets_the_inventory_of_another_workers_host_and_nothing_else() {
    let tasks = r#"
- set_fact: {port: 8080}
- assert: {that: "hostvars.one.colour == 'red' and groups.all | length == 2"}
- group_by: {key: "is_{{ inventory_hostname }}"}
- debug: {msg: "{{ hostvars.one.ansible_facts.hostname | default('') }}"}
  <<: &tried {ignore_errors: true, when: inventory_hostname == 'two'}
  register: fact
- {debug: {msg: "{{ hostvars.one.port }}"}, register: result, <<: *tried}
- {debug: {msg: "{{ groups.is_one | default([]) }}"}, register: group, <<: *tried}
- {debug: {msg: "{{ ansible_play_hosts }}"}, register: peers, <<: *tried}
- {ping: {}, delegate_to: one, register: delegated, <<: *tried}
- {include_tasks: "{{ name_of_file }}", vars: {name_of_file: once.yml}}
- copy:
    dest: "{{ root }}/failures"
    content: "{{ [fact, result, group, peers, delegated, once] | select('failed') | map(attribute='msg') | join(' ') }}"
  when: inventory_hostname == 'two'
"#;
    let arguments = "host_vars = { one = { colour = \"red\", port = 80 } }\non_drift = \"ignore\"";
    let project = on_local_workers(tasks, arguments);
    project.write("once.yml", "- {ping: {}, run_once: true, register: once, ignore_errors: true}");
    project.set_up();
    let failures = project.read("../host/failures");
    for need in [
        "`ansible_facts` of one, which runs on another worker",
        "`port` of one, which runs on another worker",
        "the group `is_one`",
        "the list of the play's hosts",
        "a connection to one",
        "on one worker for `run_once`",
    ] {
        assert!(failures.contains(need), "{need} in {failures}");
    }
}

#[test]
#[ignore = "slow"]
fn the_hosts_of_an_inventory_are_spread_and_each_runs_once() {
    let tasks = "- shell: echo {{ inventory_hostname }} {{ playbook_dir }} >>{{ root }}/runs";
    let mut project = Project::default();
    project.run_ansible(Place::Workers);
    project.write("group_vars/all.yml", format!("root: {:?}", project.outside("host")));
    project.tasks(&format!("{tasks}\n- debug: {{msg: \"{{{{ zone | default(0) + 1 }}}}\"}}"));
    let play = project.read("site.yml");
    project.write("site.yml", format!("{play}{}", play.replace("hosts: all", "hosts: localhost")));
    project.write(
        "../inventory/hosts",
        "web[1:4] ansible_connection=local ansible_python_interpreter=python3",
    );
    project.write("../inventory/group_vars/all.yml", "root: /nowhere\nzone: 1");
    project.resource("inventory_files = [\"../inventory/hosts\"]\nlock = false");
    project.apply();

    let runs = project.read("../host/runs");
    let mut runs: Vec<_> = runs.lines().map(|line| line.split_once(' ').unwrap()).collect();
    runs.sort();
    let hosts: Vec<_> = runs.iter().map(|(host, _)| *host).collect();
    assert_eq!(hosts, ["localhost", "web1", "web2", "web3", "web4"]);
    assert_eq!(runs[1..].iter().filter(|(_, folder)| *folder == runs[1].1).count(), 2);
}

#[test]
fn what_goes_wrong_with_a_worker_or_its_files_is_named() {
    let project = Project::local(CONFIG, "");
    let with_command = |command: &str| {
        project.provider(&format!("workers = {{ eu = {{ command = {command} }} }}"));
        project.apply_fails()
    };
    with_command("[]").has("`workers[\"eu\"].command` must have a program");
    with_command("[\"no-such-program\"]").has("`workers[\"eu\"].command` does not start");
    with_command("[\"true\"]").has("has to lead to `ansible-runner worker`");
    let ssh = format!("[\"ssh\", \"-p{}\", \"127.0.0.1\"]", closed_port());
    with_command(&ssh).has("Cannot run Ansible on the worker `eu`").has("Connection refused");
    project.provider("workers = { eu = { command = [\"true\"] } }\nansible_version = \"2.19\"");
    project.apply_fails().has("`workers` cannot be set along with `ansible_version`");

    let tasks = "- debug: {msg: \"{{ lookup('password', 'made-up') | length }}\"}";
    let project = on_local_workers(tasks, "on_drift = \"ignore\"");
    project.set_up().has("keeps no file");
    project.write(
        "main.tf",
        project.read("main.tf").replace("\"b\"", "\"c\"").replace("ignore", "update"),
    );
    project.tasks(CONFIG);
    project.apply_fails().has("`hosts[\"two\"].worker` must be one of `workers`");
}
