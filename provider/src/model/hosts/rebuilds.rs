//! Which hosts a plan would replace by other machines.

use std::collections::BTreeSet;
use std::net::IpAddr;

use itertools::Itertools;
use serde_json::Value as Json;

use crate::model::hosts::targets::SHORT_ID_LENGTH;
use crate::model::support::json::entries;
use crate::model::support::names::HostName;

/// These fields of a declared host say which machine it is.
const IDENTITY_FIELDS: [&str; 2] = ["instance_id", "container"];

/// An attribute holds an address if its name has one of these words, as `public_ip` does.
const ADDRESS_WORDS: [&str; 8] =
    ["ip", "ips", "ipv4", "ipv6", "address", "addresses", "dns", "fqdn"];

/// Compares `before` and `after`, two values of `hosts`. `is_unknown` takes the name of a host and
/// of a field, and tells whether that part of `after` is not known yet.
pub fn rebuilt(
    before: &Json,
    after: &Json,
    is_unknown: impl Fn(&str, &str) -> bool,
) -> BTreeSet<HostName> {
    entries(before)
        .filter(|(name, old)| is_rebuilt(old, &after[name], |field| is_unknown(name, field)))
        .map(|(name, _)| HostName::from(name.as_str()))
        .collect()
}

/// Whether `resource`, the attributes of a resource of any type, is the machine behind `host`.
pub fn is_machine_of(resource: &Json, host: &Json) -> bool {
    is_instance_of(resource, host)
        || is_container_of(resource, host)
        || has_address_of(resource, host)
}

fn is_rebuilt(old: &Json, new: &Json, is_unknown: impl Fn(&str) -> bool) -> bool {
    let identities =
        IDENTITY_FIELDS.into_iter().filter(|field| !old[field].is_null()).collect_vec();
    if identities.is_empty() {
        // An address is unknown when the resource that has it is being replaced.
        return !old["address"].is_null() && is_unknown("address");
    }
    let changes = |field: &str| !new[field].is_null() && new[field] != old[field];
    identities.into_iter().any(|field| is_unknown(field) || changes(field))
}

fn is_instance_of(resource: &Json, host: &Json) -> bool {
    let Some(id) = host["instance_id"].as_str() else { return false };
    resource["id"] == id || resource["instance_id"] == id
}

/// `container` can be a name or the start of an id.
fn is_container_of(resource: &Json, host: &Json) -> bool {
    let Some(container) = host["container"].as_str() else { return false };
    // Many types of resource have a `name`. Containers also have an `image`.
    let has_name = resource["name"] == container && !resource["image"].is_null();
    let has_id = container.len() >= SHORT_ID_LENGTH
        && resource["id"].as_str().is_some_and(|id| id.starts_with(container));
    has_name || has_id
}

fn has_address_of(resource: &Json, host: &Json) -> bool {
    let Some(address) = host["address"].as_str() else { return false };
    // Any number of machines can be reached through ports on the loopback address.
    let is_loopback =
        address == "localhost" || address.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    !is_loopback && holds_address("", resource, address)
}

/// Searches `value`, which is that of the attribute `name`, at any depth.
fn holds_address(name: &str, value: &Json, address: &str) -> bool {
    match value {
        Json::String(text) => {
            text == address && name.split('_').any(|word| ADDRESS_WORDS.contains(&word))
        }
        Json::Array(items) => items.iter().any(|item| holds_address(name, item, address)),
        Json::Object(entries) => {
            entries.iter().any(|(key, item)| holds_address(key, item, address))
        }
        _ => false,
    }
}
