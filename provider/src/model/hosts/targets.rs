//! Where each declared host is right now, and which machine it is.

use std::collections::BTreeMap;

use crate::model::config::arguments::DeclaredHost;
use crate::model::support::problem::{Place, Problem};
use crate::model::support::text::list;

pub type Targets = BTreeMap<String, Target>;

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Target {
    pub address: Option<String>,
    pub port: Option<u16>,
    /// Names the machine. Its host key is pinned for as long as this stays the same.
    pub identity: String,
    /// Where other containers reach this one, which `address` need not be.
    pub container_address: Option<String>,
    /// Why nothing may connect to it. Its old address may have gone to another machine.
    pub absence: Option<Absence>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub enum Absence {
    Missing,
    /// In Docker's words: `exited`, `paused` and so on.
    NotRunning(String),
    Recreated,
    LookupFailed(String),
}

/// What Docker says of a container.
#[derive(Clone, Debug, Default)]
pub struct Container {
    pub id: String,
    pub state: String,
    pub networks: BTreeMap<String, Network>,
    /// From the container's TCP port to the address and port on the engine's machine.
    pub published: BTreeMap<u16, (String, u16)>,
}

#[derive(Clone, Debug, Default)]
pub struct Network {
    pub id: String,
    pub address: Option<String>,
}

impl Target {
    pub fn declared(host: &DeclaredHost) -> Target {
        // With no `instance_id`, a new address is taken for a new machine.
        let place = || format!("{}:{}", host.address.as_deref().unwrap_or(""), host.ssh_port());
        Target {
            address: host.address.clone(),
            port: host.port,
            identity: host.instance_id.clone().unwrap_or_else(place),
            ..Target::default()
        }
    }

    /// `last_address` stays in the inventory, so that files on other hosts do not seem to drift.
    pub fn absent(host: &DeclaredHost, absence: Absence, last_address: Option<&String>) -> Target {
        Target {
            address: last_address.cloned(),
            container_address: last_address.cloned(),
            absence: Some(absence),
            ..Target::declared(host)
        }
    }

    /// A running container, at its own address.
    pub fn container(
        name: &str,
        host: &DeclaredHost,
        container: &Container,
    ) -> Result<Target, Problem> {
        let by_id = host.uses_docker_connection();
        let own = match container.address(name, host) {
            Ok(address) => Some(address),
            Err(_) if by_id && host.network.is_none() => None,
            Err(problem) => return Err(problem),
        };
        Ok(Target {
            address: if by_id { Some(container.id.clone()) } else { own.clone() },
            port: host.port,
            identity: format!("{}{}", container.id, host.instance_id.as_deref().unwrap_or("")),
            container_address: own,
            absence: None,
        })
    }
}

impl DeclaredHost {
    pub fn uses_docker_connection(&self) -> bool {
        matches!(self.connection.as_deref(), Some("docker" | "community.docker.docker"))
    }

    pub fn ssh_port(&self) -> u16 {
        self.port.unwrap_or(22)
    }
}

impl Container {
    /// The published port for `port`. `engine` is the engine's host name, if it is not this machine.
    pub fn published(&self, port: u16, engine: Option<&str>) -> Option<(String, u16)> {
        let (bound, port) = self.published.get(&port)?;
        let address = match (engine, bound.as_str()) {
            (Some(engine), _) => engine,
            (None, "" | "0.0.0.0") => "127.0.0.1",
            (None, "::") => "::1",
            (None, bound) => bound,
        };
        Some((address.to_owned(), *port))
    }

    fn address(&self, name: &str, host: &DeclaredHost) -> Result<String, Problem> {
        let chosen = |(network, details): &(&String, &Network)| {
            host.network.as_ref().is_none_or(|wanted| wanted == *network || *wanted == details.id)
        };
        let place = Place::from("hosts").key(name);
        let all = list(self.networks.keys().map(|network| format!("`{network}`")));
        let (summary, detail) = match self.networks.iter().filter(chosen).collect::<Vec<_>>()[..] {
            [(_, Network { address: Some(address), .. })] => return Ok(address.clone()),
            [_, _, ..] => ("is on several networks", format!("Set `network` to one of {all}.")),
            [] if !self.networks.is_empty() => {
                ("is not on that network", format!("It is on {all}."))
            }
            _ => (
                "has no address",
                "Attach it to a network, or use `connection = \"docker\"`.".into(),
            ),
        };
        Err(Problem::new(format!("The container of {name} {summary}"), detail).at(place))
    }
}

impl std::fmt::Display for Absence {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Absence::Missing => write!(out, "its container is missing"),
            Absence::NotRunning(state) if state == "exited" => {
                write!(out, "its container is stopped")
            }
            Absence::NotRunning(state) => write!(out, "its container is {state}, not running"),
            Absence::Recreated => write!(out, "its container was recreated"),
            Absence::LookupFailed(error) => {
                write!(out, "its container cannot be looked up: {error}")
            }
        }
    }
}
