//! The hosts in a state file, in the form of a dynamic inventory's `--list`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use crate::model::hosts::inventory::as_text;
use crate::model::support::json::{entries, items};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ListingError {
    #[error("the state has no `ansible_run` at `{0}`")]
    NoSuchResource(String),
    #[error(
        "`{host}` is one machine in {first} and another in {second}; pick one with `--resource`"
    )]
    Ambiguous { host: String, first: String, second: String },
}

/// `only` is the address of a resource, of one of its instances, or of a module above it.
pub fn from_state(state: &Json, only: Option<&str>) -> Result<Json, ListingError> {
    let chosen = |(address, _): &(String, &Json)| {
        only.is_none_or(|only| {
            address
                .strip_prefix(only)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        })
    };
    let instances: Vec<_> = instances(state).filter(chosen).collect();
    if let Some(only) = only.filter(|_| instances.is_empty()) {
        return Err(ListingError::NoSuchResource(only.to_owned()));
    }

    let mut listing = json!({"_meta": {"hostvars": {}}});
    let mut members = BTreeMap::<(String, &str), BTreeSet<String>>::new();
    let mut places = BTreeMap::new();
    for (address, instance) in &instances {
        let attributes = &instance["attributes"];
        let resolved =
            attributes["inventory"].as_str().and_then(|text| serde_json::from_str(text).ok());
        let resolved: Json = resolved.unwrap_or_default();
        for (host, variables) in entries(&resolved["all"]["hosts"]) {
            let place = json!([
                variables.get("ansible_host").unwrap_or(&json!(host)),
                variables["ansible_port"].as_u64().unwrap_or(22)
            ]);
            let (known, first) = places.entry(host.clone()).or_insert((place.clone(), address));
            if *known != place {
                let (host, first, second) = (host.clone(), first.to_string(), address.clone());
                return Err(ListingError::Ambiguous { host, first, second });
            }
            members.entry(("all".to_owned(), "hosts")).or_default().insert(host.clone());
            let own = &mut listing["_meta"]["hostvars"][host];
            *own = if own.is_null() { json!({}) } else { own.take() };
            merge(own, &login(&attributes["ssh"]));
            merge(own, variables);
            merge(own, &variables_in(instance, "host_vars")[host]);
        }
        for (group, parts) in entries(&resolved["all"]["children"]) {
            for kind in ["hosts", "children"] {
                let names = entries(&parts[kind]).map(|(name, _)| name.clone());
                members.entry((group.clone(), kind)).or_default().extend(names);
            }
        }
        for (group, variables) in entries(variables_in(instance, "group_vars")) {
            merge(&mut listing[group]["vars"], variables);
        }
    }
    for ((group, kind), names) in members {
        listing[&group][kind] = json!(names);
    }
    Ok(listing)
}

fn instances(state: &Json) -> impl Iterator<Item = (String, &Json)> {
    let ours = items(&state["resources"]).filter(|each| each["type"] == "ansible_run");
    ours.flat_map(|resource| {
        let module =
            resource["module"].as_str().map_or(String::new(), |module| format!("{module}."));
        let name = resource["name"].as_str().unwrap_or_default();
        items(&resource["instances"]).filter(|each| each["deposed"].is_null()).map(
            move |instance| {
                let key = instance.get("index_key").map_or(String::new(), |key| format!("[{key}]"));
                (format!("{module}ansible_run.{name}{key}"), instance)
            },
        )
    })
}

/// Nothing if Terraform marked any part of the argument as sensitive.
fn variables_in<'a>(instance: &'a Json, argument: &str) -> &'a Json {
    let sensitive =
        items(&instance["sensitive_attributes"]).any(|path| path[0]["value"] == argument);
    if sensitive { &Json::Null } else { &instance["attributes"][argument]["value"] }
}

/// The settings of `ssh` that are no secret.
fn login(ssh: &Json) -> Json {
    let jump = ssh["proxy_jump"].as_str().map(|jump| format!("-o ProxyJump={jump}"));
    let variables = [
        ("ansible_user", ssh["user"].as_str()),
        ("ansible_ssh_private_key_file", ssh["private_key_file"].as_str()),
        ("ansible_ssh_common_args", jump.as_deref()),
    ];
    variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn merge(into: &mut Json, variables: &Json) {
    for (name, value) in entries(variables) {
        let text = value.to_string();
        let like_jinja = ["{{", "{%", "{#"].iter().any(|mark| text.contains(mark));
        into[name] = if like_jinja { as_text(value) } else { value.clone() };
    }
}
