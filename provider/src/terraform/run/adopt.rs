//! Answers `import` and `moved`. Each gives an instance with no arguments, so its first plan is an
//! update, which runs the playbook or adopts as a create does. Only a move from another
//! `ansible_run` keeps the whole state.

use proto::{Diagnostic, Instance, MovedResource, Schema, Value};

use super::schema;

pub fn import(id: &str) -> Result<Instance, Diagnostic> {
    if id.trim().is_empty() {
        return Err(Diagnostic::error("Empty import id", "Give any name. It becomes the `id`."));
    }
    let mut state = Value::Null;
    state.set("id", id.into());
    state.set("status", "unknown".into());
    Ok(Instance { state, private: Vec::new() })
}

pub fn move_from(moved: MovedResource, own_schema: &Schema) -> Result<Instance, Diagnostic> {
    match moved.type_name.as_str() {
        "null_resource" | "terraform_data" | "ansible_playbook" | "ansible_navigator_run" => {
            let id = moved.attributes["id"].as_str().unwrap_or_default();
            if id.trim().is_empty() { import(&crate::random::hex(8)) } else { import(id) }
        }
        // The resource is from this same provider, published under another address.
        "ansible_run" if moved.schema_version == schema::VERSION => {
            let state = proto::json::decode(&moved.attributes, &own_schema.ty())?;
            Ok(Instance { state, private: moved.private })
        }
        other => {
            let detail = format!(
                "`ansible_run` takes over from `null_resource`, `terraform_data`, `ansible_playbook` and \
                 `ansible_navigator_run`, and this is `{other}` of {}. Use a `removed` block with \
                 `destroy = false` instead.",
                moved.provider_address
            );
            Err(Diagnostic::error("Cannot move from this resource type", detail))
        }
    }
}
