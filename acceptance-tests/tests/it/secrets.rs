//! Every secret here has `canary` in it, and is looked for wherever it could get out.

use std::io::Read;
use std::process::Command;

use acceptance_tests::{Lab, Output, Project, process, tools};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// Runs `arguments` and fails if a canary is in its output, or in any process's arguments meanwhile.
#[track_caller]
fn watched(project: &Project, arguments: &str) -> Output {
    let running = project.start(arguments);
    while !running.is_over() {
        let leak = running.descendants().into_iter().find(|each| each.command.contains("canary"));
        assert_eq!(leak.map(|each| each.command), None);
        std::thread::sleep(std::time::Duration::from_millis(150));
    }
    let output = running.wait();
    output.lacks("canary");
    output
}

/// Looks in every file around the project but the inputs, and inside private state and saved plans.
#[track_caller]
fn no_file_has(project: &Project, secret: &str) {
    for entry in walkdir::WalkDir::new(project.outside("")).into_iter().map(Result::unwrap) {
        let path = entry.path();
        let is_input = path.starts_with(project.outside("host"))
            || path.extension().is_some_and(|it| it == "yml");
        if !entry.file_type().is_file() || is_input {
            continue;
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path).unwrap().read_to_end(&mut bytes).unwrap();
        if bytes.starts_with(b"PK") {
            let unzip = "import sys, zipfile; z = zipfile.ZipFile(sys.argv[1]); [sys.stdout.buffer.write(z.read(n)) for n in z.namelist()]";
            bytes = Output::of(Command::new("python3").args(["-c", unzip]).arg(path))
                .exits(0)
                .stdout
                .into();
        }
        let mut text = String::from_utf8_lossy(&bytes).into_owned();
        for encoded in
            text.clone().split("\"private\":").skip(1).filter_map(|rest| rest.split('"').nth(1))
        {
            text += &String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap());
        }
        let place = text.lines().find(|line| line.contains(secret));
        assert_eq!(place, None, "in {}", path.display());
    }
}

fn encrypt(project: &Project, name: &str, content: &str, password: &str) {
    project.write(name, content);
    project.write("../host/password", password);
    let mut command = project.program(tools::folder(&project.ansible).join("bin/ansible-vault"));
    Output::of(command.args(["encrypt", "--vault-password-file", "../host/password", name]))
        .exits(0);
}

#[test]
fn ephemeral_secrets_reach_the_host_and_nothing_else() {
    let Some(lab) = Lab::start(1) else { return };
    let playbook = r#"
- hosts: all
  gather_facts: false
  become: true
  vars_files: [vault.yml]
  tasks:
    - name: "Write {{ db }}"
      copy: {dest: /etc/app.conf, content: "db is {{ db }}\nvaulted is {{ vaulted }}\nplain\n"}
    - {debug: {msg: "{{ db }} {{ vaulted }}"}}
    - {set_stats: {data: {db: "{{ db }}"}}}
"#;
    let hosts = lab.hosts_with(|host| format!("address = {:?}", host.address));
    let mut project = Project::new(
        playbook,
        &format!("{hosts}diff = true\nlog_file = \"run.log\"\nverbosity = 4"),
    );
    project.cli = "terraform".to_owned();
    project.provider(
        r#"ssh = { user = "guarded", password = var.secrets.login }
        become_password = var.secrets.login
        vault_passwords = { default = var.secrets.vault }
        secret_vars     = { db = var.secrets.db }"#,
    );
    project.write(
        "variables.tf",
        "variable \"secrets\" {\n type = map(string)\n ephemeral = true\n}\n",
    );
    encrypt(&project, "vault.yml", "vaulted: canary-vaulted\n", "canary-vault-password");
    let secrets = |db| {
        format!(
            r#"{{ login = "canary-login-password", vault = "canary-vault-password", db = "{db}" }}"#
        )
    };
    project.set("TF_VAR_secrets", secrets("canary-first"));
    project.set("TF_LOG_PROVIDER", "trace");
    project.set("TF_LOG_PATH", project.outside("terraform.log").display());
    watched(&project, "apply -auto-approve").exits(0);
    watched(&project, "plan -detailed-exitcode").exits(0);
    assert!(project.read("../terraform.log").contains("fast check: no change on node1"));

    // A rotated secret is drift, and neither value shows.
    project.set("TF_VAR_secrets", secrets("canary-second"));
    watched(&project, "plan -detailed-exitcode -out=../saved.plan")
        .exits(2)
        .has("+ db is (hidden) [wanted]")
        .has("plain");
    no_file_has(&project, "canary");
    watched(&project, "apply ../saved.plan").exits(0);
    assert!(
        lab.hosts[0]
            .sh("cat /etc/app.conf")
            .starts_with("db is canary-second\nvaulted is canary-vaulted")
    );
    assert!(project.read("run.log").contains("(hidden) (hidden)"));
    no_file_has(&project, "canary");
    assert_eq!(project.leftovers().len(), 0);
}

#[test]
fn without_diff_no_content_or_loop_item_is_shown_or_stored() {
    let tasks = r#"
- {name: Whole, copy: {dest: "{{ root }}/whole", content: "canary-wanted\n"}}
- name: Lines
  lineinfile: {path: "{{ root }}/lines", line: "{{ item.line }}", create: true}
  loop: [{line: canary-item}]
"#;
    let mut project = Project::local(tasks, "log_file = \"run.log\"\nverbosity = 3");
    project.set("TF_LOG_PROVIDER", "info");
    project.apply().lacks("canary");
    ["whole", "lines"]
        .iter()
        .for_each(|name| project.write(&format!("../host/{name}"), "canary-found\n"));

    project
        .changes()
        .has("content differs: 1 line to remove, 1 to add")
        .has("/lines @@")
        .lacks("canary");
    project.run("apply -refresh-only -auto-approve").exits(0).lacks("canary");
    no_file_has(&project, "canary");
}

#[test]
fn with_diff_what_looks_secret_is_masked_and_no_log_wins() {
    let tasks = r#"
- {name: Settings, copy: {dest: "{{ root }}/settings", content: "port = 1\npassword = canary-new\n"}}
- name: Key
  copy: {dest: "{{ root }}/key", content: "-----BEGIN PRIVATE KEY-----\ncanary-new\n-----END PRIVATE KEY-----\n"}
- {name: Quiet, copy: {dest: "{{ root }}/quiet", content: "canary-new\n"}, no_log: true}
- {name: Undiffed, copy: {dest: "{{ root }}/undiffed", content: "canary-new\n"}, diff: false}
- {name: Fails, fail: {msg: canary-message}, no_log: true, when: boom is defined}
"#;
    let mut project = Project::local(tasks, "diff = true\nlog_file = \"run.log\"");
    project.set("TF_LOG_PROVIDER", "info");
    project.apply();
    for name in ["settings", "key", "quiet", "undiffed"].map(|name| format!("../host/{name}")) {
        project.write(&name, project.read(&name).replace("new", "old").replace('1', "2"));
    }
    project
        .changes()
        .has("- port = 2")
        .has("password = (hidden) [on the host]")
        .has("(hidden private key)")
        .lacks("canary");

    project.local_resource("diff = true\nlog_file = \"run.log\"\nextra_vars = { boom = true }");
    project.apply_fails().has("The message is hidden by `no_log`.").lacks("canary");
    no_file_has(&project, "canary");
}

#[test]
fn secrets_on_the_resource_are_masked_in_errors() {
    let tasks = "- {fail: {msg: \"{{ token }} and {{ vaulted }} and {{ listed }}\"}}";
    let arguments = "secret_vars = { token = \"canary-token\" }\nvars_files = [\"vault.yml\"]\ninventory_files = [\"hosts.yml\"]\n";
    let project =
        Project::local(tasks, &format!("{arguments}vault_password_files = [\"../host/password\"]"));
    encrypt(&project, "vault.yml", "vaulted: canary-vaulted\n", "canary-vault-password");
    encrypt(
        &project,
        "hosts.yml",
        "all: {vars: {listed: canary-listed}}\n",
        "canary-vault-password",
    );
    watched(&project, "apply -auto-approve").exits(1).has("(hidden) and (hidden) and (hidden)");

    project.local_resource(&format!("{arguments}vault_passwords = {{ default = \"wrong\" }}"));
    project.apply_fails().has("Ansible cannot open a vault").has("6: vault_passwords");
    assert!(
        !process::all()
            .iter()
            .any(|each| each.command.contains(project.outside("tmp").to_str().unwrap()))
    );
}

#[test]
fn a_provider_value_that_is_unknown_during_refresh_gives_unknown() {
    let project = Project::local(crate::CONFIG, "");
    project.provider("secret_vars = { app_env = terraform_data.secret.output }");
    let secret = |value: &str| {
        project.write(
            "secret.tf",
            format!("resource \"terraform_data\" \"secret\" {{ input = \"{value}\" }}\n"),
        )
    };
    secret("first-secret");
    project.apply();

    secret("second-secret");
    let mut plan = project.changes();
    plan.has("`secret_vars` will not be known until the apply");
    assert_eq!(plan.refreshed()["status"], "unknown");
    project.apply_with("../saved.plan");
    assert!(project.read("../host/app.conf").contains("second-secret"));
}
