//! What an executor is asked to do.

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
        "--force-handlers",
        "--forks=5",
        "--inventory=/files/inventory.json",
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
    assert!(!format!("{:?}", run.environment).contains("canary"));

    let holders = run.files.iter().filter(|(_, text)| text.contains("canary-"));
    let holders: Vec<_> = holders.map(|(path, _)| path.trim_start_matches("/files/")).collect();
    assert_eq!(holders, ["inventory.json", "key", "password", "variables.json", "vault-0"]);

    let settings: Json = serde_json::from_str(&run.files["/files/settings.json"]).unwrap();
    assert_eq!(settings["events"], "/files/events");
    assert_eq!(settings["ssh"]["password_environment"]["SSH_ASKPASS"], "/askpass");
    assert!(!settings.to_string().contains("\\u0000"), "{settings}");
}
