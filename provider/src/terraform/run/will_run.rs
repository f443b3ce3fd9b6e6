//! The attributes `will_run` and `will_run_json`, in which a plan says what its apply will run.
//!
//! An apply has to return what was planned, so both stay in state afterwards. Terraform hides an
//! attribute that a plan leaves as it is, so each names the number of its apply.

use proto::Value;

use crate::formats::will_run::PlannedApply;
use crate::model::config::Config;
use crate::model::lifecycle::WillRun;
use crate::model::state::PrivateState;
use crate::model::support::{Problem, indent};

pub const ATTRIBUTES: [&str; 2] = ["will_run", "will_run_json"];

pub fn set(state: &mut Value, will_run: &WillRun, private: &PrivateState) {
    let apply = private.applied.count + 1;
    let json = serde_json::to_string(&PlannedApply { apply, hosts: will_run.into() });
    state.set("will_run", Value::String(text(will_run, apply)));
    state.set("will_run_json", Value::String(json.expect("keys are strings")));
}

/// Terraform takes two more lines to frame a text of several lines, so the plainest repair gets one.
fn text(will_run: &WillRun, apply: u64) -> String {
    let start = format!("Apply {apply} runs on");
    match (will_run.one_line(), will_run.0.len()) {
        // Terraform would escape the double quotes in a text of one line.
        (Some(line), _) => format!("{start} {}", line.replace('"', "'")),
        (None, 0) => format!("{start} no host"),
        (None, 1) => format!("{start} {}\n", will_run.text()),
        (None, _) => format!("{start}:\n{}\n", will_run.text()),
    }
}

pub fn clear(state: &mut Value) {
    ATTRIBUTES.into_iter().for_each(|name| state.set(name, Value::Null));
}

/// Returns the warning that stands in for the attributes while an argument is unknown.
pub fn warning(config: &Config, will_run: &WillRun) -> Problem {
    let detail = format!(
        "Some arguments are not known yet. If they change, the playbook runs on:\n\n{}",
        indent(&will_run.text(), "  ")
    );
    Problem::new(format!("{} may run", config.run.playbook_name()), detail)
}
