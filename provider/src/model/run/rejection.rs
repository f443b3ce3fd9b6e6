//! The error for a run that Ansible gave up before its first task. Ansible's words only pick the
//! title and the argument to point at.

use regex::Regex;

use super::causes::VAULT_LOCKED;
use crate::model::config::RunArguments;
use crate::model::hosts::inventory::inline_inventory_name;
use crate::model::support::{ArgumentPath, Problem, ProblemKind, list};

/// A function from a path in an argument to the absolute paths that Ansible may print for it.
pub type Spellings<'a> = &'a dyn Fn(&str) -> Vec<String>;

/// The inventory plugins are the first to load variable files, so a fault in such a file comes
/// wrapped in these complaints about the inventory.
const INVENTORY_COMPLAINT: &str = concat!(
    r"(?s)(\*\s+)?Failed\s+to\s+parse\s.*?\splugin[:.]",
    r"|Origin: <inventory plugin[^\n]*",
    r"|Completely failed to parse inventory.*",
);

/// Turns Ansible's complaint into an error. `real` is its text, and `message` what may be shown of
/// it. `playbook` is the name of the argument that holds the playbook's path.
pub fn rejection(
    real: &str,
    message: String,
    run: &RunArguments,
    playbook: &'static str,
    paths: Spellings,
) -> Problem {
    let says = |phrase: &str| contains_ignoring_whitespace(real, phrase);

    if VAULT_LOCKED.into_iter().any(says) {
        let problem = Problem::new("Ansible cannot open a vault", message);
        return problem.of_kind(ProblemKind::LockedVault).at("vault_passwords");
    }
    if let Some(problem) = unreadable_variable_file(real, &message, &run.vars_files, paths) {
        return problem;
    }
    if says("Completely failed to parse inventory") {
        let mut inline = (0..run.inventory_content().len()).rev();
        let place = match first_file_named_in(real, run.inventory_files(), paths) {
            Some(index) => ArgumentPath::from("inventory_files").index(index),
            None => match inline.find(|index| says(&inline_inventory_name(*index))) {
                Some(index) => ArgumentPath::from("inventory_content").index(index),
                None => ArgumentPath::from("inventory_files"),
            },
        };
        return Problem::new("Ansible cannot parse the inventory", message).at(place);
    }
    if says("leaves us with no hosts") {
        let patterns = list(run.limit.iter().map(|pattern| format!("`{pattern}`")));
        let detail = format!("No host matches {patterns}.");
        return Problem::new("The playbook matched no host", detail).at("limit");
    }
    if (says("the role '") || says("The role '")) && says("not found") {
        return Problem::new("Ansible cannot find a role", message).at(playbook);
    }
    Problem::new("Ansible cannot load the playbook", message).at(playbook)
}

fn unreadable_variable_file(
    real: &str,
    message: &str,
    files: &[String],
    paths: Spellings,
) -> Option<Problem> {
    let wrapping = Regex::new(INVENTORY_COMPLAINT).expect("the pattern is valid");
    for (position, cause) in wrapping.split(real).enumerate() {
        if let Some(index) = first_file_named_in(cause, files, paths) {
            let shown = wrapping.split(message).nth(position).unwrap_or(message);
            let problem = Problem::new("Ansible cannot read a variable file", shown.trim());
            return Some(problem.at(ArgumentPath::from("vars_files").index(index)));
        }
    }
    None
}

/// Returns the index of the first of `files` that `text` names.
fn first_file_named_in(text: &str, files: &[String], paths: Spellings) -> Option<usize> {
    let is_named =
        |file: &String| paths(file).iter().any(|path| contains_ignoring_whitespace(text, path));
    files.iter().position(is_named)
}

/// ansible-core 2.17 wraps the lines of its warnings, even inside a path.
fn contains_ignoring_whitespace(text: &str, phrase: &str) -> bool {
    let without_whitespace = |text: &str| text.split_whitespace().collect::<String>();
    without_whitespace(text).contains(&without_whitespace(phrase))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reject(message: &str) -> Problem {
        let run = RunArguments {
            vars_files: vec!["common.yml".to_owned(), "prod.yml".to_owned()],
            inventory_files: Some(vec!["a.ini".to_owned(), "b.ini".to_owned()]),
            limit: vec!["web".to_owned(), "db".to_owned()],
            ..RunArguments::default()
        };
        let paths = |path: &str| vec![format!("/project/{path}")];
        rejection(message, message.to_owned(), &run, "destroy_playbook", &paths)
    }

    #[test]
    fn the_message_picks_the_title_and_the_argument_and_is_passed_on() {
        let inventory = "Ansible cannot parse the inventory";
        let cases = [
            (
                "Decryption failed on /project/prod.yml",
                "Ansible cannot open a vault",
                "vault_passwords",
            ),
            (
                "Completely failed to parse inventory source /project/\nb.ini",
                inventory,
                "inventory_files[1]",
            ),
            (
                "Completely failed to parse inventory source /etc/hosts",
                inventory,
                "inventory_files",
            ),
            ("the role 'app' was not found", "Ansible cannot find a role", "destroy_playbook"),
            ("no module/action detected", "Ansible cannot load the playbook", "destroy_playbook"),
        ];
        for (message, summary, place) in cases {
            let problem = reject(message);
            assert_eq!(problem.summary, summary);
            assert_eq!(problem.place.to_string(), place);
            assert_eq!(problem.detail, message);
        }
    }

    #[test]
    fn a_bad_variable_file_is_not_blamed_on_the_inventory() {
        let problem = reject(
            "* Failed to parse /project/a.ini with ini\nplugin: Bad YAML in /project/prod.yml\n\
             Completely failed to parse inventory source /project/a.ini",
        );

        assert_eq!(problem.summary, "Ansible cannot read a variable file");
        assert_eq!(problem.detail, "Bad YAML in /project/prod.yml");
        assert_eq!(problem.place.to_string(), "vars_files[1]");
    }

    #[test]
    fn a_limit_that_matches_nothing_is_quoted() {
        let problem =
            reject("Specified inventory, host pattern and/or --limit leaves us with no hosts");

        assert_eq!(problem.detail, "No host matches `web` and `db`.");
        assert_eq!(problem.place.to_string(), "limit");
    }
}
