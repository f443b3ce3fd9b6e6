//! The arguments that several types share: their schemas, and the way from a block to `model`.
//!
//! A *block* is Terraform's value, which can have unknown parts. A *config* is `model`'s typed form
//! of it, in which whatever is unknown counts as unset.

mod reader;
pub mod schema;

use proto::{Attribute, Diagnostic, Schema, Value};
use serde::Deserialize;
use serde_json::Value as Json;

use self::reader::{Reader, Unknowns};
use super::diagnostics::error;
use crate::model::config::{Config, Credentials, ProviderConfig, validate};
use crate::model::support::Problem;

const PLAYBOOK_ARGUMENTS: [&str; 3] = ["playbook", "playbook_content", "roles"];

/// Validates the block of a type that runs a playbook.
pub fn validate_run(block: &Value, schema: &Schema) -> Vec<Diagnostic> {
    let is_known = |name: &str| block.get(name).is_known();
    validate_with(block, schema, |arguments| validate::resource(arguments, is_known))
}

pub fn validate_without_playbook(block: &Value, schema: &Schema) -> Vec<Diagnostic> {
    let is_known = |name: &str| block.get(name).is_known();
    validate_with(block, schema, |arguments| validate::without_playbook(arguments, is_known))
}

pub fn validate_vault(block: &Value, schema: &Schema) -> Vec<Diagnostic> {
    validate_with(block, schema, validate::vault)
}

pub fn validate_provider(block: &Value, schema: &Schema) -> Vec<Diagnostic> {
    validate_with(block, schema, |arguments| {
        validate::provider(arguments, |name| block.get(name).is_known())
    })
}

/// Reads the block or the state of a type that runs a playbook.
pub fn config(block: &Value, schema: &Schema) -> Result<Config, Problem> {
    Config::parse(&known_arguments(block, schema)).map_err(|_| unreadable())
}

pub fn provider_config(
    block: &Value,
    schema: &Schema,
) -> Result<(ProviderConfig, Credentials), Problem> {
    let arguments = known_arguments(block, schema);
    let config = ProviderConfig::deserialize(&arguments).map_err(|_| unreadable())?;
    let credentials = Credentials::deserialize(&arguments).map_err(|_| unreadable())?;
    Ok((config, credentials))
}

pub fn all_known(block: &Value, attributes: &[Attribute]) -> bool {
    attributes.iter().all(|attribute| block.get(attribute.name).is_known())
}

/// Tells whether enough of the block is known to look for its playbook.
pub fn locates_playbook(block: &Value) -> bool {
    PLAYBOOK_ARGUMENTS.iter().chain(&["working_directory"]).all(|name| block.get(name).is_known())
}

/// Tells whether `state` names a playbook. An instance that was just imported or moved names none.
pub fn has_playbook(state: &Value) -> bool {
    PLAYBOOK_ARGUMENTS.iter().any(|name| !state.get(name).is_null())
}

fn validate_with(
    block: &Value,
    schema: &Schema,
    rules: impl FnOnce(&Json) -> Vec<Problem>,
) -> Vec<Diagnostic> {
    let (arguments, mut problems) = Reader::read(block, schema, Unknowns::KeepAsNull);
    problems.extend(rules(&arguments));
    problems.into_iter().map(error).collect()
}

fn known_arguments(block: &Value, schema: &Schema) -> Json {
    // Validation has reported the problems already.
    let (arguments, _problems) = Reader::read(block, schema, Unknowns::LeaveOut);
    arguments
}

/// Returns the error for arguments that do not parse. The parser's own message is left out, since
/// it could quote a secret.
fn unreadable() -> Problem {
    Problem::new("Unreadable arguments", "They do not have the form that this release accepts.")
}
