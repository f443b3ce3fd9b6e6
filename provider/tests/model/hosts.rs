//! Which machine a host is.

use std::path::Path;

use provider::model::config::{Config, RunArguments};
use provider::model::hosts::pins;
use provider::model::hosts::rebuilds::{Machines, rebuilt};
use provider::model::hosts::targets::{Target, Targets};
use provider::model::lifecycle::replacements::Created;
use provider::model::state::private::PrivateState;
use serde_json::{Value as Json, json};

fn declared(hosts: Json) -> (Config, Targets) {
    let config = Config::parse(&json!({"hosts": hosts})).unwrap();
    let targets =
        config.run.hosts().map(|(name, host)| (name.clone(), Target::declared(host))).collect();
    (config, targets)
}

#[test]
fn a_pin_follows_the_instance_and_not_the_address() {
    let (config, targets) = declared(
        json!({"a": {"address": "one", "instance_id": "i-1", "host_keys": ["ssh-ed25519 KEY"]}}),
    );
    let pins = pins::known_hosts(&config.run, &targets, &pins::Pins::new());
    let kept = |hosts| {
        let mut pins = pins.clone();
        pins::prune(&mut pins, &declared(hosts).1);
        pins.len()
    };
    assert_eq!(kept(json!({"a": {"address": "two", "instance_id": "i-1"}})), 1);
    assert_eq!(kept(json!({"a": {"address": "one", "instance_id": "i-2"}})), 0);
    assert_eq!(kept(json!({})), 0);
}

#[test]
fn a_host_is_rebuilt_when_its_identity_changes_or_is_unknown() {
    let before = json!({
        "same": {"instance_id": "1", "address": "x"}, "new": {"container": "1"}, "unknown": {"instance_id": "1"},
        "removed": {"instance_id": "1"}, "named": {"address": "x"},
    });
    let after = json!({"same": {"instance_id": "1"}, "new": {"container": "2"}, "named": {"instance_id": "1", "address": "x"}});
    let is_unknown = |host: &str, field: &str| {
        [("unknown", "instance_id"), ("same", "address")].contains(&(host, field))
    };
    assert_eq!(Vec::from_iter(rebuilt(&before, &after, is_unknown)), ["new", "unknown"]);
}

#[test]
fn a_deleted_machine_is_recognised_by_id_name_or_address() {
    let machine =
        json!({"id": "i-1", "name": "web", "image": "x", "network": [{"private_ip": "web.test"}]});
    let fits = |host| Machines::of(&machine).include(&host);
    assert!(
        fits(json!({"instance_id": "i-1"}))
            && fits(json!({"container": "web"}))
            && fits(json!({"address": "web.test"}))
    );
    assert!(
        !fits(json!({}))
            && !Machines::of(&json!({"records": ["web.test"]}))
                .include(&json!({"address": "web.test"}))
    );
}

#[test]
fn a_new_resource_replaces_only_one_with_its_teardown_or_its_plays() {
    let private = |key: &str| -> PrivateState {
        serde_json::from_value(json!({"key": key, "applied": {"hosts": {"a": {}}}})).unwrap()
    };
    let locate = |run: &RunArguments, path: &str| {
        Path::new(run.working_directory.as_deref().unwrap_or_default()).join(path)
    };
    let replaces = |mut old: Json, new: Json| {
        old["destroy_playbook"] = "down.yml".into();
        let [old, new] = [old, new].map(|arguments| Config::parse(&arguments).unwrap());
        !Created::new(&new, &private("new")).replaces(&old, &private("old"), locate).is_empty()
    };
    let in_folder = |folder| json!({"playbook": "site.yml", "destroy_playbook": "down.yml", "working_directory": folder});
    let tagged = |tags| json!({"playbook": "site.yml", "tags": tags});

    assert!(!replaces(json!({"roles": ["base", "web"]}), json!({"roles": ["base", "db"]})));
    assert!(!replaces(json!({"playbook_content": "one"}), json!({"playbook_content": "two"})));
    assert!(!replaces(in_folder("web"), in_folder("db")));
    assert!(!replaces(tagged(json!(["web"])), tagged(json!(["db"]))));

    assert!(replaces(json!({"roles": ["web"]}), json!({"roles": ["base", "web"]})));
    assert!(replaces(json!({"playbook_content": "one"}), json!({"playbook_content": "one"})));
    assert!(replaces(in_folder("web"), json!({"playbook": "web/site.yml"})));
    assert!(replaces(tagged(json!(["web"])), tagged(json!([]))));
    assert!(replaces(
        json!({"roles": ["a"]}),
        json!({"roles": ["b"], "destroy_playbook": "down.yml"})
    ));
}
