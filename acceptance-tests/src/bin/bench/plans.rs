//! The ways to check hosts that a workload has been applied to.

use std::time::Duration;

use crate::fleet::{Fleet, Shape, mitogen, pipelining};
use crate::measure::{Measure, measure};
use crate::table::{self, Case};

/// What the plans are compared with.
pub enum Rivals {
    Nobody,
    Ansible,
    AnsibleAndVolant,
}

const CHECK: [&str; 2] = ["--check", "--diff"];

pub fn run(shape: &Shape, rounds: usize, rivals: Rivals) {
    let fleet = Fleet::start(shape);
    let first = fleet.terraform("apply -auto-approve", 0);
    println!(
        "The first apply, with its plan: {:.1?}, {:.0} MB, and {} kB of state\n",
        first.output.duration,
        first.megabytes,
        fleet.project.read("terraform.tfstate").len() / 1000
    );

    let clean = |measured: Measure| {
        let text = &measured.output.text;
        assert_eq!(text.matches("changed=0    unreachable=0").count(), shape.hosts, "{text}");
        measured
    };
    let check = |environment: &[(&str, String)]| clean(fleet.ansible(&CHECK, environment));
    let plan = |code| fleet.terraform("plan -detailed-exitcode", code);
    let with_no_recording = || {
        std::fs::remove_dir_all(fleet.project.outside("home/.cache")).unwrap();
        plan(0)
    };
    let with_drift = || {
        let (host, file) = (&fleet.lab.hosts[0], fleet.edit_by_hand(shape));
        let measured = plan(2);
        host.sh(&format!("sed '$d' {file} >/undone; cat /undone >{file}"));
        measured
    };
    let ansible: [Case; _] = [
        ("`ansible-playbook --check --diff` with pipelining", &|| check(&pipelining())),
        ("The same with Mitogen", &|| check(&mitogen())),
        ("The same with neither", &|| check(&[])),
    ];
    let volant: Case = ("Volant's check", &|| clean(fleet.volant(&CHECK)));
    let own: [Case; _] = [
        ("Plan, no recording", &with_no_recording),
        ("Plan, with a recording", &|| plan(0)),
        ("Plan, one host drifted", &with_drift),
        ("One SSH command on each host", &|| fleet.start_python_on_each_host()),
    ];
    let cases = match rivals {
        Rivals::Nobody => own.to_vec(),
        Rivals::Ansible => [&ansible[..], &own].concat(),
        Rivals::AnsibleAndVolant => [&ansible[..], &[volant], &own].concat(),
    };
    table::print(&cases, rounds);

    let own = measure(&mut fleet.project.command("plan"), Duration::from_millis(2));
    println!(
        "\nThe provider's own share of a plan with a recording: {:.0} ms of CPU, {:.0} MB",
        own.provider_milliseconds, own.provider_megabytes
    );
}
