//! Asks the Docker engine which container a name means, and where it is.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bollard::errors::Error;
use bollard::models::ContainerInspectResponse;
use bollard::query_parameters::InspectContainerOptions;
use bollard::{API_DEFAULT_VERSION, Docker};

use crate::model::hosts::targets::{Container, Network};

const TIMEOUT_SECONDS: u64 = 15;

const SOCKET: &str = "/var/run/docker.sock";

pub struct Engine {
    client: Docker,
    /// Its host name, if it is reached over the network.
    pub remote: Option<String>,
    /// Whether its containers' own addresses mean nothing on this machine.
    pub is_elsewhere: bool,
}

impl Engine {
    /// `host` is in the form of `DOCKER_HOST`, which is the default.
    pub async fn connect(host: Option<&str>) -> Result<Engine, String> {
        let from_environment = || std::env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty());
        let host = host.map(Into::into).or_else(from_environment).unwrap_or_else(default_host);
        let failed = |error: Error| format!("cannot reach the Docker engine at `{host}`: {error}");
        let client = client(&host).map_err(failed)?.negotiate_version().await.map_err(failed)?;
        let platform = client.version().await.map_err(failed)?.platform;
        let remote = remote_name(&host);
        let is_elsewhere = remote.is_some()
            || !cfg!(target_os = "linux")
            || platform.is_some_and(|platform| platform.name.contains("Desktop"));
        Ok(Engine { client, remote, is_elsewhere })
    }

    /// `None` if there is no such container.
    pub async fn inspect(&self, name: &str) -> Result<Option<Container>, String> {
        match self.client.inspect_container(name, None::<InspectContainerOptions>).await {
            Ok(found) => Ok(is_meant(name, &found).then(|| container(found))),
            Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// Whether packets get to `address`. A refusal shows that they do, and that sshd is not up yet.
pub async fn is_routable(address: &str, port: u16) -> bool {
    let attempt = tokio::net::TcpStream::connect((address, port));
    match tokio::time::timeout(Duration::from_millis(1500), attempt).await {
        Ok(result) => result.err().is_none_or(|error| error.kind() == ErrorKind::ConnectionRefused),
        Err(_) => false,
    }
}

fn default_host() -> String {
    let desktop = std::env::home_dir().map(|home| home.join(".docker/run/docker.sock"));
    let socket = desktop.filter(|desktop| desktop.exists() && !Path::new(SOCKET).exists());
    format!("unix://{}", socket.unwrap_or(SOCKET.into()).display())
}

fn client(host: &str) -> Result<Docker, Error> {
    let verifies = std::env::var("DOCKER_TLS_VERIFY").is_ok_and(|value| !value.is_empty());
    match host.split_once("://").map(|(scheme, _)| scheme) {
        Some("unix") => Docker::connect_with_unix(host, TIMEOUT_SECONDS, API_DEFAULT_VERSION),
        Some("ssh") => Docker::connect_with_ssh(host, TIMEOUT_SECONDS, API_DEFAULT_VERSION),
        Some("tcp" | "http") if !verifies => {
            Docker::connect_with_http(host, TIMEOUT_SECONDS, API_DEFAULT_VERSION)
        }
        Some("tcp" | "https") => {
            let folder = std::env::var_os("DOCKER_CERT_PATH").map(PathBuf::from);
            let folder = folder.or(std::env::home_dir().map(|home| home.join(".docker")));
            let [key, certificate, authority] = ["key.pem", "cert.pem", "ca.pem"]
                .map(|name| folder.clone().unwrap_or_default().join(name));
            let version = API_DEFAULT_VERSION;
            Docker::connect_with_ssl(host, &key, &certificate, &authority, TIMEOUT_SECONDS, version)
        }
        _ => Err(Error::UnsupportedURISchemeError { uri: host.to_owned() }),
    }
}

fn remote_name(host: &str) -> Option<String> {
    let (_, rest) = host.split_once("://").filter(|(scheme, _)| *scheme != "unix")?;
    let authority = rest.split('/').next()?.rsplit('@').next()?;
    let name = match authority.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next(),
        None => authority.split(':').next(),
    };
    name.map(Into::into)
}

/// Docker also takes any prefix of an id, so a vanished `db` could find another container.
fn is_meant(name: &str, found: &ContainerInspectResponse) -> bool {
    found.name.as_deref().is_some_and(|own| own.trim_start_matches('/') == name)
        || (name.len() >= 12 && found.id.as_deref().is_some_and(|id| id.starts_with(name)))
}

fn container(found: ContainerInspectResponse) -> Container {
    let settings = found.network_settings.unwrap_or_default();
    let networks = settings.networks.into_iter().flatten().map(|(name, network)| {
        let mut addresses = network.ip_address.into_iter().chain(network.global_ipv6_address);
        let address = addresses.find(|address| !address.is_empty());
        (name, Network { id: network.network_id.unwrap_or_default(), address })
    });
    let published = settings.ports.into_iter().flatten().filter_map(|(port, bindings)| {
        let binding = bindings?.into_iter().next()?;
        let outside = (binding.host_ip.unwrap_or_default(), binding.host_port?.parse().ok()?);
        Some((port.strip_suffix("/tcp")?.parse().ok()?, outside))
    });
    let state = found.state.and_then(|state| state.status);
    Container {
        id: found.id.unwrap_or_default(),
        state: state.map(|state| state.to_string()).unwrap_or_default(),
        networks: networks.collect(),
        published: published.collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_engine_is_named_by_its_host() {
        assert_eq!(remote_name("unix:///run/docker.sock"), None);
        assert_eq!(remote_name("tcp://127.0.0.1:2375").as_deref(), Some("127.0.0.1"));
        assert_eq!(remote_name("ssh://ops@[::1]:22/run/x").as_deref(), Some("::1"));
    }

    #[test]
    fn a_short_name_is_never_taken_for_the_start_of_an_id() {
        let (id, name) = (Some("db0123456789abcdef".to_owned()), Some("/web".to_owned()));
        let found = ContainerInspectResponse { id, name, ..Default::default() };

        assert!(is_meant("web", &found) && is_meant("db0123456789", &found));
        assert!(!is_meant("db", &found));
    }
}
