//! Finds an image, and pulls it if need be.

use std::time::Duration;

use bollard::auth::DockerCredentials;
use bollard::errors::Error;
use bollard::query_parameters::CreateImageOptions;
use docker_credential::{DockerCredential, get_credential, get_podman_credential};
use futures_util::StreamExt;
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::Engine;
use crate::model::config::Pull;

const PULL_TIME_LIMIT: Duration = Duration::from_secs(1800);

/// `docker login` stores the login for an image that names no registry under this key.
const DEFAULT_REGISTRY: &str = "https://index.docker.io/v1/";

impl Engine {
    /// The digest of the image's configuration, which covers all its layers.
    pub async fn image_id(&self, image: &str, pull: Pull) -> Result<String, String> {
        if pull != Pull::Always
            && let Some(id) = self.local_image(image).await?
        {
            return Ok(id);
        }
        if pull != Pull::Never {
            let pulled = timeout(PULL_TIME_LIMIT, self.pull(image)).await;
            let pulled = pulled.map_err(|_| format!("the pull of `{image}` took too long"))?;
            pulled.map_err(|error| format!("cannot pull `{image}`: {error}"))?;
        }
        self.local_image(image).await?.ok_or(format!("the engine has no image `{image}`"))
    }

    async fn local_image(&self, image: &str) -> Result<Option<String>, String> {
        match self.client.inspect_image(image).await {
            Ok(found) => Ok(found.id),
            Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
            Err(error) => Err(error.to_string()),
        }
    }

    async fn pull(&self, image: &str) -> Result<(), Error> {
        tracing::info!("pulling {image}");
        let options =
            CreateImageOptions { from_image: Some(with_tag(image)), ..Default::default() };
        let login = block_in_place(|| login_for(registry_of(image)));
        let client = self.client.clone().with_timeout(PULL_TIME_LIMIT);
        let mut progress = client.create_image(Some(options), None, login);
        while progress.next().await.transpose()?.is_some() {}
        Ok(())
    }
}

/// With no tag, the engine would pull them all.
fn with_tag(image: &str) -> String {
    let name = image.rsplit('/').next().unwrap_or(image);
    if name.contains([':', '@']) { image.to_owned() } else { format!("{image}:latest") }
}

fn registry_of(image: &str) -> &str {
    match image.split_once('/') {
        Some(("docker.io", _)) => DEFAULT_REGISTRY,
        Some((first, _)) if first.contains(['.', ':']) || first == "localhost" => first,
        _ => DEFAULT_REGISTRY,
    }
}

fn login_for(registry: &str) -> Option<DockerCredentials> {
    let stored = get_credential(registry).or_else(|_| get_podman_credential(registry)).ok()?;
    let login = DockerCredentials { serveraddress: Some(registry.into()), ..Default::default() };
    Some(match stored {
        DockerCredential::IdentityToken(token) => {
            DockerCredentials { identitytoken: Some(token), ..login }
        }
        DockerCredential::UsernamePassword(name, password) => {
            DockerCredentials { username: Some(name), password: Some(password), ..login }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_gets_its_tag_and_its_registry_as_with_docker() {
        assert_eq!(with_tag("localhost:5000/ee"), "localhost:5000/ee:latest");
        assert_eq!(with_tag("team/ee:1"), "team/ee:1");
        assert_eq!(with_tag("ee@sha256:00"), "ee@sha256:00");
        assert_eq!(registry_of("localhost:5000/ee"), "localhost:5000");
        assert_eq!(registry_of("registry.example/team/ee:1"), "registry.example");
        assert_eq!(registry_of("team/ee:1.2"), DEFAULT_REGISTRY);
    }
}
