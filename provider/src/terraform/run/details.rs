//! The attribute `details`. Scripts read it, so within a version fields are only ever added.

use std::collections::BTreeMap;

use proto::Value;
use serde::Serialize;
use serde_json::Value as Json;

use crate::model::config::{Policy, Reaction};
use crate::model::drift::attribution::Attribution;
use crate::model::drift::blind_spots::BlindSpot;
use crate::model::drift::findings::{Finding, FindingKind};
use crate::model::drift::observation::{HostObservation, HostResult};
use crate::model::state::private::PrivateState;
use crate::model::support::names::HostName;

const VERSION: u32 = 1;

#[derive(Serialize)]
struct Details<'a> {
    version: u32,
    hosts: BTreeMap<&'a HostName, HostDetails<'a>>,
    /// This says why there was no check at all.
    check_failure: Option<&'a str>,
    /// Each host that the last apply did not finish on has the place where it stopped.
    failed_hosts: BTreeMap<&'a HostName, &'a String>,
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
    /// Edited files could explain these changes, so they do not count as drift.
    edit_findings: Vec<FindingDetails<'a>>,
    /// The changes of both lists would notify these handlers.
    handlers: Vec<&'a str>,
    /// The host has not had the present files and arguments, and a run would or may change it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    outdated: bool,
}

#[derive(Serialize)]
struct FindingDetails<'a> {
    task: &'a str,
    path: Option<String>,
    observed: String,
    wanted: String,
    /// It comes from `watch` or `track`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unmanaged: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    attribution: Option<&'a Attribution>,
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
    let is_checked = policy.on_drift != Reaction::Ignore;
    let host = |name: &HostName| match observation.hosts.get(name) {
        _ if !is_checked => not_checked("`on_drift` is \"ignore\""),
        Some(seen) => {
            let details = host_details(name, seen, policy);
            HostDetails { outdated: details.outdated || private.behind.contains(name), ..details }
        }
        None => not_checked(observation.failure.as_deref().unwrap_or("no check has run yet")),
    };
    let details = Details {
        version: VERSION,
        hosts: names.map(|name| (name, host(name))).collect(),
        check_failure: if is_checked { observation.failure.as_deref() } else { None },
        failed_hosts: private.failure.iter().flatten().collect(),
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
        let texts = finding.texts_under(policy);
        let path = finding.path.as_ref().map(ToString::to_string);
        FindingDetails {
            task: finding.title(),
            path,
            observed: texts.observed,
            wanted: texts.wanted,
            unmanaged: finding.is_unmanaged(),
            attribution: finding.attribution.as_ref().filter(|_| policy.attribution),
        }
    };
    HostDetails {
        result,
        reason: seen.why_unknown().map(|unknown| unknown.why.as_str()),
        findings: seen.drift(name, policy).map(finding).collect(),
        omitted_findings: seen.omitted,
        edit_findings: of_kind(seen, FindingKind::Edit).map(finding).collect(),
        handlers: handlers(name, seen, policy),
        outdated: seen.is_outdated,
    }
}

/// As in a plan, handlers are left out if `ignore_drift` hides every change that could notify them.
fn handlers<'a>(name: &str, seen: &'a HostObservation, policy: &Policy) -> Vec<&'a str> {
    let has_change = seen.drift(name, policy).any(|finding| finding.kind == FindingKind::Change);
    if !has_change && of_kind(seen, FindingKind::Edit).next().is_none() {
        return Vec::new();
    }
    of_kind(seen, FindingKind::Consequence).filter_map(Finding::handler).collect()
}

fn of_kind(seen: &HostObservation, kind: FindingKind) -> impl Iterator<Item = &Finding> {
    seen.findings.iter().filter(move |finding| finding.kind == kind)
}

fn not_checked(why: &str) -> HostDetails<'_> {
    HostDetails {
        result: "not_checked",
        reason: Some(why),
        findings: Vec::new(),
        omitted_findings: 0,
        edit_findings: Vec::new(),
        handlers: Vec::new(),
        outdated: false,
    }
}

fn blind_spot_details(blind_spot: &BlindSpot) -> BlindSpotDetails<'_> {
    BlindSpotDetails {
        task: &blind_spot.task,
        reason: blind_spot.reason_text(),
        hint: blind_spot.hint(),
        root: blind_spot.root.as_ref().map(|root| root.task.as_str()),
        probes: blind_spot.offers().map(|offer| offer.entry.as_str()).collect(),
    }
}
