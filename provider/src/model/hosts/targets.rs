//! Where each declared host is right now, and which machine it is.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use crate::model::config::DeclaredHost;
use crate::model::support::names::HostName;
use crate::model::support::problem::{Place, Problem};
use crate::model::support::text::list;

/// Docker shortens a container's id to this length. Anything shorter is taken for a name.
pub const SHORT_ID_LENGTH: usize = 12;

/// Every declared host has an entry.
pub type Targets = BTreeMap<HostName, Target>;

/// A declared host, once its container, if it has one, has been looked up.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Target {
    pub address: Option<String>,
    pub port: Option<u16>,
    /// The identity names the machine. Its host key is pinned for as long as this stays the same.
    pub identity: String,
    /// Other containers reach this one here, which need not be at `address`.
    pub container_address: Option<String>,
    /// If this is set, nothing may connect to the host. Its old address may have gone to another
    /// machine.
    pub absence: Option<Absence>,
}

/// Why the container of a host cannot be used.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Absence {
    Missing,
    /// The state is in Docker's words: `exited`, `paused` and so on.
    NotRunning(String),
    /// The container is not the one that the playbook ran on.
    Recreated,
    LookupFailed(String),
}

/// What Docker says of a container.
#[derive(Clone, Debug, Default)]
pub struct Container {
    pub id: String,
    pub state: String,
    /// The key is the name of the network.
    pub networks: BTreeMap<String, Network>,
    /// This maps a TCP port of the container to an address and a port on the engine's machine.
    pub published: BTreeMap<u16, (String, u16)>,
}

/// A network that a container is attached to, and the container's address on it.
#[derive(Clone, Debug, Default)]
pub struct Network {
    pub id: String,
    pub address: Option<String>,
}

impl Target {
    /// Makes the target of a host that is not a container.
    pub fn declared(host: &DeclaredHost) -> Target {
        let identity = match &host.instance_id {
            Some(id) => id.clone(),
            // With nothing else to go by, a new address is taken for a new machine.
            None => format!("{}:{}", host.address.as_deref().unwrap_or(""), host.ssh_port()),
        };
        Target { address: host.address.clone(), port: host.port, identity, ..Target::default() }
    }

    /// Makes the target of a container that cannot be used. `last_address` stays in the inventory,
    /// so that files on other hosts that hold it do not seem to drift.
    pub fn absent(host: &DeclaredHost, absence: Absence, last_address: Option<&String>) -> Target {
        Target {
            address: last_address.cloned(),
            container_address: last_address.cloned(),
            absence: Some(absence),
            ..Target::declared(host)
        }
    }

    /// Makes the target of a running container, which is reached at its own address or by its id.
    pub fn container(
        name: &str,
        host: &DeclaredHost,
        container: &Container,
    ) -> Result<Target, Problem> {
        let needs_address = !host.uses_docker_connection() || host.network.is_some();
        let container_address = match container.address(name, host) {
            Ok(address) => Some(address),
            Err(problem) if needs_address => return Err(problem),
            Err(_) => None,
        };
        let address = if host.uses_docker_connection() {
            Some(container.id.clone())
        } else {
            container_address.clone()
        };
        Ok(Target {
            address,
            port: host.port,
            identity: format!("{}{}", container.id, host.instance_id.as_deref().unwrap_or("")),
            container_address,
            absence: None,
        })
    }
}

impl Container {
    /// Returns the address and port at which `port` is published. `engine` is the host name of the
    /// Docker engine, if that is not on this machine.
    pub fn published(&self, port: u16, engine: Option<&str>) -> Option<(String, u16)> {
        let (bound_address, published_port) = self.published.get(&port)?;
        let local_address = match bound_address.as_str() {
            "" | "0.0.0.0" => "127.0.0.1",
            "::" => "::1",
            specific => specific,
        };
        Some((engine.unwrap_or(local_address).to_owned(), *published_port))
    }

    /// Returns the container's address on the network that `host` names, or else on its only one.
    fn address(&self, host_name: &str, host: &DeclaredHost) -> Result<String, Problem> {
        let candidates = self
            .networks
            .iter()
            .filter(|(name, network)| match &host.network {
                Some(wanted) => wanted == *name || *wanted == network.id,
                None => true,
            })
            .map(|(_, network)| network)
            .collect_vec();
        let problem = |what: &str, detail: &str| {
            let summary = format!("The container of {host_name} {what}");
            Err(Problem::new(summary, detail).at(Place::from("hosts").key(host_name)))
        };
        let all = list(self.networks.keys().map(|name| format!("`{name}`")));
        match candidates.as_slice() {
            [Network { address: Some(address), .. }] => Ok(address.clone()),
            [_, _, ..] => {
                problem("is on several networks", &format!("Set `network` to one of {all}."))
            }
            [] if !self.networks.is_empty() => {
                problem("is not on that network", &format!("It is on {all}."))
            }
            _ => problem(
                "has no address",
                "Attach it to a network, or use `connection = \"docker\"`.",
            ),
        }
    }
}

impl fmt::Display for Absence {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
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
