//! The values of the computed attributes.

use proto::Value;
use serde_json::{Value as Json, json};

use crate::model::config::Policy;
use crate::model::lifecycle::Assessment;
use crate::model::state::PrivateState;

/// Sets `status`, `drifted_hosts` and `edited_files`.
pub fn set_assessment(state: &mut Value, assessment: &Assessment, private: &PrivateState) {
    let edited_files: Vec<_> = private.observed.edits.keys().collect();
    state.set("status", assessment.status.name().into());
    state.set("drifted_hosts", Value::from_plain(&json!(assessment.drifted)));
    state.set("edited_files", Value::from_plain(&json!(edited_files)));
}

/// Gives the observed text of each host in `assessment`. A task that has texts only in
/// `before_repair` is about to be repaired, and gets the wanted text, so that Terraform draws the
/// difference.
pub fn host_state(assessment: &Assessment, before_repair: Option<&Assessment>) -> Value {
    let mut state = json!({});
    let mut set_text = |host: &str, task: &str, text: &str| {
        if !text.is_empty() {
            state[host][task] = text.into();
        }
    };
    for (host, tasks) in &assessment.texts {
        for (task, texts) in tasks {
            set_text(host, task, &texts.observed);
        }
    }
    if let Some(before_repair) = before_repair {
        for (host, tasks) in &before_repair.texts {
            let stays = |task: &String| {
                assessment.texts.get(host).is_some_and(|tasks| tasks.contains_key(task))
            };
            for (task, texts) in tasks.iter().filter(|(task, _)| !stays(task)) {
                set_text(host, task, &texts.wanted);
            }
        }
    }
    Value::from_plain(&state)
}

/// Gives the attribute `unchecked`.
pub fn blind_spots(private: &PrivateState) -> Value {
    let entries = private.all_blind_spots().into_iter().map(|blind_spot| {
        json!({
            "task": blind_spot.task,
            "reason": blind_spot.reason_text(),
            "hint": blind_spot.hint(),
        })
    });
    Value::from_plain(&entries.collect())
}

/// Leaves out the attributes that `brief` does without.
pub fn shorten(state: &mut Value, policy: &Policy) {
    if policy.brief {
        state.set("last_run", Value::Null);
        state.set("unchecked", Value::Null);
    }
}

pub fn pinned_keys(private: &PrivateState) -> Value {
    Value::String(private.pins.iter().map(|line| format!("{line}\n")).collect())
}

pub fn inventory(inventory: &Json) -> Value {
    Value::String(inventory.to_string())
}
