//! The attributes of `ansible_facts`. Its page in `docs/` is generated from these descriptions.

use proto::{Attribute, Schema, Type};

use crate::terraform::arguments::schema::{hosts_and_variables, reading, strings};
use crate::terraform::query::schema::credentials_with_no_pins;

pub fn schema() -> Schema {
    let own = vec![
        strings("gather_subset", "As for Ansible's `setup`, such as `[\"!all\", \"network\"]`."),
        strings(
            "filter",
            "Globs on the names of the facts to keep. One that is left out by default, such as \
             `date_time`, is kept if it is named in full.",
        ),
    ];
    let facts = Attribute::computed(
        "facts",
        Type::Dynamic,
        "By host, its facts with no `ansible_` prefix and with known secrets masked. The \
         environment, times, loads and free space are left out.",
    );
    Schema {
        version: 0,
        description: "Gathers the hosts' facts in each plan. A host that gives none is an error. \
                      See [Reading from hosts](../guides/reading.md).",
        attributes: [
            own,
            hosts_and_variables(),
            reading(),
            credentials_with_no_pins(),
            vec![facts],
        ]
        .concat(),
    }
}
