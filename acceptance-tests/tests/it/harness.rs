//! The harness itself: nothing that a test starts can hang the suite, or stay behind.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::time::Duration;

use acceptance_tests::process::{self, Running, Signal, signal, wait_until};
use acceptance_tests::{Lab, Output, Project};

/// Leaves an orphan in its process group and a child outside it, and writes down all three ids.
const SPRAWLING: &str = r#"
echo started
(sleep 600 & echo $! >>ids)
python3 -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(600)' >>ids &
echo $$ >>ids
wait
"#;

/// The wrapper makes the task change in each check after the apply's own, which no replay can tell.
#[test]
#[should_panic(expected = "the next plan with no recording is not empty")]
fn an_apply_fails_its_test_if_only_a_full_check_finds_drift() {
    let project = Project::local("- {debug: {}, changed_when: is_late | bool}", "");
    project.write_script(
        "../counting",
        r#"#!/bin/sh
case "$*" in *--check*) echo >>../checks ;; esac
[ "$(cat ../checks 2>/dev/null | wc -l)" -gt 1 ] && is_late=true || is_late=false
exec ansible-playbook "$@" --extra-vars is_late=$is_late
"#,
    );
    project.provider("ansible_playbook = \"../counting\"");
    project.apply();
}

#[test]
fn a_command_that_overruns_fails_its_test_and_ends() {
    let project = Project::default();
    let mut command = project.program("sh");
    command.args(["-c", "echo started; sleep 600 & echo $! >ids; echo $$ >>ids; wait"]);
    let running = Running::start_with_limit(&mut command, Duration::from_secs(2));

    // The limit holds even while nobody waits for the command.
    assert_gone(&written_ids(&project, 2));
    let panic = catch_unwind(AssertUnwindSafe(|| running.wait())).err().unwrap();
    assert!(panic.downcast::<String>().unwrap().ends_with("did not end within 2s:\nstarted\n"));
}

#[test]
fn a_panic_ends_a_running_command_and_all_that_it_started() {
    let project = Project::default();
    let running = Running::start(project.program("sh").args(["-c", SPRAWLING]));
    let ids = written_ids(&project, 3);
    let outcome = catch_unwind(AssertUnwindSafe(move || {
        let _running = running;
        panic!("as a failed assertion would");
    }));
    assert!(outcome.is_err());
    assert_gone(&ids);
}

#[test]
fn what_a_finished_command_left_ends_with_it_or_with_the_project() {
    let project = Project::default();
    Output::of(project.program("sh").args(["-c", "sleep 600 & echo $! >ids"])).exits(0).within(60);
    assert_gone(&written_ids(&project, 1));

    let daemon = "import subprocess; \
                  print(subprocess.Popen(['sleep', '600'], start_new_session=True).pid)";
    let output = Output::of(project.program("python3").args(["-c", daemon])).exits(0);
    let id = output.stdout.trim().parse().unwrap();
    assert!(process::all().iter().any(|each| each.id == id));
    drop(project);
    assert_gone(&[id]);
}

#[test]
fn a_panic_removes_the_containers() {
    let Some(lab) = Lab::start(1) else { return };
    let name = lab.name.clone();
    assert_eq!(containers_and_networks(&name), 2);
    let outcome = catch_unwind(move || {
        let _lab = lab;
        panic!("as a failed assertion would");
    });
    assert!(outcome.is_err());
    assert_eq!(containers_and_networks(&name), 0);
}

#[test]
fn a_killed_test_program_leaves_no_command_or_container() {
    let Some(_has_docker) = Lab::start(0) else { return };
    let project = Project::default();
    let mut test_program = project.program(std::env::current_exe().unwrap());
    test_program.args(["--ignored", "--exact", "harness::stand_in_for_a_test_that_is_killed"]);
    // The Docker client finds its engine through the real home folder.
    test_program.envs(std::env::home_dir().map(|home| ("HOME", home)));
    let running = Running::start(test_program.env("IS_STAND_IN", "1"));
    let ids = written_ids(&project, 1);
    let lab = project.read("lab");
    assert_eq!(containers_and_networks(&lab), 2);

    signal(running.id, Signal::KILL);
    assert_gone(&ids);
    wait_until("the lab is gone", 60, || containers_and_networks(&lab) == 0);
}

#[test]
#[ignore = "another test starts it"]
fn stand_in_for_a_test_that_is_killed() {
    if std::env::var_os("IS_STAND_IN").is_none() {
        return;
    }
    let lab = Lab::start(1).unwrap();
    std::fs::write("lab", &lab.name).unwrap();
    Output::of(Command::new("sh").args(["-c", "echo $$ >ids; exec sleep 600"]));
}

fn written_ids(project: &Project, count: usize) -> Vec<u32> {
    wait_until("the process ids are written", 120, || {
        project.exists("ids") && project.read("ids").lines().count() == count
    });
    project.read("ids").lines().map(|line| line.parse().unwrap()).collect()
}

#[track_caller]
fn assert_gone(ids: &[u32]) {
    wait_until("the processes are gone", 20, || {
        !process::all().iter().any(|each| ids.contains(&each.id))
    });
}

fn containers_and_networks(lab: &str) -> usize {
    let filter = format!("name={lab}");
    let containers = Lab::docker(&["ps", "-aq", "--filter", &filter]);
    let networks = Lab::docker(&["network", "ls", "-q", "--filter", &filter]);
    containers.lines().count() + networks.lines().count()
}
