//! The second day of `examples/web-stack`. It is one test, since the stack is costly to build.
//!
//! It is the longest test, and would run alone at the end if it started late. Tests start in the order
//! of their names, so this file's name puts it first.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use acceptance_tests::process::{Running, wait_until};
use acceptance_tests::{Host, Lab, Output, Project, TaskResults, tools};
use serde_json::{Value as Json, json};

/// The first apply also builds the image.
const TIME_LIMIT: Duration = Duration::from_secs(900);

/// The first machines, with their groups. No apply works without the balancer, which an output reads.
const MACHINES: [(&str, &str); 4] =
    [("lb", "balancer"), ("db", "database"), ("app1", "app"), ("app2", "app")];

/// These have other names on each machine, whoever runs the playbook.
const WRITTEN_BY_DAEMONS: [&str; 2] = ["/var/log/journal", "/var/lib/postgresql/*/main/*"];

const VAULT: &str = "group_vars/all/vault.yml";
const NEW_PASSWORD: &str = "second-canary-for-the-shop";
const HAND_EDIT: &str = "sed -i s/Hello/Howdy/ /etc/app.env; systemctl restart app";

const THREE_HOSTS: &str = r#"app_hosts = ["app1", "app2", "app3"]"#;
const HELD_TASK: &str = r#"hold = { app1 = { reason = "Outage", tasks = ["Configure the app"] } }"#;
const PATCHED: &str = "host_vars/app1.yml";
const WITH_THE_FIX: [&str; 3] = ["Howdy from app1", "Hello from app2", "Hello from app3"];

/// The provider logs this for each real run.
const APPLIED: &str = "--- apply of site.yml";

#[test]
#[ignore = "slow"]
fn the_second_day() {
    let Some(lab) = Lab::start(0) else { return };
    let mut stack = Stack::new(lab);
    the_first_apply_does_what_plain_ansible_does(&stack);
    stack.serves(&["Hello from app1", "Hello from app2"]);

    hand_edits_show(&stack);
    a_held_host_stays_as_it_is_and_in_the_balancer(&stack);
    a_dead_host_keeps_only_the_balancer_from_repairs(&stack);
    a_new_host_joins_the_balancer(&stack);
    stack.host("db").sh("useradd temp");
    stack.host("app1").sh(HAND_EDIT);
    stack.project.write("terraform.tfvars", format!("{THREE_HOSTS}\n{HELD_TASK}"));
    a_new_password_rolls_through_the_hosts_and_spares_a_held_fix(&stack);
    a_rogue_account_has_outlasted_that_deploy(&stack);
    the_fix_becomes_a_patch_and_its_hold_ends_with_no_change(&stack);
    a_second_checkout_runs_nothing(&mut stack);
    an_adoption_runs_nothing(&stack);
}

fn the_first_apply_does_what_plain_ansible_does(stack: &Stack) {
    let apply_to_new_machines = |command: &mut Command| {
        let addresses = stack.create_machines();
        let (results, output) = TaskResults::of_real_run(command);
        stack.assert_no_password(&output.exits(0));
        let files = MACHINES.into_iter().flat_map(|(name, _)| {
            let files = stack.host(name).files(&WRITTEN_BY_DAEMONS);
            files.into_iter().map(move |file| format!("{name}: {file}"))
        });
        (addresses, results.of_any_machine(), files.collect::<BTreeSet<_>>())
    };
    let mut plain = stack.project.program("ansible-playbook");
    plain.args(["--inventory=../hosts.ini", "--private-key=../key", "--user=ansible", "site.yml"]);
    plain.arg("--vault-password-file=.vault-password").env("ANSIBLE_HOST_KEY_CHECKING", "0");
    plain.arg("--ssh-common-args=-o UserKnownHostsFile=/dev/null -o ControlPersist=5s");
    let (plain_addresses, plain_results, plain_files) = apply_to_new_machines(&mut plain);
    stack.terraform("destroy -auto-approve -target=docker_container.machine").exits(0);
    let (addresses, results, files) =
        apply_to_new_machines(&mut stack.project.command("apply -auto-approve"));

    // The hosts' files hold each other's addresses.
    assert_eq!(addresses, plain_addresses);
    let differences = results.differences(&plain_results);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert_eq!(Vec::from_iter(files.symmetric_difference(&plain_files)), [""; 0]);
}

fn hand_edits_show(stack: &Stack) {
    stack.host("app1").sh(HAND_EDIT);
    stack.host("app2").sh(HAND_EDIT);
    let (plan, refreshed) = stack.plan();
    plan.has("- GREETING=Howdy + GREETING=Hello").has("0 to add, 1 to change, 0 to destroy");
    plan.has(r#"runs "Take the host out of the balancer": command, delegated to lb"#)
        .has(r#"leaves out "app : Log the deploy": command"#);
    assert_eq!(refreshed["drifted_hosts"], json!(["app1", "app2"]));
    stack.serves(&["Howdy from app1", "Howdy from app2"]);
}

fn a_held_host_stays_as_it_is_and_in_the_balancer(stack: &Stack) {
    let before = (stack.balancer(), stack.app("app1"));
    let rolled = stack.rolled().len();
    stack.project.write("terraform.tfvars", "hold = { app1 = { reason = \"Debugging\" } }");
    stack.apply().has("site.yml repaired app2").lacks("site.yml leaves out");
    let deploys = stack.host("app2").sh("journalctl --sync; journalctl -t deploy -o cat");
    assert_eq!(deploys, "The app is deployed");

    assert_eq!((stack.balancer(), stack.app("app1")), before);
    assert_eq!(stack.rolled()[rolled..], ["app2 out", "app2 in"]);
    stack.serves(&["Howdy from app1", "Hello from app2"]);
}

fn a_dead_host_keeps_only_the_balancer_from_repairs(stack: &Stack) {
    let before = stack.balancer();
    let rolled = stack.rolled().len();
    stack.project.write("terraform.tfvars", "");
    stack.host("app1").docker("stop");
    stack.host("app2").sh(HAND_EDIT);
    let (plan, refreshed) = stack.plan();
    plan.has("app1: its container is stopped")
        .has("lb: it depends on app1")
        .has("lb (only the tasks that are delegated to it)");
    assert_eq!(refreshed["drifted_hosts"], json!(["app2"]));
    assert_eq!(details(&refreshed)["hosts"]["lb"]["result"], "not_checked");

    stack.apply_plan().has("site.yml repaired app2");
    assert_eq!(stack.project.state()["status"], "unknown");
    assert_eq!(stack.balancer(), before);
    assert_eq!(stack.rolled()[rolled..], ["app2 out", "app2 in"]);
    stack.serves(&["Hello from app2"]);
}

/// app1 returns too, still with its hand edit.
fn a_new_host_joins_the_balancer(stack: &Stack) {
    stack.host("app1").docker("start");
    stack.serves(&["Howdy from app1", "Hello from app2"]);

    let before = stack.app("app2");
    stack.project.write("terraform.tfvars", THREE_HOSTS);
    let (plan, _) = stack.plan();
    plan.has("The change of `hosts` also affects lb")
        .has("lb depends on app3 (new).")
        .has("1 to add, 1 to change, 0 to destroy");

    stack.apply_plan();
    assert_eq!(stack.project.state()["status"], "in_sync");
    assert_eq!(stack.app("app2"), before);
    stack.serves(&["Hello from app1", "Hello from app2", "Hello from app3"]);
}

fn a_new_password_rolls_through_the_hosts_and_spares_a_held_fix(stack: &Stack) {
    let [old, new] = &stack.passwords;
    assert!(stack.database_accepts(old));
    let rolled = stack.rolled().len();
    stack.project.write(VAULT, format!("vault_db_password: {new}\n"));
    vault(&stack.project, "encrypt");
    let (plan, _) = stack.plan();
    plan.has(VAULT).has("app : Store the database password");

    stack.apply_plan();
    assert!(stack.database_accepts(new) && !stack.database_accepts(old));
    assert_eq!(
        stack.rolled()[rolled..],
        ["app1 out", "app1 in", "app2 out", "app2 in", "app3 out", "app3 in"]
    );
    stack.serves(&WITH_THE_FIX);
}

fn the_fix_becomes_a_patch_and_its_hold_ends_with_no_change(stack: &Stack) {
    let before = stack.app("app1");
    stack.terraform("plan -out=../saved.plan").exits(0).has("GREETING=Howdy");
    let (cli, provider) = (tools::cli(&stack.project.cli), tools::provider());
    let pipeline = format!(
        "{cli:?} show -json ../saved.plan | {provider:?} report - --format patch | git apply"
    );
    Output::of(stack.project.program("sh").args(["-c", &pipeline])).exits(0);
    assert!(stack.project.read(PATCHED).contains("app_greeting: Howdy"));

    stack.project.write("terraform.tfvars", THREE_HOSTS);
    stack.apply();
    assert_eq!(stack.app("app1"), before);
    assert_eq!(stack.project.state()["status"], "in_sync");
    stack.serves(&WITH_THE_FIX);
}

fn a_rogue_account_has_outlasted_that_deploy(stack: &Stack) {
    let findings = details(&stack.project.state())["hosts"]["db"]["findings"].take();
    assert_eq!(findings.as_array().unwrap().len(), 1, "{findings}");
    assert_eq!(findings[0]["path"], "user:temp");
    assert!(findings[0]["attribution"]["changed_at"].is_string());
    stack.host("db").sh("userdel temp");
}

/// It has another home too, so nothing that the provider has cached comes along.
fn a_second_checkout_runs_nothing(stack: &mut Stack) {
    assert!(stack.log().contains(APPLIED));
    let last_run = details(&stack.project.state())["last_run"].clone();
    let second = checkout(&stack.lab.name);
    for file in [VAULT, PATCHED, "terraform.tfvars", "terraform.tfstate"] {
        second.write(file, stack.project.read(file));
    }
    let first = std::mem::replace(&mut stack.project, second).folder.clone();
    assert!(!first.exists());

    stack.apply().has("0 added, 1 changed, 0 destroyed");
    let mut next = stack.project.no_changes();
    assert_eq!(next.refreshed()["status"], "in_sync");
    assert!(!stack.log().contains(APPLIED), "{}", stack.log());
    assert_eq!(details(&stack.project.state())["last_run"], last_run);
    stack.serves(&WITH_THE_FIX);
}

fn an_adoption_runs_nothing(stack: &Stack) {
    stack.project.run("state rm ansible_run.stack").exits(0);
    stack.host("app3").sh(HAND_EDIT);
    let adoption = stack.terraform("apply -auto-approve -var on_create=adopt").exits(0);
    adoption.has("Adopted with drift from site.yml: app3");
    assert!(!stack.log().contains(APPLIED), "{}", stack.log());
    assert_eq!(stack.project.state()["pinned_keys"].as_str().unwrap().lines().count(), 5);
    stack.serves(&["Howdy from app1", "Hello from app2", "Howdy from app3"]);
}

/// The fields drop in this order: an image can go only after its containers.
struct Stack {
    project: Project,
    /// The database's, before and after the rotation.
    passwords: [String; 2],
    lab: Lab,
    _image: RemoveImage,
}

struct RemoveImage(String);

impl Drop for RemoveImage {
    fn drop(&mut self) {
        Output::of(Command::new("docker").args(["rmi", &self.0]));
    }
}

impl Stack {
    fn new(lab: Lab) -> Stack {
        let project = checkout(&lab.name);
        let secrets = vault(&project, "view").stdout;
        let password = secrets.trim().strip_prefix("vault_db_password: ").unwrap();
        let passwords = [password, NEW_PASSWORD].map(str::to_owned);
        Stack { project, passwords, _image: RemoveImage(stack_name(&lab.name)), lab }
    }

    /// Saves a plan that must have changes. Also returns the resource as the refresh left it.
    #[track_caller]
    fn plan(&self) -> (Output, Json) {
        let output = self.terraform("plan -detailed-exitcode -out=../saved.plan").exits(2);
        let plan = self.terraform("show -json ../saved.plan").exits(0).json();
        let resources = plan["prior_state"]["values"]["root_module"]["resources"].as_array();
        let run = resources.unwrap().iter().find(|it| it["type"] == "ansible_run").unwrap();
        (output, run["values"].clone())
    }

    #[track_caller]
    fn apply_plan(&self) -> Output {
        self.terraform("apply ../saved.plan").exits(0)
    }

    #[track_caller]
    fn apply(&self) -> Output {
        self.terraform("apply -auto-approve").exits(0)
    }

    #[track_caller]
    fn terraform(&self, arguments: &str) -> Output {
        let output =
            Running::start_with_limit(&mut self.project.command(arguments), TIME_LIMIT).wait();
        self.assert_no_password(&output);
        output
    }

    /// Creates the containers one by one, so that each gets the same address every time. Returns
    /// the inventory, which it writes for plain Ansible along with the key.
    fn create_machines(&self) -> String {
        let mut inventory = String::new();
        for (name, group) in MACHINES {
            let target = format!("docker_container.machine[{name:?}]");
            self.terraform(&format!("apply -auto-approve -target={target}")).exits(0);
            let format = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
            let mut host = self.host(name);
            host.address = Lab::docker(&["inspect", "-f", format, &host.container]);
            host.wait_for_sshd();
            inventory += &format!("[{group}]\n{name} ansible_host={}\n", host.address);
        }
        self.project.write("../hosts.ini", &inventory);
        let state = self.terraform("show -json").exits(0).json();
        let mut resources = state["values"]["root_module"]["resources"].as_array().unwrap().iter();
        let key = resources.find_map(|it| it["values"]["private_key_openssh"].as_str()).unwrap();
        self.project.write("../key", key);
        fs::set_permissions(self.project.outside("key"), Permissions::from_mode(0o600)).unwrap();
        inventory
    }

    /// Requires that no password is in the output, the state or the log.
    #[track_caller]
    fn assert_no_password(&self, output: &Output) {
        assert!(self.project.exists("terraform.tfstate"), "{}", output.text);
        let (state, log) = (self.project.read("terraform.tfstate"), self.log());
        for password in &self.passwords {
            output.lacks(password);
            assert!(!state.contains(password), "{state}");
            assert!(!log.contains(password), "{log}");
        }
    }

    fn log(&self) -> String {
        self.project.read("../provider.log")
    }

    fn host(&self, name: &str) -> Host {
        let container = format!("{}-{name}", stack_name(&self.lab.name));
        Host { name: name.to_owned(), container, address: String::new() }
    }

    /// Differs after any write of HAProxy's configuration, and after a reload or a restart.
    fn balancer(&self) -> String {
        self.host("lb").sh("cat /etc/haproxy/haproxy.cfg; stat -c %z /etc/haproxy/haproxy.cfg
             echo show info | socat - /run/haproxy/admin.sock | grep ^Pid:")
    }

    /// The same for the app on one host.
    fn app(&self, name: &str) -> String {
        self.host(name).sh("stat -c '%n %z' /etc/app.*; systemctl show app -p InvocationID")
    }

    /// Each time so far that a host was taken out of the balancer or put back, by HAProxy's log.
    fn rolled(&self) -> Vec<String> {
        let log = self.host("lb").sh("journalctl --sync; journalctl -u haproxy -o cat");
        let lines = log.lines().filter(|line| line.contains("maintenance"));
        lines
            .map(|line| {
                let (_, event) = line.split_once("Server app/").unwrap();
                let (host, event) = event.split_once(' ').unwrap();
                format!("{host} {}", if event.contains("leaving") { "in" } else { "out" })
            })
            .collect()
    }

    fn database_accepts(&self, password: &str) -> bool {
        let login = format!("PGPASSWORD={password} psql -h 127.0.0.1 -U shop -Atc 'SELECT 1'");
        self.host("db").sh(&format!("{login} || true")) == "1"
    }

    /// Requires that requests through the balancer get exactly these replies.
    #[track_caller]
    fn serves(&self, greetings: &[&str]) {
        let url = self.project.run("output -raw url").exits(0).stdout;
        let address = url.strip_prefix("http://").unwrap();
        let expected: BTreeSet<_> =
            greetings.iter().map(|it| format!("{it} and the database shop")).collect();
        // A host that has just started needs a few health checks to get requests again.
        let mut replies = BTreeSet::new();
        wait_until(&format!("{} hosts reply", expected.len()), 60, || {
            replies = (0..6).map(|_| get(address)).collect();
            replies.len() >= expected.len()
        });
        assert_eq!(replies, expected);
    }
}

/// It starts with the lab's name, so the lab removes the containers and the network.
fn stack_name(lab: &str) -> String {
    format!("{lab}-stack")
}

fn checkout(lab: &str) -> Project {
    let mut project = Project::default();
    fs::remove_file(project.folder.join("versions.tf")).unwrap();
    project.copy("examples/web-stack");
    project.write(".vault-password", "example\n");
    TaskResults::prepare(&project);
    project.set("TF_VAR_name", stack_name(lab));
    project.set("TF_VAR_base_image", "terraform-ansible-base");
    // An absolute path makes the arguments differ between two checkouts.
    project.set("TF_VAR_vault_password_file", project.folder.join(".vault-password").display());
    project.set("TF_LOG_PROVIDER", "info");
    project.set("TF_LOG_PATH", project.outside("provider.log").display());
    project.init();
    project
}

fn vault(project: &Project, verb: &str) -> Output {
    let mut command = project.program(tools::folder(&project.ansible).join("bin/ansible-vault"));
    Output::of(command.args([verb, "--vault-password-file", ".vault-password", VAULT])).exits(0)
}

fn details(attributes: &Json) -> Json {
    serde_json::from_str(attributes["details"].as_str().unwrap()).unwrap()
}

/// The body of the reply.
fn get(address: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply.split_once("\r\n\r\n").unwrap().1.trim().to_owned()
}
