//! What the provider itself costs. One real host's events are recorded, and this program then
//! stands in for Ansible and repeats them for many hosts.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use acceptance_tests::process::Running;
use acceptance_tests::{Lab, Project, tools};
use serde_json::{Value as Json, json};

use crate::measure::{TIME_LIMIT, measure};

/// This variable tells the stand-in where the recorded events are.
const EVENTS: &str = "BENCH_EVENTS";

pub fn run() {
    let lab = Lab::start(1).expect("a Docker engine");
    let mut project = Project::default();
    project.copy("acceptance-tests/playbooks/base-server");
    project.resource(&(lab.arguments() + "diff = true"));
    project.keep_events();
    project.run("apply -auto-approve").exits(0);
    lab.hosts[0].sh("echo by hand >>/etc/app/app.conf");
    project.changes();

    project.write_script("../stand-in/ansible-config", "#!/bin/sh\nprintf '[\\n]'\n");
    std::os::unix::fs::symlink(
        std::env::current_exe().unwrap(),
        project.outside("stand-in/ansible-playbook"),
    )
    .unwrap();
    project.set(EVENTS, project.outside("events").display());
    project.set("PATH", format!("{}:/usr/bin:/bin", project.outside("stand-in").display()));
    let runner = tools::folder("runner").join("bin/ansible-runner");
    println!(
        "\nThe provider's own share of a plan, from recorded events\n\n| Hosts | Workers | Case | CPU | Memory | State |\n|---|---|---|---|---|---|"
    );
    for (hosts, workers) in [(3, 0), (100, 0), (1000, 0), (10_000, 0), (10_000, 20)] {
        let worker = |number| format!("w{number} = {{ command = [{runner:?}, \"worker\"] }}\n");
        let named: String = (0..workers).map(worker).collect();
        project.provider(&if workers > 0 { format!("workers = {{\n{named}}}") } else { named });
        std::fs::remove_file(project.folder.join("terraform.tfstate")).unwrap();
        let declared: String = (0..hosts).map(|number| format!("host{number} = {{}}\n")).collect();
        project.resource(&format!("hosts = {{\n{declared}}}\ndiff = true\nlock = false"));
        project.write("../events/check", project.read("../events/1"));
        project.write("../events/serial", "");
        run_to_end(&project, "apply -auto-approve");
        let cases = [
            ("clean, and recorded", "1", false, 0),
            ("the same with `serial: 1`", "1", true, 0),
            ("all drifted", "2", false, 2),
        ];
        for (case, events, is_serial, code) in cases {
            if is_serial && workers > 0 {
                continue;
            }
            project.write("../events/serial", if is_serial { "1" } else { "" });
            let cold = || _ = std::fs::remove_dir_all(project.outside("home/.cache"));
            project.write("../events/check", project.read(&format!("../events/{events}")));
            cold();
            let own =
                measure(&mut project.command("plan -detailed-exitcode"), Duration::from_millis(2));
            own.output.exits(code);
            cold();
            run_to_end(&project, "apply -refresh-only -auto-approve");
            let state = project.read("terraform.tfstate").len() / 1024;
            println!(
                "| {hosts} | {workers} | {case} | {:.0} ms | {:.0} MB | {state} kB |",
                own.provider_milliseconds, own.provider_megabytes
            );
        }
    }
}

fn run_to_end(project: &Project, arguments: &str) {
    Running::start_with_limit(&mut project.command(arguments), TIME_LIMIT).wait().exits(0);
}

/// Writes the recorded events of `node1` once for each host of the inventory in `arguments`.
pub fn play_back(arguments: &[String]) {
    let inventory = arguments.iter().find_map(|word| word.strip_prefix("--inventory=")).unwrap();
    let parsed: Json = serde_json::from_slice(&std::fs::read(inventory).unwrap()).unwrap();
    let settings = std::fs::read(Path::new(inventory).with_file_name("settings.json")).unwrap();
    let settings: Json = serde_json::from_slice(&settings).unwrap();
    let all: Vec<_> = parsed["all"]["hosts"].as_object().unwrap().keys().collect();
    let own: Option<Vec<String>> =
        serde_json::from_value(settings["worker"]["here"].clone()).unwrap();
    let hosts = own.as_ref().map_or(all.clone(), |own| own.iter().collect());
    let folder = std::env::var(EVENTS).unwrap();
    let stream = if arguments.iter().any(|word| word == "--check") { "check" } else { "0" };
    let events =
        std::fs::File::options().append(true).open(Path::new(inventory).with_file_name("events"));
    let mut events = BufWriter::new(events.unwrap());
    let text = std::fs::read_to_string(format!("{folder}/{stream}")).unwrap();
    let lines: Vec<_> = text.lines().collect();
    let position =
        |name: &str| lines.iter().position(|line| line.starts_with(&format!("{{\"{name}\"")));
    let start = position("batch").unwrap();
    let end = position("recorded").or(position("stats")).unwrap();
    let is_serial = !std::fs::read(format!("{folder}/serial")).unwrap().is_empty();

    let first_play = position("play").unwrap();
    write_for(&all, &lines[..first_play], &mut events);
    if settings["run"]["kind"] == "survey" {
        write_for(&all, &lines[first_play..=first_play], &mut events);
        return writeln!(events, "{}", json!({"stats": {"hosts": {}, "published": {}}})).unwrap();
    }
    write_for(&hosts, &lines[first_play..start], &mut events);
    for (index, batch) in hosts.chunks(if is_serial { 1 } else { hosts.len() }).enumerate() {
        let play_hosts = if index == 0 { &hosts[..] } else { &[] };
        let event = json!({"batch": {"play": 0, "hosts": batch, "play_hosts": play_hosts}});
        writeln!(events, "{event}").unwrap();
        write_for(batch, &lines[start + 1..end], &mut events);
    }
    write_for(&hosts, &lines[end..], &mut events);
}

fn write_for(hosts: &[&String], lines: &[&str], events: &mut impl Write) {
    for line in lines {
        if line.contains("\"host\": \"node1\"") {
            for host in hosts {
                writeln!(events, "{}", line.replace("node1", host)).unwrap();
            }
        } else if line.contains("node1") {
            writeln!(events, "{}", widen(serde_json::from_str(line).unwrap(), hosts)).unwrap();
        } else {
            writeln!(events, "{line}").unwrap();
        }
    }
}

/// Puts `hosts` wherever `node1` is an element or a key.
fn widen(value: Json, hosts: &[&String]) -> Json {
    match value {
        Json::Array(items) if items == ["node1"] => json!(hosts),
        Json::Object(map) => match map.get("node1") {
            Some(own) => hosts.iter().map(|host| (*host, own.clone())).collect(),
            None => map.into_iter().map(|(key, item)| (key, widen(item, hosts))).collect(),
        },
        other => other,
    }
}
