//! The JSON that says by host what an apply will run: `will_run` in `details`, and the attribute
//! `will_run_json`. Scripts read both, so fields are only ever added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::lifecycle::{HostRun, WillRun};
use crate::model::support::HostName;

/// Past this many tasks in all, a host refers to a like one, so that a large fleet's plan stays small.
const MOST_TASKS_REPEATED: usize = 2000;

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct WillRunByHost(BTreeMap<HostName, HostEntry>);

#[derive(Debug, Deserialize, Serialize)]
#[serde(untagged)]
enum HostEntry {
    Reference { same_as: HostName },
    Own(HostRun),
}

/// The attribute `will_run_json`. It stays in state after the apply, so a plan runs the playbook only
/// if it changes the attribute. The number of the apply makes sure that it does.
#[derive(Debug, Deserialize, Serialize)]
pub struct PlannedApply {
    pub apply: u64,
    pub hosts: WillRunByHost,
}

impl WillRunByHost {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<&WillRun> for WillRunByHost {
    fn from(will_run: &WillRun) -> WillRunByHost {
        let mut entries = BTreeMap::new();
        let mut repeated = 0;
        for (hosts, run) in &will_run.0 {
            let Some(first) = hosts.first() else { continue };
            for name in hosts {
                repeated += run.tasks.len() + run.left_out.len();
                let entry = match name == first || repeated <= MOST_TASKS_REPEATED {
                    true => HostEntry::Own(run.clone()),
                    false => HostEntry::Reference { same_as: first.clone() },
                };
                entries.insert(name.clone(), entry);
            }
        }
        WillRunByHost(entries)
    }
}

impl From<&WillRunByHost> for WillRun {
    fn from(WillRunByHost(entries): &WillRunByHost) -> WillRun {
        let own = |entry: &HostEntry| match entry {
            HostEntry::Own(run) => Some(run.clone()),
            HostEntry::Reference { .. } => None,
        };
        let hosts = entries.iter().map(|(name, entry)| {
            let run = match entry {
                HostEntry::Reference { same_as } => entries.get(same_as).and_then(own),
                entry => own(entry),
            };
            (name.clone(), run.unwrap_or(HostRun { incomplete: true, ..HostRun::default() }))
        });
        hosts.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::lifecycle::PlannedTask;

    #[test]
    fn a_large_fleet_takes_little_room_and_reads_back_whole() {
        let task = |index| PlannedTask { task: format!("Task {index}"), ..PlannedTask::default() };
        let run = HostRun { tasks: (0..50).map(task).collect(), ..HostRun::default() };
        let hosts = (0..10_000).map(|index| HostName::from(format!("host{index}")));
        let will_run = WillRun(vec![(hosts.collect(), run)]);

        let text = serde_json::to_string(&WillRunByHost::from(&will_run)).unwrap();
        assert!(text.len() < 1 << 20, "{} bytes", text.len());
        let read: WillRunByHost = serde_json::from_str(&text).unwrap();
        assert_eq!(WillRun::from(&read), will_run);
    }
}
