//! Reads the engine's description of a container.

use bollard::models::{ContainerInspectResponse, EndpointSettings, PortBinding};

use crate::model::hosts::targets::SHORT_ID_LENGTH;
use crate::model::hosts::{Container, Network};

/// Tells whether `found` is the container that the user meant by `name`. Docker also accepts any
/// prefix of an id, so the name of a vanished container `db` could find another container.
pub fn is_meant(name: &str, found: &ContainerInspectResponse) -> bool {
    let has_name = found.name.as_deref().is_some_and(|own| own.trim_start_matches('/') == name);
    let has_id =
        name.len() >= SHORT_ID_LENGTH && found.id.as_deref().is_some_and(|id| id.starts_with(name));
    has_name || has_id
}

pub fn container(found: ContainerInspectResponse) -> Container {
    let settings = found.network_settings.unwrap_or_default();
    let networks = settings.networks.into_iter().flatten();
    let ports = settings.ports.into_iter().flatten();
    let status = found.state.and_then(|state| state.status);
    Container {
        id: found.id.unwrap_or_default(),
        state: status.map(|status| status.to_string()).unwrap_or_default(),
        networks: networks.map(|(name, endpoint)| (name, network(endpoint))).collect(),
        published: ports.filter_map(|(port, bindings)| published_port(&port, bindings?)).collect(),
    }
}

/// The IPv4 address is preferred. Docker gives an empty string for an address that is not there.
fn network(endpoint: EndpointSettings) -> Network {
    let addresses = [endpoint.ip_address, endpoint.global_ipv6_address];
    Network {
        id: endpoint.network_id.unwrap_or_default(),
        address: addresses.into_iter().flatten().find(|address| !address.is_empty()),
    }
}

/// Makes an entry of [`Container::published`] from a port such as `22/tcp` and its first binding.
fn published_port(port: &str, bindings: Vec<PortBinding>) -> Option<(u16, (String, u16))> {
    let container_port = port.strip_suffix("/tcp")?.parse().ok()?;
    let binding = bindings.into_iter().next()?;
    let host_port = binding.host_port?.parse().ok()?;
    Some((container_port, (binding.host_ip.unwrap_or_default(), host_port)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_is_never_taken_for_the_start_of_an_id() {
        let found = ContainerInspectResponse {
            id: Some("db0123456789abcdef".to_owned()),
            name: Some("/web".to_owned()),
            ..Default::default()
        };

        assert!(is_meant("web", &found));
        assert!(is_meant("db0123456789", &found));
        assert!(!is_meant("db", &found));
    }
}
