//! A Terraform folder with a home, a temporary folder and a CLI configuration of its own.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value as Json;
use tempfile::TempDir;

use crate::place::Place;
use crate::process::{self, Running};
use crate::{Output, tools};

pub const REQUIRED_PROVIDERS: &str =
    "terraform {\n  required_providers {\n    ansible = { source = \"osdrift/ansible\" }\n  }\n}\n";

/// The provider logs this, and the names of the hosts, when a replay has spared them a full check.
const REPLAYED: &str = "fast check: no change on";

const RECORDINGS: &str = "home/.cache/terraform-provider-ansible/recordings";

pub struct Project {
    root: TempDir,
    /// Terraform's folder.
    pub folder: PathBuf,
    pub cli: String,
    pub ansible: String,
    pub place: Place,
    pub environment: BTreeMap<String, String>,
}

pub struct Plan {
    pub output: Output,
    show: Command,
}

impl Default for Project {
    fn default() -> Project {
        let root = create_root();
        let mut project = Project {
            folder: root.path().join("work"),
            root,
            cli: tools::default_cli(),
            ansible: tools::default_ansible(),
            place: Place::Here,
            environment: BTreeMap::new(),
        };
        for part in ["home", "tmp", "host", "plugins", "work"] {
            fs::create_dir(project.outside(part)).unwrap();
        }
        symlink(tools::provider(), project.outside("plugins/terraform-provider-ansible")).unwrap();
        // An override spares each command the checksum of a large debug binary.
        let config = format!(
            "provider_installation {{\n  dev_overrides {{ \"osdrift/ansible\" = {:?} }}\n  \
             filesystem_mirror {{ path = {:?} }}\n}}\n",
            project.outside("plugins"),
            project.outside("mirror"),
        );
        fs::write(project.outside("cli.tfrc"), config).unwrap();
        fs::create_dir(project.outside("mirror")).unwrap();
        project.write("versions.tf", REQUIRED_PROVIDERS);
        if let Some(place) = Place::chosen() {
            project.run_ansible(place);
        }
        project
    }
}

impl Project {
    /// An empty project that ignores `TEST_CLI` and `TEST_ANSIBLE`.
    pub fn with_pinned_tools() -> Project {
        let mut project = Project::default();
        project.cli = tools::PINNED_CLI.to_owned();
        project.ansible = tools::PINNED_ANSIBLE.to_owned();
        project
    }

    /// `ansible_run.app` with these arguments runs `playbook`.
    pub fn new(playbook: &str, arguments: &str) -> Project {
        let project = Project::default();
        project.write("site.yml", playbook);
        project.resource(arguments);
        project
    }

    /// The same for tasks on the local host `node1`, whose files are under `{{ root }}`.
    pub fn local(tasks: &str, arguments: &str) -> Project {
        let project = Project::default();
        project.tasks(tasks);
        project.local_resource(arguments);
        project
    }

    pub fn tasks(&self, tasks: &str) {
        let tasks: String = tasks.trim().lines().map(|line| format!("    {line}\n")).collect();
        self.write("site.yml", format!("- hosts: all\n  gather_facts: false\n  tasks:\n{tasks}"));
    }

    pub fn resource(&self, arguments: &str) {
        let playbook =
            if arguments.starts_with("playbook") { "" } else { "playbook = \"site.yml\"\n" };
        self.write(
            "main.tf",
            format!("resource \"ansible_run\" \"app\" {{\n{playbook}{arguments}\n}}\n"),
        );
    }

    /// All local hosts are one machine, whose lock would make the tests wait for each other.
    pub fn local_resource(&self, arguments: &str) {
        let hosts = "hosts = { node1 = { connection = \"local\" } }\n";
        let hosts =
            if arguments.lines().any(|line| line.trim().starts_with("hosts")) { "" } else { hosts };
        self.resource(&format!("{arguments}\n{hosts}lock = false"));
        self.write("group_vars/all/root.yml", format!("root: {:?}\n", self.outside("host")));
    }

    pub fn provider(&self, arguments: &str) {
        let place = self.place.arguments(self.root.path());
        self.write("provider.tf", format!("provider \"ansible\" {{\n{place}\n{arguments}\n}}\n"));
    }

    pub fn run_ansible(&mut self, place: Place) {
        self.place = place;
        self.environment.extend(place.variables());
        self.provider("");
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn write_script(&self, name: &str, content: &str) {
        self.write(name, content);
        fs::set_permissions(self.folder.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        let bytes =
            fs::read(self.folder.join(name)).unwrap_or_else(|error| panic!("{name}: {error}"));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn exists(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    /// Copies in a folder of the repository.
    pub fn copy(&self, folder: &str) {
        tools::copy_tree(&tools::repository().join(folder), &self.folder);
    }

    /// A path beside Terraform's folder. `../host` from there is the local host's root.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn set(&mut self, variable: &str, value: impl ToString) {
        self.environment.insert(variable.to_owned(), value.to_string());
    }

    /// From now on each run leaves its events in `../events`, in files named 0, 1 and so on.
    pub fn keep_events(&self) {
        let script = format!(
            "#!/bin/sh\nansible-playbook \"$@\"\nstatus=$?\nkept={:?}\nmkdir -p \"$kept\"\n\
             for word; do\n  case $word in --inventory=*/inventory.json) word=${{word#*=}}\n    \
             cp \"${{word%/*}}/events\" \"$kept/$(ls \"$kept\" | wc -l)\"\n  esac\ndone\nexit $status\n",
            self.outside("events")
        );
        self.write_script("../keep-events", &script);
        self.provider("ansible_playbook = \"../keep-events\"");
    }

    /// Any program, in the project's environment.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let own = [tools::folder(&self.ansible), tools::folder(&self.cli)].map(|it| it.join("bin"));
        let path = std::env::var_os("PATH").unwrap();
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.folder).env_clear();
        command.envs(std::env::vars().filter(|(name, _)| name.starts_with("DOCKER_")));
        command.env(
            "PATH",
            std::env::join_paths(own.into_iter().chain(std::env::split_paths(&path))).unwrap(),
        );
        command.env("HOME", self.outside("home")).env("TMPDIR", self.outside("tmp"));
        command.env("TF_CLI_CONFIG_FILE", self.outside("cli.tfrc")).env("TF_CLI_ARGS", "-no-color");
        command.envs([("CHECKPOINT_DISABLE", "1"), ("TF_INPUT", "0"), ("LANG", "C.UTF-8")]);
        command.envs(&self.environment);
        command
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(tools::cli(&self.cli));
        if arguments.starts_with("state") {
            command.env_remove("TF_CLI_ARGS");
        }
        command.args(arguments.split_whitespace());
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> Output {
        Output::of(&mut self.command(arguments))
    }

    pub fn start(&self, arguments: &str) -> Running {
        Running::start(&mut self.command(arguments))
    }

    /// Needed for modules and for other providers.
    pub fn init(&self) {
        Output::of(
            self.program(tools::provider()).arg("install").arg("--dir").arg(self.outside("mirror")),
        )
        .exits(0);
        let others = tools::folder("providers").join("plugins");
        for host in fs::read_dir(self.outside("mirror")).unwrap().map(|entry| entry.unwrap().path())
        {
            let providers =
                fs::read_dir(&others).unwrap().next().unwrap().unwrap().path().join("hashicorp");
            for (namespace, name) in [
                ("kreuzwerker", "docker"),
                ("hashicorp", "local"),
                ("hashicorp", "null"),
                ("hashicorp", "tls"),
            ] {
                for version in fs::read_dir(providers.join(name)).unwrap().map(Result::unwrap) {
                    let platform = fs::read_dir(version.path()).unwrap().next().unwrap().unwrap();
                    let folder = host
                        .join(namespace)
                        .join(name)
                        .join(version.file_name())
                        .join(platform.file_name());
                    fs::create_dir_all(&folder).unwrap();
                    let binary = fs::read_dir(platform.path()).unwrap().next().unwrap().unwrap();
                    let _ = symlink(binary.path(), folder.join(binary.file_name()));
                }
            }
        }
        self.run("init").exits(0);
    }

    /// Applies, and requires success, no leftover private folder and an empty next plan, both from
    /// a replay and from a full check.
    #[track_caller]
    pub fn apply(&self) -> Output {
        self.apply_with("-auto-approve")
    }

    #[track_caller]
    pub fn apply_with(&self, arguments: &str) -> Output {
        let output = self.run(&format!("apply {arguments}")).exits(0);
        let log = self.assert_plan_is_empty("the next plan", &output);
        // If nothing was replayed, that plan has been the full check already.
        if log.contains(REPLAYED) {
            let recordings = self.outside(RECORDINGS);
            let set_aside = self.outside("recordings");
            fs::rename(&recordings, &set_aside).unwrap();
            let log = self.assert_plan_is_empty("the next plan with no recording", &output);
            assert!(!log.contains(REPLAYED), "{log}");

            // The test goes on with the recordings of the apply, as a user would.
            let _ = fs::remove_dir_all(&recordings);
            fs::rename(&set_aside, &recordings).unwrap();
        }
        assert_eq!(self.leftovers(), Vec::<PathBuf>::new());
        output
    }

    /// Applies with no plan after it, which takes much less time than [`Project::apply`].
    ///
    /// It is for a test that makes that plan itself, or that starts from what another test applies.
    #[track_caller]
    pub fn set_up(&self) -> Output {
        let output = self.run("apply -auto-approve").exits(0);
        assert_eq!(self.leftovers(), Vec::<PathBuf>::new());
        output
    }

    #[track_caller]
    pub fn apply_fails(&self) -> Output {
        self.run("apply -auto-approve").exits(1)
    }

    /// A plan that must have changes.
    #[track_caller]
    pub fn changes(&self) -> Plan {
        self.plan("", 2)
    }

    #[track_caller]
    pub fn no_changes(&self) -> Plan {
        self.plan("", 0)
    }

    /// Saved as `../saved.plan`.
    #[track_caller]
    pub fn plan(&self, arguments: &str, code: i32) -> Plan {
        let output = self.run(&format!("plan -detailed-exitcode -out=../saved.plan {arguments}"));
        Plan { output: output.exits(code), show: self.command("show -json ../saved.plan") }
    }

    /// The attributes of the first `ansible_run` in the state file. Null if there is none.
    pub fn state(&self) -> Json {
        let state = fs::read(self.folder.join("terraform.tfstate")).unwrap_or_default();
        let state: Json = serde_json::from_slice(&state).unwrap_or_default();
        let mut resources = state["resources"].as_array().into_iter().flatten();
        let ours = resources.find(|resource| resource["type"] == "ansible_run");
        let instance = ours.map_or(&Json::Null, |resource| &resource["instances"][0]);
        assert_ne!(instance["status"], "tainted");
        instance["attributes"].clone()
    }

    /// The files in which the provider keeps its recordings.
    pub fn recordings(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.outside(RECORDINGS)).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// The provider's private folders in this project's `TMPDIR`.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(self.outside("tmp")).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.to_string_lossy().contains("tf-ansible")).collect()
    }

    /// Returns the provider's log of that plan.
    #[track_caller]
    fn assert_plan_is_empty(&self, which: &str, apply: &Output) -> String {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = self.command("plan -detailed-exitcode");
        let plan =
            Output::of(command.env("TF_LOG_PROVIDER", "info").env("TF_LOG_PATH", log.path()));
        let log = fs::read_to_string(log.path()).unwrap();
        assert_eq!(plan.code, 0, "{which} is not empty:\n{}\n{}\n{log}", apply.text, plan.text);
        log
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        process::kill_all_working_in(self.root.path());
    }
}

/// Its path has the same length on every machine, so Terraform wraps lines that hold it alike.
fn create_root() -> TempDir {
    let parent = fs::canonicalize("/tmp").unwrap();
    let random_letters = 18 - parent.as_os_str().len();
    tempfile::Builder::new()
        .prefix("project-")
        .rand_bytes(random_letters)
        .tempdir_in(parent)
        .unwrap()
}

impl Plan {
    pub fn json(&mut self) -> Json {
        Output::of(&mut self.show).exits(0).json()
    }

    /// The attributes of the root module's first `ansible_run`, as the refresh left them.
    pub fn refreshed(&mut self) -> Json {
        let json = self.json();
        let resources =
            json["prior_state"]["values"]["root_module"]["resources"].as_array().unwrap();
        resources.iter().find(|resource| resource["type"] == "ansible_run").unwrap()["values"]
            .clone()
    }
}

impl std::ops::Deref for Plan {
    type Target = Output;

    fn deref(&self) -> &Output {
        &self.output
    }
}
