//! Makes the warning that previews new arguments.

use crate::formats::preview::Preview;
use crate::model::config::Config;
use crate::model::drift::observation::Observation;
use crate::model::support::problem::Problem;

/// Tells what a check with the new arguments found. `id` is the attribute of that name.
pub fn warning(config: &Config, observation: &Observation, id: Option<&str>) -> Problem {
    let preview = Preview::of(&observation.texts(&config.policy));
    preview.into_warning(&config.run.playbook_name(), id.unwrap_or_default())
}
