//! The rules for the arguments that say which Ansible runs.

use super::validator::{Argument, Validator};
use crate::model::config::RELEASES;

pub fn check(validator: &mut Validator, root: &Argument, is_known: impl Fn(&str) -> bool) {
    let version = root.field("ansible_version");
    let rule = format!(
        "must be one of \"{}\", in quotes. The provider picks the patch release",
        RELEASES.join("\", \"")
    );
    validator.require_text(&version, "Unknown release", &rule, |text| RELEASES.contains(&text));
    if version.is_set() && root.field("ansible_playbook").is_set() {
        validator.reject(&version, "Two Ansibles", "cannot be set along with `ansible_playbook`");
    }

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
