//! An argument under validation, with the general rules that it can be held to.

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::RangeInclusive;

use serde_json::Value as Json;

use crate::model::support::{ArgumentPath, Problem, json};

/// An argument or a part of one, with the path that an error about it points at.
#[derive(Clone)]
pub struct Argument<'a> {
    pub value: &'a Json,
    place: ArgumentPath,
    /// The problems found so far, which all the arguments of a block share.
    problems: &'a RefCell<Vec<Problem>>,
}

/// Applies `rules` to a block's `arguments`, and returns the problems that the rules report.
pub fn problems_in(arguments: &Json, rules: impl FnOnce(&Argument)) -> Vec<Problem> {
    let problems = RefCell::default();
    rules(&Argument { value: arguments, place: ArgumentPath::default(), problems: &problems });
    problems.into_inner()
}

impl<'a> Argument<'a> {
    pub fn field(&self, name: &'static str) -> Argument<'a> {
        Argument { value: &self.value[name], place: self.place.field(name), ..*self }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&'a str, Argument<'a>)> + use<'a> {
        let Argument { place, problems, .. } = self.clone();
        json::entries(self.value).map(move |(key, value)| {
            (key.as_str(), Argument { value, place: place.key(key), problems })
        })
    }

    pub fn items(&self) -> impl Iterator<Item = Argument<'a>> + use<'a> {
        let Argument { place, problems, .. } = self.clone();
        json::items(self.value).enumerate().map(move |(index, value)| Argument {
            value,
            place: place.index(index),
            problems,
        })
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    /// Reports a problem. `rule` is the rest of a sentence that starts with the argument's path.
    /// The detail never repeats the value, which may be sensitive.
    pub fn reject(&self, summary: &str, rule: impl Display) {
        let detail = format!("`{}` {rule}.", self.place);
        self.problems.borrow_mut().push(Problem::new(summary, detail).at(self.place.clone()));
    }

    /// Rejects a string that fails `is_valid`. No command line can hold NUL, so that always fails.
    pub fn require_text(&self, summary: &str, rule: &str, is_valid: impl Fn(&str) -> bool) {
        let Some(text) = self.value.as_str() else { return };
        if text.contains('\0') || !is_valid(text) {
            self.reject(summary, rule);
        }
    }

    pub fn require_not_blank(&self) {
        let is_valid = |text: &str| !text.trim().is_empty();
        self.require_text("Empty value", "must not be empty", is_valid);
    }

    pub fn require_one_of(&self, choices: &[&str]) {
        let rule = format!("must be one of \"{}\"", choices.join("\", \""));
        self.require_text("Unknown choice", &rule, |text| choices.contains(&text));
    }

    /// Requires one of `names`. An argument that is not known yet passes, as it may prove to be
    /// set.
    pub fn require_exactly_one(&self, names: &[&'static str]) {
        let mut set = names.iter().filter(|name| self.field(name).is_set());
        if let (Some(first), Some(second)) = (set.next(), set.next()) {
            let rule = format!("cannot be set along with `{first}`");
            self.field(second).reject("Conflicting arguments", rule);
        } else if names.iter().all(|name| self.value.get(name).is_none()) {
            let detail = format!("One of `{}` must be set.", names.join("`, `"));
            self.problems.borrow_mut().push(Problem::new("Missing required argument", detail));
        }
    }

    pub fn require_integer(&self, range: RangeInclusive<u64>) {
        let is_in_range = self.value.as_u64().is_some_and(|number| range.contains(&number));
        if self.is_set() && !is_in_range {
            let (least, most) = range.into_inner();
            let rule = format!("must be a whole number from {least} to {most}");
            self.reject("Number out of range", rule);
        }
    }

    /// Checks the name of a host or of a group, as `kind` says. Such names end up in patterns, on
    /// the command line of `ssh` and in file names.
    pub fn require_inventory_name(&self, kind: &str, name: &str) {
        if name.is_empty() {
            self.reject(&format!("Empty {kind} name"), "needs a name");
        } else if !is_word(name, "._-+=") || name.starts_with('.') {
            let rule = "must be named with letters, digits, `.`, `_` and `-`, and not start with \
                        `-` or `.`: Ansible or SSH would read it as a pattern or an option";
            self.reject(&format!("Invalid {kind} name"), rule);
        }
    }

    pub fn require_user_name(&self) {
        let rule = "must be a user name, with no quotes or spaces and no leading `-`";
        self.require_text("Invalid user", rule, |text| is_word(text, "._-+@\\$"));
    }
}

/// Tells whether `text` has only letters, digits and `punctuation`, and cannot pass for an option.
pub fn is_word(text: &str, punctuation: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || punctuation.contains(c);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(is_allowed)
}
