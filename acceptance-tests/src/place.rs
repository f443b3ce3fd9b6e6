//! Where a project's Ansible runs. `TEST_PLACE` moves it for every test.

use std::path::Path;

use crate::{lab, mirror, tools};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// It is the one on `PATH`.
    Here,
    /// The provider installs it.
    Own,
    Container,
    /// Two `ansible-runner worker`s on this machine, named `a` and `b`.
    Workers,
}

impl Place {
    pub fn chosen() -> Option<Place> {
        Some(match &*std::env::var("TEST_PLACE").ok()? {
            "own" => Place::Own,
            "container" => Place::Container,
            "workers" => Place::Workers,
            other => panic!("`TEST_PLACE` is `own`, `container` or `workers`, and not `{other}`"),
        })
    }

    /// For the provider block of the project in `root`.
    pub(crate) fn arguments(self, root: &Path) -> String {
        match self {
            Place::Here => String::new(),
            Place::Own => format!("ansible_version = {:?}", mirror::RELEASE),
            Place::Container => {
                let image = lab::ansible_image();
                format!("execution_environment = {{ image = {image:?}, mounts = [{root:?}] }}")
            }
            Place::Workers => {
                let runner = tools::folder("runner").join("bin/ansible-runner");
                let worker = format!("{{ command = [{runner:?}, \"worker\"] }}");
                format!("workers = {{ a = {worker}, b = {worker} }}")
            }
        }
    }

    pub(crate) fn variables(self) -> Vec<(String, String)> {
        let of_mirror = mirror::variables().map(|(name, value)| (name.to_owned(), value));
        if self == Place::Own { of_mirror.into() } else { Vec::new() }
    }
}
