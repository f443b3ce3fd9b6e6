//! Stores a listing for each host of a fleet, at little cost for a host that is like the others.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::run::event::Listing;
use crate::model::support::names::HostName;

/// By name, each value that differs. `None` stands for an entry that is gone.
pub type Changes<T = String> = BTreeMap<String, Option<T>>;

/// A map for each host. What most hosts have is stored once, and so is each way to differ from that.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Fleet<T> {
    common: BTreeMap<String, T>,
    variants: Vec<Changes<T>>,
    /// Each has the index of its variant.
    hosts: BTreeMap<HostName, usize>,
}

/// What the hosts have under one entry of `watch`, or of one kind in `track`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct FleetListing {
    listed: Fleet<String>,
    /// These hosts could not give it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    errors: BTreeMap<HostName, String>,
}

impl<T> Default for Fleet<T> {
    fn default() -> Fleet<T> {
        Fleet { common: BTreeMap::new(), variants: Vec::new(), hosts: BTreeMap::new() }
    }
}

impl<T: Clone + Ord + Hash> Fleet<T> {
    /// The result depends only on the maps, if the hosts come in the order of their names.
    pub fn of(hosts: impl IntoIterator<Item = (HostName, BTreeMap<String, T>)>) -> Fleet<T> {
        let mut indexes = HashMap::new();
        let index_of = |(name, map)| {
            let next = indexes.len();
            (name, *indexes.entry(map).or_insert(next))
        };
        let hosts: BTreeMap<_, _> = hosts.into_iter().map(index_of).collect();
        let sizes = hosts.values().copied().counts();
        let mut holders = HashMap::<_, usize>::new();
        for (map, index) in &indexes {
            map.iter().for_each(|entry| *holders.entry(entry).or_default() += sizes[index]);
        }
        let of_most = holders.into_iter().filter(|(_, count)| count * 2 > hosts.len());
        let common = of_most.map(|((name, value), _)| (name.clone(), value.clone())).collect();
        let in_order = indexes.iter().sorted_by_key(|(_, index)| **index);
        Fleet { variants: in_order.map(|(map, _)| changes(&common, map)).collect(), common, hosts }
    }

    pub fn get(&self, host: &str) -> Option<BTreeMap<String, T>> {
        let variant = self.variants.get(*self.hosts.get(host)?)?;
        Some(with_changes(self.common.clone(), variant.clone()))
    }
}

impl FleetListing {
    pub fn of(hosts: impl Iterator<Item = (HostName, Listing)>) -> FleetListing {
        let mut errors = BTreeMap::new();
        let listed = Fleet::of(hosts.filter_map(|(name, listing)| match listing {
            Listing::Entries(entries) => Some((name, entries)),
            Listing::Error(why) => errors.insert(name, why).and(None),
        }));
        FleetListing { listed, errors }
    }

    pub fn get(&self, host: &str) -> Option<Listing> {
        let error = || self.errors.get(host).cloned().map(Listing::Error);
        self.listed.get(host).map(Listing::Entries).or_else(error)
    }

    pub fn hosts(&self) -> impl Iterator<Item = &HostName> {
        self.listed.hosts.keys().chain(self.errors.keys())
    }

    pub fn has_host(&self, host: &str) -> bool {
        self.has_entries(host) || self.errors.contains_key(host)
    }

    pub fn has_entries(&self, host: &str) -> bool {
        self.listed.hosts.contains_key(host)
    }
}

/// What takes `old` to `new`.
pub fn changes<T: Clone + PartialEq>(
    old: &BTreeMap<String, T>,
    new: &BTreeMap<String, T>,
) -> Changes<T> {
    let differing = new.iter().filter(|(name, value)| old.get(*name) != Some(value));
    let gone = old.keys().filter(|name| !new.contains_key(*name)).map(|name| (name.clone(), None));
    differing.map(|(name, value)| (name.clone(), Some(value.clone()))).chain(gone).collect()
}

pub fn with_changes<T>(mut map: BTreeMap<String, T>, changes: Changes<T>) -> BTreeMap<String, T> {
    for (name, value) in changes {
        match value {
            Some(value) => map.insert(name, value),
            None => map.remove(&name),
        };
    }
    map
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_its_own_map_back_and_a_like_one_costs_little() {
        // Each host lacks a package of its own, and has one that no other has.
        let packages = |host: usize| -> BTreeMap<_, _> {
            let numbers = (0..600).filter(|number| *number != host).chain([1000 + host]);
            numbers.map(|number| (format!("package:p{number}"), "1.2.3-4".to_owned())).collect()
        };
        let fleet = |size| Fleet::of((0..size).map(|it| (format!("web{it}").into(), packages(it))));
        let large = fleet(103);
        assert!((0..103).all(|host| large.get(&format!("web{host}")) == Some(packages(host))));
        assert_eq!(large.get("other"), None);

        let bytes = |fleet: &Fleet<String>| serde_json::to_string(fleet).unwrap().len();
        assert!(bytes(&large) - bytes(&fleet(3)) < 100 * 100);
    }
}
