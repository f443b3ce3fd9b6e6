//! What an executor is asked to do.

use provider::model::run::event::VERSION;
use serde_json::{Value as Json, json};

use crate::resource::Resource;

#[test]
fn secrets_are_in_files_and_every_path_is_the_executors_to_fill_in() {
    let mut resource = Resource::new(json!({
        "secret_vars": {"token": "canary-variable"},
        "vault_passwords": {"prod": "canary-vault"},
        "become_password": "canary-become",
        "ssh": {"user": "ops", "password": "canary-login", "private_key": "canary-key"},
        "vars_files": ["vars.yml"],
        "requirements_file": "vars.yml",
        "tags": ["--check"],
    }));
    resource.write("vars.yml", "");
    resource.apply_cleanly();
    let run = resource.executor.stage().runs.remove(0);

    let work = format!("/mounted{}", resource.path("").display());
    let expected = [
        "--start-at-task=(none until the Terraform provider has loaded its plugins)",
        "--forks=5",
        "--inventory=/files/inventory.json",
        "--flush-cache",
        &format!("--extra-vars=@{work}vars.yml"),
        "--extra-vars=@/files/variables.json",
        "--tags=--check",
        "--user=ops",
        "--private-key=/files/key",
        "--vault-id=prod@/files/vault-0",
        &format!("{work}site.yml"),
    ];
    assert_eq!(run.arguments, expected);
    assert_eq!(run.environment["ANSIBLE_ROLES_PATH"], "/mounted/installed/roles");
    assert_eq!(run.environment["PYTHONHASHSEED"], "0");
    assert!(!format!("{:?}", run.environment).contains("canary"));

    let holders = run.files.iter().filter(|(_, text)| text.contains("canary-"));
    let holders: Vec<_> = holders.map(|(path, _)| path.trim_start_matches("/files/")).collect();
    assert_eq!(
        holders,
        ["inventory.json", "key", "password", "proxy_password", "variables.json", "vault-0"]
    );

    let settings: Json = serde_json::from_str(&run.files["/files/settings.json"]).unwrap();
    assert_eq!(settings["events"], "/files/events");
    assert_eq!(settings["ssh"]["password_environment"]["SSH_ASKPASS"], "/askpass");
    assert!(!settings.to_string().contains("\\u0000"), "{settings}");
}

#[test]
fn one_token_covers_the_playbook_and_its_check_and_no_plan_locks() {
    let mut resource = Resource::applied(json!({}));
    resource.refresh_with("baseline");
    let lock_of = |index: usize| {
        let settings = &resource.executor.stage().runs[index].files["/files/settings.json"];
        serde_json::from_str::<Json>(settings).unwrap()["run"]["lock"].take()
    };

    let [playbook, check, plan] = [0, 1, 2].map(lock_of);
    assert_eq!(playbook["token"], check["token"]);
    assert!(playbook["resumes"] == false && playbook["keeps_on_success"] == true, "{playbook}");
    assert!(check["resumes"] == true && check["keeps_on_success"] == false, "{check}");
    assert_eq!(check["only_hosts"], json!(["node1", "node2"]));
    assert_eq!(plan, Json::Null);
}

#[test]
fn kept_locks_are_released_when_no_check_follows_after_all() {
    let mut resource = Resource::new(json!({}));
    let no_task = vec![
        json!({"hello": {"version": VERSION, "ansible": "2.19.0"}}),
        json!({"play": {"pattern": "all", "hosts": ["node1"]}}),
        json!({"stats": {"hosts": {}, "published": {}}}),
    ];
    resource.executor.stage().streams.push_back(no_task);

    assert_eq!(resource.apply().error.unwrap().summary, "The playbook ran no task");
    assert_eq!(resource.history(), ["apply on node1", "locks on ", "release"]);
}
