//! Errors and warnings for the user.

use crate::wire;
use crate::wire::step::Selector;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    /// Terraform folds warnings with equal summaries into one.
    pub summary: String,
    pub detail: String,
    pub path: AttributePath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// A place in a block. A path with no steps means the whole block.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AttributePath(pub Vec<PathStep>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathStep {
    Attribute(String),
    Key(String),
    Index(usize),
}

impl Diagnostic {
    pub fn error(summary: impl Into<String>, detail: impl Into<String>) -> Diagnostic {
        Diagnostic {
            severity: Severity::Error,
            summary: summary.into(),
            detail: detail.into(),
            path: AttributePath::default(),
        }
    }

    pub fn warning(summary: impl Into<String>, detail: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(summary, detail) }
    }

    pub fn at(self, path: AttributePath) -> Diagnostic {
        Diagnostic { path, ..self }
    }
}

impl From<Diagnostic> for wire::Diagnostic {
    fn from(diagnostic: Diagnostic) -> wire::Diagnostic {
        let severity = match diagnostic.severity {
            Severity::Error => wire::diagnostic::Severity::Error,
            Severity::Warning => wire::diagnostic::Severity::Warning,
        };
        let selectors = diagnostic.path.0.into_iter().map(|step| match step {
            PathStep::Attribute(name) => Selector::AttributeName(name),
            PathStep::Key(key) => Selector::ElementKeyString(key),
            PathStep::Index(index) => Selector::ElementKeyInt(index as i64),
        });
        let steps: Vec<_> = selectors.map(|one| wire::Step { selector: Some(one) }).collect();
        let attribute = if steps.is_empty() { None } else { Some(wire::AttributePath { steps }) };
        wire::Diagnostic {
            severity: severity.into(),
            summary: diagnostic.summary,
            detail: diagnostic.detail,
            attribute,
        }
    }
}
