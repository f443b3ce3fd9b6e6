//! The error for a run that Ansible gave up before its first task. Ansible's words only pick the
//! title and the argument to point at.

use regex::Regex;

use crate::model::config::arguments::RunArguments;
use crate::model::support::problem::{Place, Problem};
use crate::model::support::text::list;

/// Gives the absolute paths that Ansible may print for a path in an argument.
pub type Spellings<'a> = &'a dyn Fn(&str) -> Vec<String>;

/// The inventory plugins are the first to load variable files, so a fault in one comes wrapped in
/// these complaints about the inventory.
const INVENTORY_COMPLAINT: &str = r"(?s)(\*\s+)?Failed\s+to\s+parse\s.*?\splugin[:.]|Origin: <inventory plugin[^\n]*|Completely failed to parse inventory.*";

pub fn rejection(
    message: String,
    run: &RunArguments,
    playbook: &'static str,
    paths: Spellings,
) -> Problem {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| holds(&message, phrase));
    let named = |text: &str, argument: &'static str, files: &[String]| {
        let is_named = |file: &String| paths(file).iter().any(|path| holds(text, path));
        files.iter().position(is_named).map(|index| Place::from(argument).index(index))
    };
    let complaint = Regex::new(INVENTORY_COMPLAINT).expect("valid");
    let variables = complaint
        .split(&message)
        .find_map(|cause| Some((cause, named(cause, "vars_files", &run.vars_files)?)));

    let (summary, place) = if says(&["no vault secrets", "Decryption failed"]) {
        ("Ansible cannot open a vault", "vault_passwords".into())
    } else if let Some((cause, place)) = variables {
        return Problem::new("Ansible cannot read a variable file", cause.trim()).at(place);
    } else if says(&["Completely failed to parse inventory"]) {
        let place = named(&message, "inventory_files", run.inventory_files());
        ("Ansible cannot parse the inventory", place.unwrap_or("inventory_files".into()))
    } else if says(&["leaves us with no hosts"]) {
        let detail =
            format!("No host matches {}.", list(run.limit.iter().map(|each| format!("`{each}`"))));
        return Problem::new("The playbook matched no host", detail).at("limit");
    } else if says(&["the role '", "The role '"]) && says(&["not found"]) {
        ("Ansible cannot find a role", playbook.into())
    } else {
        ("Ansible cannot load the playbook", playbook.into())
    };
    Problem::new(summary, message).at(place)
}

/// ansible-core 2.17 wraps its warnings, even inside a path.
fn holds(text: &str, phrase: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    squeezed(text).contains(&squeezed(phrase))
}
