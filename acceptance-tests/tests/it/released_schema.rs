//! Configurations that were written for a release keep working: its schema may only be added to.
//!
//! `fixtures/schema` has the schema of each release. `make release-fixtures` adds one.

use acceptance_tests::{Project, tools};
use serde_json::{Value as Json, json};

#[test]
fn everything_that_was_released_is_still_there() {
    let current = schema_of_the_provider();
    let mut releases = 0;
    for entry in std::fs::read_dir(tools::fixture("schema")).unwrap() {
        let path = entry.unwrap().path();
        let released = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        assert_eq!(breaking_changes(&released, &current), [""; 0], "since {}", path.display());
        releases += 1;
    }
    assert_ne!(releases, 0);
}

#[test]
fn the_comparison_allows_additions_and_nothing_else() {
    let released = std::fs::read(tools::fixture("schema/e8a8b1e.json")).unwrap();
    let released: Json = serde_json::from_slice(&released).unwrap();
    let run = "/resource_schemas/ansible_run/block/attributes";
    let host = &format!("{run}/hosts/nested_type/attributes");
    let is_allowed = |place: &str, key: &str, value: Json| {
        let mut changed = released.clone();
        let object = changed.pointer_mut(place).unwrap().as_object_mut().unwrap();
        match value {
            Json::Null => object.remove(key),
            value => object.insert(key.to_owned(), value),
        };
        assert_ne!(changed, released);
        breaking_changes(&released, &changed).is_empty()
    };
    let attribute = |flag: &str| json!({"type": "string", flag: true});
    let new_type = json!({"block": {"attributes": {"path": attribute("required")}}});

    assert!(is_allowed(run, "new", attribute("optional")));
    assert!(is_allowed(run, "new", attribute("computed")));
    assert!(is_allowed(host, "new", attribute("optional")));
    assert!(is_allowed(run, "playbook", attribute("optional")));
    assert!(is_allowed("/resource_schemas", "ansible_new", new_type.clone()));
    assert!(is_allowed("", "data_source_schemas", json!({"ansible_new": new_type})));
    assert!(is_allowed("/resource_schemas/ansible_run", "version", json!(2)));

    assert!(!is_allowed(run, "new", attribute("required")));
    assert!(!is_allowed(host, "new", attribute("required")));
    assert!(!is_allowed(run, "forks", Json::Null));
    assert!(!is_allowed(host, "port", Json::Null));
    assert!(!is_allowed(run, "forks", attribute("optional")));
    assert!(!is_allowed(&format!("{run}/tags"), "type", json!(["set", "string"])));
    assert!(!is_allowed(&format!("{run}/hosts/nested_type"), "nesting_mode", json!("list")));
    assert!(!is_allowed(&format!("{run}/forks"), "required", json!(true)));
    assert!(!is_allowed(&format!("{run}/forks"), "sensitive", json!(true)));
    assert!(!is_allowed(&format!("{run}/secret_vars"), "sensitive", Json::Null));
    assert!(!is_allowed("/resource_schemas/ansible_run", "version", json!(0)));
    assert!(!is_allowed("/action_schemas", "ansible_playbook", Json::Null));
}

#[test]
#[ignore = "rewrites files in the repository"]
fn rewrite_release_fixtures() {
    let path = tools::fixture(&format!("schema/{}.json", tools::released_commit()));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, format!("{:#}\n", schema_of_the_provider())).unwrap();
}

fn schema_of_the_provider() -> Json {
    let project = Project::with_pinned_tools();
    let mut all = project.run("providers schema -json").exits(0).json();
    let mut schema = all["provider_schemas"]["registry.terraform.io/osdrift/ansible"].take();
    remove_descriptions(&mut schema);
    schema
}

fn remove_descriptions(schema: &mut Json) {
    let Some(object) = schema.as_object_mut() else { return };
    // An attribute that is named `description` is an object, and stays.
    object.retain(|key, value| !(key.starts_with("description") && value.is_string()));
    object.values_mut().for_each(remove_descriptions);
}

/// One line for each difference that could break a configuration, with its path.
fn breaking_changes(released: &Json, current: &Json) -> Vec<String> {
    let mut changes = Vec::new();
    compare("", released, current, &mut changes);
    changes
}

fn compare(path: &str, released: &Json, current: &Json, changes: &mut Vec<String>) {
    let (Some(released), Some(current)) = (released.as_object(), current.as_object()) else {
        let is_upgrade = path.ends_with("/version") && current.as_u64() > released.as_u64();
        if released != current && !is_upgrade {
            changes.push(format!("{path} was {released} and is {current}"));
        }
        return;
    };
    // An argument may stop being required.
    let is_relaxed = released.contains_key("required") && current.contains_key("optional");
    let counts = |(key, _): &(&String, &Json)| {
        !(is_relaxed && ["required", "optional"].contains(&key.as_str()))
    };
    for (key, value) in released.iter().filter(counts) {
        compare(&format!("{path}/{key}"), value, current.get(key).unwrap_or(&Json::Null), changes);
    }
    for (key, value) in current.iter().filter(counts) {
        // Terraform leaves out the flags that are false, so a flag that was turned on is a new key.
        let is_new_flag = *value == true && key != "deprecated";
        let is_required = value["required"] == true;
        if !released.contains_key(key) && (is_new_flag || is_required) {
            changes.push(format!("{path}/{key} is new: {value}"));
        }
    }
}
