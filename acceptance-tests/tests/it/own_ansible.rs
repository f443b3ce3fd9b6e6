//! With `ansible_version`, the provider installs the Ansible that it runs.

use std::path::PathBuf;
use std::process::Command;

use acceptance_tests::mirror::{self, RELEASE, Server};
use acceptance_tests::process::{self, Running, Signal, wait_until};
use acceptance_tests::{Lab, Output, Project, tools};

use crate::fast::{REPLAYED, logging};
use crate::{CONFIG, closed_port};

const INSTALLATIONS: &str = "home/.cache/terraform-provider-ansible/ansible-v1";

/// Its conda packages come from wherever `condarc` says.
fn project_with(condarc: &str, tasks: &str, more_arguments: &str) -> Project {
    let mut project = Project::local(tasks, "");
    project.provider(&format!("ansible_version = \"{RELEASE}\"\n{more_arguments}"));
    project.write("../home/.condarc", condarc);
    project.set("PATH", "/usr/bin:/bin");
    for (name, value) in mirror::variables().iter().filter(|(name, _)| name.starts_with("PIP_")) {
        project.set(name, value);
    }
    project
}

fn folders_of_installations(project: &Project) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(project.outside(INSTALLATIONS)).into_iter().flatten().flatten();
    entries.filter(|it| it.file_type().unwrap().is_dir()).map(|it| it.path()).collect()
}

#[test]
#[ignore = "slow"]
fn it_is_installed_once_whatever_was_killed_or_runs_beside_and_then_needs_no_network() {
    let server = Server::start(|_| {});
    let needs_package =
        "- assert: {that: \"lookup('pipe', 'python3 -c \\\"import jmespath\\\"') == ''\"}";
    let condarc = format!("channel_alias: {}", server.address);
    let packages = "python_packages = [\"jmespath==1.0.1\"]";
    let mut project =
        logging(project_with(&condarc, &format!("{CONFIG}{needs_package}"), packages));

    let cache = project.outside(INSTALLATIONS).display().to_string();

    let apply = project.start("apply -auto-approve");
    let runs = |words: &str| apply.descendants().into_iter().find(|it| it.command.contains(words));
    wait_until("pip runs", 200, || runs("--require-hashes").is_some());
    process::signal(runs("plugins/terraform-provider-ansible").unwrap().id, Signal::KILL);
    apply.wait().exits(1);
    let is_installer = |process: &process::Process| process.command.contains(&cache);
    wait_until("pip has ended", 30, || !process::all().iter().any(is_installer));
    wait_until("its files are gone", 30, || folders_of_installations(&project).is_empty());
    let downloads = server.requests().len();

    let applies =
        ["-state=other.tfstate", ""].map(|it| project.start(&format!("apply -auto-approve {it}")));
    let outputs = applies.map(|apply| apply.wait().exits(0));
    assert_eq!(outputs.iter().filter(|it| it.contains("installing ansible-core")).count(), 1);
    assert_eq!(server.requests().len(), 2 * downloads);
    assert_eq!(folders_of_installations(&project).len(), 1);

    project.set("CONDA_CHANNEL_ALIAS", format!("http://127.0.0.1:{}", closed_port()));
    project.set("PIP_FIND_LINKS", project.outside("nowhere").display());
    project.tasks(CONFIG);
    project.set_up();
    project.no_changes().has(REPLAYED);
    project.write("../host/app.conf", "by hand\n");
    assert_eq!(project.changes().refreshed()["status"], "drifted");
}

#[test]
#[ignore = "slow"]
fn two_installs_that_no_lock_keeps_apart_both_work_and_a_damaged_one_is_replaced() {
    let mut project = logging(project_with("", CONFIG, ""));
    project.environment.extend(mirror::variables().map(|(name, value)| (name.to_owned(), value)));

    let first = project.start("apply -auto-approve -state=other.tfstate");
    wait_until("it installs", 100, || !folders_of_installations(&project).is_empty());
    // The second then locks another file, and so goes ahead as it would with no locks at all.
    for entry in std::fs::read_dir(project.outside(INSTALLATIONS)).unwrap().flatten() {
        if entry.path().extension().is_some_and(|extension| extension == "lock") {
            std::fs::remove_file(entry.path()).unwrap();
        }
    }
    for apply in [project.start("apply -auto-approve"), first] {
        apply.wait().exits(0).has("installing ansible-core");
    }

    let [damaged] = &folders_of_installations(&project)[..] else { panic!("one is to be kept") };
    std::fs::write(damaged.join("environment/bin/ansible-playbook"), "").unwrap();
    project.no_changes().has("`environment/bin/ansible-playbook` is missing or damaged");
    assert!(!damaged.exists());
    project.no_changes().lacks("installing ansible-core");
}

#[test]
fn a_conda_package_with_another_hash_is_refused_by_any_route() {
    let server = Server::start(|bytes| bytes[100] ^= 1);
    let unreachable = format!("http://127.0.0.1:{}", closed_port());
    let routes = [
        format!("custom_channels: {{conda-forge: '{}'}}", server.address),
        format!("channel_alias: {unreachable}\nproxy_servers: {{http: '{}'}}", server.address),
    ];
    for condarc in routes {
        let project = project_with(&condarc, CONFIG, "");
        let output = project.apply_fails();
        output.has(&format!("Cannot install ansible-core {RELEASE}")).has("has another hash");
        assert_eq!(folders_of_installations(&project), [] as [PathBuf; 0]);
    }
    assert!(server.requests().iter().any(|target| target.starts_with(&unreachable)));
}

#[test]
#[ignore = "slow"]
fn a_wheel_with_another_hash_is_refused() {
    let server = Server::start(|_| {});
    let mut project = project_with(&format!("channel_alias: {}", server.address), CONFIG, "");
    let wheels = project.outside("wheels");
    tools::copy_tree(&tools::folder("mirror").join("wheels"), &wheels);
    let mut files = std::fs::read_dir(&wheels).unwrap().map(|entry| entry.unwrap().path());
    let wheel = files.find(|path| path.to_string_lossy().contains("ansible_core")).unwrap();
    std::fs::write(&wheel, [std::fs::read(&wheel).unwrap(), vec![0]].concat()).unwrap();
    project.set("PIP_FIND_LINKS", wheels.display());
    project.apply_fails().has("DO NOT MATCH THE HASHES").has("No host was touched.");
    assert_eq!(folders_of_installations(&project), [] as [PathBuf; 0]);
}

#[test]
fn a_mirror_is_trusted_by_condas_setting_and_its_password_is_never_shown() {
    let port = closed_port();
    let alias =
        format!("channel_alias: https://user:canary-password@127.0.0.1:{port}/t/canary-token");
    let mut project = project_with(&alias, CONFIG, "");
    let openssl = |arguments: &str| {
        let mut command = project.program("openssl");
        command.args(arguments.split(' '));
        command
    };
    Output::of(&mut openssl(
        "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out own.pem -subj /CN=mirror -addext \
         subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false",
    ))
    .exits(0);
    // It answers every request with a page about itself.
    let serve = format!("s_server -quiet -www -key key.pem -cert own.pem -accept 127.0.0.1:{port}");
    let _server = Running::start(&mut openssl(&serve));
    wait_until("it listens", 30, || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

    project.apply_fails().has("from 127.0.0.1").has("certificate").lacks("canary");
    project.write("../home/.condarc", format!("{alias}\nssl_verify: own.pem"));
    project.apply_fails().has("has another hash").lacks("canary");

    project.write("trusted/own.pem", project.read("own.pem"));
    project.write("trusted/README", "Our certificates");
    let alias = alias.replace(&port.to_string(), "${MIRROR_PORT}");
    project.write("../home/.condarc", format!("{alias}\nssl_verify: trusted"));
    project.set("MIRROR_PORT", port);
    project.apply_fails().has("has another hash").lacks("canary");
}

#[test]
fn its_arguments_are_validated() {
    let cases = [
        ("ansible_version = 2.20", "in quotes"),
        ("ansible_version = \"2.21.6\"", "The provider picks the patch release"),
        ("ansible_version = \"2.21\"\nansible_playbook = \"x\"", "along with `ansible_playbook`"),
        ("python_packages = [\"jmespath\"]", "needs `ansible_version`"),
        ("ansible_version = \"2.21\"\npython_packages = [\"--user\"]", "no option of pip's"),
    ];
    let project = Project::local(CONFIG, "");
    for (arguments, expected) in cases {
        project.provider(arguments);
        project.run("validate").exits(1).has(expected);
    }
}

/// The provider under test has to run on the image's glibc.
#[test]
#[ignore = "slow"]
fn an_ordinary_user_needs_no_python_and_is_told_of_a_missing_ssh() {
    let Some(lab) = Lab::start(1) else { return };
    let playbook = "- hosts: all\n  tasks:\n  - copy: {content: managed, dest: /tmp/app.conf}\n";
    let arguments = lab.hosts_with(|host| format!("address = {:?}", host.address))
        + "ssh = { user = \"ansible\", private_key_file = \"key\" }";
    let project = Project::new(playbook, &arguments);
    project.provider(&format!("ansible_version = \"{RELEASE}\""));
    project.write("key", std::fs::read(lab.key_file()).unwrap());
    let overrides = "provider_installation {\n dev_overrides { \"osdrift/ansible\" = \"/opt\" }\n}";
    project.write("cli.tfrc", overrides);

    let mounts = [
        (project.folder.clone(), "/project"),
        (tools::provider(), "/opt/terraform-provider-ansible"),
        (tools::cli(&project.cli), "/usr/local/bin/terraform"),
        (tools::folder("mirror"), "/mirror"),
    ];
    let mounts = mounts.map(|(from, to)| format!("--volume={}:{to}:ro", from.display()));
    let controller = lab.launch("controller", &mounts.each_ref().map(String::as_str));
    controller.sh(
        "rm -rf /usr/bin/python3* /usr/lib/python3* /etc/sudoers.d/ansible; mv /usr/bin/ssh /ssh
         cp -r /project /work; chmod 600 /work/key; chown -R ansible /work",
    );
    let terraform = |arguments: &str| {
        let variables = [
            "CONDA_CHANNEL_ALIAS=file:///mirror",
            "PIP_FIND_LINKS=/mirror/wheels",
            "PIP_NO_INDEX=1",
            "TF_CLI_CONFIG_FILE=cli.tfrc",
            "TF_CLI_ARGS=-no-color",
            "TF_LOG_PROVIDER=info",
            "CHECKPOINT_DISABLE=1",
        ];
        let mut command = Command::new("docker");
        command.args(["exec", "--user=ansible", "--workdir=/work", &controller.container, "env"]);
        Output::of(command.args(variables).arg("terraform").args(arguments.split(' ')))
    };

    terraform("apply -auto-approve").exits(1).has("Error: Cannot find `ssh`, to reach node1");
    controller.sh("mv /ssh /usr/bin/ssh");
    terraform("apply -auto-approve").exits(0);
    terraform("plan -detailed-exitcode").exits(0).has(REPLAYED);
    lab.hosts[0].sh("echo by hand >/tmp/app.conf");
    terraform("plan -detailed-exitcode").exits(2);
    terraform("apply -auto-approve").exits(0);
    assert_eq!(lab.hosts[0].sh("cat /tmp/app.conf"), "managed");

    // With no loader by glibc's name no program would start, so only the shell stands in for musl.
    controller.sh("rm /bin/sh; printf '#!/bin/bash\\n# ld-musl-\\nexec bash \"$@\"' >/bin/sh; chmod +x /bin/sh");
    terraform("plan -detailed-exitcode").has("has no glibc").has("no `python3` on `PATH`");
}
