//! The messages for a release of Ansible that lacks something which the plugins need.

use super::event::MissingNames;
use super::trace::Trace;
use crate::model::support::{Problem, ProblemKind, list};

const ADVICE: &str = "Upgrade the provider, or use another release of ansible-core.";

/// Returns the error for a run that stopped because a guard could not be put in place.
pub fn error(trace: &Trace) -> Option<Problem> {
    let missing = trace.missing_names.iter().find(|missing| missing.guard)?;
    let detail = format!("{} No task ran. {ADVICE}", explain(trace, missing));
    Some(Problem::new("This release of Ansible is not supported", detail))
}

/// Returns one warning for each feature that the run went without.
pub fn warnings(trace: &Trace) -> Vec<Problem> {
    let warning = |missing: &MissingNames| {
        let summary = format!("Running without {}", missing.feature);
        Problem::new(summary, format!("{} {ADVICE}", explain(trace, missing)))
            .of_kind(ProblemKind::SaidOnce)
    };
    trace.missing_names.iter().filter(|missing| !missing.guard).map(warning).collect()
}

fn explain(trace: &Trace, missing: &MissingNames) -> String {
    let release = trace.ansible.as_deref().unwrap_or_default();
    let names = list(missing.names.iter().map(|name| format!("`{name}`")));
    format!("ansible-core {release} lacks {names}, which {} needs.", missing.feature)
}
