//! Reads the private state of earlier releases.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use super::private::PrivateState;
use super::unmanaged::AcceptedListings;
use crate::model::drift::evidence::Evidence;
use crate::model::drift::findings::Finding;
use crate::model::drift::observation::{HostObservation, HostResult, Observation, Unknown};
use crate::model::drift::tracked::FleetListing;
use crate::model::drift::watch::Listings;
use crate::model::support::names::HostName;

/// In version 1 a host was clean if it had no entry here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ObservationOfVersion1 {
    hosts: BTreeMap<HostName, HostOfVersion1>,
    failure: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HostOfVersion1 {
    findings: Vec<Finding>,
    omitted: usize,
    unknown: Option<Unknown>,
}

/// Up to version 2, each host had its own copy of the watched paths.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ListingsOfVersion2 {
    hosts: BTreeMap<HostName, HostOfVersion2>,
    tracked: BTreeMap<String, FleetListing>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HostOfVersion2 {
    watched: Listings,
}

/// Only the accepted listings have another form now.
pub fn from_version_2(stored: Json) -> Result<PrivateState, serde_json::Error> {
    let ListingsOfVersion2 { hosts, tracked: mut by_root } =
        ListingsOfVersion2::deserialize(&stored)?;
    let mut watched = BTreeMap::<_, Vec<_>>::new();
    for (name, host) in hosts {
        for (root, listing) in host.watched {
            watched.entry(root).or_default().push((name.clone(), listing));
        }
    }
    by_root
        .extend(watched.into_iter().map(|(root, all)| (root, FleetListing::of(all.into_iter()))));
    let mut state = PrivateState::deserialize(stored)?;
    if !by_root.is_empty() {
        state.listings = AcceptedListings::incomplete(by_root);
    }
    Ok(state)
}

/// The observation also has another form now. The baselines stay as they are, with no coverage.
pub fn from_version_1(mut stored: Json) -> Result<PrivateState, serde_json::Error> {
    let observation = stored.as_object_mut().and_then(|fields| fields.remove("observation"));
    let mut earlier = match observation {
        Some(observation) => ObservationOfVersion1::deserialize(observation)?,
        None => ObservationOfVersion1::default(),
    };
    let state = from_version_2(stored)?;
    for name in state.hosts.keys() {
        earlier.hosts.entry(name.clone()).or_default();
    }
    let hosts = earlier.hosts.into_iter().map(|(name, host)| {
        let result = match host.unknown {
            Some(unknown) => HostResult::Unknown(unknown),
            None => HostResult::Judged(Evidence::of_earlier_release()),
        };
        (name, HostObservation { findings: host.findings, omitted: host.omitted, ..result.into() })
    });
    let observation =
        Observation { hosts: hosts.collect(), failure: earlier.failure, obstacle: None };
    Ok(PrivateState { observation, ..state })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_host_keeps_its_result_and_gains_no_coverage() {
        let applied = json!({"baseline": {"marks": ["00"], "out_of_reach": false}});
        let unknown = json!({"unknown": {"why": "no answer", "standing": false}});
        let content = json!({
            "hosts": {"clean": applied, "dead": applied},
            "observation": {"hosts": {"dead": unknown}},
        });
        let stored = json!({"version": 1, "memory": content});
        let state = PrivateState::decode(stored.to_string().as_bytes()).unwrap();

        let result_of = |name: &str| &state.observation.hosts[name].result;
        assert_eq!(result_of("clean"), &HostResult::Judged(Evidence::of_earlier_release()));
        assert!(matches!(result_of("dead"), HostResult::Unknown(it) if it.why == "no answer"));
        assert_eq!(state.hosts_without_coverage().count(), 2);
        assert_eq!(PrivateState::decode(&state.encode()).unwrap(), state);
    }
}
