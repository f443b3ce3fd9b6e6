//! The ephemeral resource `ansible_vault` gives what a vault holds.

pub mod schema;

use proto::Value;

use super::value_type::ReadResult;
use crate::engine::Engine;
use crate::model::config::Config;
use crate::model::support::Problem;

pub(super) async fn read(engine: &Engine, config: Config, mut block: Value) -> ReadResult {
    let (argument, text) = match block.get("file").as_str() {
        Some(file) => ("file", engine.read_vault(&config, file)?),
        None => ("content", block.get("content").as_str().unwrap_or_default().to_owned()),
    };
    let opened = engine.open_vault(&config, &text).await?;
    if let Some(why) = opened.error {
        return Err(Problem::new("Cannot open the vault", why).at(argument));
    }
    block.set("text", Value::String(opened.text));
    block.set("values", Value::dynamic(&opened.values));
    Ok(block.into())
}
