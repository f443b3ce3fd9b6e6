//! Writes down the Rust side of the contract with Python, whose own tests compare `protocol` with
//! it. `make contract` rewrites the file.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::json;

use crate::model::run::event::VERSION;
use crate::model::run::{Event, Settings};

#[test]
fn the_written_contract_matches_the_rust_types() {
    // A reworded comment is no change of the contract.
    let without_comments = RecursiveTransform(|schema: &mut schemars::Schema| {
        schema.remove("description");
    });
    let options = SchemaSettings::default().with_transform(without_comments);
    let contract = json!({
        "version": VERSION,
        "event": options.clone().for_deserialize().into_generator().into_root_schema_for::<Event>(),
        "settings": options.for_serialize().into_generator().into_root_schema_for::<Settings>(),
    });
    let contract = format!("{contract:#}\n");

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/python/tests/contract.json");
    if std::env::var_os("UPDATE_CONTRACT").is_some() {
        std::fs::write(path, &contract).unwrap();
    }
    let written = std::fs::read_to_string(path).unwrap();
    assert!(written == contract, "{path} is stale: run `make contract`");
}
