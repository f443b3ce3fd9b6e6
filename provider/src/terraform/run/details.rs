//! The attribute `details`. Scripts read it, so within a version fields are only ever added.

use std::collections::BTreeMap;

use proto::Value;
use serde::Serialize;
use serde_json::Value as Json;

use crate::model::config::{Policy, Reaction};
use crate::model::drift::blind_spots::BlindSpot;
use crate::model::drift::findings::Finding;
use crate::model::drift::observation::{HostObservation, HostResult};
use crate::model::state::private::PrivateState;
use crate::model::support::names::HostName;

const VERSION: u32 = 1;

#[derive(Serialize)]
struct Details<'a> {
    version: u32,
    hosts: BTreeMap<&'a HostName, HostDetails<'a>>,
    blind_spots: Vec<BlindSpotDetails<'a>>,
    last_run: Json,
}

#[derive(Serialize)]
struct HostDetails<'a> {
    result: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    findings: Vec<FindingDetails<'a>>,
    omitted_findings: usize,
}

#[derive(Serialize)]
struct FindingDetails<'a> {
    task: &'a str,
    path: Option<&'a str>,
    observed: &'a str,
    wanted: &'a str,
}

#[derive(Serialize)]
struct BlindSpotDetails<'a> {
    task: &'a str,
    reason: String,
    hint: String,
    root: Option<&'a str>,
    probes: Vec<&'a str>,
}

/// `last_run` is the attribute of that name.
pub fn details(policy: &Policy, private: &PrivateState, last_run: &Value) -> Value {
    let observation = &private.observation;
    let names = private.hosts.keys().chain(observation.hosts.keys());
    let host = |name: &HostName| match observation.hosts.get(name) {
        _ if policy.on_drift == Reaction::Ignore => not_checked("`on_drift` is \"ignore\""),
        Some(seen) => host_details(name, seen, policy),
        None => not_checked(observation.failure.as_deref().unwrap_or("no check has run yet")),
    };
    let details = Details {
        version: VERSION,
        hosts: names.map(|name| (name, host(name))).collect(),
        blind_spots: private.all_blind_spots().into_iter().map(blind_spot_details).collect(),
        last_run: last_run.to_plain(),
    };
    Value::String(serde_json::to_string(&details).expect("keys are strings"))
}

fn host_details<'a>(name: &str, seen: &'a HostObservation, policy: &Policy) -> HostDetails<'a> {
    let result = match &seen.result {
        HostResult::Judged(_) => "judged",
        HostResult::Unknown(_) => "not_checked",
        HostResult::NewMachine => "new_machine",
        HostResult::NoLongerTargeted => "no_longer_targeted",
    };
    let finding = |finding: &'a Finding| {
        let texts = finding.texts(policy.diff);
        let path = finding.path.as_deref();
        FindingDetails {
            task: &finding.task,
            path,
            observed: &texts.observed,
            wanted: &texts.wanted,
        }
    };
    HostDetails {
        result,
        reason: seen.why_unknown().map(|unknown| unknown.why.as_str()),
        findings: seen.drift(name, policy).map(finding).collect(),
        omitted_findings: seen.omitted,
    }
}

fn not_checked(why: &str) -> HostDetails<'_> {
    HostDetails {
        result: "not_checked",
        reason: Some(why),
        findings: Vec::new(),
        omitted_findings: 0,
    }
}

fn blind_spot_details(blind_spot: &BlindSpot) -> BlindSpotDetails<'_> {
    BlindSpotDetails {
        task: &blind_spot.task,
        reason: blind_spot.reason_text(),
        hint: blind_spot.hint(),
        root: blind_spot.root.as_ref().map(|root| root.task.as_str()),
        probes: blind_spot.probes().collect(),
    }
}
