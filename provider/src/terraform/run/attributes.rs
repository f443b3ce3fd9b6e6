//! The values of the computed attributes.

use std::time::Duration;

use proto::Value;
use serde_json::{Value as Json, json};

use crate::engine::LastRun;
use crate::model::state::decision::Assessment;
use crate::model::state::private::PrivateState;
use crate::model::support::text::duration;

/// Sets what follows from `standing` and `memory` alone.
pub fn set_assessment(state: &mut Value, standing: &Assessment, memory: &PrivateState) {
    let edited: Vec<_> = memory.edits.keys().collect();
    state.set("status", standing.status.name().into());
    state.set("drifted_hosts", Value::from_plain(&json!(standing.drifted)));
    state.set("edited_files", Value::from_plain(&json!(edited)));
}

/// What was observed. For hosts that only `repaired` has texts for, what is wanted.
pub fn host_state(standing: &Assessment, repaired: Option<&Assessment>) -> Value {
    let mut state = json!({});
    let before = repaired.iter().flat_map(|before| &before.texts);
    let wanted =
        before.filter(|(host, _)| !standing.texts.contains_key(*host)).map(|each| (each, true));
    for ((host, tasks), is_wanted) in standing.texts.iter().map(|each| (each, false)).chain(wanted)
    {
        for (task, texts) in tasks {
            let text = if is_wanted { &texts.wanted } else { &texts.observed };
            if !text.is_empty() {
                state[host][task] = text.as_str().into();
            }
        }
    }
    Value::from_plain(&state)
}

pub fn blind_spots(memory: &PrivateState) -> Value {
    let entries = memory.unchecked().into_iter().map(
        |each| json!({"task": each.task, "reason": each.reason.text(), "hint": each.reason.hint()}),
    );
    Value::from_plain(&entries.collect())
}

pub fn pinned_keys(memory: &PrivateState) -> Value {
    Value::String(memory.pins.iter().map(|line| format!("{line}\n")).collect())
}

pub fn last_run(run: &LastRun) -> Value {
    let hosts = run.hosts.iter().map(|(name, host)| {
        let stop = host.stop.as_ref();
        let counts = json!({
            "ok": host.ok,
            "changed": host.changed,
            "skipped": host.skipped,
            "failed": host.failed,
            "cause": stop.map(|stop| stop.cause.name()),
            "stopped_at": stop.map(|stop| &stop.task),
            "handlers_not_run": stop.map(|stop| &stop.handlers_not_run),
        });
        (name, counts)
    });
    let slowest = run
        .slowest_tasks
        .iter()
        .map(|(task, seconds)| (task, duration(Duration::from_secs_f64(seconds.max(0.0)))));
    Value::from_plain(&json!({
        "duration": duration(run.duration),
        "hosts": hosts.collect::<Json>(),
        "slowest_tasks": slowest.collect::<Json>(),
    }))
}

pub fn inventory(inventory: &Json) -> Value {
    Value::String(inventory.to_string())
}
