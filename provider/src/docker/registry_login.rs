//! The login for a registry, from where `docker login` or `podman login` has stored it.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE;
use docker_credential::CredentialRetrievalError as Error;
use docker_credential::{DockerCredential, get_credential, get_podman_credential};
use serde_json::json;

/// `docker login` stores the login for an image that names no registry under this key.
const DEFAULT_REGISTRY: &str = "https://index.docker.io/v1/";

/// A credential helper fails with these words if it merely has no login for the registry.
const NOT_FOUND: &str = "credentials not found";

/// Returns `X-Registry-Auth` for a pull of `image`, if the user has a login. The call blocks.
pub fn header_for(image: &str) -> Result<Option<String>, String> {
    let registry = registry_of(image);
    let stored = match found(get_credential(registry))? {
        None => found(get_podman_credential(registry))?,
        of_docker => of_docker,
    };
    Ok(stored.map(|login| header(registry, login)))
}

fn found(lookup: Result<DockerCredential, Error>) -> Result<Option<DockerCredential>, String> {
    match lookup {
        Ok(login) => Ok(Some(login)),
        Err(Error::NoCredentialConfigured | Error::ConfigNotFound | Error::ConfigReadError) => {
            Ok(None)
        }
        Err(Error::HelperFailure { stdout, .. }) if stdout.contains(NOT_FOUND) => Ok(None),
        Err(Error::HelperFailure { helper, stdout, stderr }) => {
            // Helpers print errors to either stream. JSON is left out, because it would be a login.
            let message = if stdout.trim_start().starts_with('{') { "" } else { &stdout };
            Err(format!("`{helper}` failed: {}", format!("{message} {stderr}").trim()))
        }
        Err(Error::HelperCommunicationError) => {
            Err("the credential helper in Docker's `config.json` does not start".to_owned())
        }
        Err(error) => Err(format!("the stored login cannot be read: {error}")),
    }
}

/// Encodes a login. The engine silently ignores one that is not in the URL alphabet of base 64.
fn header(registry: &str, login: DockerCredential) -> String {
    let fields = match login {
        DockerCredential::IdentityToken(token) => {
            json!({"serveraddress": registry, "identitytoken": token})
        }
        DockerCredential::UsernamePassword(name, password) => {
            json!({"serveraddress": registry, "username": name, "password": password})
        }
    };
    BASE64_URL_SAFE.encode(fields.to_string())
}

fn registry_of(image: &str) -> &str {
    match image.split_once('/') {
        Some(("docker.io", _)) => DEFAULT_REGISTRY,
        Some((first, _)) if first.contains(['.', ':']) || first == "localhost" => first,
        _ => DEFAULT_REGISTRY,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_gets_its_registry_as_with_docker() {
        assert_eq!(registry_of("localhost:5000/ee"), "localhost:5000");
        assert_eq!(registry_of("registry.example/team/ee:1"), "registry.example");
        assert_eq!(registry_of("team/ee:1.2"), DEFAULT_REGISTRY);
    }
}
