//! Edits of the playbook's files are told from drift on the hosts.

use provider::model::lifecycle::assessment::ResourceStatus;
use provider::model::lifecycle::decision::Plan;
use serde_json::{Value as Json, json};

use crate::resource::Resource;

/// The stream of this name, in which `Install the settings` also used these files. A use such
/// as `list all` takes every name.
fn using(resource: &Resource, name: &str, files: &[(&str, &str)]) -> Vec<Json> {
    let mut events = resource.stream(name);
    let task = events.iter().find_map(|event| event["task"]["id"].as_str()).unwrap().to_owned();
    let uses = files.iter().map(|(how, name)| {
        let path = resource.path(name);
        let (how, takes_all) = how.strip_suffix(" all").map_or((*how, false), |how| (how, true));
        let hosts = ["node1", "node2"];
        json!({"file": {"how": how, "path": path, "installed": false, "task": task, "at": 1, "hosts": hosts, "takes_all": takes_all}})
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
    resource.private.observed.edits.keys().map(String::as_str).collect()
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
    assert!(resource.plan().is_deploy());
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

#[test]
fn a_name_keeps_out_only_what_is_added_by_folder() {
    let mut resource = Resource::new(json!({}));
    let used = ["roles/app/templates/.terraformrc.j2", "seed.tfstate", "site/.git/config"];
    let unused = [
        "roles/app/files/.terragrunt-source-manifest",
        "roles/app/templates/app.j2.swp",
        "terraform.tfstate",
        "state/own.json",
    ];
    for name in used.iter().chain(&unused).chain(&["home/.profile", "state/.own.json.lock.info"]) {
        resource.write(name, "first");
    }
    let files = [
        ("role", "roles/app"),
        ("read", used[0]),
        ("read", used[1]),
        ("read all", "site"),
        ("read", "terraform.tfstate"),
        ("read", "state/own.json"),
        ("list all", "home"),
        ("list", "group_vars"),
        ("glob all", "keys/*"),
    ];
    applied_using(&mut resource, &files);

    for name in unused.iter().chain(&["group_vars/.all.yml.swp"]) {
        resource.write(name, "second");
    }
    assert_eq!(resource.refresh_with("baseline").status, ResourceStatus::InSync);

    let added = ["home/.terraformrc", "keys/old~"];
    for name in used.iter().chain(&added) {
        resource.write(name, "second");
    }
    resource.refresh_with("baseline");
    assert_eq!(edited(&resource), [&added[..], &used].concat());
}

#[test]
fn an_upgrade_shows_no_edit_though_other_names_count_now() {
    let mut resource = Resource::new(json!({}));
    for name in ["templates/.terraformrc.j2", "files/.terragrunt-source-manifest", "files/a"] {
        resource.write(&format!("roles/app/{name}"), "first");
    }
    resource.write("home/.terraformrc", "first");
    applied_using(&mut resource, &[("role", "roles/app"), ("list", "home")]);
    // The release stored the same, and the manifest too.
    let manifest = "roles/app/files/.terragrunt-source-manifest".to_owned();
    resource.private.applied.inputs.snapshot.insert(manifest, "00ff".to_owned().into());

    let now = [("read", "roles/app/templates/.terraformrc.j2"), ("list all", "home")];
    resource.expect_events(using(&resource, "baseline", &now));
    assert_eq!(resource.refresh().status, ResourceStatus::InSync);
    assert_eq!(resource.plan(), Plan::default());
}

#[test]
fn an_edit_explains_nothing_on_a_host_that_did_not_read_it() {
    // Only node1 has drifted in the stream.
    let cases = [
        ("host_vars/node2.yml", None, false),
        ("host_vars/node1.yml", None, true),
        ("host_vars/node1/more.yml", None, true),
        ("group_vars/unused.yml", None, false),
        ("group_vars/all.yml", None, true),
        ("vars/common.yml", None, true),
        ("node2.j2", Some("node2"), false),
        ("node1.j2", Some("node1"), true),
    ];
    for (name, reader, is_explained) in cases {
        let mut resource = Resource::new(json!({}));
        resource.write(name, "first");
        applied_using(&mut resource, &[("read", name)]);
        resource.write(name, "second");

        let mut events = using(&resource, "drifted", &[("read", name)]);
        events[1]["file"]["hosts"] = json!(Vec::from_iter(reader));
        resource.expect_events(events);
        assert_eq!(resource.refresh().drifted.contains("node1"), !is_explained, "{name}");
        assert_eq!(
            resource.private.observed.check.hosts["node1"].is_outdated, is_explained,
            "{name}"
        );
    }
}

/// Adds that the first task has run on the controller all the while that the test wrote files.
fn building(mut events: Vec<Json>) -> Vec<Json> {
    let now = jiff::Timestamp::now().as_second();
    let index = events.iter().position(|event| event["result"].is_object()).unwrap();
    let (host, task) = (&events[index]["result"]["host"], &events[index]["result"]["task"]);
    let step = json!({"controller_step": {
        "host": host, "task": task, "started": now - 60, "ended": now + 60,
        "is_errand": true, "may_have_built": true, "paths": [], "products": [],
    }});
    events.insert(index, step);
    events
}

#[test]
fn a_large_build_is_no_input_and_keeps_state_small() {
    let mut resource = Resource::new(json!({"source_paths": ["site"]}));
    (0..2100).for_each(|number| resource.write(&format!("site/dist/{number}.js"), "built"));
    resource.expect_events(building(resource.stream("apply")));
    resource.expect(&["baseline"]);
    assert_eq!(resource.apply().error, None);
    resource.history();
    assert!(resource.private.encode().len() < 20_000);

    std::fs::remove_dir_all(resource.path("site/dist")).unwrap();
    assert_eq!(resource.refresh_with("baseline").status, ResourceStatus::InSync);
    resource.write("site/index.html", "the user's own");
    resource.refresh_with("baseline");
    assert_eq!(edited(&resource), ["site/index.html"]);
}

#[test]
fn a_known_input_that_is_saved_while_a_task_builds_stays_an_input() {
    let mut resource = Resource::new(json!({"source_paths": ["app.j2"]}));
    resource.write("app.j2", "first");
    applied_using(&mut resource, &[]);
    resource.write("app.j2", "second");
    resource.expect_events(building(resource.stream("baseline")));
    resource.refresh();
    assert_eq!(edited(&resource), ["app.j2"]);
}

#[test]
fn a_file_that_was_gone_and_that_an_apply_builds_anew_is_no_input() {
    let mut resource = Resource::new(json!({"source_paths": ["build"]}));
    resource.write("build/app", "built before the first apply");
    applied_using(&mut resource, &[]);
    std::fs::remove_file(resource.path("build/app")).unwrap();
    assert_eq!(resource.refresh_with("baseline").status, ResourceStatus::Outdated);

    resource.write("build/app", "built with another timestamp");
    resource.expect_events(building(resource.stream("apply")));
    resource.expect(&["baseline"]);
    assert_eq!(resource.apply().error, None);
    resource.history();
    std::fs::remove_file(resource.path("build/app")).unwrap();
    assert_eq!(resource.refresh_with("baseline").status, ResourceStatus::InSync);
}
