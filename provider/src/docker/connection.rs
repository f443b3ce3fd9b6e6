//! Finds the Docker engine from the same environment variables as the `docker` command.

use std::env;
use std::path::{Path, PathBuf};

use bollard::errors::Error;
use bollard::{API_DEFAULT_VERSION, Docker};

const TIMEOUT_SECONDS: u64 = 15;

const SYSTEM_SOCKET: &str = "/var/run/docker.sock";

/// Returns `DOCKER_HOST`, or else the system's socket, or else that of Docker Desktop.
pub fn default_host() -> String {
    if let Some(host) = non_empty_variable("DOCKER_HOST") {
        return host;
    }
    if !Path::new(SYSTEM_SOCKET).exists()
        && let Some(desktop_socket) =
            env::home_dir().map(|home| home.join(".docker/run/docker.sock"))
        && desktop_socket.exists()
    {
        return format!("unix://{}", desktop_socket.display());
    }
    format!("unix://{SYSTEM_SOCKET}")
}

pub fn client(host: &str) -> Result<Docker, Error> {
    let verifies_tls = non_empty_variable("DOCKER_TLS_VERIFY").is_some();
    match host.split_once("://").map(|(scheme, _)| scheme) {
        Some("unix") => Docker::connect_with_unix(host, TIMEOUT_SECONDS, API_DEFAULT_VERSION),
        Some("ssh") => Docker::connect_with_ssh(host, TIMEOUT_SECONDS, API_DEFAULT_VERSION),
        Some("tcp" | "http") if !verifies_tls => {
            Docker::connect_with_http(host, TIMEOUT_SECONDS, API_DEFAULT_VERSION)
        }
        Some("tcp" | "https") => {
            let folder = certificate_folder();
            Docker::connect_with_ssl(
                host,
                &folder.join("key.pem"),
                &folder.join("cert.pem"),
                &folder.join("ca.pem"),
                TIMEOUT_SECONDS,
                API_DEFAULT_VERSION,
            )
        }
        _ => Err(Error::UnsupportedURISchemeError { uri: host.to_owned() }),
    }
}

/// Takes the name of the machine out of `scheme://user@name:port/path`. A socket has none.
pub fn remote_name(host: &str) -> Option<String> {
    let (scheme, rest) = host.split_once("://")?;
    if scheme == "unix" {
        return None;
    }
    let authority = rest.split('/').next()?;
    let name_and_port = authority.rsplit('@').next()?;
    let name = match name_and_port.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next()?,
        None => name_and_port.split(':').next()?,
    };
    Some(name.to_owned())
}

fn certificate_folder() -> PathBuf {
    match env::var_os("DOCKER_CERT_PATH") {
        Some(folder) => folder.into(),
        None => env::home_dir().map(|home| home.join(".docker")).unwrap_or_default(),
    }
}

fn non_empty_variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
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
}
