//! Where each declared host is right now, and which machine it is.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use crate::model::config::DeclaredHost;
use crate::model::support::{ArgumentPath, HostName, Problem, list};

/// Docker shortens a container's id to this length. Anything shorter is taken for a name.
pub const SHORT_ID_LENGTH: usize = 12;

pub type Targets = BTreeMap<HostName, Target>;

/// A declared host, once its container, if it has one, has been looked up.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Target {
    pub address: Option<String>,
    pub port: Option<u16>,
    /// The identity names the machine. Its host key is pinned for as long as this stays the same.
    pub identity: String,
    /// The address at which other containers reach this one, which need not be `address`.
    pub container_address: Option<String>,
    /// If an absence is set, nothing may connect to the host, as its old address may have gone to
    /// another machine.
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

/// Where a container engine runs. Its containers' own addresses can be reached only if it is
/// `Here`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EnginePlace {
    Here,
    /// The containers are in a network namespace of the user's.
    Rootless,
    VirtualMachine,
    /// The engine is on the machine with this name.
    Remote(String),
}

/// Docker's description of a container.
#[derive(Clone, Debug, Default)]
pub struct Container {
    pub id: String,
    pub state: String,
    pub networks: BTreeMap<String, Network>,
    /// The address and port on the engine's machine at which each TCP port is published.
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

    /// Makes the target of a running container. It is reached by its id, at its own address, or at
    /// its published port if it has no address that means anything on this machine.
    pub fn container(
        name: &str,
        host: &DeclaredHost,
        container: &Container,
        engine: &EnginePlace,
    ) -> Result<Target, Problem> {
        let published = container.published(host.ssh_port(), engine);
        let has_no_address = container.networks.values().all(|network| network.address.is_none());
        let needs_published_port = *engine != EnginePlace::Here;
        let can_do_without_address = host.uses_docker_connection()
            || (has_no_address && (published.is_some() || needs_published_port));
        let container_address = match container.address(name, host) {
            Ok(address) => Some(address),
            Err(_) if can_do_without_address && host.network.is_none() => None,
            Err(problem) => return Err(problem),
        };
        let target = Target {
            address: container_address.clone(),
            port: host.port,
            identity: format!("{}{}", container.id, host.instance_id.as_deref().unwrap_or("")),
            container_address,
            absence: None,
        };
        if host.uses_docker_connection() {
            return Ok(Target { address: Some(container.id.clone()), ..target });
        }
        if !needs_published_port && target.address.is_some() {
            return Ok(target);
        }
        match published {
            Some(published) => Ok(target.through(published)),
            None => Err(unpublished(name, host)),
        }
    }

    /// Returns the same machine, reached at the address and port where its own are published.
    pub fn through(self, (address, port): (String, u16)) -> Target {
        Target { address: Some(address), port: Some(port), ..self }
    }
}

impl Container {
    /// Returns the address and port at which `port` is published.
    pub fn published(&self, port: u16, engine: &EnginePlace) -> Option<(String, u16)> {
        let (bound_address, published_port) = self.published.get(&port)?;
        if let EnginePlace::Remote(name) = engine {
            return Some((name.clone(), *published_port));
        }
        let local_address = match bound_address.as_str() {
            "" | "0.0.0.0" => "127.0.0.1",
            "::" => "::1",
            specific => specific,
        };
        Some((local_address.to_owned(), *published_port))
    }

    /// Returns the container's address on the network that `host` names, or else on its only one.
    fn address(&self, host_name: &str, host: &DeclaredHost) -> Result<String, Problem> {
        let is_wanted = |(name, network): &(&String, &Network)| {
            host.network.as_ref().is_none_or(|wanted| wanted == *name || *wanted == network.id)
        };
        let candidates = self.networks.iter().filter(is_wanted).collect_vec();
        let problem = |what: &str, detail: &str| {
            let summary = format!("The container of {host_name} {what}");
            Err(Problem::new(summary, detail).at(ArgumentPath::from("hosts").key(host_name)))
        };
        let all = list(self.networks.keys().map(|name| format!("`{name}`")));
        match candidates.as_slice() {
            [(_, Network { address: Some(address), .. })] => Ok(address.clone()),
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

fn unpublished(name: &str, host: &DeclaredHost) -> Problem {
    let summary = format!("The container of {name} does not publish port {}", host.ssh_port());
    let detail = "Its engine is remote, rootless or in a virtual machine, so from here the \
                  container's own address could be another machine's. Publish the port, or use \
                  `connection = \"docker\"`.";
    Problem::new(summary, detail).at(ArgumentPath::from("hosts").key(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reach(own_address: Option<&str>, is_published: bool, engine: &EnginePlace) -> String {
        let mut container = Container::default();
        if let Some(address) = own_address {
            let network = Network { id: "1".to_owned(), address: Some(address.to_owned()) };
            container.networks.insert("bridge".to_owned(), network);
        }
        if is_published {
            container.published.insert(22, ("0.0.0.0".to_owned(), 2222));
        }
        match Target::container("web", &DeclaredHost::default(), &container, engine) {
            Ok(target) => format!("{}:{}", target.address.unwrap(), target.port.unwrap_or(22)),
            Err(problem) => problem.summary,
        }
    }

    #[test]
    fn a_containers_own_address_is_used_only_on_this_machines_network() {
        let own = Some("172.17.0.2");
        let remote = EnginePlace::Remote("engine".to_owned());
        assert_eq!(reach(own, true, &EnginePlace::Here), "172.17.0.2:22");
        assert_eq!(reach(own, true, &remote), "engine:2222");
        assert_eq!(reach(own, true, &EnginePlace::Rootless), "127.0.0.1:2222");
        for engine in [remote, EnginePlace::Rootless, EnginePlace::VirtualMachine] {
            for address in [own, None] {
                let error = reach(address, false, &engine);
                assert_eq!(error, "The container of web does not publish port 22");
            }
        }
    }

    #[test]
    fn a_container_with_no_address_is_reached_at_its_published_port() {
        assert_eq!(reach(None, true, &EnginePlace::Rootless), "127.0.0.1:2222");
        assert_eq!(reach(None, true, &EnginePlace::Here), "127.0.0.1:2222");
        assert_eq!(reach(None, false, &EnginePlace::Here), "The container of web has no address");
    }
}
