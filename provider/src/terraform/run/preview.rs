//! The warning that previews new arguments.
//!
//! No saved plan holds a warning, so `report --plan-log` reads this one from Terraform's log.
//! `cli/report/plan_log.rs` knows it by its summary, and `cli/report/preview.rs` knows its layout.

use super::notices::{differences, playbook_name};
use crate::model::config::Config;
use crate::model::drift::observation::Observation;
use crate::model::support::problem::Problem;
use crate::model::support::text::printable;

/// Tells what a check with the new arguments found. `id` keeps the previews of resources that share
/// a playbook from being folded into one.
pub fn warning(config: &Config, observation: &Observation, id: Option<&str>) -> Problem {
    let found = differences(&observation.texts(&config.policy));
    let detail = if found.is_empty() {
        "A check with the new arguments finds nothing to change. The playbook runs all the same."
            .to_owned()
    } else {
        format!("A check with the new arguments finds:\n\n{found}")
    };
    let playbook = playbook_name(config);
    let id = printable(id.unwrap_or_default());
    Problem::new(format!("Preview of {playbook} with the new arguments (id {id})"), detail)
}
