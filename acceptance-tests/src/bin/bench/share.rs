//! What the provider itself costs. One real host's events are recorded, and this program then
//! stands in for Ansible and repeats them for many hosts.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use acceptance_tests::{Lab, Project};
use serde_json::Value as Json;

use crate::measure::measure;

pub fn run() {
    let lab = Lab::start(1).expect("a Docker engine");
    let project = Project::default();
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
    project.provider("ansible_playbook = \"../stand-in/ansible-playbook\"");
    println!(
        "\nThe provider's own share of a plan, from recorded events\n\n| Hosts | Case | CPU | Memory | State |\n|---|---|---|---|---|"
    );
    for hosts in [3, 100, 1000] {
        std::fs::remove_file(project.folder.join("terraform.tfstate")).unwrap();
        project.resource(&format!("hosts = {{ for n in range({hosts}) : \"host${{n}}\" => {{}} }}\ndiff = true\nlock = false"));
        project.write("../events/check", project.read("../events/1"));
        project.run("apply -auto-approve").exits(0);
        for (case, events, code) in [("clean, and recorded", "1", 0), ("all drifted", "2", 2)] {
            let cold = || _ = std::fs::remove_dir_all(project.outside("home/.cache"));
            project.write("../events/check", project.read(&format!("../events/{events}")));
            cold();
            let own =
                measure(&mut project.command("plan -detailed-exitcode"), Duration::from_millis(2));
            own.output.exits(code);
            cold();
            project.run("apply -refresh-only -auto-approve").exits(0);
            let state = project.read("terraform.tfstate").len() / 1024;
            println!(
                "| {hosts} | {case} | {:.0} ms | {:.0} MB | {state} kB |",
                own.provider_milliseconds, own.provider_megabytes
            );
        }
    }
}

/// Writes the recorded events of `node1` once for each host of the inventory in `arguments`.
pub fn play_back(arguments: &[String]) {
    let inventory = arguments.iter().find_map(|word| word.strip_prefix("--inventory=")).unwrap();
    let parsed: Json = serde_json::from_slice(&std::fs::read(inventory).unwrap()).unwrap();
    let hosts: Vec<_> = parsed["all"]["hosts"].as_object().unwrap().keys().collect();
    let stream = if arguments.iter().any(|word| word == "--check") { "check" } else { "0" };
    let events =
        std::fs::File::options().append(true).open(Path::new(inventory).with_file_name("events"));
    let mut events = BufWriter::new(events.unwrap());
    for line in std::fs::read_to_string(format!("../events/{stream}")).unwrap().lines() {
        if line.contains("\"host\": \"node1\"") {
            hosts
                .iter()
                .for_each(|host| writeln!(events, "{}", line.replace("node1", host)).unwrap());
        } else {
            writeln!(events, "{}", widen(serde_json::from_str(line).unwrap(), &hosts)).unwrap();
        }
    }
}

/// Puts `hosts` wherever `node1` is an element or a key.
fn widen(value: Json, hosts: &[&String]) -> Json {
    match value {
        Json::Array(items) if items == ["node1"] => serde_json::json!(hosts),
        Json::Object(map) => match map.get("node1") {
            Some(own) => hosts.iter().map(|host| (*host, own.clone())).collect(),
            None => map.into_iter().map(|(key, item)| (key, widen(item, hosts))).collect(),
        },
        other => other,
    }
}
