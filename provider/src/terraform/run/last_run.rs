//! The attribute `last_run`. Terraform prints all of a value that becomes unknown, so a repair of
//! some hosts leaves the rest of the attribute as it is, and its plan is as short for any fleet.

use std::collections::BTreeMap;
use std::time::Duration;

use proto::Value;
use serde_json::{Value as Json, json};

use crate::formats::details::Details;
use crate::model::hosts::Scope;
use crate::model::lifecycle::{LastRun, Plan};
use crate::model::run::HostProgress;
use crate::model::state::PrivateState;
use crate::model::support::duration;

/// Returns the last run from `state`. Under `brief`, only `details` has it.
pub fn stored(state: &Value) -> Value {
    let attribute = state.get("last_run");
    let details = state.get("details").as_str().filter(|_| attribute.is_null());
    match details.and_then(|text| Details::decode(text).ok()) {
        Some(details) => Value::from_plain(&details.last_run),
        None => attribute.clone(),
    }
}

/// Returns as much as is known of the value before `plan` runs the playbook.
pub fn planned(prior: &Value, plan: &Plan, private: &PrivateState) -> Value {
    let mut value = stored(prior);
    let (Some(Scope { only: Some(repaired), .. }), Value::Map(earlier)) =
        (plan.scope(), value.get("hosts"))
    else {
        return Value::Unknown;
    };
    let mut hosts = earlier.clone();
    hosts.retain(|name, _| private.applied.hosts.contains_key(name.as_str()));
    hosts.extend(repaired.iter().map(|name| (name.to_string(), Value::Unknown)));
    value.set("hosts", Value::Map(hosts));
    value.set("duration", Value::Unknown);
    value
}

/// Fills in the `planned` value from `run`. There is no run if a check found every host clean after
/// all. A host that did not run keeps its entry in `prior`, or else gets counts of 0.
pub fn after(prior: &Value, mut planned: Value, run: Option<&LastRun>) -> Value {
    let earlier = stored(prior);
    let Value::Map(hosts) = planned.get("hosts") else { return run.map_or(earlier, whole) };
    let mut hosts = hosts.clone();
    for (name, entry) in hosts.iter_mut().filter(|(_, entry)| !entry.is_known()) {
        let of_run = run.and_then(|run| run.hosts.get(name.as_str()));
        *entry = match (of_run, earlier.get("hosts").get(name)) {
            (Some(host), _) => host_entry(host),
            (None, Value::Null) => host_entry(&HostProgress::default()),
            (None, kept) => kept.clone(),
        };
    }
    // A host that stopped has failed the apply, which then need not keep to its plan.
    let stopped =
        run.into_iter().flat_map(|run| &run.hosts).filter(|(_, host)| host.stop.is_some());
    hosts.extend(stopped.map(|(name, host)| (name.to_string(), host_entry(host))));
    planned.set("hosts", Value::Map(hosts));
    let elapsed = run.map(|run| Value::String(duration(run.duration)));
    planned.set("duration", elapsed.unwrap_or_else(|| earlier.get("duration").clone()));
    planned
}

fn whole(run: &LastRun) -> Value {
    let hosts: BTreeMap<_, _> =
        run.hosts.iter().map(|(name, host)| (name.to_string(), host_entry(host))).collect();
    let slowest_tasks = run.slowest_tasks.iter().map(|(task, seconds)| {
        let elapsed = Duration::from_secs_f64(seconds.max(0.0));
        (task, duration(elapsed))
    });
    let mut value = Value::from_plain(&json!({
        "duration": duration(run.duration),
        "slowest_tasks": slowest_tasks.collect::<Json>(),
    }));
    value.set("hosts", Value::Map(hosts));
    value
}

fn host_entry(host: &HostProgress) -> Value {
    let stop = host.stop.as_ref();
    Value::from_plain(&json!({
        "ok": host.ok,
        "changed": host.changed,
        "skipped": host.skipped,
        "failed": host.failed,
        "cause": stop.map(|stop| stop.cause.name()),
        "stopped_at": stop.map(|stop| &stop.task),
        "handlers_not_run": stop.map(|stop| &stop.handlers_not_run),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_of(changed: usize, names: &[&str]) -> LastRun {
        let host = HostProgress { changed, ..HostProgress::default() };
        LastRun {
            hosts: names.iter().map(|name| ((*name).into(), host.clone())).collect(),
            slowest_tasks: vec![(format!("Task {changed}"), 1.0)],
            ..LastRun::default()
        }
    }

    #[test]
    fn a_repair_fills_in_exactly_what_its_plan_left_open() {
        let mut private = PrivateState::default();
        private.applied.hosts =
            ["clean", "drifted"].map(|name| (name.into(), Default::default())).into();
        let mut prior = Value::Null;
        prior.set("last_run", whole(&run_of(5, &["clean", "drifted", "forgotten"])));
        let plan = Plan::repair(Scope::only(["drifted", "new", "gone"].map(Into::into).into()));

        let promised = planned(&prior, &plan, &private);
        let actual =
            after(&prior, promised.clone(), Some(&run_of(1, &["drifted", "new", "unplanned"])));
        assert!(actual.is_known() && !promised.get("hosts").get("new").is_known());
        assert_eq!(actual.get("slowest_tasks"), prior.get("last_run").get("slowest_tasks"));
        let hosts = actual.get("hosts").to_plain();
        let changed =
            hosts.as_object().unwrap().iter().map(|(name, host)| (name, host["changed"].clone()));
        assert_eq!(
            changed.collect::<Json>(),
            json!({"clean": 5, "drifted": 1, "gone": 0, "new": 1})
        );

        let without_run = after(&prior, promised, None);
        assert!(without_run.is_known() && !without_run.get("hosts").get("new").is_null());
        assert_eq!(without_run.get("hosts").get("drifted").get("changed").to_plain(), 5);

        assert_eq!(planned(&Value::Null, &plan, &private), Value::Unknown);
        assert_eq!(planned(&prior, &Plan::deploy(Scope::default()), &private), Value::Unknown);
    }
}
