//! The types that only read: `ansible_query`, `ansible_facts` and `ansible_vault`.

use std::process::Command;

use acceptance_tests::{Lab, Output, Project};
use serde_json::{Value as Json, json};

use crate::examples::example;
use crate::{CONFIG, SITE, closed_port};

const LOCAL: &str = "hosts = { node1 = { connection = \"local\" } }";

/// Makes a data source the whole configuration, with its attributes as the output `it`.
fn data(project: &Project, kind: &str, arguments: &str) {
    let output = format!("output \"it\" {{\nvalue = data.{kind}.it\nsensitive = true\n}}");
    project.write("main.tf", format!("data {kind:?} \"it\" {{\n{arguments}\n}}\n{output}\n"));
}

fn query(project: &Project, arguments: &str) {
    data(project, "ansible_query", &format!("playbook = \"site.yml\"\n{arguments}"));
}

fn planned_output(project: &Project) -> Json {
    project.changes().json()["output_changes"]["it"]["after"].take()
}

/// Applies a saved plan. Neither that, nor the state, nor what Terraform prints may hold `secret`.
fn apply_and_store_nothing_of(secret: &str, mut project: Project) -> Project {
    project.set("TF_LOG", "trace");
    project.changes().lacks(secret);
    let mut unzip = Command::new("python3");
    let script = "import sys, zipfile; z = zipfile.ZipFile(sys.argv[1])\n\
                  for name in z.namelist(): print(z.read(name))";
    let saved = Output::of(unzip.args(["-c", script]).arg(project.outside("saved.plan")));
    saved.exits(0).has("ansible_run").lacks(secret);
    project.run("apply ../saved.plan").exits(0).lacks(secret);
    assert!(!project.read("terraform.tfstate").contains(secret));
    assert_eq!(project.leftovers().len(), 0);
    project
}

#[test]
fn the_audit_example_warns_and_changes_nothing() {
    let project = example("audit");
    let applied = project.run("apply -auto-approve").exits(0);
    applied.has("Check block assertion failed").has("- debug=true").has("+ debug=false");
    assert_eq!(project.read("app.conf"), "debug=true\n");
    project.write("app.conf", "debug=false\n");
    project.no_changes().lacks("Warning: Check");
}

#[test]
fn a_query_gives_no_output_from_a_skipped_task_and_masks_what_it_gives() {
    let tasks = format!(
        "{CONFIG}- {{name: Ask, command: echo 7, register: answer, changed_when: false}}\n\
         - {{name: Migrate, command: 'false'}}\n\
         - set_stats: {{data: {{n: \"{{{{ answer.stdout | default('') }}}}\", s: \"{{{{ token }}}}\"}}}}"
    );
    let project = Project::local(&tasks, "");
    project.provider("secret_vars = { token = \"canary-token\" }");
    query(&project, LOCAL);
    project.plan("", 1).has("An output comes from a skipped task").has("\"Ask\"");

    query(&project, &format!("{LOCAL}\nprobes = [\"Ask\"]"));
    let it = planned_output(&project);
    assert_eq!([&it["status"], &it["drifted_hosts"]], [&json!("drifted"), &json!(["node1"])]);
    assert_eq!([&it["outputs"]["n"], &it["unchecked"][0]["task"]], ["7", "Migrate"]);
    assert!(it["outputs"]["s"].is_string() && !it.to_string().contains("canary"), "{it}");
    assert!(!project.exists("../host/app.conf"));
}

#[test]
#[ignore = "slow"]
fn a_query_calls_a_dead_or_slow_host_unknown_and_facts_refuse_it() {
    let project = Project::local("- {command: sleep 600, check_mode: false}", "");
    let dead =
        format!("hosts = {{ gone = {{ address = \"127.0.0.1\", port = {} }} }}", closed_port());
    for arguments in [&dead, &format!("{LOCAL}\ntimeouts = {{ check = \"5s\" }}")] {
        query(&project, arguments);
        assert_eq!(planned_output(&project)["status"], "unknown");
    }
    data(&project, "ansible_facts", &dead);
    project.plan("", 1).has("Cannot gather the facts of gone");
}

#[test]
fn a_query_trusts_only_the_keys_that_it_is_given() {
    let Some(lab) = Lab::start(1) else { return };
    let (host, project) = (&lab.hosts[0], Project::new(SITE, ""));
    query(&project, &lab.arguments());
    assert_eq!(planned_output(&project)["status"], "unknown");
    data(&project, "ansible_facts", &lab.arguments());
    project.plan("", 1).has("Cannot gather the facts of node1");
    assert_eq!(host.logins(), 0);

    let key = host.host_key();
    let hosts = lab.hosts_with(|it| format!("address = {:?}, host_keys = [{key:?}]", it.address));
    query(&project, &format!("{hosts}{}", lab.ssh()));
    assert_eq!(planned_output(&project)["status"], "drifted");

    host.change_host_key();
    assert_eq!(planned_output(&project)["status"], "unknown");
    query(&project, &lab.arguments().replace("ssh = {", "ssh = { host_key_checking = \"pin\","));
    assert_eq!(planned_output(&project)["status"], "drifted");
    assert!(!host.has("/etc/app.conf"));
}

#[test]
fn the_join_token_example_stores_no_token() {
    let project = apply_and_store_nothing_of("example-join-token", example("join-token"));
    assert_eq!(project.read("member.token"), "example-join-token");
    project.no_changes();
}

#[test]
fn the_facts_example_gives_the_processors() {
    let project = example("facts");
    project.set_up();
    assert!(project.run("output -json processors").json()["node1"].as_u64().unwrap() > 0);
}

#[test]
#[ignore = "slow"]
fn all_facts_stay_the_same_while_the_host_is_busy() {
    let Some(lab) = Lab::start(1) else { return };
    let project = Project::default();
    let arguments = lab.arguments().replace("ssh = {", "ssh = { host_key_checking = \"pin\",");
    data(&project, "ansible_facts", &arguments);
    project.set_up();
    let facts = project.run("output -json it").json()["facts"]["node1"].take();
    assert_eq!([&facts["hostname"], &facts["os_family"]], ["node1", "Debian"]);
    assert!(facts["env"].is_null() && facts["mounts"].is_array() && facts["eth0"].is_object());
    lab.hosts[0].sh("head -c 50M /dev/zero >/var/tmp/filler");
    project.no_changes();

    data(&project, "ansible_facts", &format!("{arguments}filter = [\"date_time\", \"host*\"]"));
    let facts = planned_output(&project)["facts"]["node1"].take();
    let names: Vec<_> = facts.as_object().unwrap().keys().collect();
    assert_eq!(names, ["date_time", "hostname", "hostnqn"]);
}

#[test]
fn a_password_that_is_a_word_of_ansibles_lets_no_fact_past_the_filter() {
    let mut project = Project::default();
    project.set("TOKEN", "canary-of-the-environment");
    data(&project, "ansible_facts", &format!("{LOCAL}\nbecome_password = \"ansible\""));
    project.set_up();

    let facts = project.run("output -json it").json()["facts"]["node1"].take();
    assert!(facts["os_family"].is_string() && facts["env"].is_null(), "{facts}");
    assert!(!project.read("terraform.tfstate").contains("canary"));
}

#[test]
fn the_vault_example_stores_nothing_of_the_vault() {
    let mut project = example("vault");
    project.set("TF_VAR_vault_password", "canary-wrong");
    project.plan("", 1).has("No password opens it").lacks("canary");
    project.set("TF_VAR_vault_password", "example");
    let project = apply_and_store_nothing_of("example-api-key", project);
    assert_eq!(project.read("api.key"), "example-api-key");
}

#[test]
fn a_vault_opens_by_its_id_as_a_file_as_inline_values_and_as_one_value() {
    let project = Project::default();
    let encrypt = |id: &str, text: &str| {
        project.write(id, format!("password of {id}\n"));
        let mut vault = project.program("ansible-vault");
        vault.args(["encrypt_string", &format!("--vault-id={id}@{id}"), text]);
        Output::of(&mut vault).exits(0).stdout
    };
    let (one, two) = (encrypt("dev", "{{ one }}"), encrypt("prod", "twö"));
    let inline = format!("\u{feff}a: {one}\nb:\n  - {two}\nc: 3\n").replace('\n', "\r\n");
    project.write("inline.yml", inline);
    project.write("value.txt", two);
    let configure = |passwords: &str| {
        let block = |name: &str, source: &str, condition: &str| {
            format!(
                "ephemeral \"ansible_vault\" {name:?} {{\n{source}\n{passwords}\nlifecycle {{\n\
                 postcondition {{\ncondition = {condition}\nerror_message = \"No.\"\n}}\n}}\n}}\n"
            )
        };
        let values = "self.values == { a = \"{{ one }}\", b = [\"twö\"], c = 3 }";
        let text = "self.text == \"twö\" && self.values == null";
        let blocks = block("file", "file = \"inline.yml\"", values)
            + &block("value", "content = file(\"value.txt\")", text);
        project.write("main.tf", blocks);
    };
    configure("vault_passwords = { dev = \"password of dev\" }");
    project.plan("", 1).has("No password opens the value on line").has("Its vault id is `prod`");
    configure("vault_passwords = { dev = \"password of dev\" }\nvault_password_files = [\"prod\"]");
    project.no_changes().has("ephemeral.ansible_vault.value: Closing complete");
}
