//! The tools that the rules are written with.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde_json::Value as Json;

use crate::model::support::json;
use crate::model::support::problem::{ArgumentPath, Problem};

/// An argument or a part of one, with the place that an error about it points at.
pub struct Argument<'a> {
    pub value: &'a Json,
    place: ArgumentPath,
}

/// Collects the problems that the rules find.
#[derive(Default)]
pub struct Validator {
    problems: Vec<Problem>,
}

impl<'a> Argument<'a> {
    pub fn root(arguments: &'a Json) -> Argument<'a> {
        Argument { value: arguments, place: ArgumentPath::default() }
    }

    pub fn field(&self, name: &'static str) -> Argument<'a> {
        Argument { value: &self.value[name], place: self.place.field(name) }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&'a str, Argument<'a>)> + use<'a> {
        let place = self.place.clone();
        json::entries(self.value)
            .map(move |(key, value)| (key.as_str(), Argument { value, place: place.key(key) }))
    }

    pub fn items(&self) -> impl Iterator<Item = Argument<'a>> + use<'a> {
        let place = self.place.clone();
        json::items(self.value)
            .enumerate()
            .map(move |(index, value)| Argument { value, place: place.index(index) })
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }
}

impl Validator {
    pub fn into_problems(self) -> Vec<Problem> {
        self.problems
    }

    /// Reports a problem. `rule` is the rest of a sentence that starts with the argument's path.
    /// It does not repeat the value, which may be sensitive.
    pub fn reject(&mut self, argument: &Argument, summary: &str, rule: impl Display) {
        let detail = format!("`{}` {rule}.", argument.place);
        self.problems.push(Problem::new(summary, detail).at(argument.place.clone()));
    }

    /// Rejects a string that fails `is_valid`. No command line can hold NUL, so that always fails.
    pub fn require_text(
        &mut self,
        argument: &Argument,
        summary: &str,
        rule: &str,
        is_valid: impl Fn(&str) -> bool,
    ) {
        let Some(text) = argument.value.as_str() else { return };
        if text.contains('\0') || !is_valid(text) {
            self.reject(argument, summary, rule);
        }
    }

    pub fn require_not_blank(&mut self, argument: &Argument) {
        let is_valid = |text: &str| !text.trim().is_empty();
        self.require_text(argument, "Empty value", "must not be empty", is_valid);
    }

    pub fn require_one_of(&mut self, argument: &Argument, choices: &[&str]) {
        let rule = format!("must be one of \"{}\"", choices.join("\", \""));
        self.require_text(argument, "Unknown choice", &rule, |text| choices.contains(&text));
    }

    /// Requires one of `names`. An argument that is not known yet passes, as it may prove to be
    /// set.
    pub fn require_exactly_one(&mut self, root: &Argument, names: &[&'static str]) {
        let mut set = names.iter().filter(|name| root.field(name).is_set());
        if let (Some(first), Some(second)) = (set.next(), set.next()) {
            let rule = format!("cannot be set along with `{first}`");
            self.reject(&root.field(second), "Conflicting arguments", rule);
        } else if names.iter().all(|name| root.value.get(name).is_none()) {
            let detail = format!("One of `{}` must be set.", names.join("`, `"));
            self.problems.push(Problem::new("Missing required argument", detail));
        }
    }

    pub fn require_integer(&mut self, argument: &Argument, range: RangeInclusive<u64>) {
        let is_in_range = argument.value.as_u64().is_some_and(|number| range.contains(&number));
        if argument.is_set() && !is_in_range {
            let (least, most) = range.into_inner();
            let rule = format!("must be a whole number from {least} to {most}");
            self.reject(argument, "Number out of range", rule);
        }
    }

    /// Checks the name of a host or of a group, as `kind` says. Such names end up in patterns, on
    /// the command line of `ssh` and in file names.
    pub fn require_inventory_name(&mut self, argument: &Argument, kind: &str, name: &str) {
        if name.is_empty() {
            self.reject(argument, &format!("Empty {kind} name"), "needs a name");
        } else if !is_word(name, "._-+=") || name.starts_with('.') {
            let rule = "must be named with letters, digits, `.`, `_` and `-`, and not start with \
                        `-` or `.`: Ansible or SSH would read it as a pattern or an option";
            self.reject(argument, &format!("Invalid {kind} name"), rule);
        }
    }

    pub fn require_user_name(&mut self, argument: &Argument) {
        let rule = "must be a user name, with no quotes or spaces and no leading `-`";
        self.require_text(argument, "Invalid user", rule, |text| is_word(text, "._-+@\\$"));
    }
}

/// Tells whether `text` has only letters, digits and `punctuation`, and cannot pass for an option.
pub fn is_word(text: &str, punctuation: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || punctuation.contains(c);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(is_allowed)
}
