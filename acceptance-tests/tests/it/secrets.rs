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
            // The saved copies are the local host's own files.
            || path.starts_with(project.outside("home/.local/state/terraform-ansible/saved"))
            // The packages of an Ansible that the provider installs have the word for other reasons.
            || path.starts_with(project.outside("home/.cache/terraform-provider-ansible/ansible-v1"))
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
    // At this verbosity `ssh` would print the old file, as the module that read it encoded it.
    assert!(!project.read("run.log").contains(r#""encoding": "base64""#));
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
- {name: Closed, copy: {dest: "{{ root }}/closed", content: "canary-new\n", mode: "0600"}}
- {name: Fails, fail: {msg: canary-message}, no_log: true, when: boom is defined}
"#;
    let mut project = Project::local(tasks, "diff = true\nlog_file = \"run.log\"");
    project.set("TF_LOG_PROVIDER", "info");
    project.apply();
    for name in
        ["settings", "key", "quiet", "undiffed", "closed"].map(|name| format!("../host/{name}"))
    {
        project.write(&name, project.read(&name).replace("new", "old").replace('1', "2"));
    }
    project
        .changes()
        .has("- port = 2")
        .has("password = (hidden) [on the host]")
        .has("(hidden private key)")
        .has("The lines may be secret. `diff: true` on the task shows them.")
        .lacks("canary");

    project.local_resource("diff = true\nlog_file = \"run.log\"\nextra_vars = { boom = true }");
    project.apply_fails().has("The message is hidden by `no_log`.").lacks("canary");
    no_file_has(&project, "canary");
}

#[test]
fn each_spelling_that_ansible_gives_a_secret_is_masked() {
    let filters = [
        "string",
        "to_json",
        "to_json(ensure_ascii=false)",
        "to_json | to_json",
        "to_yaml",
        "to_yaml(width=20)",
        "to_nice_yaml(width=20)",
        "pprint",
        "quote",
        "quote | quote",
        "urlencode",
        "to_json | urlencode",
        "regex_escape",
        "regex_escape('posix_basic')",
        "split | to_json",
        "b64encode",
        "b64encode | urlencode",
        "to_json | b64encode",
    ];
    let mut expressions = filters.map(|filter| format!("secret | {filter}")).to_vec();
    expressions.extend(["a", "ab", "abc"].map(|text| format!("('{text}' ~ secret) | b64encode")));
    expressions.extend(["{'q': secret} | urlencode", "[secret] | string"].map(String::from));
    let template: String = expressions.iter().map(|it| format!("<{{{{ {it} }}}}>\n")).collect();
    let tasks = r#"
- {template: {src: all.j2, dest: "{{ root }}/all"}}
- {debug: {msg: "{{ lookup('template', 'all.j2') }}"}}
- {command: "echo {{ words }}", register: echoed, changed_when: true, notify: "Use {{ login }}"}
- {debug: {var: echoed}}
- {set_stats: {data: {address: "{{ ansible_host }}", replicas: "is {{ replicas }}"}}}
- {fail: {msg: "{{ login }} is not for {{ item }}"}, loop: [admin], when: boom is defined}
"#;
    let hosts = "hosts = { node-1 = { connection = \"local\", address = \"127.0.0.1\" } }";
    let arguments = format!("{hosts}\nlog_file = \"run.log\"\nverbosity = 3\n");
    let project = Project::local(tasks, &format!("{arguments}diff = true"));
    let handlers =
        "  handlers:\n    - {name: \"Use {{ login }}\", fail: {}, when: boom is defined}\n";
    project.write("site.yml", project.read("site.yml") + handlers);
    project.write("all.j2", &template);
    project.provider(
        r#"secret_vars = {
          secret   = "canary'a \"canary\\b é😀canary $c.canary+d/e&canary"
          words    = "canary1 canary2 canary3"
          login    = "admin-canary"
          replicas = 1
        }"#,
    );
    project.set_up().lacks("canary");
    let state = project.state();
    assert!(state["inventory"].as_str().unwrap().contains(r#""node-1":{"ansible_connection""#));
    assert!(state["inventory"].as_str().unwrap().contains("127.0.0.1"));
    assert!(state["outputs"].to_string().contains("127.0.0.1"));
    assert!(state["outputs"].to_string().contains("is (hidden)"));

    // Base 64 and escapes hide the canary from a search, so what is left of each line is measured.
    let log = project.read("run.log");
    let printed = log.lines().find(|line| line.contains(r#""msg": "<"#)).unwrap();
    let spellings: Vec<_> = printed.split('<').skip(1).collect();
    assert_eq!(spellings.len(), expressions.len());
    for (spelling, expression) in spellings.iter().zip(&expressions) {
        let left = spelling.replacen("(hidden)", "", 1).replace("\\n", "").replace("%22", "");
        let letters = left.chars().filter(char::is_ascii_alphanumeric).count();
        assert!(spelling.contains("(hidden)") && letters <= 4, "{expression} gave {spelling}");
    }

    project.write("../host/all", "");
    project.changes().has("+ <(hidden)>").lacks("canary");

    project.local_resource(&format!("{arguments}extra_vars = {{ boom = true }}"));
    project.apply_fails().has("(hidden) is not for (item)").lacks("canary");
    assert!(!project.read("run.log").contains("canary"));
    assert!(!project.read("terraform.tfstate").contains("canary"));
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
#[ignore = "slow"]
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
