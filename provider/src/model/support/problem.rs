//! Something that the user has to mend, and the argument that it concerns.

use std::fmt;

/// Terraform shows a problem as an error or as a warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The title is one line with no full stop.
    pub summary: String,
    /// The detail gives the cause, and then what to do about it.
    pub detail: String,
    pub place: Place,
    pub kind: ProblemKind,
}

/// Tells apart the problems that code treats in a way of their own, whatever their wording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    /// Ansible has no password that opens a vault.
    LockedVault,
    /// A run could not get the locks on its hosts, or lost them.
    LockConflict,
    Other,
}

/// The path to an argument, such as `hosts["web"].port`. An empty path means the whole block.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place(pub Vec<PlaceStep>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlaceStep {
    /// An attribute of a block or of an object.
    Field(&'static str),
    /// An entry of a map.
    Key(String),
    /// An item of a list.
    Index(usize),
}

impl Problem {
    pub fn new(summary: impl Into<String>, detail: impl Into<String>) -> Problem {
        let (summary, detail) = (summary.into(), detail.into());
        Problem { summary, detail, place: Place::default(), kind: ProblemKind::Other }
    }

    pub fn of_kind(self, kind: ProblemKind) -> Problem {
        Problem { kind, ..self }
    }

    /// Points the problem at an argument.
    pub fn at(self, place: impl Into<Place>) -> Problem {
        Problem { place: place.into(), ..self }
    }
}

impl Place {
    pub fn field(&self, name: &'static str) -> Place {
        self.followed_by(PlaceStep::Field(name))
    }

    pub fn key(&self, key: &str) -> Place {
        self.followed_by(PlaceStep::Key(key.to_owned()))
    }

    pub fn index(&self, index: usize) -> Place {
        self.followed_by(PlaceStep::Index(index))
    }

    fn followed_by(&self, step: PlaceStep) -> Place {
        let mut steps = self.0.clone();
        steps.push(step);
        Place(steps)
    }
}

impl From<&'static str> for Place {
    fn from(argument: &'static str) -> Place {
        Place(vec![PlaceStep::Field(argument)])
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                PlaceStep::Field(name) if position == 0 => write!(out, "{name}")?,
                PlaceStep::Field(name) => write!(out, ".{name}")?,
                PlaceStep::Key(key) => write!(out, "[{key:?}]")?,
                PlaceStep::Index(index) => write!(out, "[{index}]")?,
            }
        }
        Ok(())
    }
}
