//! With `execution_environment`, Ansible runs in the user's image.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc;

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
fn ssh_logs_in_with_the_users_configuration_though_the_image_has_its_own() {
    let Some(lab) = Lab::start(1) else { return };
    let (image, source) = (Image(&lab), format!("{}-source", lab.name));
    let script = "mkdir -p /root/.ssh; echo 'User nobody' >/root/.ssh/config";
    Lab::docker(&["run", "--name", &source, "--entrypoint", "sh", &ansible_image(), "-c", script]);
    Lab::docker(&["commit", "-c", &format!("LABEL lab={}", lab.name), &source, &lab.name]);

    let hosts = lab.hosts_with(|host| format!("address = {:?}", host.address));
    let project = image.project(SITE, &hosts);
    let config = "Host *\n  UseKeychain yes\n  User ansible\n  IdentityFile ~/keys/lab\n";
    project.write("../home/dotfiles/ssh_config", config);
    project.write("../home/.ssh/known_hosts", "");
    symlink("../dotfiles/ssh_config", project.outside("home/.ssh/config")).unwrap();
    std::fs::create_dir(project.outside("home/keys")).unwrap();
    std::fs::copy(lab.key_file(), project.outside("home/keys/lab")).unwrap();

    project.set_up();
    assert!(lab.hosts[0].has("/etc/app.conf"));
    assert_eq!(project.read("../home/.ssh/config"), config);
}

/// Starts a registry on loopback that asks for a login and refuses each. It passes the requests on.
fn refusing_registry() -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let mut request = [0; 8192];
            let length = connection.read(&mut request).unwrap_or(0);
            let _ = sender.send(String::from_utf8_lossy(&request[..length]).into_owned());
            let answer = "HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"test\"\r\n\
                          Content-Length: 0\r\nConnection: close\r\n\r\n";
            let _ = connection.write_all(answer.as_bytes());
        }
    });
    (address, requests)
}

#[test]
fn a_registry_gets_any_password_and_a_failing_credential_helper_is_shown() {
    let Some(_lab) = Lab::start(0) else { return };
    let (registry, requests) = refusing_registry();
    let mut project = Project::local(CONFIG, "");
    project.place = Place::Here;
    project.provider(&format!("execution_environment = {{ image = \"{registry}/ee\" }}"));
    project.set("DOCKER_CONFIG", project.outside("docker").display());
    project.set("PATH", format!("{}:/usr/bin:/bin", project.outside("docker").display()));

    // This is `ops:~~~???>>>`, which needs both of the letters that the two alphabets differ in.
    let login = "b3BzOn5+fj8/Pz4+Pg==";
    let config = serde_json::json!({"auths": {&registry: {"auth": login}}});
    project.write("../docker/config.json", config.to_string());
    project.apply_fails().has("cannot pull").lacks("No login was sent");
    assert!(requests.try_iter().any(|request| request.contains(&format!("Basic {login}"))));

    project.write("../docker/config.json", r#"{"credsStore": "test"}"#);
    let helper = |words| format!("#!/bin/sh\ncat >/dev/null; echo {words}; exit 1");
    project.write_script("../docker/docker-credential-test", &helper("the session has expired"));
    project.apply_fails().has("`docker-credential-test` failed: the session has expired");
    project.write_script(
        "../docker/docker-credential-test",
        &helper("credentials not found in native keychain"),
    );
    project.apply_fails().has("cannot pull").lacks("No login was sent");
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
