//! The data source `ansible_facts` gives each host's facts.

pub mod schema;

use proto::{Value, ValueResponse};

use super::diagnostics::warning;
use super::value_type::ReadResult;
use crate::engine::Engine;
use crate::formats::preview::differences;
use crate::model::config::Config;
use crate::model::facts;
use crate::model::lifecycle::ResourceStatus;
use crate::model::lifecycle::assessment::assess;
use crate::model::support::json::text;
use crate::model::support::{Mask, Problem, items, list};

pub(super) async fn read(engine: &Engine, mut config: Config, mut block: Value) -> ReadResult {
    let [subset, filter] = ["gather_subset", "filter"]
        .map(|name| items(&block.get(name).to_plain()).map(text).collect::<Vec<_>>());
    config.run = facts::gathering(config.run, &subset, &filter);
    let result = engine.query(&config).await?;

    // One missing host fails the read, since leaving it out would silently change whatever is
    // made from the facts.
    let mut assessment = assess(&config.policy, &result.private);
    if assessment.status != ResourceStatus::InSync {
        let texts = assessment.texts.values_mut().flat_map(|tasks| tasks.values_mut());
        texts.for_each(|texts| texts.wanted.clear());
        let summary = format!("Cannot gather the facts of {}", list(assessment.texts.keys()));
        return Err(Problem::new(summary, differences(&assessment.texts)));
    }
    let mask = result.mask.unwrap_or_else(|| Mask::new([]));
    let facts = facts::by_host(&result.unmasked_outputs, &filter, &mask);
    block.set("facts", Value::dynamic(&facts));
    Ok(ValueResponse {
        value: block,
        diagnostics: result.warnings.into_iter().map(warning).collect(),
    })
}
