//! Turns the problems that `model` and `engine` find into Terraform's diagnostics.

use proto::{AttributePath, Diagnostic, PathStep, Severity};

use crate::model::lifecycle::ApplyOutcome;
use crate::model::support::{ArgumentPath, ArgumentStep, Problem};

pub fn error(problem: Problem) -> Diagnostic {
    Diagnostic::error(problem.summary, problem.detail).at(attribute_path(problem.place))
}

pub fn warning(problem: Problem) -> Diagnostic {
    Diagnostic { severity: Severity::Warning, ..error(problem) }
}

/// Returns the warnings of a run, and then its error if it has one.
pub fn of_run(outcome: ApplyOutcome) -> Vec<Diagnostic> {
    let mut diagnostics: Vec<_> = outcome.warnings.into_iter().map(warning).collect();
    diagnostics.extend(outcome.error.map(error));
    diagnostics
}

/// OpenTofu and older Terraform find the line only for an argument and one key or index, and take
/// any deeper field for an argument. So the path stops there, and the detail names the rest.
fn attribute_path(place: ArgumentPath) -> AttributePath {
    let mut steps = Vec::new();
    for step in place.0.into_iter().take(2) {
        steps.push(match step {
            ArgumentStep::Field(name) if steps.is_empty() => PathStep::Attribute(name.to_owned()),
            ArgumentStep::Field(name) => PathStep::Key(name.to_owned()),
            ArgumentStep::Key(key) => PathStep::Key(key),
            ArgumentStep::Index(index) => PathStep::Index(index),
        });
    }
    AttributePath(steps)
}
