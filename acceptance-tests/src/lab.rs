//! Throwaway sshd containers on a network of their own.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tempfile::TempDir;

use crate::process::{Running, wait_until};
use crate::watchdog::Watchdog;
use crate::{Output, tools};

pub const HOST_IMAGE: &str = "terraform-ansible-host";

const IMAGE_TIME_LIMIT: Duration = Duration::from_secs(900);

pub struct Lab {
    /// Of its network. Every container and network whose name starts with it goes with the lab.
    pub name: String,
    pub hosts: Vec<Host>,
    keys: TempDir,
    _remover: Watchdog,
}

#[derive(Clone)]
pub struct Host {
    /// In the inventory.
    pub name: String,
    pub container: String,
    pub address: String,
}

impl Lab {
    /// With hosts `node1` and so on. `None`, and a notice, where there is no Docker engine.
    pub fn start(hosts: usize) -> Option<Lab> {
        if !has_engine() {
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            assert!(std::env::var_os("CI").is_none(), "{test} needs a Docker engine");
            // Not `eprintln`, which the test runner would swallow.
            let notice = format!("NOT RUN, for want of a Docker engine: {test}\n");
            std::io::stderr().write_all(notice.as_bytes()).unwrap();
            return None;
        }
        let keys = tempfile::Builder::new().prefix("lab-").rand_bytes(10).tempdir().unwrap();
        let name = keys.path().file_name().unwrap().to_string_lossy().to_lowercase();
        let remover = Watchdog::start(&format!(
            "docker rm -f $(docker ps -aq --filter name={name})
             docker network rm $(docker network ls -q --filter name={name})"
        ));
        let mut lab = Lab { name, hosts: Vec::new(), keys, _remover: remover };
        let mut keygen = Command::new("ssh-keygen");
        Output::of(keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(lab.key_file()))
            .exits(0);
        lab.add_network(&lab.name);
        lab.hosts = (1..=hosts).map(|number| lab.launch(&format!("node{number}"), &[])).collect();
        lab.hosts.iter().for_each(Host::wait_for_sshd);
        Some(lab)
    }

    pub fn docker(arguments: &[&str]) -> String {
        Output::of(Command::new("docker").args(arguments)).exits(0).stdout.trim().to_owned()
    }

    pub fn add_network(&self, name: &str) {
        Lab::docker(&["network", "create", name]);
    }

    /// Starts a container with more `options` for `docker run`, and does not wait for its sshd.
    pub fn launch(&self, name: &str, options: &[&str]) -> Host {
        self.launch_image(HOST_IMAGE, &self.name, name, options)
    }

    pub fn launch_image(&self, image: &str, network: &str, name: &str, options: &[&str]) -> Host {
        let container = format!("{}-{name}", self.name);
        let key = format!(
            "AUTHORIZED_KEY={}",
            std::fs::read_to_string(self.key_file().with_extension("pub")).unwrap()
        );
        let own = ["run", "-d", "--init", "--network", network, "--name", &container];
        Lab::docker(&[&own[..], &["--hostname", name, "-e", &key], options, &[image]].concat());
        let address = Lab::docker(&[
            "inspect",
            "-f",
            "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}",
            &container,
        ]);
        Host { name: name.to_owned(), container, address }
    }

    /// Adds a host that runs systemd.
    pub fn boot(&mut self, name: &str) -> Host {
        let options = "--init=false --cap-add SYS_ADMIN --cap-add SYS_PTRACE --cgroupns private \
                       --tmpfs /run --tmpfs /run/lock";
        let options: Vec<_> = options.split_whitespace().collect();
        let host = self.launch_image(&variant_image("systemd"), &self.name, name, &options);
        host.wait_for_sshd();
        self.hosts.push(host.clone());
        host
    }

    pub fn key_file(&self) -> PathBuf {
        self.keys.path().join("key")
    }

    /// The `ssh` argument that logs in to these hosts.
    pub fn ssh(&self) -> String {
        format!("ssh = {{ user = \"ansible\", private_key_file = {:?} }}\n", self.key_file())
    }

    /// The `hosts` argument, with `fields` for each host.
    pub fn hosts_with(&self, fields: impl Fn(&Host) -> String) -> String {
        let hosts =
            self.hosts.iter().map(|host| format!("  {} = {{ {} }}\n", host.name, fields(host)));
        format!("hosts = {{\n{}}}\n", hosts.collect::<String>())
    }

    /// `hosts` by address, and `ssh`.
    pub fn arguments(&self) -> String {
        self.hosts_with(|host| format!("address = {:?}", host.address)) + &self.ssh()
    }
}

impl Host {
    /// Lists each file's kind, owner, mode and link, and the content of those that a playbook can
    /// write. It leaves out the provider's own folders on the host, and the paths in `except`.
    pub fn files(&self, except: &[&str]) -> BTreeSet<String> {
        let except: String = except.iter().map(|path| format!(" -o -path '{path}'")).collect();
        let pruned = format!(
            "-xdev '(' -path /var/lib/terraform-ansible -o -path /home/ansible/.local{except} ')' -prune -o"
        );
        let written = "/etc /home /opt /root /srv /usr/local /var/spool";
        let listing = self.sh(&format!(
            r"find {written} /var/lib /var/log {pruned} -printf '%p %y %u %g %m %l\n'
              find {written} {pruned} -type f ! -name 'ssh_host_*' ! -path /etc/hosts -exec sha256sum {{}} +"
        ));
        listing.lines().map(String::from).collect()
    }

    /// Runs a script as root, which must succeed, and returns its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Lab::docker(&["exec", &self.container, "sh", "-ec", script])
    }

    pub fn has(&self, path: &str) -> bool {
        self.sh(&format!("[ ! -e {path} ] || echo yes")) == "yes"
    }

    /// `stop`, `pause` and the like.
    pub fn docker(&self, verb: &str) {
        Lab::docker(&verb.split(' ').chain([&*self.container]).collect::<Vec<_>>());
    }

    pub fn logins(&self) -> usize {
        self.sh("grep -c Accepted /var/log/sshd.log || true").parse().unwrap()
    }

    pub fn host_key(&self) -> String {
        self.sh("cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub")
    }

    /// As if another machine had taken its address.
    pub fn change_host_key(&self) {
        self.sh(
            "cd /etc/ssh; rm ssh_host_*; ssh-keygen -q -t ed25519 -N '' -f ssh_host_ed25519_key",
        );
        self.restart_sshd();
    }

    /// Gives the host this private key, in OpenSSH's format.
    pub fn set_host_key(&self, private_key: &str) {
        self.sh(&format!(
            "key=/etc/ssh/ssh_host_ed25519_key; printf %s '{private_key}' >$key
             ssh-keygen -y -f $key >$key.pub"
        ));
        self.restart_sshd();
    }

    fn restart_sshd(&self) {
        self.sh("kill -HUP $(cat /run/sshd.pid); sleep 0.3");
        self.wait_for_sshd();
    }

    pub fn wait_for_sshd(&self) {
        wait_until("sshd listens", 60, || !self.sh("ss -Hltn sport = 22").is_empty());
    }
}

/// Builds the image on first use.
fn has_engine() -> bool {
    static READY: OnceLock<bool> = OnceLock::new();
    *READY.get_or_init(|| {
        // A shell turns a missing `docker` into an exit status.
        let answers = Output::of(Command::new("sh").args(["-c", "docker info"])).code == 0;
        if answers {
            build_image("build.sh", &[]);
        }
        answers
    })
}

/// It has Ansible and `ansible-runner` too, and serves as a worker or as an execution environment.
pub fn ansible_image() -> String {
    variant_image("runner")
}

/// Builds the image of `image/NAME.Dockerfile` on first use, and returns its whole name.
pub fn variant_image(name: &'static str) -> String {
    static BUILT: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    assert!(has_engine(), "this needs a Docker engine");
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    if !built.contains(&name) {
        build_image("build_variant.sh", &[name]);
        built.push(name);
    }
    format!("terraform-ansible-{name}")
}

fn build_image(script: &str, arguments: &[&str]) {
    let mut build = Command::new(tools::repository().join("acceptance-tests/image").join(script));
    Running::start_with_limit(build.args(arguments), IMAGE_TIME_LIMIT).wait().exits(0);
}
