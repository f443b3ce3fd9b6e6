//! Locks on the hosts, and `max_forks`.

use acceptance_tests::process::{Signal, signal, wait_until};
use acceptance_tests::{Lab, Project};

/// Fails if another run is inside it on the same host. It stays inside while `/tmp/stay` exists.
const EXCLUSIVE: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - raw: mkdir /tmp/inside && sleep 1 && while [ -e /tmp/stay ]; do sleep 0.2; done && rmdir /tmp/inside
"#;

fn contender(lab: &Lab, names: &[usize], more: &str) -> Project {
    let hosts = names.iter().enumerate().map(|(order, index)| {
        format!("h{order} = {{ address = {:?} }}", lab.hosts[*index].address)
    });
    let hosts = hosts.collect::<Vec<_>>().join(", ");
    Project::new(
        EXCLUSIVE,
        &format!("hosts = {{ {hosts} }}\n{}on_drift = \"ignore\"\n{more}", lab.ssh()),
    )
}

#[test]
fn overlapping_host_sets_take_turns_and_do_not_deadlock() {
    let Some(lab) = Lab::start(3) else { return };
    let projects = [[0, 1], [1, 2], [2, 0]].map(|names| contender(&lab, &names, ""));
    for running in projects.each_ref().map(|project| project.start("apply -auto-approve")) {
        running.wait().exits(0);
    }
    assert!(lab.hosts.iter().all(|host| host.sh("ls -A /tmp").is_empty()));
}

#[test]
fn a_second_apply_is_told_who_holds_the_lock_and_outlasts_a_dead_holder() {
    let Some(lab) = Lab::start(1) else { return };
    let (host, first) = (&lab.hosts[0], contender(&lab, &[0], ""));
    host.sh("touch /tmp/stay");
    let holder = first.start("apply -auto-approve");
    wait_until("the first apply is inside", 60, || host.has("/tmp/inside"));
    let claim = host.sh("cat /tmp/.terraform-ansible-lock.*");

    let second = contender(&lab, &[0], "timeouts = { lock = \"2s\" }");
    let output = second.apply_fails();
    output
        .has("Another apply holds the lock on h0")
        .has(&format!("(Terraform process {},", holder.id));
    wait_until("the claim is renewed", 30, || {
        host.sh("cat /tmp/.terraform-ansible-lock.*") != claim
    });

    signal(holder.id, Signal::KILL);
    // Waiting for `holder` would have the harness kill its provider, which has to notice by itself.
    wait_until("the holder is dead", 10, || holder.is_over());
    host.sh("rm /tmp/stay; sleep 0.5; rm -rf /tmp/inside");
    contender(&lab, &[0], "timeouts = { lock = \"60s\" }").apply();
}

#[test]
fn an_apply_that_loses_its_lock_stops_and_one_that_is_interrupted_releases_it() {
    let Some(lab) = Lab::start(1) else { return };
    let host = &lab.hosts[0];
    let project = contender(&lab, &[0], "");
    let enter = || {
        host.sh("rm -f /tmp/stay; sleep 0.5; rm -rf /tmp/inside; touch /tmp/stay");
        let running = project.start("apply -auto-approve");
        wait_until("the apply is inside", 60, || host.has("/tmp/inside"));
        running
    };
    let claims = || host.sh("cat /tmp/.terraform-ansible-lock.* 2>/dev/null || true");

    let running = enter();
    assert!(claims().contains("site.yml"));
    running.press_ctrl_c();
    running.wait().exits(1);
    assert_eq!(claims(), "");

    let running = enter();
    host.sh("stem=/tmp/.terraform-ansible-lock; ours=$(echo $stem.*)
         echo $(($(date +%s) + 100)) a rival >$stem.rival; rm $ours");
    let output = running.wait().exits(1);
    output.has("The lock on h0 was lost").has("h0 held by a rival").has("h0 stopped after 0 tasks");
    assert!(claims().ends_with("a rival") && claims().lines().count() == 1);
}

/// Stands for WinRM or a network device: it runs no POSIX shell.
const CONNECTION: &str = r#"
DOCUMENTATION = "name: appliance"
from ansible.plugins.connection import ConnectionBase
class Connection(ConnectionBase):
    transport = "appliance"
    def _connect(self): pass
    def exec_command(self, cmd, in_data=None, sudoable=True):
        with open("commands", "a") as log: log.write(cmd + "\n")
        return 0, b"% ok", b""
    def put_file(self, a, b): pass
    def fetch_file(self, a, b): pass
    def close(self): pass
"#;

#[test]
fn other_kinds_of_host_pass_with_no_lock() {
    let project = Project::new(
        "- {hosts: all, gather_facts: false, tasks: [raw: show version]}",
        "hosts = { switch = { connection = \"appliance\" } }",
    );
    project.write("connection_plugins/appliance.py", CONNECTION);
    project.apply().has("The lock is off on switch").lacks("without a lock");
    assert_eq!(project.read("commands"), "echo terraform\nshow version\n");
}

#[test]
#[ignore = "slow"]
fn thirty_resources_stay_within_max_forks() {
    let tasks = "- raw: cd {{ root }}; echo + >>load; sleep 0.5; echo - >>load";
    let hosts = "hosts = { for n in range(each.value == 0 ? 5 : 1) : \"h${n}\" => { connection = \"local\" } }";
    let project = Project::local(
        tasks,
        &format!("for_each = {{ for n in range(30) : n => n }}\n{hosts}\non_drift = \"ignore\""),
    );
    project.provider("max_forks = 3");
    project.apply();

    let load = project.read("../host/load");
    let levels = load.lines().scan(0, |level, line| {
        *level += if line == "+" { 1 } else { -1 };
        Some(*level)
    });
    assert_eq!((load.lines().count(), levels.max()), (2 * 34, Some(3)));
}
