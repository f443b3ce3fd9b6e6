//! `ansible_query` checks a playbook once, as a data source or as an ephemeral resource.

pub mod schema;

use proto::{Value, ValueResponse};
use serde_json::json;

use super::diagnostics::warning;
use super::run::{attributes, notices};
use super::value_type::ReadResult;
use crate::engine::Engine;
use crate::model::config::Config;
use crate::model::lifecycle::Assessment;
use crate::model::lifecycle::assessment::assess;
use crate::model::support::difference;

/// Only an ephemeral resource, whose value is never stored, gets outputs that are not masked.
pub(super) async fn read(
    engine: &Engine,
    config: Config,
    mut block: Value,
    is_ephemeral: bool,
) -> ReadResult {
    let result = engine.query(&config).await?;
    let assessment = assess(&config.policy, &result.private);
    block.set("status", assessment.status.name().into());
    block.set("drifted_hosts", Value::from_plain(&json!(assessment.drifted)));
    block.set("host_state", host_state(&assessment));
    block.set("unchecked", attributes::blind_spots(&result.private));
    let outputs = if is_ephemeral { &result.unmasked_outputs } else { &result.outputs };
    block.set("outputs", Value::dynamic(outputs));
    let warnings = notices::not_checked(&config, &result.private.observed.check);
    let diagnostics = warnings.into_iter().chain(result.warnings).map(warning).collect();
    Ok(ValueResponse { value: block, diagnostics })
}

/// Returns a query's `host_state`, which holds each difference as text. A query has no planned
/// value from which Terraform could draw one.
fn host_state(assessment: &Assessment) -> Value {
    let mut state = json!({});
    for (host, tasks) in &assessment.texts {
        for (task, texts) in tasks {
            state[host.as_str()][task] = difference(&texts.observed, &texts.wanted).into();
        }
    }
    Value::from_plain(&state)
}
