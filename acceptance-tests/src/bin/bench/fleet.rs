//! Fresh hosts, with a project that manages them and with the means to run plain Ansible on them.

use std::path::Path;
use std::time::Duration;

use acceptance_tests::{Lab, Project, tools};

use crate::measure::{Measure, measure};
use crate::relay;

const INTERVAL: Duration = Duration::from_millis(250);

/// Both the provider and plain Ansible take their extra variables from this file.
const VARIABLES: &str = "../variables.json";

const SSH_OPTIONS: &str =
    "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR";

#[derive(Default)]
pub struct Shape<'a> {
    pub workload: &'a str,
    pub hosts: usize,
    pub round_trip: Option<Duration>,
    pub has_resource_for_each_host: bool,
}

pub struct Fleet {
    pub lab: Lab,
    pub project: Project,
    /// The address and the port at which each host is reached.
    routes: Vec<(String, u16)>,
}

impl Fleet {
    pub fn start(shape: &Shape) -> Fleet {
        let lab = Lab::start(shape.hosts).expect("a Docker engine");
        let direct = lab.hosts.iter().map(|host| (host.address.clone(), 22));
        let routes: Vec<_> = match shape.round_trip {
            Some(delay) => direct.map(|to| ("127.0.0.1".into(), relay::start(to, delay))).collect(),
            None => direct.collect(),
        };
        let (mut hosts, mut inventory) = (String::new(), String::new());
        for (host, (address, port)) in lab.hosts.iter().zip(&routes) {
            hosts += &format!("{} = {{ address = {address:?}, port = {port} }}\n", host.name);
            inventory += &format!("{} ansible_host={address} ansible_port={port}\n", host.name);
        }
        let hosts = if shape.has_resource_for_each_host {
            format!("for_each = {{\n{hosts}}}\nhosts = {{ (each.key) = each.value }}")
        } else {
            format!("hosts = {{\n{hosts}}}")
        };

        let project = Project::default();
        project.copy(&format!("acceptance-tests/playbooks/{}", shape.workload));
        project.write("../hosts.ini", inventory);
        project.write(VARIABLES, "{}");
        project.resource(&format!(
            "{hosts}\n{}timeouts = {{ check = \"1h\" }}\nextra_vars = jsondecode(file({VARIABLES:?}))",
            lab.ssh()
        ));
        // Installed as a user has it, so that every command verifies the binary's checksum.
        let config = project.read("../cli.tfrc");
        let kept: Vec<_> = config.lines().filter(|line| !line.contains("dev_overrides")).collect();
        project.write("../cli.tfrc", kept.join("\n"));
        project.init();
        Fleet { lab, project, routes }
    }

    pub fn set_variable(&self, name: &str, value: u32) {
        self.project.write(VARIABLES, serde_json::json!({ name: value }).to_string());
    }

    /// Adds a line to a managed file of the first host, and returns that file.
    pub fn edit_by_hand(&self, shape: &Shape) -> &'static str {
        let is_flat = shape.workload == "base-server";
        let file = if is_flat { "/etc/app/app.conf" } else { "/etc/web/web.conf" };
        self.lab.hosts[0].sh(&format!("echo by hand >>{file}"));
        file
    }

    pub fn terraform(&self, arguments: &str, code: i32) -> Measure {
        terraform(&self.project, arguments, code)
    }

    pub fn ansible(&self, arguments: &[&str], environment: &[(&str, String)]) -> Measure {
        self.run_playbook("ansible-playbook".as_ref(), arguments, environment)
    }

    /// Volant is another engine for playbooks, and takes the same arguments as Ansible.
    pub fn volant(&self, arguments: &[&str]) -> Measure {
        let programs = tools::folder("volant").join("bin");
        let python = tools::folder(&self.project.ansible).join("bin/python");
        let environment = [("VOLANT_AGENT_DIR", &programs), ("VOLANT_PYTHON", &python)]
            .map(|(name, path)| (name, path.display().to_string()));
        self.run_playbook(&programs.join("volant-playbook"), arguments, &environment)
    }

    /// No connection of Ansible's is left from an earlier run, as none is for a plan. Volant keeps
    /// its own for 30 seconds, which is less than a round takes.
    fn run_playbook(
        &self,
        program: &Path,
        arguments: &[&str],
        environment: &[(&str, String)],
    ) -> Measure {
        let mut command = self.project.program(program);
        command.args(arguments).args(["-i", "../hosts.ini", "-u", "ansible", "site.yml"]);
        command.arg(format!("--extra-vars=@{VARIABLES}"));
        command.arg("--private-key").arg(self.lab.key_file());
        command.arg(format!("--ssh-common-args={SSH_OPTIONS}"));
        let sockets = tempfile::tempdir().unwrap();
        command.env("ANSIBLE_SSH_CONTROL_PATH_DIR", sockets.path());
        command.env("ANSIBLE_HOST_KEY_CHECKING", "0").envs(environment.iter().cloned());
        let measured = measure(&mut command, INTERVAL);
        assert_eq!(measured.output.code, 0, "{}", measured.output.text);
        measured
    }

    /// No check can take less than this.
    pub fn start_python_on_each_host(&self) -> Measure {
        let key = self.lab.key_file().display().to_string();
        let each = self.routes.iter().map(|(address, port)| {
            format!(
                "ssh {SSH_OPTIONS} -i {key} -p {port} ansible@{address} sudo python3 -c pass &\n"
            )
        });
        let script = each.collect::<String>() + "wait";
        measure(self.project.program("sh").args(["-c", &script]), INTERVAL)
    }
}

pub fn terraform(project: &Project, arguments: &str, code: i32) -> Measure {
    let measured = measure(&mut project.command(arguments), INTERVAL);
    assert_eq!(measured.output.code, code, "{}", measured.output.text);
    measured
}

pub fn pipelining() -> [(&'static str, String); 1] {
    [("ANSIBLE_PIPELINING", "1".to_owned())]
}

pub fn mitogen() -> [(&'static str, String); 2] {
    let plugins = tools::folder("mitogen").join("ansible_mitogen/plugins/strategy");
    [
        ("ANSIBLE_STRATEGY_PLUGINS", plugins.display().to_string()),
        ("ANSIBLE_STRATEGY", "mitogen_linear".to_owned()),
    ]
}
