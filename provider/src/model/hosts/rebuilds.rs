//! Which hosts a plan would replace by other machines.

use std::collections::BTreeSet;

use serde_json::Value as Json;

/// `before` and `after` are values of `hosts`. `is_unknown` takes a host and a field of `after`.
pub fn rebuilt(
    before: &Json,
    after: &Json,
    is_unknown: impl Fn(&str, &str) -> bool,
) -> BTreeSet<String> {
    let is_rebuilt = |(name, old): &(&String, &Json)| {
        let mut identities = ["instance_id", "container"]
            .into_iter()
            .filter(|field| !old[field].is_null())
            .peekable();
        if identities.peek().is_none() {
            // An address is unknown when the resource that has it is being replaced.
            return !old["address"].is_null() && is_unknown(name, "address");
        }
        identities.any(|field| {
            is_unknown(name, field)
                || (!after[name][field].is_null() && after[name][field] != old[field])
        })
    };
    before
        .as_object()
        .into_iter()
        .flatten()
        .filter(is_rebuilt)
        .map(|(name, _)| name.clone())
        .collect()
}

/// Whether `resource`, the attributes of a resource of any type, is the machine behind `host`.
pub fn is_machine_of(resource: &Json, host: &Json) -> bool {
    let same = |own: &str, field: &str| host[field].is_string() && resource[own] == host[field];
    let short_id =
        host["container"].as_str().filter(|id| id.len() >= 12).zip(resource["id"].as_str());
    let shared = |address: &&str| {
        *address == "localhost"
            || address.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
    };
    let address = host["address"].as_str().filter(|address| !shared(address));
    same("id", "instance_id")
        || same("instance_id", "instance_id")
        || (same("name", "container") && !resource["image"].is_null())
        || short_id.is_some_and(|(short, id)| id.starts_with(short))
        || address.is_some_and(|address| has_address(resource, address, false))
}

/// `named` tells whether `value` is under a key such as `public_ip`.
fn has_address(value: &Json, address: &str, named: bool) -> bool {
    match value {
        Json::String(text) => named && text == address,
        Json::Array(items) => items.iter().any(|item| has_address(item, address, named)),
        Json::Object(entries) => entries.iter().any(|(key, item)| {
            let words = ["ip", "ips", "ipv4", "ipv6", "address", "addresses", "dns", "fqdn"];
            has_address(item, address, key.split('_').any(|word| words.contains(&word)))
        }),
        _ => false,
    }
}
