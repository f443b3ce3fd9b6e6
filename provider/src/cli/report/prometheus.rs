//! Lays a report out as gauges, for the textfile collector of Prometheus's node exporter.

use itertools::Itertools;
use prometheus::{GaugeVec, Opts, Registry, TextEncoder};

use super::summary::{HostStatus, Summary};
use crate::model::lifecycle::ResourceStatus;
use crate::model::support::printable;

pub fn render(summary: &Summary) -> prometheus::Result<String> {
    let registry = Registry::new();
    let gauge = |name: &str, labels: &[&str], help: &str| {
        let labels = [&["workspace", "resource"], labels].concat();
        let gauge = GaugeVec::new(Opts::new(format!("terraform_ansible_{name}"), help), &labels)?;
        registry.register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let status = gauge("resource_status", &["status"], "1 for the status that the resource has.")?;
    let hosts = gauge("hosts", &["status"], "How many of the resource's hosts have the status.")?;
    let blind_spots = gauge("blind_spots", &[], "The tasks that a check cannot vouch for.")?;
    let held = gauge("held_hosts", &[], "The entries of hold.")?;
    let planned_at = gauge("plan_timestamp_seconds", &[], "When the plan was made.")?;
    let in_sync = gauge("host_in_sync", &["host"], "1 if a check found nothing to change.")?;
    let findings = gauge("host_findings", &["host"], "The findings on the host.")?;

    for resource in &summary.resources {
        let set = |gauge: &GaugeVec, more: &[&str], value: usize| {
            let own = [resource.workspace.as_deref().unwrap_or_default(), &resource.address];
            let labels = own.iter().chain(more).map(|label| printable(label)).collect_vec();
            gauge.with_label_values(&labels).set(value as f64);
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
    TextEncoder::new().encode_to_string(&registry.gather())
}
