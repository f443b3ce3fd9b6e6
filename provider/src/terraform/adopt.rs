//! `import` and `moved`. Either gives a resource with no arguments, so its first plan is an update.

use proto::{Diagnostic, Instance, Schema, Source, Value};

use super::schema;
use crate::engine;

pub fn import(id: &str) -> Result<Instance, Diagnostic> {
    if id.trim().is_empty() {
        return Err(Diagnostic::error("Empty import id", "Give any name. It becomes the `id`."));
    }
    let mut state = Value::Null;
    state.set("id", id.into());
    state.set("status", "unknown".into());
    Ok(Instance { state, private: Vec::new() })
}

pub fn moved(source: Source, own: &Schema) -> Result<Instance, Diagnostic> {
    match source.type_name.as_str() {
        "null_resource" | "terraform_data" | "ansible_playbook" => {
            let id = source.attributes["id"].as_str().filter(|id| !id.trim().is_empty());
            import(id.unwrap_or(&engine::random(8)))
        }
        // This provider, published under another address.
        "ansible_run" if source.version == schema::VERSION => {
            let state = proto::json::decode(&source.attributes, &own.ty())?;
            Ok(Instance { state, private: source.private })
        }
        other => {
            let detail = format!(
                "`ansible_run` takes over from `null_resource`, `terraform_data` and \
                 `ansible_playbook`, and this is `{other}` of {}. Use a `removed` block with \
                 `destroy = false` instead.",
                source.provider
            );
            Err(Diagnostic::error("Cannot move from this resource type", detail))
        }
    }
}
