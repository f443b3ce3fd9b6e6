//! The reference pages are generated from the schema. `make docs` rewrites them.

use std::path::Path;

use proto::{Attribute, Nesting, Presence, Schema, Shape, Type};
use provider::terraform;

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn kind(ty: &Type) -> String {
    match ty {
        Type::Dynamic => "any".to_owned(),
        Type::List(element) => format!("list of {}", kind(element)),
        Type::Map(element) => format!("map of {}", kind(element)),
        Type::Object(_) => "object".to_owned(),
        simple => simple.to_json().as_str().unwrap().to_owned(),
    }
}

fn rows(prefix: &str, attributes: &[&Attribute]) -> String {
    let row = |attribute: &&Attribute| {
        let name = format!("{prefix}{}", attribute.name);
        assert!(attribute.description.ends_with('.'), "`{name}` needs a description");
        let notes = [
            (attribute.presence == Presence::Required, ", required"),
            (attribute.sensitive, ", sensitive"),
        ];
        let notes: String =
            notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect();
        let own = format!(
            "| `{name}` | {}{notes} | {} |\n",
            kind(&attribute.ty()),
            attribute.description
        );
        match &attribute.shape {
            Shape::Plain(_) => own,
            Shape::Nested(nesting, inner) => {
                let step = if *nesting == Nesting::Single { "." } else { ".*." };
                own + &rows(&format!("{name}{step}"), &inner.iter().collect::<Vec<_>>())
            }
        }
    };
    attributes.iter().map(row).collect()
}

fn page(
    title: &str,
    schema: &Schema,
    example: &str,
    section: impl Fn(&Attribute) -> &'static str,
) -> String {
    let example =
        std::fs::read_to_string(repository().join(format!("examples/{example}/main.tf"))).unwrap();
    let mut text = format!(
        "---\n# Generated from the schema by `make docs`.\npage_title: \"{title}\"\n---\n\n# {title}\n\n{}\n\n\
         ## Example\n\n```terraform\n{example}```\n",
        schema.description
    );
    let mut headings: Vec<_> = schema.attributes.iter().map(&section).collect();
    headings.dedup();
    for heading in headings {
        let attributes: Vec<_> =
            schema.attributes.iter().filter(|each| section(each) == heading).collect();
        text += &format!(
            "\n## {heading}\n\n| Name | Type | Meaning |\n|---|---|---|\n{}",
            rows("", &attributes)
        );
    }
    text
}

#[test]
fn the_reference_pages_match_the_schema() {
    let provider = terraform::provider::schema::schema();
    let run = terraform::run::schema::schema();
    let playbook = terraform::playbook::schema::schema();
    let run_arguments = terraform::run::schema::run();
    let effect = |attribute: &Attribute| match attribute.presence {
        Presence::Computed => "Attributes",
        _ if run_arguments.iter().any(|each| each.name == attribute.name) => {
            "Arguments whose change runs the playbook"
        }
        _ => "Arguments whose change runs nothing",
    };
    let by_presence = |attribute: &Attribute| match attribute.presence {
        Presence::Computed => "Attributes",
        _ => "Arguments",
    };
    let reading = [
        (
            "data-sources/query.md",
            "ansible_query Data Source",
            terraform::query::schema::data_source(),
            "audit",
        ),
        (
            "data-sources/facts.md",
            "ansible_facts Data Source",
            terraform::facts::schema::schema(),
            "facts",
        ),
        (
            "ephemeral-resources/query.md",
            "ansible_query Ephemeral Resource",
            terraform::query::schema::ephemeral(),
            "join-token",
        ),
        (
            "ephemeral-resources/vault.md",
            "ansible_vault Ephemeral Resource",
            terraform::vault::schema::schema(),
            "vault",
        ),
    ];
    let reading = reading
        .map(|(name, title, schema, example)| (name, page(title, &schema, example, by_presence)));
    let pages = [
        ("index.md", page("Ansible Provider", &provider, "ssh", |_| "Arguments")),
        ("resources/run.md", page("ansible_run Resource", &run, "local", effect)),
        (
            "actions/playbook.md",
            page("ansible_playbook Action", &playbook, "action", |_| "Arguments"),
        ),
    ];
    for (name, text) in pages.into_iter().chain(reading) {
        let path = repository().join("docs").join(name);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).is_ok_and(|it| it == text),
            "docs/{name} is stale: run `make docs`"
        );
    }
}

#[test]
fn each_guide_has_a_title_and_is_listed_in_the_readme() {
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    for guide in std::fs::read_dir(repository().join("docs/guides")).unwrap().map(Result::unwrap) {
        let name = format!("docs/guides/{}", guide.file_name().display());
        assert!(
            std::fs::read_to_string(guide.path()).unwrap().starts_with("---\npage_title: "),
            "{name}"
        );
        assert!(readme.contains(&format!("({name})")), "{name}");
    }
}
