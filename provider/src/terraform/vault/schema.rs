//! The attributes of `ansible_vault`. Its page in `docs/` is generated from these descriptions.

use proto::{Attribute, Schema, Type};

use crate::terraform::arguments::schema::{launch, string, vault_passwords};

pub fn schema() -> Schema {
    let source = vec![
        string("file", "Path of a vault, or of YAML with `!vault` values. Set this or `content`."),
        string("content", "The same as text, or one `!vault` value.").sensitive(),
    ];
    let computed = vec![
        Attribute::computed(
            "text",
            Type::String,
            "The decrypted text. YAML with `!vault` values is written out anew, without its comments.",
        )
        .sensitive(),
        Attribute::computed(
            "values",
            Type::Dynamic,
            "What the text holds, if it is a YAML map or list, and else null. No template is \
             evaluated, and a `!!binary` value is in base64.",
        )
        .sensitive(),
    ];
    Schema {
        version: 0,
        description: "Opens an Ansible vault, and stores nothing of it. The passwords of the \
                      provider block and of `ansible.cfg` are tried too. Needs Terraform 1.10 or \
                      OpenTofu 1.11.",
        attributes: [source, vault_passwords(), launch(), computed].concat(),
    }
}
