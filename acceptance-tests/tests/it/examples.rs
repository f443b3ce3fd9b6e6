//! Each folder in `examples`. `action.rs`, `pipeline.rs`, `reading.rs` and `a_web_stack.rs` run the
//! others.

use std::process::Command;

use acceptance_tests::{Lab, Output, Project, mirror, tools};

use crate::HAND_EDIT;

pub fn example(name: &str) -> Project {
    let project = Project::default();
    std::fs::remove_file(project.folder.join("versions.tf")).unwrap();
    project.copy(&format!("examples/{name}"));
    project
}

#[test]
fn every_example_has_a_test() {
    let mut names: Vec<_> = std::fs::read_dir(tools::repository().join("examples"))
        .unwrap()
        .map(|it| it.unwrap().file_name())
        .collect();
    names.sort();
    assert_eq!(
        names,
        [
            "action",
            "audit",
            "docker-lab",
            "facts",
            "join-token",
            "local",
            "scheduled-drift",
            "ssh",
            "vault",
            "web-stack"
        ]
    );
}

#[test]
fn local_by_way_of_the_demo() {
    let project = Project::default();
    let mut demo = project.program(tools::repository().join("scripts/demo.sh"));
    demo.envs(mirror::variables());
    let output = Output::of(demo.arg("local").env("PROVIDER", tools::provider())).exits(0);
    output.has("- environment=maintenance + environment=production").has("No changes.");
    assert_eq!(std::fs::read_dir(project.outside("home")).unwrap().count(), 0);
}

#[test]
#[ignore = "slow"]
fn ssh() {
    let Some(lab) = Lab::start(1) else { return };
    let project = example("ssh");
    let (address, key) = (&lab.hosts[0].address, lab.key_file());
    project.write(
        "terraform.tfvars",
        format!(
            "addresses = {{ web1 = {address:?} }}\nuser = \"ansible\"\nprivate_key_file = {key:?}\n"
        ),
    );
    project.apply();
    lab.hosts[0].sh(HAND_EDIT);
    project.changes().has("- environment=maintenance");
}

struct Destroy<'a>(&'a Project);

impl Drop for Destroy<'_> {
    fn drop(&mut self) {
        self.0.run("destroy -auto-approve -refresh=false");
    }
}

#[test]
#[ignore = "slow"]
fn docker_lab_replaces_a_container_while_another_takes_its_address() {
    let Some(lab) = Lab::start(0) else { return };
    let (mut project, name) = (example("docker-lab"), format!("{}-example", lab.name));
    project.set("TF_VAR_name", &name);
    project.set("TF_VAR_base_image", "terraform-ansible-base");
    project.init();
    let _destroy = Destroy(&project);
    project.apply();
    let address = |container: &str| {
        Lab::docker(&[
            "inspect",
            "-f",
            "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}",
            container,
        ])
    };
    let (node1, node2) = (format!("{name}-node1"), format!("{name}-node2"));
    let old = address(&node1);

    // The squatter would even let Ansible in.
    let squatter = lab.launch("squatter", &[]);
    squatter.sh(&format!(
        "echo '{}' >/etc/ssh/authorized_keys",
        Lab::docker(&["exec", &node1, "cat", "/home/ansible/.ssh/authorized_keys"])
    ));
    Lab::docker(&["rm", "-f", &node1]);
    squatter.docker(&format!("network connect {name}"));
    let taken = squatter.sh("ip -o address");
    let applied = project.run("apply -auto-approve");
    let logins = squatter.logins();
    Output::of(Command::new("docker").args(["rm", "-f", &squatter.container]));

    assert!(taken.contains(&format!(" {old}/")), "{taken}");
    applied.exits(0).has("About to be rebuilt: node1");
    assert_eq!(logins, 0);
    assert!(Lab::docker(&["exec", &node1, "cat", "/etc/app.conf"]).contains("production"));
    assert!(
        Lab::docker(&["exec", &node2, "cat", "/etc/peers"])
            .starts_with(&format!("{} node1", address(&node1)))
    );
    assert_ne!(address(&node1), old);
    project.no_changes();
}
