//! The Docker engine: where a host's container is, and the container that Ansible can run in.

mod connection;
mod image;
mod inspection;
mod own_container;
mod registry_login;

use std::io::ErrorKind;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use bollard::query_parameters::InspectContainerOptions;
use tokio::net::TcpStream;

use self::connection::Endpoint;
pub use self::own_container::{ContainerSpec, Mount, OwnContainer, Printed, Process};
use crate::model::hosts::{Container, EnginePlace};

const ROUTE_PROBE_TIMEOUT: Duration = Duration::from_millis(1500);

pub struct DockerEngine {
    client: Docker,
    /// The engine's address, in the form of `DOCKER_HOST`.
    host: String,
    pub place: EnginePlace,
    pub is_desktop: bool,
}

impl DockerEngine {
    /// Connects to `host`, which is written as `DOCKER_HOST` is, or else to the engine `docker`
    /// uses.
    pub async fn connect(host: Option<&str>) -> Result<DockerEngine, String> {
        let endpoint = Endpoint::find(host)?;
        let host = &endpoint.host;
        DockerEngine::connect_to(&endpoint)
            .await
            .map_err(|error| format!("cannot reach the Docker engine at `{host}`: {error}"))
    }

    /// Looks up a container by its name or its id. Returns `None` if there is no such container.
    pub async fn inspect(&self, name: &str) -> Result<Option<Container>, String> {
        match self.client.inspect_container(name, None::<InspectContainerOptions>).await {
            Ok(found) if inspection::is_meant(name, &found) => {
                Ok(Some(inspection::container(found)))
            }
            Ok(_) | Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
            Err(error) => Err(error.to_string()),
        }
    }

    async fn connect_to(endpoint: &Endpoint) -> Result<DockerEngine, Error> {
        let client = endpoint.client()?.negotiate_version().await?;
        let host = endpoint.host.clone();
        let remote_name = connection::remote_name(&host);
        let is_desktop = remote_name.is_none()
            && client.version().await?.platform.is_some_and(|own| own.name.contains("Desktop"));
        let is_rootless = |options: Vec<String>| options.concat().contains("name=rootless");
        let place = match remote_name {
            Some(name) => EnginePlace::Remote(name),
            None if is_desktop || !cfg!(target_os = "linux") => EnginePlace::VirtualMachine,
            None if client.info().await?.security_options.is_some_and(is_rootless) => {
                EnginePlace::Rootless
            }
            None => EnginePlace::Here,
        };
        Ok(DockerEngine { client, host, place, is_desktop })
    }
}

/// Tells whether packets reach `address`. A refusal counts, as it only means that sshd is not up
/// yet.
pub async fn is_routable(address: &str, port: u16) -> bool {
    match tokio::time::timeout(ROUTE_PROBE_TIMEOUT, TcpStream::connect((address, port))).await {
        Ok(Ok(_connection)) => true,
        Ok(Err(error)) => error.kind() == ErrorKind::ConnectionRefused,
        Err(_elapsed) => false,
    }
}
