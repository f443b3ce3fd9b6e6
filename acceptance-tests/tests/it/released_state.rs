//! State that a release wrote keeps planning what that release planned from it.
//!
//! `fixtures/state/COMMIT/CASE` is a project with its state in `state.json`. `plans.json` there
//! has what the release itself planned. `make release-fixtures` writes the folders of a release.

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

#[test]
fn converged() {
    Case::Converged.assert_same_plans();
}

#[test]
fn drifted() {
    Case::Drifted.assert_same_plans();
}

#[test]
fn held() {
    Case::Held.assert_same_plans();
}

#[test]
fn after_a_failed_apply() {
    Case::Failed.assert_same_plans();
}

#[test]
fn watched() {
    Case::Watched.assert_same_plans();
}

#[test]
fn with_a_pinned_key() {
    Case::Pinned.assert_same_plans();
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

    /// Makes a change whose effect on the plan depends on what the private state holds.
    fn disturb(self, project: &Project, host: Option<&Host>) {
        match self {
            Case::Converged => {
                project.write("roles/app/templates/app.conf.j2", "edited\n");
            }
            Case::Drifted => project.write("hosts/node1.conf", CONVERGED_FILE),
            Case::Held => {
                // The host looks right by now, but it has still missed an apply.
                project.write("hosts/node1.conf", project.read("hosts/node2.conf"));
                let config = project.read("main.tf");
                let lines: Vec<_> = config.lines().filter(|line| !line.contains("hold")).collect();
                project.write("main.tf", lines.join("\n"));
            }
            Case::Failed => project.write("hosts/node1.conf", HAND_EDITED_FILE),
            Case::Watched => {
                host.unwrap().sh("cd /etc/app.d; echo other >changed; rm removed; touch added");
            }
            Case::Pinned => {
                host.unwrap().sh(HAND_EDIT);
                host.unwrap().change_host_key();
            }
        }
    }

    fn assert_same_plans(self) {
        let entries = fs::read_dir(tools::fixture("state")).unwrap();
        let paths = entries.map(|entry| entry.unwrap().path());
        let releases: Vec<_> = paths.filter(|path| path.is_dir()).collect();
        assert!(!releases.is_empty());
        for release in releases {
            let fixture = release.join(self.folder_name());
            let Some(plans) = self.plans_from(&fixture) else { return };
            let released = fs::read(fixture.join("plans.json")).unwrap();
            let released: Json = serde_json::from_slice(&released).unwrap();
            for (moment, expected) in released.as_object().unwrap() {
                let actual = &plans[moment];
                let mut expected = with_kept_values(expected.clone(), actual);
                // Stored state follows today's default for `on_unmanaged`, which plans no run.
                if matches!(self, Case::Watched) && moment == "after a change" {
                    expected.as_object_mut().unwrap().remove("planned");
                }
                let expected = &expected;
                assert!(
                    actual == expected,
                    "{}, {moment}:\nexpected {expected:#}\nactual {actual:#}",
                    fixture.display()
                );
            }
        }
    }

    /// What the provider plans from a copy of `fixture`. `None` if that needs a missing Docker.
    fn plans_from(self, fixture: &Path) -> Option<Json> {
        let project = Project::with_pinned_tools();
        tools::copy_tree(fixture, &project.folder);
        project.write("terraform.tfstate", project.read("state.json"));
        let lab = if self.needs_container() { Some(start_container(&project)?) } else { None };
        let host = lab.as_ref().map(|lab| &lab.hosts[0]);

        let mut plans = json!({
            "without a refresh": summary_of_plan(&project, "-refresh=false"),
            "with a refresh": summary_of_plan(&project, ""),
        });
        self.disturb(&project, host);
        let logins = host.map(Host::logins);
        plans["after a change"] = summary_of_plan(&project, "");
        if let Case::Pinned = self {
            project.run("apply ../saved.plan").exits(1).has("is not the expected one");
            assert_eq!(host.map(Host::logins), logins);
        }
        Some(plans)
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
        let plans = format!("{:#}\n", self.plans_from(fixture).unwrap());
        fs::write(fixture.join("plans.json"), &plans).unwrap();

        for text in [state, private, plans] {
            for path in ["/tmp/", tools::repository().to_str().unwrap(), "/.tools/"] {
                assert!(!text.contains(path), "`{path}` is in {text}");
            }
        }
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

/// The first release left these two unknown in every repair. Keeping them is no other action.
fn with_kept_values(mut released: Json, actual: &Json) -> Json {
    if let Some(Json::Object(planned)) = released.get_mut("planned") {
        let is_kept = |name: &str| actual["planned"].get(name).is_none();
        planned.retain(|name, _| !(matches!(&**name, "outputs" | "inventory") && is_kept(name)));
    }
    released
}

/// The actions of a plan, and what it does to the computed attributes of the first release.
fn summary_of_plan(project: &Project, arguments: &str) -> Json {
    let plan = project.run(&format!("plan -detailed-exitcode -out=../saved.plan {arguments}"));
    assert_ne!(plan.code, 1, "{}", plan.text);
    let shown = project.run("show -json ../saved.plan").exits(0).json();
    let change = &shown["resource_changes"][0]["change"];
    let mut summary = json!({"exit status": plan.code, "actions": change["actions"]});
    // Terraform calls it an update when the schema marks an attribute as sensitive and the state does
    // not yet. It then only rewrites the state, and a refresh does that too.
    let keeps_every_value = change["before"] == change["after"]
        && !change["after_unknown"].to_string().contains("true");
    if arguments == "-refresh=false" && change["actions"] == json!(["update"]) && keeps_every_value
    {
        summary = json!({"exit status": 0, "actions": ["no-op"]});
    }
    for name in [
        "id",
        "status",
        "drifted_hosts",
        "edited_files",
        "host_state",
        "unchecked",
        "outputs",
        "inventory",
        "last_run",
        "pinned_keys",
        "source_digest",
    ] {
        summary["before"][name] = change["before"][name].clone();
        if change["after_unknown"][name] == true {
            summary["planned"][name] = json!("(known after apply)");
        } else if change["after"][name] != change["before"][name] {
            summary["planned"][name] = change["after"][name].clone();
        }
    }
    // The key of a host that is refused is a new one in each run.
    let fingerprint = regex::Regex::new("SHA256:[A-Za-z0-9+/]{43}").unwrap();
    serde_json::from_str(&fingerprint.replace_all(&summary.to_string(), "[FINGERPRINT]")).unwrap()
}
