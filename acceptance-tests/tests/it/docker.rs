//! Hosts that are containers: looked up each time, never remembered by address.

use std::io;
use std::net::TcpListener;
use std::os::unix::net::UnixStream;

use acceptance_tests::{Lab, Project, tools};
use serde_json::{Value as Json, json};

use crate::{CONFIG, HAND_EDIT, SITE};

fn by_name(lab: &Lab) -> String {
    lab.hosts_with(|host| format!("container = {:?}", host.container)) + &lab.ssh()
}

fn coordinates(project: &Project, host: &str) -> Json {
    let inventory: Json =
        serde_json::from_str(project.state()["inventory"].as_str().unwrap()).unwrap();
    inventory["all"]["hosts"][host].clone()
}

#[test]
#[ignore = "slow"]
fn a_stopped_missing_or_recreated_container_is_reported_as_that() {
    let Some(lab) = Lab::start(2) else { return };
    let (host, project) = (&lab.hosts[1], Project::new(SITE, &by_name(&lab)));
    project.set_up();
    project.no_changes();

    host.docker("stop -t 0");
    lab.hosts[0].sh(HAND_EDIT);
    let mut plan = project.changes();
    plan.has("node2: its container is stopped");
    assert_eq!(plan.refreshed()["drifted_hosts"], json!(["node1"]));
    project
        .apply_fails()
        .has("Cannot reach node2")
        .has("its container is stopped")
        .has("node1 finished.");

    host.docker("rm");
    project.changes().has("node2: its container is missing");

    // Another container gets the old address, and the new one gets another, and another key.
    let squatter = lab.launch("squatter", &[]);
    assert_eq!(squatter.address, host.address);
    let new = lab.launch("node2", &[]);
    project.changes().has("its container was recreated");
    project.apply();
    assert!(new.has("/etc/app.conf"));
    assert_eq!(coordinates(&project, "node2")["ansible_host"], new.address);
    assert_eq!(squatter.sh("grep -c -i connection /var/log/sshd.log || true"), "0");
}

#[test]
#[ignore = "slow"]
fn several_networks_need_a_choice_and_a_dead_one_falls_back_on_the_published_port() {
    let Some(lab) = Lab::start(0) else { return };
    let host = lab.launch("node1", &["-p", "127.0.0.1::22", "--cap-add", "NET_ADMIN"]);
    let second = format!("{}-z", lab.name);
    lab.add_network(&second);
    host.docker(&format!("network connect {second}"));
    let project = Project::default();
    project.write("site.yml", SITE);
    let configure = |network: &str| {
        project.resource(&format!(
            "hosts = {{ node1 = {{ container = {:?}, {network} }} }}\n{}",
            host.container,
            lab.ssh()
        ));
    };
    configure("");
    project
        .apply_fails()
        .has("is on several networks")
        .has(&format!("one of `{}` and `{second}`", lab.name));

    configure(&format!("network = {second:?}"));
    project.apply();
    let address = coordinates(&project, "node1")["ansible_host"].as_str().unwrap().to_owned();
    assert!(address != host.address && address != "127.0.0.1", "{address}");

    host.sh("ip address flush eth1");
    host.sh(HAND_EDIT);
    let state = project.changes().refreshed();
    assert_eq!(state["drifted_hosts"], json!(["node1"]));
    assert!(state["inventory"].as_str().unwrap().contains("\"ansible_host\":\"127.0.0.1\""));
}

#[test]
#[ignore = "slow"]
fn docker_host_is_honoured_and_used_only_for_containers() {
    let closed = "tcp://127.0.0.1:22299";
    let mut project = Project::local(CONFIG, "");
    project.set("DOCKER_HOST", closed);
    project.set_up();
    project.no_changes();

    let Some(lab) = Lab::start(0) else { return };
    let host = lab.launch("node1", &["-p", "127.0.0.1::22"]);
    let mut project = Project::new(
        SITE,
        &format!("hosts = {{ node1 = {{ container = {:?} }} }}\n{}", host.container, lab.ssh()),
    );
    project.set("DOCKER_HOST", closed);
    project.apply_fails().has(&format!("cannot reach the Docker engine at `{closed}`"));

    // The containers of an engine on the network are reached by their published ports.
    project.provider(&format!("docker_host = \"tcp://{}\"", forward_to_the_engine()));
    project.apply();
    assert_eq!(coordinates(&project, "node1")["ansible_host"], "127.0.0.1");
}

fn forward_to_the_engine() -> std::net::SocketAddr {
    let socket = Lab::docker(&["context", "inspect", "-f", "{{.Endpoints.docker.Host}}"])
        .replace("unix://", "");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let engine = UnixStream::connect(&socket).unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), engine.try_clone().unwrap());
            std::thread::spawn(move || io::copy(&mut from, &mut to));
            std::thread::spawn(move || io::copy(&mut &engine, &mut &client));
        }
    });
    address
}

#[test]
#[ignore = "slow"]
fn the_docker_connection_needs_no_sshd() {
    let Some(lab) = Lab::start(0) else { return };
    let host = lab.launch("node1", &["-e", "DELAY=9999"]);
    let hosts = format!(
        "hosts = {{ node1 = {{ container = {:?}, connection = \"docker\" }} }}",
        host.container
    );
    let mut project = Project::new(SITE, &hosts);
    project.apply_fails().has("`connection = \"docker\"` needs `community.docker`");

    project.set("ANSIBLE_COLLECTIONS_PATH", tools::folder("collections").display());
    project.set("TF_LOG_PROVIDER", "info");
    project.apply().lacks("without a lock");
    project.no_changes().has("fast check: no change on node1");
    host.sh(HAND_EDIT);
    assert_eq!(project.changes().refreshed()["drifted_hosts"], json!(["node1"]));
}
