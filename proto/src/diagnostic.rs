//! Errors and warnings for the user.

use crate::wire;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    /// Terraform folds warnings with equal summaries into one.
    pub summary: String,
    pub detail: String,
    pub path: Path,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// A place in a configuration. Empty for the whole block.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Attribute(String),
    Key(String),
    Index(usize),
}

impl Diagnostic {
    pub fn error(summary: impl Into<String>, detail: impl Into<String>) -> Diagnostic {
        let (summary, detail) = (summary.into(), detail.into());
        Diagnostic { severity: Severity::Error, summary, detail, path: Path::default() }
    }

    pub fn warning(summary: impl Into<String>, detail: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(summary, detail) }
    }

    pub fn at(self, path: Path) -> Diagnostic {
        Diagnostic { path, ..self }
    }
}

impl Path {
    pub fn attribute(name: &str) -> Path {
        Path(vec![Step::Attribute(name.to_owned())])
    }
}

impl From<Diagnostic> for wire::Diagnostic {
    fn from(diagnostic: Diagnostic) -> wire::Diagnostic {
        use wire::step::Selector;

        let severity = match diagnostic.severity {
            Severity::Error => wire::diagnostic::Severity::Error,
            Severity::Warning => wire::diagnostic::Severity::Warning,
        };
        let selectors = diagnostic.path.0.into_iter().map(|step| match step {
            Step::Attribute(name) => Selector::AttributeName(name),
            Step::Key(key) => Selector::ElementKeyString(key),
            Step::Index(index) => Selector::ElementKeyInt(index as i64),
        });
        let steps: Vec<_> = selectors.map(|each| wire::Step { selector: Some(each) }).collect();
        wire::Diagnostic {
            severity: severity.into(),
            summary: diagnostic.summary,
            detail: diagnostic.detail,
            attribute: (!steps.is_empty()).then_some(wire::AttributePath { steps }),
        }
    }
}
