//! The rules for the arguments that say which Ansible runs.

use super::argument::{Argument, is_word};
use crate::model::config::RELEASES;

const EXCLUSIVE: [&str; 4] =
    ["ansible_playbook", "ansible_version", "execution_environment", "workers"];

pub fn check(block: &Argument, is_known: impl Fn(&str) -> bool) {
    let version = block.field("ansible_version");
    let rule = format!(
        "must be one of \"{}\", in quotes. The provider picks the patch release",
        RELEASES.join("\", \"")
    );
    version.require_text("Unknown release", &rule, |text| RELEASES.contains(&text));
    let mut set = EXCLUSIVE.into_iter().filter(|name| block.field(name).is_set());
    if let (Some(first), Some(second)) = (set.next(), set.next()) {
        let rule = format!("cannot be set along with `{first}`");
        block.field(second).reject("Two Ansibles", rule);
    }
    check_execution_environment(&block.field("execution_environment"));
    check_workers(&block.field("workers"));

    let packages = block.field("python_packages");
    if packages.items().next().is_some() && !version.is_set() && is_known("ansible_version") {
        let rule = "needs `ansible_version`, since the provider changes no other installation";
        packages.reject("Nowhere to install", rule);
    }
    for package in packages.items() {
        let rule = "must be one requirement, such as \"jmespath==1.0.1\", and no option of pip's";
        package.require_text("Invalid package", rule, |text| {
            text.trim_start().starts_with(|first| first != '-') && !text.trim().contains('\n')
        });
    }
}

fn check_execution_environment(environment: &Argument) {
    let rule = "must be the name of an image, such as \"registry.example/ee:1\"";
    environment.field("image").require_text("Invalid image", rule, |text| {
        text.is_ascii() && is_word(text, "._-/:@[]") && !text.contains("..")
    });
    environment.field("pull").require_one_of(&["missing", "always", "never"]);
    environment.field("mounts").items().for_each(|path| path.require_not_blank());
}

fn check_workers(workers: &Argument) {
    if workers.is_set() && workers.entries().next().is_none() {
        workers.reject("No worker", "must have a worker, or be left out");
    }
    for (name, worker) in workers.entries() {
        if !is_word(name, "._-") {
            let rule = "must be named with letters, digits, `.`, `_` and `-`";
            worker.reject("Invalid worker name", rule);
        }
        let command = worker.field("command");
        match command.items().next() {
            Some(program) => program.require_not_blank(),
            None if command.is_set() => {
                command.reject("Empty value", "must have a program to run");
            }
            None => {}
        }
    }
}
