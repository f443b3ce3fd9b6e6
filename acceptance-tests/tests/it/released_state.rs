//! State that a release wrote opens whole, keeps its pins and findings, plans no run on converged
//! hosts, and still sees a hand edit.
//!
//! `fixtures/state/COMMIT/CASE` is a project with its state in `state.json`. `make release-fixtures`
//! writes the folders of a release.

use std::fs;
use std::path::Path;

use acceptance_tests::{Host, Lab, Project, tools};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value as Json, json};

use crate::{HAND_EDIT, SITE};

const LOCAL_HOSTS: &str = r#"hosts = { for n in [1, 2] : "node${n}" => { connection = "local" } }
diff = true
lock = false
"#;

/// The container's address and the login key differ on each run, so they stay out of the state.
const CONTAINER_HOST: &str = r#"hosts = { node1 = { instance_id = "i-1" } }
ssh = { extra_args = ["-F", "../ssh.cfg"] }
"#;

const HOLD: &str = "hold = { node1 = { reason = \"incident\", until = \"2999-01-01T00:00:00Z\" } }";
const STAGING: &str = "extra_vars = { app_env = \"staging\" }\n";
const CONVERGED_FILE: &str = "environment=production\nmanaged_by=ansible\n";
const HAND_EDITED_FILE: &str = "environment=maintenance\nmanaged_by=ansible\n";

#[derive(Clone, Copy)]
enum Case {
    Converged,
    Drifted,
    Held,
    Failed,
    Watched,
    Pinned,
}

/// A copy of one release's fixture, under today's provider.
struct Upgraded {
    release: String,
    project: Project,
    lab: Option<Lab>,
}

/// What a plan does to the resource.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Planned {
    Nothing,
    /// The plan is not empty, but the playbook will not run.
    Update,
    Run,
}

#[test]
fn converged() {
    for state in Case::Converged.of_each_release() {
        state.opens_whole("in_sync", &[], Planned::Nothing);

        state.project.write("hosts/node1.conf", HAND_EDITED_FILE);
        state.plans("", "drifted", &["node1"], Planned::Run);

        state.project.write("hosts/node1.conf", CONVERGED_FILE);
        let template = "roles/app/templates/app.conf.j2";
        state.project.write(template, "edited\n");
        let refreshed = state.plans("", "outdated", &[], Planned::Run);
        assert_eq!(refreshed["edited_files"], json!([template]));
    }
}

#[test]
fn drifted() {
    for state in Case::Drifted.of_each_release() {
        state.opens_whole("drifted", &["node1"], Planned::Run);

        state.project.write("hosts/node1.conf", CONVERGED_FILE);
        state.plans("", "in_sync", &[], Planned::Nothing);
    }
}

#[test]
fn held() {
    for state in Case::Held.of_each_release() {
        state.opens_whole("drifted", &["node1"], Planned::Nothing);

        // The host looks right by now, but it has still missed an apply.
        let project = &state.project;
        project.write("hosts/node1.conf", project.read("hosts/node2.conf"));
        let config = project.read("main.tf");
        let lines: Vec<_> = config.lines().filter(|line| !line.contains("hold")).collect();
        project.write("main.tf", lines.join("\n"));
        state.plans("", "in_sync", &[], Planned::Run);
    }
}

#[test]
fn after_a_failed_apply() {
    for state in Case::Failed.of_each_release() {
        state.opens_whole("failed", &[], Planned::Run);

        state.project.write("hosts/node1.conf", HAND_EDITED_FILE);
        state.plans("", "failed", &["node1"], Planned::Run);
    }
}

#[test]
fn watched() {
    for state in Case::Watched.of_each_release() {
        state.opens_whole("in_sync", &[], Planned::Nothing);

        state.host().sh("cd /etc/app.d; echo other >changed; rm removed; touch added");
        let shown =
            state.plans("", "drifted", &["node1"], Planned::Update)["host_state"].to_string();
        for (name, differs) in
            [("added", true), ("changed", true), ("removed", true), ("kept", false)]
        {
            assert_eq!(shown.contains(&format!("/etc/app.d/{name}")), differs, "{shown}");
        }
    }
}

#[test]
fn with_a_pinned_key() {
    for state in Case::Pinned.of_each_release() {
        state.opens_whole("in_sync", &[], Planned::Nothing);

        let host = state.host();
        host.sh(HAND_EDIT);
        state.plans("", "drifted", &["node1"], Planned::Run);

        host.change_host_key();
        let logins = host.logins();
        state.plans("", "unknown", &[], Planned::Run);
        state.project.run("apply ../saved.plan").exits(1).has("is not the expected one");
        assert_eq!(host.logins(), logins);
    }
}

#[test]
#[ignore = "rewrites files in the repository"]
fn rewrite_release_fixtures() {
    use Case::*;
    let release = tools::fixture("state").join(tools::released_commit());
    std::thread::scope(|scope| {
        for case in [Converged, Drifted, Held, Failed, Watched, Pinned] {
            let fixture = release.join(case.folder_name());
            scope.spawn(move || case.write_fixture(&fixture));
        }
    });
}

impl Case {
    fn folder_name(self) -> &'static str {
        match self {
            Case::Converged => "converged",
            Case::Drifted => "drifted",
            Case::Held => "held",
            Case::Failed => "failed",
            Case::Watched => "watched",
            Case::Pinned => "pinned",
        }
    }

    /// A listing of watched files has their owners, which only a container keeps the same.
    fn needs_container(self) -> bool {
        matches!(self, Case::Watched | Case::Pinned)
    }

    /// Brings a new project to the state that this case is about.
    fn arrange(self, project: &Project) {
        let apply = |arguments: &str| {
            project.resource(arguments);
            project.run("apply -auto-approve")
        };
        if self.needs_container() {
            project.write("site.yml", SITE.trim_start());
        } else {
            project.copy("acceptance-tests/playbooks/small-app");
            fs::create_dir(project.folder.join("hosts")).unwrap();
            apply(LOCAL_HOSTS).exits(0);
        }
        match self {
            Case::Converged => {}
            Case::Drifted => {
                project.write("hosts/node1.conf", HAND_EDITED_FILE);
                project.run("apply -refresh-only -auto-approve").exits(0);
            }
            Case::Held => {
                project.write("hosts/node1.conf", HAND_EDITED_FILE);
                apply(&[LOCAL_HOSTS, STAGING, HOLD].concat()).exits(0);
            }
            Case::Failed => {
                project.write("hosts/node2.broken", "");
                apply(&[LOCAL_HOSTS, STAGING].concat()).exits(1);
            }
            Case::Watched => {
                apply(&format!("{CONTAINER_HOST}watch = [\"/etc/app.d\"]")).exits(0);
            }
            Case::Pinned => {
                apply(CONTAINER_HOST).exits(0);
            }
        }
    }

    /// Opens the fixtures one by one. It gives none if the case needs a Docker that is missing.
    fn of_each_release(self) -> impl Iterator<Item = Upgraded> {
        let entries = fs::read_dir(tools::fixture("state")).unwrap();
        let paths = entries.map(|entry| entry.unwrap().path());
        let releases: Vec<_> = paths.filter(|path| path.is_dir()).collect();
        assert!(!releases.is_empty());
        releases.into_iter().map_while(move |release| {
            let project = Project::with_pinned_tools();
            tools::copy_tree(&release.join(self.folder_name()), &project.folder);
            project.write("terraform.tfstate", project.read("state.json"));
            let lab = if self.needs_container() { Some(start_container(&project)?) } else { None };
            Some(Upgraded { release: release.display().to_string(), project, lab })
        })
    }

    fn write_fixture(self, fixture: &Path) {
        let project = Project::with_pinned_tools();
        let _lab = self.needs_container().then(|| start_container(&project).unwrap());
        self.arrange(&project);
        project.run("fmt").exits(0);

        // With no registry in the provider's address, OpenTofu opens the state too.
        let state = project.read("terraform.tfstate").replace("registry.terraform.io/", "");
        let mut parsed: Json = serde_json::from_str(&state).unwrap();
        let stored = &mut parsed["resources"][0]["instances"][0]["private"];
        let private = BASE64_STANDARD.decode(stored.as_str().unwrap()).unwrap();
        // Private state names the folder of the last apply, as on a colleague's machine.
        let folder = project.folder.to_str().unwrap();
        let private = String::from_utf8(private).unwrap().replace(folder, "/project");
        *stored = BASE64_STANDARD.encode(&private).into();
        let state = format!("{parsed:#}\n");
        project.write("state.json", &state);
        for name in ["terraform.tfstate", "terraform.tfstate.backup", "versions.tf"] {
            let _ = fs::remove_file(project.folder.join(name));
        }
        let _ = fs::remove_dir_all(fixture);
        tools::copy_tree(&project.folder, fixture);

        for text in [state, private] {
            for path in ["/tmp/", tools::repository().to_str().unwrap(), "/.tools/"] {
                assert!(!text.contains(path), "`{path}` is in {text}");
            }
        }
    }
}

impl Upgraded {
    fn host(&self) -> &Host {
        &self.lab.as_ref().unwrap().hosts[0]
    }

    /// Requires the same plan without and with a refresh, and that the refresh loses nothing.
    fn opens_whole(&self, status: &str, drifted: &[&str], planned: Planned) {
        self.plans("-refresh=false", status, drifted, planned);
        let refreshed = self.plans("", status, drifted, planned);

        let state: Json = serde_json::from_str(&self.project.read("state.json")).unwrap();
        let stored = &state["resources"][0]["instances"][0]["attributes"];
        for name in ["id", "pinned_keys", "source_digest", "edited_files"] {
            assert_eq!(refreshed[name], stored[name], "{}: {name}", self.release);
        }
        let unchecked_tasks = |attributes: &Json| -> Vec<Json> {
            let entries = attributes["unchecked"].as_array().unwrap();
            entries.iter().map(|entry| entry["task"].clone()).collect()
        };
        assert_eq!(unchecked_tasks(&refreshed), unchecked_tasks(stored), "{}", self.release);
    }

    /// Saves a plan, requires these results of it, and returns the attributes that it starts from.
    fn plans(&self, arguments: &str, status: &str, drifted: &[&str], planned: Planned) -> Json {
        self.project.run(&format!("plan -out=../saved.plan {arguments}")).exits(0);
        let shown = self.project.run("show -json ../saved.plan").exits(0).json();
        let change = &shown["resource_changes"][0]["change"];
        let (before, unknown) = (&change["before"], &change["after_unknown"]);
        // The action is no guide. Without a refresh, Terraform also calls it an update when the
        // schema marks an attribute as sensitive and the state does not yet.
        let actual = if unknown["last_run"] == true || unknown["last_run"]["duration"] == true {
            Planned::Run
        } else if *before != change["after"] || unknown.to_string().contains("true") {
            Planned::Update
        } else {
            assert!(!arguments.is_empty() || change["actions"] == json!(["no-op"]), "{change:#}");
            Planned::Nothing
        };
        assert_eq!(
            (&before["status"], &before["drifted_hosts"], actual),
            (&json!(status), &json!(drifted), planned),
            "{}, plan {arguments}: {change:#}",
            self.release
        );
        before.clone()
    }
}

/// A converged host that is the same machine in every run, as far as the provider can tell.
fn start_container(project: &Project) -> Option<Lab> {
    let lab = Lab::start(1)?;
    let host = &lab.hosts[0];
    host.set_host_key(&fs::read_to_string(tools::fixture("state/throwaway_host_key")).unwrap());
    host.sh(&format!(
        "umask 022; printf '{CONVERGED_FILE}' >/etc/app.conf
         mkdir /etc/app.d; cd /etc/app.d; echo content | tee kept changed removed"
    ));
    let config = format!(
        "HostName {}\nUser ansible\nIdentityFile {}\n",
        host.address,
        lab.key_file().display()
    );
    project.write("../ssh.cfg", config);
    Some(lab)
}
