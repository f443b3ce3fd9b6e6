//! Rules for the arguments that make up a [`crate::model::config::Policy`].

use std::time::Duration;

use super::MOST_FORKS;
use super::validator::{Argument, Validator};
use crate::model::config::{TRACKABLE, parse_duration};

pub fn check(validator: &mut Validator, root: &Argument) {
    validator.require_one_of(&root.field("on_drift"), &["update", "warn", "ignore"]);
    validator.require_one_of(&root.field("on_unreachable"), &["update", "warn"]);
    validator.require_one_of(&root.field("on_stale_plan"), &["warn", "fail"]);
    validator.require_one_of(&root.field("on_unmanaged"), &["keep", "warn", "accept"]);
    root.field("track").items().for_each(|kind| validator.require_one_of(&kind, &TRACKABLE));
    validator.require_one_of(&root.field("remediate"), &["all", "drifted"]);
    validator.require_integer(&root.field("forks"), 1..=MOST_FORKS);
    validator.require_integer(&root.field("verbosity"), 0..=6);
    check_timeouts(validator, &root.field("timeouts"));
    let rule = "must be a duration such as \"30m\" or \"72h\"";
    let is_duration = |text: &str| parse_duration(text).is_some();
    validator.require_text(&root.field("fast_check_max_age"), "Invalid age", rule, is_duration);

    let holds = root.field("hold").entries().map(|(_, hold)| hold);
    for exception in holds.chain(root.field("ignore_drift").items()) {
        let rule = "must be an RFC 3339 time, such as \"2030-01-31T18:00:00Z\"";
        let is_time = |text: &str| text.parse::<jiff::Timestamp>().is_ok();
        validator.require_text(&exception.field("until"), "Invalid time", rule, is_time);
    }
    for path in root.field("watch").items() {
        let rule = "must be a path on the hosts that starts with `/` or `~`";
        let is_absolute = |text: &str| text.starts_with(['/', '~']);
        validator.require_text(&path, "Invalid watched path", rule, is_absolute);
    }
    for glob in root.field("probes").items() {
        validator.require_not_blank(&glob);
    }
    for entry in root.field("ignore_drift").items() {
        // Terraform drops a misspelt field in silence, so a rule for a whole host has to say so.
        let selects = ["task", "path"].iter().any(|name| entry.value.get(name).is_some());
        if entry.is_set() && !selects {
            let rule = "needs `task` or `path`; as it is, it would hide all drift. Check the \
                        spelling of its fields, or add `task = \"*\"` if you mean every task";
            validator.reject(&entry, "Incomplete rule", rule);
        }
    }
}

fn check_timeouts(validator: &mut Validator, timeouts: &Argument) {
    for name in ["connect", "check", "apply", "lock"] {
        // It makes sense not to wait for a host or a lock, but a run needs some time.
        let may_be_zero = matches!(name, "connect" | "lock");
        let is_allowed = |duration: Duration| may_be_zero || !duration.is_zero();
        let is_timeout = |text: &str| parse_duration(text).is_some_and(is_allowed);
        let rule = "must be a duration such as \"90s\", \"10m\" or \"1h30m\"";
        validator.require_text(&timeouts.field(name), "Invalid timeout", rule, is_timeout);
    }
}
