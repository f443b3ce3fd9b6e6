//! A playbook gives its hosts the same files wherever Ansible runs, or it stops before it acts.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use acceptance_tests::{Output, Place, Project, ansible_image, tools};

/// Prints the name and the content of each file in the jobs of a recorded stream.
const UNPACK: &str = r#"
import base64, io, re, sys, zipfile
for text in re.findall(r'"zipfile":\d+\}\n([^{]+)', open(sys.argv[1]).read()):
    archive = zipfile.ZipFile(io.BytesIO(base64.b64decode(text)))
    for name in archive.namelist():
        print(name, re.findall(rb"canary-\w+", archive.read(name)))
"#;

/// The container sees only Terraform's folder and the host, and `../stream` gets what the worker does.
fn move_to(project: &mut Project, place: Place) {
    let runner = tools::folder("runner").join("bin/ansible-runner");
    let worker = format!("tee -a ../stream | {} worker", runner.display());
    project.place = Place::Here;
    project.provider(&match place {
        Place::Container => {
            let image = ansible_image();
            format!("execution_environment = {{ image = {image:?}, mounts = [\"../host\"] }}")
        }
        Place::Workers => {
            format!("workers = {{ a = {{ command = [\"sh\", \"-c\", {worker:?}] }} }}")
        }
        _ => String::new(),
    });
}

fn start_anew(project: &Project) {
    fs::remove_dir_all(project.outside("host")).unwrap();
    fs::create_dir(project.outside("host")).unwrap();
    let _ = fs::remove_file(project.folder.join("terraform.tfstate"));
}

fn link(project: &Project, name: &str, target: impl AsRef<Path>) {
    let path = project.folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    symlink(target, path).unwrap();
}

/// The kind, mode, link text and content of everything on the host.
fn files_on_host(project: &Project) -> String {
    let script = "cd ../host; find . -printf '%p %y %m %l\\n' | sort; grep -r '' . | sort";
    Output::of(project.program("sh").args(["-c", script])).exits(0).stdout
}

#[test]
#[ignore = "slow"]
fn a_local_run_a_container_and_a_worker_give_the_same_files_and_the_worker_gets_no_more() {
    let tasks = r#"
- copy: {src: app/, dest: "{{ root }}/app/"}
- copy: {src: links/, dest: "{{ root }}/links/", local_follow: false}
- copy:
    dest: "{{ root }}/.env"
    content: |
      colour={{ colour | default('none') }}
      keys={{ query('fileglob', '../keys/*.pub') | sort | map('basename') | join(',') }}
      motd={{ lookup('file', lookup('first_found', ['../motd/' ~ inventory_hostname, 'motd'])) }}
      note={{ lookup('file', lookup('first_found', ['../motd/absent', 'motd'])) }}
"#;
    let mut project = Project::local(tasks, "");
    fs::rename(project.folder.join("group_vars"), project.outside("variables")).unwrap();
    link(&project, "group_vars", project.outside("variables"));
    project.write("../variables/all/colour.yml", "colour: red");
    for name in [
        "app/.terraform-version",
        "app/prod.tfvars.example",
        "app/venv/pyvenv.cfg",
        "links/file",
        "../python/program",
        "../keys/ann.pub",
        "../keys/bob.pub",
        "../motd/node1",
        "motd",
    ] {
        project.write(name, name);
    }
    link(&project, "app/venv/python", project.outside("python/program"));
    link(&project, "app/dangling", "../gone/away");
    link(&project, "links/absolute", project.outside("private/key"));
    link(&project, "links/relative", "../.env");
    link(&project, "outward", project.outside("private"));
    link(&project, "files/outward", project.outside("private"));
    for name in [".env", ".vault_pass", "id_rsa", "state.tgz", "../private/key", "../keys/ann"] {
        project.write(name, "canary-unused");
    }
    project.write("notes.tf", "# canary-unused");

    project.set_up();
    let expected = files_on_host(&project);
    for part in
        ["colour=red", "keys=ann.pub,bob.pub", "motd=../motd/node1", "dangling l", "venv/python f"]
    {
        assert!(expected.contains(part), "{part} in {expected}");
    }
    for place in [Place::Container, Place::Workers] {
        start_anew(&project);
        move_to(&mut project, place);
        project.set_up();
        assert_eq!(files_on_host(&project), expected, "{place:?}");
    }

    // This plan also sends what the apply has read.
    project.no_changes();
    let sent = Output::of(project.program("python3").args(["-c", UNPACK, "../stream"])).exits(0);
    sent.has("/work/site.yml").lacks("canary-unused").lacks("/main.tf").lacks("tfstate");
}

#[test]
#[ignore = "slow"]
fn a_task_that_looks_for_what_was_not_sent_is_stopped_and_the_error_gives_the_line() {
    // The provider cannot tell which folder this is.
    let tasks = r#"
- name: Install the keys
  copy:
    dest: "{{ root }}/keys"
    content: "keys={{ query('fileglob', ('syek/..' | reverse) ~ '/*.pub', errors='ignore') | length }}"
  ignore_errors: true
"#;
    let mut project = Project::local(tasks, "");
    project.write("../keys/ann.pub", "");
    let line = "source_paths = [\"../keys\"]";
    for place in [Place::Container, Place::Workers] {
        start_anew(&project);
        move_to(&mut project, place);
        project.local_resource("");
        project.apply_fails().has("looked for `../keys`").has(line).has("Install the keys");
        assert!(!project.exists("../host/keys"));

        project.local_resource(line);
        project.set_up();
        assert_eq!(project.read("../host/keys"), "keys=1");
    }

    // A worker also gets what an earlier run has read.
    project.local_resource("");
    project.write("../keys/bob.pub", "");
    project.set_up();
    assert_eq!(project.read("../host/keys"), "keys=2");
}
