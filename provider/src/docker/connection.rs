//! Finds the Docker engine as the `docker` command does.

use std::path::{Path, PathBuf};
use std::{env, fs};

use aws_lc_rs::digest::{SHA256, digest};
use bollard::errors::Error;
use bollard::{API_DEFAULT_VERSION, Docker};
use reqwest::Url;
use serde_json::Value as Json;

const TIMEOUT_SECONDS: u64 = 15;

const SYSTEM_SOCKET: &str = "/var/run/docker.sock";

/// Where an engine listens.
#[derive(Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// The address, in the form of `DOCKER_HOST`.
    pub host: String,
    /// The folder with the certificates, if the engine's context has any.
    certificates: Option<PathBuf>,
}

impl Endpoint {
    /// Takes the first of `host`, `DOCKER_HOST`, the current context and the usual sockets.
    pub fn find(host: Option<&str>) -> Result<Endpoint, String> {
        if let Some(host) = host.map(String::from).or_else(|| non_empty_variable("DOCKER_HOST")) {
            return Ok(Endpoint { host, certificates: None });
        }
        let context = non_empty_variable("DOCKER_CONTEXT");
        let endpoint = Endpoint::of_context(&config_folder(), context)?;
        Ok(endpoint.unwrap_or_else(|| Endpoint { host: usual_socket(), certificates: None }))
    }

    pub fn client(&self) -> Result<Docker, Error> {
        let host = &self.host;
        let uses_tls =
            self.certificates.is_some() || non_empty_variable("DOCKER_TLS_VERIFY").is_some();
        let (limit, version) = (TIMEOUT_SECONDS, API_DEFAULT_VERSION);
        match host.split_once("://").map(|(scheme, _)| scheme) {
            Some("unix") => Docker::connect_with_unix(host, limit, version),
            Some("ssh") => Docker::connect_with_ssh(host, limit, version),
            Some("tcp" | "http") if !uses_tls => Docker::connect_with_http(host, limit, version),
            Some("tcp" | "https") => {
                let named = env::var_os("DOCKER_CERT_PATH").map(PathBuf::from);
                let folder = self.certificates.clone().or(named).unwrap_or_else(config_folder);
                let [key, own, ca] =
                    ["key.pem", "cert.pem", "ca.pem"].map(|name| folder.join(name));
                Docker::connect_with_ssl(host, &key, &own, &ca, limit, version)
            }
            _ => Err(Error::UnsupportedURISchemeError { uri: host.to_owned() }),
        }
    }

    /// Reads the context `name`, or else the one that `docker context use` has chosen. The context
    /// `default` is not stored, and gives `None`.
    fn of_context(config_folder: &Path, name: Option<String>) -> Result<Option<Endpoint>, String> {
        let config = read_json(&config_folder.join("config.json"));
        let name = name.as_deref().or(config["currentContext"].as_str()).unwrap_or_default();
        if matches!(name, "" | "default") {
            return Ok(None);
        }
        let id = hex::encode(digest(&SHA256, name.as_bytes()));
        let contexts = config_folder.join("contexts");
        let description = read_json(&contexts.join("meta").join(&id).join("meta.json"));
        // Another engine could have another container of the same name.
        let Some(host) = description["Endpoints"]["docker"]["Host"].as_str() else {
            return Err(format!("cannot find the Docker context `{name}`"));
        };
        let certificates = contexts.join("tls").join(&id).join("docker");
        let certificates = certificates.exists().then_some(certificates);
        Ok(Some(Endpoint { host: host.to_owned(), certificates }))
    }
}

/// Returns the machine's name in `scheme://user@name:port/path`, or `None` for a local socket.
pub fn remote_name(host: &str) -> Option<String> {
    let address = Url::parse(host).ok().filter(|address| address.scheme() != "unix")?;
    Some(address.host_str()?.trim_matches(['[', ']']).to_owned())
}

/// Returns the system's socket, or else that of Docker Desktop.
fn usual_socket() -> String {
    let desktop = env::home_dir().map(|home| home.join(".docker/run/docker.sock"));
    let found = [SYSTEM_SOCKET.into()].into_iter().chain(desktop).find(|socket| socket.exists());
    format!("unix://{}", found.unwrap_or(SYSTEM_SOCKET.into()).display())
}

/// Reads a JSON file. A missing or damaged file gives null.
fn read_json(path: &Path) -> Json {
    serde_json::from_slice(&fs::read(path).unwrap_or_default()).unwrap_or_default()
}

fn config_folder() -> PathBuf {
    match non_empty_variable("DOCKER_CONFIG") {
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
    fn a_context_is_the_named_one_or_the_current_one_and_never_a_guess() {
        let folder = tempfile::tempdir().unwrap();
        let host_of = |name: Option<&str>| {
            let endpoint = Endpoint::of_context(folder.path(), name.map(String::from));
            endpoint.map(|endpoint| endpoint.map(|endpoint| endpoint.host))
        };
        assert_eq!(host_of(None), Ok(None));

        // The folder's name is the SHA-256 of `test`.
        let id = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";
        let context = folder.path().join("contexts/meta").join(id);
        fs::create_dir_all(&context).unwrap();
        let description = r#"{"Endpoints": {"docker": {"Host": "unix:///test.sock"}}}"#;
        fs::write(context.join("meta.json"), description).unwrap();
        fs::write(folder.path().join("config.json"), r#"{"currentContext": "test"}"#).unwrap();

        assert_eq!(host_of(None), Ok(Some("unix:///test.sock".to_owned())));
        assert_eq!(host_of(Some("default")), Ok(None));
        assert_eq!(host_of(Some("gone")), Err("cannot find the Docker context `gone`".to_owned()));
    }

    #[test]
    fn a_remote_engine_is_named_by_its_host() {
        assert_eq!(remote_name("unix:///run/docker.sock"), None);
        assert_eq!(remote_name("tcp://127.0.0.1:2375").as_deref(), Some("127.0.0.1"));
        assert_eq!(remote_name("ssh://ops@[::1]:22/run/x").as_deref(), Some("::1"));
    }
}
