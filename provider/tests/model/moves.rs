//! Where the inputs of the last apply are, once the checkout or an argument's path has changed.

use std::path::Path;

use provider::model::config::Config;
use provider::model::inputs::edits::AppliedInputs;
use provider::model::inputs::layout::ProjectFiles;
use serde_json::json;

/// The first of `names` is the playbook.
fn applied(folder: &str, names: &[&str]) -> AppliedInputs {
    let dependencies: Vec<_> =
        names.iter().map(|name| json!({"kind": "tree", "name": name})).collect();
    serde_json::from_value(json!({"folder": folder, "dependencies": dependencies})).unwrap()
}

/// The present checkout is `/new/tf`, and has the files `present`.
fn names_after(inputs: &AppliedInputs, old: &str, new: &str, present: &[&str]) -> Vec<String> {
    let run = Config::parse(&json!({"playbook": old})).unwrap().run;
    let files = ProjectFiles {
        terraform_folder: "/new/tf".into(),
        working_folder: "/new/tf".into(),
        playbook: new.into(),
        ..ProjectFiles::default()
    };
    let exists = |path: &Path| present.iter().any(|it| Path::new(it) == path);
    inputs.moved(&run, &files, exists).inputs.dependencies.into_iter().map(|it| it.name).collect()
}

#[test]
fn a_playbook_takes_its_folder_along_and_whatever_else_has_moved_with_it() {
    let names = ["a/app/site.yml", "a/app/x.j2", "a/roles/web", "ansible.cfg", "common/vars.yml"];
    let inputs = applied("/old/tf", &names);
    let present = ["/new/tf/b/roles/web", "/new/tf/common/vars.yml"];

    assert_eq!(
        names_after(&inputs, "a/app/site.yml", "/new/tf/b/app/main.yml", &present),
        ["ansible.cfg", "b/app/main.yml", "b/app/x.j2", "b/roles/web", "common/vars.yml"]
    );
}

#[test]
fn a_playbook_that_stays_where_it_is_is_found_from_a_checkout_elsewhere() {
    let inputs = applied("/ci", &["../srv/site.yml", "../srv/x.j2"]);
    let names = names_after(&inputs, "/srv/site.yml", "/srv/site.yml", &[]);
    assert_eq!(names, ["../../srv/site.yml", "../../srv/x.j2"]);
}
