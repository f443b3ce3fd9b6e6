//! Finds the hosts that a plan would replace by other machines.

use std::collections::BTreeSet;
use std::net::IpAddr;

use itertools::Itertools;
use serde_json::Value as Json;

use crate::model::hosts::targets::SHORT_ID_LENGTH;
use crate::model::support::{HostName, Hosts, entries};

/// The fields of a declared host that say which machine it is.
const IDENTITY_FIELDS: [&str; 2] = ["instance_id", "container"];

/// An attribute holds an address if its name has one of these words, as `public_ip` does.
const ADDRESS_WORDS: [&str; 8] =
    ["ip", "ips", "ipv4", "ipv6", "address", "addresses", "dns", "fqdn"];

/// Compares `before` and `after`, two values of `hosts`. `is_unknown` takes the name of a host and
/// of a field, and tells whether that part of `after` is not known yet.
pub fn rebuilt(before: &Json, after: &Json, is_unknown: impl Fn(&str, &str) -> bool) -> Hosts {
    entries(before)
        .filter(|(name, old)| is_rebuilt(old, &after[name], |field| is_unknown(name, field)))
        .map(|(name, _)| HostName::from(name.as_str()))
        .collect()
}

/// The ids, names and addresses by which a host can refer to some resources of any type.
#[derive(Default)]
pub struct Machines {
    ids: BTreeSet<String>,
    container_names: BTreeSet<String>,
    addresses: BTreeSet<String>,
}

impl Machines {
    /// Collects the ids, names and addresses among the attributes of one resource.
    pub fn of(resource: &Json) -> Machines {
        let attribute = |name: &str| resource[name].as_str().map(String::from);
        let mut machines = Machines::default();
        machines.ids.extend(["id", "instance_id"].into_iter().filter_map(attribute));
        // Many types of resource have a `name`, but only one with an `image` is a container.
        if !resource["image"].is_null() {
            machines.container_names.extend(attribute("name"));
        }
        machines.add_addresses("", resource);
        machines
    }

    pub fn add(&mut self, others: &Machines) {
        self.ids.extend(others.ids.iter().cloned());
        self.container_names.extend(others.container_names.iter().cloned());
        self.addresses.extend(others.addresses.iter().cloned());
    }

    /// Tells whether one of these machines is behind `host`, an entry of `hosts`.
    pub fn include(&self, host: &Json) -> bool {
        host["instance_id"].as_str().is_some_and(|id| self.ids.contains(id))
            || host["container"].as_str().is_some_and(|container| self.has_container(container))
            || host["address"].as_str().is_some_and(|address| self.has_address(address))
    }

    /// Tells whether `container`, a name or the start of an id, is one of these machines.
    fn has_container(&self, container: &str) -> bool {
        let next_id = self.ids.range(container.to_owned()..).next();
        let has_id = container.len() >= SHORT_ID_LENGTH
            && next_id.is_some_and(|id| id.starts_with(container));
        has_id || self.container_names.contains(container)
    }

    fn has_address(&self, address: &str) -> bool {
        let address = canonical_address(address);
        // Any number of machines can be reached through ports on the loopback address.
        let is_loopback =
            address == "localhost" || address.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        !is_loopback && self.addresses.contains(&address)
    }

    /// Adds the addresses at any depth of `value`, which belongs to the attribute `name`.
    fn add_addresses(&mut self, name: &str, value: &Json) {
        match value {
            Json::String(text) if name.split('_').any(|word| ADDRESS_WORDS.contains(&word)) => {
                self.addresses.insert(canonical_address(text));
            }
            Json::Array(items) => items.iter().for_each(|item| self.add_addresses(name, item)),
            Json::Object(entries) => {
                entries.iter().for_each(|(key, item)| self.add_addresses(key, item));
            }
            _ => {}
        }
    }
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

/// Gives one spelling to an address, which may have a prefix length, and to a name in the DNS.
fn canonical_address(text: &str) -> String {
    let without_prefix_length = text.split_once('/').map_or(text, |(address, _)| address);
    match without_prefix_length.parse::<IpAddr>() {
        Ok(address) => address.to_string(),
        Err(_) => text.trim_end_matches('.').to_ascii_lowercase(),
    }
}
