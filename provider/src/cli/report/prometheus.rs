//! Lays a report out as gauges, for the textfile collector of Prometheus's node exporter.

use itertools::Itertools;
use prometheus::{GaugeVec, Opts, Registry, TextEncoder};
use serde_json::json;

use super::summary::{HostGroup, HostStatus, RunSummary, Summary};
use crate::model::lifecycle::ResourceStatus;
use crate::model::support::json::text;
use crate::model::support::printable;

pub fn render(summary: &Summary) -> prometheus::Result<String> {
    let registry = Registry::new();
    let gauge = |name: &str, labels: &[&str], help: &str| register(&registry, name, labels, help);
    let status = gauge("resource_status", &["status"], "1 for the status that the resource has.")?;
    let hosts = gauge("hosts", &["status"], "How many of the resource's hosts have the status.")?;
    let blind_spots = gauge("blind_spots", &[], "The tasks that a check cannot vouch for.")?;
    let held = gauge("held_hosts", &[], "The entries of hold.")?;
    let planned_at = gauge("plan_timestamp_seconds", &[], "When the plan was made.")?;
    let in_sync = gauge("host_in_sync", &["host"], "1 if a check found nothing to change.")?;
    let findings = gauge("host_findings", &["host"], "The findings on the host.")?;

    for resource in &summary.resources {
        let set = |gauge: &GaugeVec, more: &[&str], value: usize| {
            set_gauge(gauge, &resource.workspace, &resource.address, more, value);
        };
        for name in ResourceStatus::ALL.map(ResourceStatus::name) {
            set(&status, &[name], usize::from(resource.status == name));
        }
        let counts = resource.hosts.values().counts();
        for status in HostStatus::ALL {
            set(&hosts, &[status.name()], counts.get(&status).copied().unwrap_or(0));
        }
        set(&blind_spots, &[], resource.blind_spots.len());
        set(&held, &[], resource.holds.len());
        if let Some(time) =
            resource.planned_at.as_ref().and_then(|time| time.parse::<jiff::Timestamp>().ok())
        {
            set(&planned_at, &[], time.as_second() as usize);
        }
        for (host, own) in &resource.hosts {
            set(&in_sync, &[host], usize::from(*own == HostStatus::InSync));
            set(&findings, &[host], resource.finding_counts.get(host).copied().unwrap_or(0));
        }
    }
    add_runs(&registry, "will_run", "The plan's apply", &summary.will_run)?;
    add_runs(&registry, "would_run", "An apply of the stored arguments", &summary.would_run)?;
    TextEncoder::new().encode_to_string(&registry.gather())
}

/// Adds the gauges for `runs`. The tasks are given once for all like hosts, under the label
/// `same_as`, since a series for each host and task would be too many.
fn add_runs(
    registry: &Registry,
    prefix: &str,
    apply: &str,
    runs: &[RunSummary],
) -> prometheus::Result<()> {
    let gauge = |name: &str, labels: &[&str], help: &str| {
        register(registry, &format!("{prefix}_{name}"), labels, &format!("{apply} {help}"))
    };
    let hidden = gauge("hidden_effect", &[], "runs a playbook. 1 if the plan cannot show it all.")?;
    let unknown = gauge("unknown", &["why"], "may run a playbook, whose tasks are not known.")?;
    let hosts = gauge("host", &["host", "same_as", "reason", "incomplete"], "touches the host.")?;
    let task_labels = ["same_as", "task", "kind", "handler", "may", "new", "delegated_to"];
    let tasks = gauge("task_hosts", &task_labels, "runs the task on this many hosts.")?;

    // A deposed object has the address of its successor, and must not take back that one's 1.
    for run in runs.iter().sorted_by_key(|run| run.has_hidden_effect) {
        let set = |gauge: &GaugeVec, more: &[&str], value: usize| {
            set_gauge(gauge, &run.workspace, &run.address, more, value);
        };
        set(&hidden, &[], usize::from(run.has_hidden_effect));
        if let Some(why) = run.why_unknown {
            set(&unknown, &[&text(&json!(why))], 1);
        }
        let flag = |holds: bool| if holds { "true" } else { "false" };
        for HostGroup { hosts: names, run: part } in &run.groups {
            let Some(first) = names.first().map(|name| name.as_str()) else { continue };
            let reason = part.reason.as_deref().unwrap_or_default();
            for name in names {
                set(&hosts, &[name.as_str(), first, reason, flag(part.incomplete)], 1);
            }
            for task in &part.tasks {
                let (kind, delegates) = (text(&json!(task.kind)), task.delegated_to.join(","));
                let [handler, may, new] = [task.handler, task.may, task.new].map(flag);
                let labels = [first, &task.task, &kind, handler, may, new, &delegates];
                set(&tasks, &labels, names.len());
            }
        }
    }
    Ok(())
}

/// Registers a gauge that has the labels of a resource before `labels`.
fn register(
    registry: &Registry,
    name: &str,
    labels: &[&str],
    help: &str,
) -> prometheus::Result<GaugeVec> {
    let labels = [&["workspace", "resource"], labels].concat();
    let gauge = GaugeVec::new(Opts::new(format!("terraform_ansible_{name}"), help), &labels)?;
    registry.register(Box::new(gauge.clone())).map(|()| gauge)
}

fn set_gauge(
    gauge: &GaugeVec,
    workspace: &Option<String>,
    address: &str,
    more: &[&str],
    value: usize,
) {
    let own = [workspace.as_deref().unwrap_or_default(), address];
    let labels = own.iter().chain(more).map(|label| printable(label)).collect_vec();
    gauge.with_label_values(&labels).set(value as f64);
}
