//! With `execution_environment`, Ansible runs in the user's image.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use acceptance_tests::process::{self, Running, Signal, wait_until};
use acceptance_tests::{Lab, Output, Place, Project, ansible_image, tools};

use crate::fast::{FULL, REPLAYED, logging};
use crate::{CONFIG, HAND_EDIT, SITE, closed_port};

const SECRET: &str = "canary-container-secret";

/// A name for the tests' image that goes with the lab, and that tells its containers from others.
struct Image<'a>(&'a Lab);

impl Image<'_> {
    /// Each `version` is another image.
    fn build(&self, version: u32) {
        let container = format!("{}-source{version}", self.0.name);
        Lab::docker(&["create", "--name", &container, &ansible_image()]);
        let change = format!("LABEL lab={} version={version}", self.0.name);
        let user = ["-c", "USER 1000", "-c", "ENTRYPOINT [\"/bin/false\"]"];
        Lab::docker(&[&["commit", "-c", &change], &user[..], &[&container, &self.0.name]].concat());
    }

    fn project(&self, playbook: &str, arguments: &str) -> Project {
        let mut project = Project::new(playbook, arguments);
        project.place = Place::Here;
        project.set("PATH", "/usr/bin:/bin");
        project.provider(&format!(
            "execution_environment = {{ image = {:?} }}\nsecret_vars = {{ token = {SECRET:?} }}",
            self.0.name
        ));
        project
    }

    fn containers(&self) -> Vec<String> {
        let filter = format!("label=lab={}", self.0.name);
        Lab::docker(&["ps", "-aq", "--filter", &filter]).lines().map(Into::into).collect()
    }
}

impl Drop for Image<'_> {
    fn drop(&mut self) {
        let script =
            format!("docker rmi -f $(docker images -q --filter label=lab={})", self.0.name);
        Output::of(Command::new("sh").args(["-c", &script]));
    }
}

#[test]
#[ignore = "slow"]
fn one_container_serves_a_provider_and_the_image_is_the_toolchains_identity() {
    let Some(lab) = Lab::start(1) else { return };
    let image = Image(&lab);
    image.build(1);
    // This changes with each container, and with nothing else.
    let note = r#"
    - shell: readlink /proc/self/ns/pid >>containers
      delegate_to: localhost
      become: false
      check_mode: false
      changed_when: false
      when: counts | default(false)
"#;
    let arguments = format!("{}diff = true\n", lab.arguments());
    let counting = format!("{arguments}extra_vars = {{ counts = true }}");
    let project = logging(image.project(&format!("{SITE}{note}"), &counting));
    project.set_up();
    let containers = project.read("containers");
    let [of_apply, of_check] = containers.lines().collect::<Vec<_>>()[..] else {
        panic!("two runs")
    };
    assert_eq!(of_apply, of_check);
    assert_eq!(image.containers(), [""; 0]);

    project.resource(&arguments);
    project.set_up();
    project.no_changes().has(REPLAYED).lacks(FULL);
    image.build(2);
    project.no_changes().has("the Ansible installation changed").has(FULL);
    lab.hosts[0].sh(HAND_EDIT);
    project.changes().has("environment=maintenance");
    assert_eq!(image.containers(), [""; 0]);
}

#[test]
fn it_has_no_secret_in_its_configuration_and_ends_with_a_killed_provider() {
    let Some(lab) = Lab::start(1) else { return };
    let (image, host) = (Image(&lab), &lab.hosts[0]);
    image.build(1);
    let playbook = "- hosts: all\n  gather_facts: false\n  tasks:\n    \
                    - shell: touch /tmp/waits; sleep 100\n";
    let key = format!("private_key = file({:?})", lab.key_file());
    let hosts = lab.hosts_with(|host| format!("address = {:?}", host.address));
    let project = image.project(playbook, &format!("{hosts}ssh = {{ user = \"ansible\", {key} }}"));
    let is_locked = || !host.sh("ls /tmp/.terraform-ansible-lock.* || true").is_empty();

    let apply = project.start("apply -auto-approve");
    wait_until("the task runs", 120, || host.has("/tmp/waits"));
    let [container] = &image.containers()[..] else { panic!("one container") };
    let processes = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>&1 || true";
    let visible = Lab::docker(&["inspect", container])
        + &Lab::docker(&["exec", "-u0", container, "sh", "-c", processes]);
    assert!(visible.contains("ansible-playbook") && is_locked());
    assert!(!visible.contains(SECRET) && !visible.contains("PRIVATE KEY"));

    let is_provider = |it: &process::Process| it.command.contains("plugins/terraform-provider");
    process::signal(apply.descendants().into_iter().find(is_provider).unwrap().id, Signal::KILL);
    wait_until("the container is gone", 20, || image.containers().is_empty());
    assert!(!is_locked());
}

#[test]
#[ignore = "slow"]
fn an_ordinary_user_logs_in_with_an_agent_and_owns_what_is_written() {
    let Some(lab) = Lab::start(1) else { return };
    let image = Image(&lab);
    image.build(1);
    let fetch = "    - fetch: {src: /etc/app.conf, dest: fetched, flat: true}\n";
    let hosts = lab.hosts_with(|host| format!("address = {:?}, user = \"ansible\"", host.address));
    let mut project =
        image.project(&format!("{SITE}{fetch}"), &format!("{hosts}on_drift = \"ignore\""));
    project.set("SSH_AUTH_SOCK", project.outside("tmp/agent").display());

    // Root stands in for a user whom the image does not know, and who may use the engine.
    let own = project.folder.metadata().unwrap();
    let (user, group) = match own.uid() {
        0 => (4242, std::fs::metadata("/var/run/docker.sock").unwrap().gid()),
        user => (user, own.gid()),
    };
    let programs = [tools::provider(), tools::cli(&project.cli), lab.key_file()];
    for (from, to) in programs.iter().zip(["plugins/terraform-provider-ansible", "cli", "key"]) {
        let _ = std::fs::remove_file(project.outside(to));
        std::fs::copy(from, project.outside(to)).unwrap();
    }
    Output::of(project.program("chown").args(["-R", &user.to_string(), ".."])).exits(0);
    let as_user = |program: &str, arguments: &[&str]| {
        Running::start(project.program(program).args(arguments).uid(user).gid(group))
    };
    let socket = project.outside("tmp/agent");
    let _agent = as_user("ssh-agent", &["-D", "-a", socket.to_str().unwrap()]);
    wait_until("the agent listens", 10, || socket.exists());
    as_user("ssh-add", &["../key"]).wait().exits(0);

    as_user(project.outside("cli").to_str().unwrap(), &["apply", "-auto-approve"]).wait().exits(0);
    assert_eq!(project.folder.join("fetched").metadata().unwrap().uid(), user);
}

#[test]
fn an_image_that_is_missing_or_has_no_ansible_is_named() {
    let Some(_lab) = Lab::start(0) else { return };
    let project = Project::local(CONFIG, "");
    let with = |fields: &str| {
        project.provider(&format!("execution_environment = {{ {fields} }}"));
        project.apply_fails()
    };
    let absent = format!("127.0.0.1:{}/ee", closed_port());
    with(&format!("image = {absent:?}")).has(&format!("cannot pull `{absent}`"));
    with(&format!("image = {absent:?}, pull = \"never\"")).has("the engine has no image");
    with("image = \"ee\", pull = \"often\"").has("`execution_environment.pull` must be one of");
    with("image = \"terraform-ansible-host\"").has("Cannot run Ansible").has("is not on `PATH`");
    with("image = \"terraform-ansible-host\", mounts = [\"gone\"]").has("`gone` in");
}
