//! Turns the problems that `model` and `engine` find into Terraform's diagnostics.

use proto::{AttributePath, Diagnostic, PathStep, Severity, ValueResponse};

use crate::model::lifecycle::outcome::ApplyOutcome;
use crate::model::support::problem::{ArgumentPath, ArgumentStep, Problem};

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

/// Runs `read` unless there are `errors`. Terraform validates a block while parts of it may still
/// be unknown, so the caller validates it again first.
pub async fn unless_invalid(
    errors: Vec<Diagnostic>,
    read: impl Future<Output = Result<ValueResponse, Problem>>,
) -> ValueResponse {
    if !errors.is_empty() {
        return ValueResponse { diagnostics: errors, ..ValueResponse::default() };
    }
    read.await.unwrap_or_else(|problem| error(problem).into())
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
