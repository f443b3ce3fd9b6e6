//! Something that the user has to mend, and the argument that it concerns.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub summary: String,
    pub detail: String,
    pub place: Place,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place(pub Vec<PlaceStep>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlaceStep {
    Field(&'static str),
    Key(String),
    Index(usize),
}

impl Problem {
    pub fn new(summary: impl Into<String>, detail: impl Into<String>) -> Problem {
        Problem { summary: summary.into(), detail: detail.into(), place: Place::default() }
    }

    pub fn at(self, place: impl Into<Place>) -> Problem {
        Problem { place: place.into(), ..self }
    }
}

impl Place {
    pub fn field(&self, name: &'static str) -> Place {
        self.then(PlaceStep::Field(name))
    }

    pub fn key(&self, key: &str) -> Place {
        self.then(PlaceStep::Key(key.to_owned()))
    }

    pub fn index(&self, index: usize) -> Place {
        self.then(PlaceStep::Index(index))
    }

    fn then(&self, step: PlaceStep) -> Place {
        Place(self.0.iter().cloned().chain([step]).collect())
    }
}

impl From<&'static str> for Place {
    fn from(argument: &'static str) -> Place {
        Place(vec![PlaceStep::Field(argument)])
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            PlaceStep::Field(name) if position == 0 => write!(out, "{name}"),
            PlaceStep::Field(name) => write!(out, ".{name}"),
            PlaceStep::Key(key) => write!(out, "[{key:?}]"),
            PlaceStep::Index(index) => write!(out, "[{index}]"),
        })
    }
}
