//! The ways to check one workload, in turn, round after round.

use std::time::Duration;

use acceptance_tests::process::Running;
use acceptance_tests::{Lab, Project, tools};

use crate::measure::{Measure, TIME_LIMIT, measure};

const INTERVAL: Duration = Duration::from_millis(250);

/// The workload, with state, on hosts that it has been applied to.
pub fn applied(workload: &str, lab: &Lab) -> Project {
    let project = Project::default();
    project.copy(&format!("acceptance-tests/playbooks/{workload}"));
    project.resource(&(lab.arguments() + "timeouts = { check = \"1h\" }"));
    // Installed as a user has it, so that every command verifies the binary's checksum.
    let config = project.read("../cli.tfrc");
    project.write(
        "../cli.tfrc",
        config
            .lines()
            .filter(|line| !line.contains("dev_overrides"))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    project.init();
    // Mitogen only shortens the set-up. Nothing that is measured sees it, unless it says so.
    let mut apply = project.command("apply -auto-approve");
    Running::start_with_limit(apply.envs(mitogen()), TIME_LIMIT).wait().exits(0);
    project
}

pub fn run(workload: &str, hosts: usize, rounds: usize) {
    let lab = Lab::start(hosts).expect("a Docker engine");
    let project = applied(workload, &lab);
    let inventory =
        lab.hosts.iter().map(|host| format!("{} ansible_host={}\n", host.name, host.address));
    project.write("../hosts.ini", inventory.collect::<String>());
    let options = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR";

    let ansible = |environment: &[(&str, String)]| {
        let mut command =
            project.program(tools::folder(&project.ansible).join("bin/ansible-playbook"));
        command.args(["--check", "--diff", "-i", "../hosts.ini", "-u", "ansible", "site.yml"]);
        command
            .arg("--private-key")
            .arg(lab.key_file())
            .arg(format!("--ssh-common-args={options}"));
        let sockets = tempfile::tempdir().unwrap();
        command
            .env("ANSIBLE_SSH_CONTROL_PATH_DIR", sockets.path())
            .env("ANSIBLE_HOST_KEY_CHECKING", "0");
        let measured = measure(command.envs(environment.iter().cloned()), INTERVAL);
        assert_eq!(
            measured.output.text.matches("changed=0    unreachable=0    failed=0").count(),
            hosts,
            "{}",
            measured.output.text
        );
        measured
    };
    let plan = |code: i32| {
        let measured = measure(&mut project.command("plan -detailed-exitcode"), INTERVAL);
        assert_eq!(measured.output.code, code, "{}", measured.output.text);
        measured
    };
    let cold = || {
        let _ = std::fs::remove_dir_all(project.outside("home/.cache"));
        plan(0)
    };
    let drifted = || {
        let file =
            if workload == "base-server" { "/etc/app/app.conf" } else { "/etc/web/web.conf" };
        lab.hosts[0].sh(&format!("echo by hand >>{file}"));
        let measured = plan(2);
        lab.hosts[0].sh(&format!("sed '$d' {file} >/undone; cat /undone >{file}"));
        measured
    };
    let floor = || {
        let key = lab.key_file().display().to_string();
        let each = lab.hosts.iter().map(|host| {
            format!("ssh {options} -i {key} ansible@{} sudo python3 -c pass &\n", host.address)
        });
        measure(project.program("sh").args(["-c", &(each.collect::<String>() + "wait")]), INTERVAL)
    };
    let cases: [(&str, &dyn Fn() -> Measure); 7] = [
        ("`ansible-playbook --check --diff`", &|| ansible(&[])),
        ("with pipelining", &|| ansible(&[("ANSIBLE_PIPELINING", "1".to_owned())])),
        ("with Mitogen", &|| ansible(&mitogen())),
        ("`terraform plan`, cold cache", &cold),
        ("`terraform plan`, warm cache", &|| plan(0)),
        ("`terraform plan`, warm cache, one host drifted", &drifted),
        ("SSH floor", &floor),
    ];

    let mut results = cases.map(|_| Vec::new());
    for _ in 0..rounds {
        for ((name, case), results) in cases.iter().zip(&mut results) {
            let measured = case();
            eprintln!("{name}: {:.2?}", measured.output.duration);
            results.push((measured.output.duration.as_secs_f64(), measured.megabytes));
        }
    }
    let mean = |results: &[(f64, f64)]| {
        results.iter().map(|(seconds, _)| seconds).sum::<f64>() / rounds as f64
    };
    println!(
        "\n{workload}, {hosts} hosts, mean of {rounds}\n\n| | Wall | Against stock | Peak memory |\n|---|---|---|---|"
    );
    for ((name, _), own) in cases.iter().zip(&results) {
        let peak = own.iter().map(|(_, megabytes)| *megabytes).fold(0.0, f64::max);
        println!(
            "| {name} | {:.2} s | {:.1}× | {peak:.0} MB |",
            mean(own),
            mean(&results[0]) / mean(own)
        );
    }
    let own = measure(&mut project.command("plan"), Duration::from_millis(2));
    println!(
        "\nThe provider's own share of a warm plan: {:.0} ms of CPU, {:.0} MB",
        own.provider_milliseconds, own.provider_megabytes
    );
}

fn mitogen() -> [(&'static str, String); 2] {
    let plugins = tools::folder("mitogen").join("ansible_mitogen/plugins/strategy");
    [
        ("ANSIBLE_STRATEGY_PLUGINS", plugins.display().to_string()),
        ("ANSIBLE_STRATEGY", "mitogen_linear".to_owned()),
    ]
}
