//! Finds the tasks that a hint may offer for `probes`, and the entries of it that have no effect.
//!
//! A probe runs for real in every plan, and a user may paste the line with little thought. So a
//! task is offered only together with its command, and only if a check needs its result.

use std::collections::{BTreeSet, HashMap, HashSet};

use glob::Pattern;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::run::{Task, Trace};
use crate::model::support::{Problem, ProblemKind, TaskId, printable, wildcards};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Offer {
    /// The entry of `probes` that would make the task run.
    pub entry: String,
    /// The command that the task runs, as it is written.
    pub command: String,
}

/// The offer for each task of one check that has one.
#[derive(Debug, Default)]
pub struct Offers(HashMap<TaskId, Offer>);

impl Offers {
    pub fn of(check: &Trace) -> Offers {
        let could_match = check.tasks().filter(|task| task.never_changes && !task.probe);
        let could_match = could_match.collect_vec();
        let needed = check.outcomes().filter(|outcome| !outcome.task.is_only_for_show());
        let exits = check.hosts.values().flat_map(|host| &host.exits);
        let read: HashSet<_> = needed
            .flat_map(|outcome| &outcome.evaluation.reads)
            .chain(exits.flat_map(|exit| &exit.reads))
            .collect();

        let is_useful = |task: &&&Task| {
            !task.command.is_empty() && task.registers.iter().any(|name| read.contains(name))
        };
        // An entry makes every task run that it matches, and must not catch one that is not shown.
        let catches_no_other = |task: &&&Task| {
            let glob = wildcards(&task.label());
            let mut caught = could_match.iter().filter(|other| is_named_by(&glob, other));
            caught.all(|other| other.command == task.command)
        };
        let offered = could_match.iter().filter(is_useful).filter(catches_no_other);
        let offer = |task: &Task| Offer { entry: task.label(), command: task.command.clone() };
        Offers(offered.map(|task| (task.id.clone(), offer(task))).collect())
    }

    pub fn for_task(&self, task: &Task) -> Option<Offer> {
        self.0.get(&task.id).cloned()
    }
}

/// Returns the warning for the `entries` of `probes` that made no task run, if `check` was complete.
pub fn warn_if_idle(entries: &[String], check: &Trace) -> Option<Problem> {
    let explain = |entry: &String| {
        let glob = wildcards(entry);
        let matched = check.tasks().filter(|task| is_named_by(&glob, task)).collect_vec();
        let why = match matched.iter().any(|task| task.probe) {
            true => return None,
            false if matched.is_empty() => "matches no task that the check reached",
            false => "matches only tasks that lack a literal `changed_when: false`",
        };
        Some(format!("\"{}\" {why}.", printable(entry)))
    };
    let lines = entries.iter().filter_map(explain).join("\n");
    let warning = Problem::new("An entry of `probes` has no effect", &lines).at("probes");
    (check.is_complete() && !lines.is_empty()).then(|| warning.of_kind(ProblemKind::SaidOnce))
}

/// A task in a role can be named with or without the role.
fn is_named_by(glob: &Pattern, task: &Task) -> bool {
    glob.matches(&task.label()) || glob.matches(&task.label_without_role())
}

/// The words of a hint that offers probes.
pub struct Hint {
    /// One sentence for each task, which names its command.
    pub commands: Vec<String>,
    pub condition: &'static str,
    pub line_to_paste: String,
}

impl Hint {
    pub fn new<'a>(offers: impl IntoIterator<Item = &'a Offer>) -> Option<Hint> {
        let offers: BTreeSet<_> = offers.into_iter().collect();
        let condition = match offers.len() {
            0 => return None,
            1 => "If this task only reads, add to the resource:",
            _ => "If these tasks only read, add to the resource:",
        };
        let command = |offer: &&Offer| format!("\"{}\" runs `{}`.", offer.entry, offer.command);
        let entries = offers.iter().map(|offer| hcl_string(&offer.entry)).join(", ");
        Some(Hint {
            commands: offers.iter().map(command).collect(),
            condition,
            line_to_paste: format!("probes = [{entries}]"),
        })
    }

    pub fn in_one_line(&self) -> String {
        format!("{} {} {}", self.commands.join(" "), self.condition, self.line_to_paste)
    }
}

fn hcl_string(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace("${", "$${").replace("%{", "%%{")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_to_paste_is_valid_whatever_the_task_is_called() {
        let offer = Offer { entry: "Say \"${x}\" \\ %{y}".into(), command: "true".into() };
        let line = Hint::new([&offer]).unwrap().line_to_paste;
        assert_eq!(line, r#"probes = ["Say \"$${x}\" \\ %%{y}"]"#);
    }
}
