//! Finds an image, and pulls it if need be.

use std::time::Duration;

use bollard::errors::Error;
use serde_json::Value as Json;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{DockerEngine, registry_login};
use crate::model::config::Pull;

const PULL_TIME_LIMIT: Duration = Duration::from_secs(1800);

/// A credential helper may wait for a person to unlock a keychain.
const LOGIN_TIME_LIMIT: Duration = Duration::from_secs(120);

impl DockerEngine {
    /// Pulls `image` as `pull` says, and returns its id, which is a digest that covers all layers.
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

    /// A public image needs no login, so a failure to get the login is reported only if the pull
    /// fails.
    async fn pull(&self, image: &str) -> Result<(), String> {
        tracing::info!("pulling {image}");
        let name = image.to_owned();
        let lookup =
            timeout(LOGIN_TIME_LIMIT, spawn_blocking(move || registry_login::header_for(&name)));
        let login = match lookup.await {
            Ok(Ok(login)) => login,
            _ => Err("the credential helper gave no answer".to_owned()),
        };
        let answer = self.request_pull(image, login.clone().unwrap_or_default()).await;
        let failure = answer.map_or_else(|error| Some(error.to_string()), |text| error_in(&text));
        match (failure, login) {
            (None, _) => Ok(()),
            (Some(why), Ok(_)) => Err(why),
            (Some(why), Err(fault)) => Err(format!("{why}.\nNo login was sent, since {fault}")),
        }
    }

    /// Calls the engine without bollard, which would encode the login in the wrong base 64
    /// alphabet.
    async fn request_pull(&self, image: &str, login: Option<String>) -> reqwest::Result<String> {
        let socket = self.host.trim_start_matches("unix://");
        let client = reqwest::Client::builder().unix_socket(socket).tls_certs_only([]).build()?;
        let mut url = reqwest::Url::parse("http://localhost/images/create").expect("it is valid");
        url.query_pairs_mut().append_pair("fromImage", &with_tag(image));
        let mut request = client.post(url);
        if let Some(login) = login {
            request = request.header("X-Registry-Auth", login);
        }
        request.send().await?.text().await
    }
}

/// Finds the error in the answer to a pull: a `message`, or an `error` among the lines of progress.
fn error_in(answer: &str) -> Option<String> {
    let error_of = |report: Json| {
        let fields = [&report["errorDetail"]["message"], &report["error"], &report["message"]];
        fields.into_iter().find_map(Json::as_str).map(String::from)
    };
    serde_json::Deserializer::from_str(answer).into_iter().map_while(Result::ok).find_map(error_of)
}

/// Adds the default tag, without which the engine would pull every tag of the image.
fn with_tag(image: &str) -> String {
    let name = image.rsplit('/').next().unwrap_or(image);
    if name.contains([':', '@']) { image.to_owned() } else { format!("{image}:latest") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_gets_its_tag_as_with_docker() {
        assert_eq!(with_tag("localhost:5000/ee"), "localhost:5000/ee:latest");
        assert_eq!(with_tag("team/ee:1"), "team/ee:1");
        assert_eq!(with_tag("ee@sha256:00"), "ee@sha256:00");
    }
}
