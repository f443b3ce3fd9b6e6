//! Edits of the playbook's files are told from drift on the hosts.

use provider::model::state::assessment::ResourceStatus;
use provider::model::state::decision::PlannedAction;
use serde_json::{Value as Json, json};

use crate::resource::Resource;

/// The stream of this name, in which `Install the settings` also used these files.
fn using(resource: &Resource, name: &str, files: &[(&str, &str)]) -> Vec<Json> {
    let mut events = resource.stream(name);
    let task = events.iter().find_map(|event| event["task"]["id"].as_str()).unwrap().to_owned();
    let uses = files.iter().map(|(how, name)| {
        let path = resource.path(name);
        json!({"file": {"how": how, "path": path, "installed": false, "task": task, "at": 1}})
    });
    events.splice(1..1, uses);
    events
}

fn applied_using(resource: &mut Resource, files: &[(&str, &str)]) {
    resource.expect_events(using(resource, "apply", files));
    resource.expect(&["baseline"]);
    assert_eq!(resource.apply().error, None);
    resource.history();
}

fn edited(resource: &Resource) -> Vec<&str> {
    resource.private.edits.keys().map(String::as_str).collect()
}

#[test]
fn only_what_a_run_depends_on_counts() {
    let mut resource = Resource::new(json!({"source_paths": ["assets"], "log_file": "assets/log"}));
    let counted = ["assets/logo", "conf.d/a.conf", "roles/app/templates/unused.j2", "settings.j2"];
    for name in counted.iter().chain(&["generated"]) {
        resource.write(name, "first");
    }
    let files = [
        ("read", "settings.j2"),
        ("role", "roles/app"),
        ("glob", "conf.d/*.conf"),
        ("missing", "host_vars"),
        ("write", "generated"),
        ("read", "generated"),
    ];
    applied_using(&mut resource, &files);

    for name in ["README.md", "roles/app/README.md", "conf.d/a.txt", "assets/x.swp", "generated"] {
        resource.write(name, "unrelated");
    }
    assert_eq!(resource.refresh_with("baseline").status, ResourceStatus::InSync);

    for name in counted.iter().chain(&["conf.d/b.conf", "host_vars/node1.yml"]) {
        resource.write(name, "second");
    }
    std::fs::remove_file(resource.path("settings.j2")).unwrap();
    assert_eq!(resource.refresh_with("baseline").status, ResourceStatus::Outdated);
    let expected = [
        "assets/logo",
        "conf.d/b.conf",
        "host_vars/node1.yml",
        "roles/app/templates/unused.j2",
        "settings.j2",
    ];
    assert_eq!(edited(&resource), expected);
    assert!(matches!(resource.plan(), PlannedAction::Deploy(_)));
}

#[test]
fn an_edit_explains_the_changes_of_the_tasks_that_read_it() {
    let mut resource = Resource::new(json!({}));
    resource.write("settings.j2", "first");
    let template = [("read", "settings.j2")];
    applied_using(&mut resource, &template);
    resource.write("settings.j2", "second");

    resource.expect_events(using(&resource, "drifted", &template));
    let seen = resource.refresh();
    assert!(seen.drifted.is_empty());
    assert!(seen.texts["node1"].contains_key("Install the settings"));

    // Another task fails there, which the template cannot explain.
    resource.expect_events(using(&resource, "troubled", &template));
    let seen = resource.refresh();
    assert_eq!(seen.status, ResourceStatus::Outdated);
    assert_eq!(Vec::from_iter(seen.drifted), ["node1"]);
}

#[test]
fn a_file_written_after_the_apply_read_it_has_not_been_applied() {
    let mut resource = Resource::new(json!({}));
    std::fs::write(resource.path("settings.j2"), "written now, and read in 1970").unwrap();
    applied_using(&mut resource, &[("read", "settings.j2")]);
    resource.refresh_with("baseline");
    assert_eq!(edited(&resource), ["settings.j2"]);
}

#[test]
fn a_write_during_the_apply_to_a_source_path_is_an_edit_unless_each_apply_repeats_it() {
    let mut resource = Resource::new(json!({"source_paths": ["assets"]}));
    resource.write("assets/untouched", "old");
    // The apply starts in 1970, so all that is written now is written during it.
    let mut applies = 0;
    let mut edits_after_writing = |content: Option<&str>| {
        if let Some(content) = content {
            std::fs::write(resource.path("assets/bundle"), content).unwrap();
        }
        applies += 1;
        resource.configure(json!({"source_paths": ["assets"], "extra_vars": {"a": applies}}));
        applied_using(&mut resource, &[("read", "site.yml")]);
        resource.refresh_with("baseline");
        edited(&resource).join(" ")
    };
    assert_eq!(edits_after_writing(None), "");
    assert_eq!(edits_after_writing(Some("one")), "assets/bundle");
    assert_eq!(edits_after_writing(Some("one")), "");
    assert_eq!(edits_after_writing(Some("one")), "");
    assert_eq!(edits_after_writing(Some("two")), "assets/bundle");
}
