//! Asks the Docker engine which container a name means, and where it is.

mod connection;
mod inspection;

use std::io::ErrorKind;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use bollard::query_parameters::InspectContainerOptions;
use tokio::net::TcpStream;

use crate::model::hosts::targets::Container;

const ROUTE_PROBE_TIMEOUT: Duration = Duration::from_millis(1500);

/// A connection to a Docker engine.
pub struct Engine {
    client: Docker,
    /// This is the engine's host name, if it is reached over the network.
    pub remote: Option<String>,
    /// Whether its containers' own addresses mean nothing on this machine, because the engine runs
    /// on another machine or in a virtual one.
    pub is_elsewhere: bool,
}

impl Engine {
    /// `host` has the form of `DOCKER_HOST`, which is also its default.
    pub async fn connect(host: Option<&str>) -> Result<Engine, String> {
        let host = host.map_or_else(connection::default_host, String::from);
        Engine::connect_to(&host)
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

    async fn connect_to(host: &str) -> Result<Engine, Error> {
        let client = connection::client(host)?.negotiate_version().await?;
        let platform = client.version().await?.platform;
        let is_desktop = platform.is_some_and(|platform| platform.name.contains("Desktop"));
        let remote = connection::remote_name(host);
        let is_elsewhere = remote.is_some() || is_desktop || !cfg!(target_os = "linux");
        Ok(Engine { client, remote, is_elsewhere })
    }
}

/// Whether packets get to `address`. A refusal shows that they do, and that sshd is not up yet.
pub async fn is_routable(address: &str, port: u16) -> bool {
    match tokio::time::timeout(ROUTE_PROBE_TIMEOUT, TcpStream::connect((address, port))).await {
        Ok(Ok(_connection)) => true,
        Ok(Err(error)) => error.kind() == ErrorKind::ConnectionRefused,
        Err(_elapsed) => false,
    }
}
