//! The core story on hosts that are not Debian with a recent Python.

use std::process::Command;

use acceptance_tests::process::{Running, wait_until};
use acceptance_tests::{Host, Lab, Output, Project, tools, variant_image};
use serde_json::Value as Json;

use crate::fast::{FULL, REPLAYED, logging};
use crate::{HAND_EDIT, SITE, closed_port};

const UNMANAGED: &str = "on_unmanaged = \"accept\"\n\
                         watch = [\"/etc/watched\"]\ntrack = [\"packages\", \"users\", \"ports\"]\n\
                         attribution = true\ndiff = true\n";

/// The apply fails unless it holds the lock.
const REQUIRE_LOCK: &str =
    "    - {name: Require the lock, raw: cat /tmp/.terraform-ansible-lock.*}\n";

fn add_host(lab: &mut Lab, image: &str, options: &[&str]) -> Host {
    let host = lab.launch_image(image, &lab.name, "node1", options);
    let listens = || host.sh("cat /proc/net/tcp").contains(":0016 ");
    wait_until("the SSH server listens", 60, listens);
    lab.hosts.push(host.clone());
    host
}

/// A Debian host on which a tool is mounted at its own path. Returns that path too.
fn add_host_with_tool(lab: &mut Lab, tool: &str) -> (Host, String) {
    let folder = tools::folder(tool).canonicalize().unwrap().display().to_string();
    let host =
        add_host(lab, acceptance_tests::HOST_IMAGE, &["-v", &format!("{folder}:{folder}:ro")]);
    (host, folder)
}

fn blind_spots(project: &Project) -> Vec<String> {
    let spots = project.state()["unchecked"].as_array().unwrap().clone();
    spots.iter().map(|it| it["task"].as_str().unwrap().to_owned()).collect()
}

/// Applies `playbook`, which ends like [`SITE`], and finds and repairs changes by hand.
fn core_story(host: &Host, playbook: &str, arguments: &str) -> Project {
    let project = logging(Project::new(
        &format!("{playbook}{REQUIRE_LOCK}"),
        &format!("{arguments}{UNMANAGED}"),
    ));
    host.sh("mkdir /etc/watched");
    project.apply().lacks("without a lock");
    project.no_changes().has(REPLAYED).lacks(FULL);

    host.sh(HAND_EDIT);
    host.sh("touch /etc/watched/rogue; echo temp:x:900:900::/:/bin/sh >>/etc/passwd");
    let plan = project.changes();
    plan.has("- environment=maintenance")
        .has("/etc/watched/rogue")
        .has("user:temp")
        .has("changed at");
    project.apply_with("../saved.plan");
    assert!(host.sh("cat /etc/app.conf").contains("production"));
    assert_eq!(host.sh("find /tmp -name '*ansible*'"), "");
    project
}

#[test]
#[ignore = "slow"]
fn rpm_with_dnf() {
    let Some(mut lab) = Lab::start(0) else { return };
    let host = add_host(&mut lab, &variant_image("rpm"), &[]);
    let playbook = SITE.replace("gather_facts: false", "gather_facts: true")
        + "    - {assert: {that: ansible_facts.pkg_mgr == 'dnf'}}\n    - {package: {name: greeter}}\n";
    let python = "extra_vars = { ansible_python_interpreter = \"/opt/python/bin/python\" }\n";
    let project = core_story(&host, &playbook, &(lab.arguments() + python));
    assert_eq!(blind_spots(&project), ["Require the lock"]);

    host.sh("dnf -qy remove greeter; dnf -qy install stray");
    let mut plan = project.changes();
    plan.has("package:stray").has("- greeter: not installed");
    assert_eq!(plan.refreshed(), project.changes().refreshed());
}

#[test]
#[ignore = "slow"]
fn busybox_with_dropbear() {
    let Some(mut lab) = Lab::start(0) else { return };
    let host = add_host(&mut lab, &variant_image("busybox"), &[]);
    host.sh("mkdir -p /lib/apk/db; printf 'P:busybox\\nV:1.36.1-r2\\n\\n' >/lib/apk/db/installed");
    let arguments = lab.arguments().replace("\"ansible\"", "\"root\"");
    let project = core_story(&host, &SITE.replace("  become: true\n", ""), &arguments);
    assert_eq!(blind_spots(&project), ["Require the lock"]);

    host.sh("printf 'P:stray\\nV:1-r0\\n\\n' >>/lib/apk/db/installed");
    project.changes().has("package:stray");
}

#[test]
#[ignore = "slow"]
fn the_oldest_python_that_this_ansible_supports() {
    let Some(mut lab) = Lab::start(0) else { return };
    let mut ask = Command::new(tools::folder(&tools::default_ansible()).join("bin/python"));
    let script = "from ansible.module_utils.basic import _PY_MIN; print('%d.%d' % _PY_MIN)";
    let oldest = Output::of(ask.args(["-c", script])).exits(0).stdout;
    let (host, folder) = add_host_with_tool(&mut lab, &format!("python-{}", oldest.trim()));
    host.sh("rm /usr/bin/python3*");
    let python =
        format!("extra_vars = {{ ansible_python_interpreter = \"{folder}/bin/python\" }}\n");
    let project = core_story(&host, SITE, &(lab.arguments() + &python));
    assert_eq!(blind_spots(&project), ["Require the lock"]);
}

#[test]
#[ignore = "slow"]
fn no_python_until_the_playbook_installs_it() {
    let Some(lab) = Lab::start(1) else { return };
    let host = &lab.hosts[0];
    let take_python_away = || host.sh("mkdir -p /srv/python; mv /usr/bin/python3* /srv/python");
    take_python_away();
    let install = "- hosts: all\n  gather_facts: false\n  become: true\n  tasks:\n    \
                   - {name: Install Python, raw: cp -an /srv/python/* /usr/bin}\n";
    let project = core_story(host, &format!("{install}{SITE}"), &lab.arguments());
    assert_eq!(blind_spots(&project), ["Install Python", "Require the lock"]);

    take_python_away();
    assert_ne!(project.changes().refreshed()["status"], "in_sync");
    project.apply();
}

/// For a host with no POSIX shell. `edit` changes what the playbook manages.
fn story_without_posix(project: &Project, edit: impl Fn(), finding: &str) {
    project.apply().has("The lock is off on node1");
    let spots = project.state()["unchecked"].to_string();
    for part in ["watch", "track: users", "POSIX"] {
        assert!(spots.contains(part), "{spots}");
    }
    edit();
    let mut plan = project.changes();
    plan.has(finding);
    assert_eq!(plan.refreshed()["status"], "drifted");
    project.apply_with("../saved.plan");
}

#[test]
#[ignore = "slow"]
fn powershell_with_windows_modules() {
    let Some(mut lab) = Lab::start(0) else { return };
    let (host, folder) = add_host_with_tool(&mut lab, "powershell");
    host.sh(&format!("ln -s {folder}/powershell/pwsh /usr/bin/pwsh; rm /usr/bin/python3*"));
    host.sh("usermod -s /usr/bin/pwsh ansible");
    let playbook = "- hosts: all\n  gather_facts: false\n  tasks:\n\
        \x20   - ansible.windows.win_ping:\n\
        \x20   - {name: Make the folder, ansible.windows.win_file: {path: /tmp/app, state: directory}}\n";
    let mut project = Project::new(playbook, &(lab.arguments() + UNMANAGED));
    project.write(
        "group_vars/all.yml",
        "ansible_shell_type: powershell\nansible_pwsh_interpreter: pwsh",
    );
    // Earlier releases run PowerShell modules only on Windows.
    project.ansible = "ansible-2.22".to_owned();
    project.set("ANSIBLE_COLLECTIONS_PATH", tools::folder("collections").display());
    story_without_posix(&project, || drop(host.sh("rmdir /tmp/app")), "Make the folder");
    assert!(host.has("/tmp/app"));
}

/// A RESTCONF device, whose one setting is in the file `device.json`.
const DEVICE: &str = r#"
import http.server, pathlib, sys
setting = pathlib.Path("device.json")
class Device(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(setting.read_bytes())
    def do_PUT(self):
        setting.write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        self.do_GET()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Device).serve_forever()
"#;

#[test]
#[ignore = "slow"]
fn a_network_device() {
    let port = closed_port();
    let task = "- name: Name the device\n  ansible.netcommon.restconf_config:\n    \
                {path: /system, method: put, content: '{\"hostname\": \"core\"}'}";
    let mut project = Project::default();
    project.tasks(task);
    project.resource(&format!(
        "{UNMANAGED}hosts = {{ node1 = {{ address = \"127.0.0.1\", port = {port} }} }}"
    ));
    project.write(
        "group_vars/all.yml",
        "ansible_connection: ansible.netcommon.httpapi\nansible_httpapi_port: '{{ ansible_port }}'\n\
         ansible_network_os: ansible.netcommon.restconf",
    );
    project.set("ANSIBLE_COLLECTIONS_PATH", tools::folder("collections").display());
    project.write("device.json", r#"{"hostname": "blank"}"#);
    let _device =
        Running::start(project.program("python3").args(["-c", DEVICE, &port.to_string()]));
    wait_until("the device listens", 20, || {
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    });

    let edit = || project.write("device.json", r#"{"hostname": "edge"}"#);
    story_without_posix(&project, edit, "Name the device");
    assert_eq!(project.read("device.json").parse::<Json>().unwrap()["hostname"], "core");
}
