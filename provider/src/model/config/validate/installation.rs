//! The rules for the arguments that say which Ansible runs.

use super::validator::{Argument, Validator, is_word};
use crate::model::config::RELEASES;

const EXCLUSIVE: [&str; 4] =
    ["ansible_playbook", "ansible_version", "execution_environment", "workers"];

pub fn check(validator: &mut Validator, root: &Argument, is_known: impl Fn(&str) -> bool) {
    let version = root.field("ansible_version");
    let rule = format!(
        "must be one of \"{}\", in quotes. The provider picks the patch release",
        RELEASES.join("\", \"")
    );
    validator.require_text(&version, "Unknown release", &rule, |text| RELEASES.contains(&text));
    let mut set = EXCLUSIVE.into_iter().filter(|name| root.field(name).is_set());
    if let (Some(first), Some(second)) = (set.next(), set.next()) {
        let rule = format!("cannot be set along with `{first}`");
        validator.reject(&root.field(second), "Two Ansibles", rule);
    }
    check_execution_environment(validator, &root.field("execution_environment"));
    check_workers(validator, &root.field("workers"));

    let packages = root.field("python_packages");
    if packages.items().next().is_some() && !version.is_set() && is_known("ansible_version") {
        let rule = "needs `ansible_version`, since the provider changes no other installation";
        validator.reject(&packages, "Nowhere to install", rule);
    }
    for package in packages.items() {
        let rule = "must be one requirement, such as \"jmespath==1.0.1\", and no option of pip's";
        validator.require_text(&package, "Invalid package", rule, |text| {
            text.trim_start().starts_with(|first| first != '-') && !text.trim().contains('\n')
        });
    }
}

fn check_execution_environment(validator: &mut Validator, environment: &Argument) {
    let rule = "must be the name of an image, such as \"registry.example/ee:1\"";
    validator.require_text(&environment.field("image"), "Invalid image", rule, |text| {
        text.is_ascii() && is_word(text, "._-/:@[]") && !text.contains("..")
    });
    validator.require_one_of(&environment.field("pull"), &["missing", "always", "never"]);
    environment.field("mounts").items().for_each(|path| validator.require_not_blank(&path));
}

fn check_workers(validator: &mut Validator, workers: &Argument) {
    if workers.is_set() && workers.entries().next().is_none() {
        validator.reject(workers, "No worker", "must have a worker, or be left out");
    }
    for (name, worker) in workers.entries() {
        if !is_word(name, "._-") {
            let rule = "must be named with letters, digits, `.`, `_` and `-`";
            validator.reject(&worker, "Invalid worker name", rule);
        }
        let command = worker.field("command");
        match command.items().next() {
            Some(program) => validator.require_not_blank(&program),
            None if command.is_set() => {
                validator.reject(&command, "Empty value", "must have a program to run");
            }
            None => {}
        }
    }
}
