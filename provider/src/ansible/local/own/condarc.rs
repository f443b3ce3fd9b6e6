//! The user's conda settings for mirrors, proxies and certificates.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use rattler_conda_types::ChannelConfig;
use reqwest::{Certificate, Client, NoProxy, Proxy};
use serde::Deserialize;
use serde_yaml::{Mapping, Value as Yaml};

use crate::ansible::process::Environment;

const CHANNEL: &str = "conda-forge";

/// A download is given up after this long with no byte.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// As conda and mamba search them. A later file's setting takes the place of an earlier one's.
const FILES: [(&str, &str); 11] = [
    ("", "/etc/conda/.condarc"),
    ("", "/etc/conda/condarc"),
    ("CONDA_ROOT", "/.condarc"),
    ("XDG_CONFIG_HOME", "/conda/.condarc"),
    ("HOME", "/.config/conda/.condarc"),
    ("HOME", "/.conda/.condarc"),
    ("HOME", "/.condarc"),
    ("HOME", "/.mambarc"),
    ("CONDA_PREFIX", "/.condarc"),
    ("CONDARC", ""),
    ("MAMBARC", ""),
];

const VARIABLES: [(&str, &str); 2] =
    [("CONDA_CHANNEL_ALIAS", "channel_alias"), ("CONDA_SSL_VERIFY", "ssl_verify")];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condarc {
    channel_alias: Option<String>,
    channels: Vec<String>,
    custom_channels: BTreeMap<String, String>,
    mirrored_channels: BTreeMap<String, Vec<String>>,
    proxy_servers: BTreeMap<String, Option<String>>,
    /// A boolean, the word `truststore`, or a file of certificates.
    ssl_verify: Yaml,
    #[serde(skip)]
    certificates: Option<PathBuf>,
}

impl Condarc {
    pub fn read(environment: &Environment) -> Result<Condarc, String> {
        let variable = |name: &str| environment.get(OsStr::new(name))?.to_str().map(str::to_owned);
        let mut settings = Mapping::new();
        for (base, rest) in FILES {
            let base = if base.is_empty() { Some(String::new()) } else { variable(base) };
            let Some(path) = base.map(|base| base + rest) else { continue };
            let Ok(bytes) = fs::read(&path) else { continue };
            let text = String::from_utf8_lossy(&bytes);
            let file: Option<Mapping> = serde_yaml::from_str(text.trim_start_matches('\u{feff}'))
                .map_err(|error| {
                format!("`{path}` is not conda's settings in YAML: {error}.")
            })?;
            settings.extend(file.into_iter().flatten().filter(|(_, value)| !value.is_null()));
        }
        for (name, setting) in VARIABLES {
            settings.extend(variable(name).map(|value| (setting.into(), value.into())));
        }
        let mut condarc: Condarc = serde_yaml::from_value(settings.into())
            .map_err(|error| format!("A setting in `.condarc` is not valid: {error}."))?;
        let named = condarc.ssl_verify.as_str().filter(|word| !is_keyword(word)).map(Into::into);
        let bundles = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"].into_iter().filter_map(variable);
        condarc.certificates =
            named.into_iter().chain(bundles).find(|it| !it.is_empty()).map(Into::into);
        Ok(condarc)
    }

    /// The address of conda-forge, with no `/` at its end.
    pub fn channel(&self) -> String {
        let below = |server: &str| format!("{}/{CHANNEL}", server.trim_end_matches('/'));
        let mirror = self.mirrored_channels.get(CHANNEL).and_then(|mirrors| mirrors.first());
        let mut listed = self.channels.iter().map(|channel| channel.trim_end_matches('/'));
        let listed = listed.find(|it| it.contains("://") && it.ends_with(&format!("/{CHANNEL}")));
        let usual = ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias;
        let server = self.custom_channels.get(CHANNEL).or(self.channel_alias.as_ref());
        match mirror.map(|mirror| mirror.trim_end_matches('/')).or(listed) {
            Some(channel) => channel.to_owned(),
            None => below(server.map_or(usual.as_str(), String::as_str)),
        }
    }

    /// With no `proxy_servers`, it goes by `HTTPS_PROXY` and its kind.
    pub fn client(&self) -> Result<Client, String> {
        let mut client = Client::builder().read_timeout(LONGEST_SILENCE);
        client = client.connect_timeout(LONGEST_SILENCE);
        for (scheme, server) in &self.proxy_servers {
            let proxy = match (scheme.as_str(), server) {
                ("http", Some(server)) => Proxy::http(server),
                ("https", Some(server)) => Proxy::https(server),
                _ => continue,
            };
            let proxy =
                proxy.map_err(|_| format!("`proxy_servers.{scheme}` is not an address."))?;
            client = client.proxy(proxy.no_proxy(NoProxy::from_env()));
        }
        if self.ssl_verify == false || self.ssl_verify.as_str().is_some_and(is_false) {
            // The lock file's hashes still vouch for each download.
            client = client.tls_danger_accept_invalid_certs(true);
        } else if let Some(file) = &self.certificates {
            let unreadable = |why: String| format!("The certificates `{}`: {why}.", file.display());
            let bundle = fs::read(file).map_err(|error| unreadable(error.to_string()))?;
            let certificates = Certificate::from_pem_bundle(&bundle);
            client = client.tls_certs_only(certificates.map_err(|it| unreadable(it.to_string()))?);
        }
        client.build().map_err(|error| with_causes(&error))
    }
}

pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).join(": ")
}

fn is_false(word: &str) -> bool {
    ["false", "no", "off", "0"].contains(&word.to_lowercase().as_str())
}

fn is_keyword(word: &str) -> bool {
    is_false(word)
        || ["true", "yes", "on", "1", "truststore"].contains(&word.to_lowercase().as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, variables: &[(&str, &str)]) -> Result<Condarc, String> {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join(".condarc"), text).unwrap();
        let variables = variables.iter().map(|(name, value)| (name.into(), value.into()));
        Condarc::read(&variables.chain([("HOME".into(), home.path().into())]).collect())
    }

    #[test]
    fn each_way_to_name_a_mirror_leads_to_it() {
        let files = [
            "channel_alias: http://localhost/all/",
            "\u{feff}# Ours\r\nchannel_alias: http://localhost/all\r\nchannels:\r\n",
            "channel_alias: http://localhost/other\ncustom_channels: {conda-forge: 'http://localhost/all'}",
            "channels: [defaults, 'http://localhost/all/conda-forge/']",
            "mirrored_channels: {conda-forge: ['http://localhost/all/conda-forge']}",
        ];
        for text in files {
            assert_eq!(read(text, &[]).unwrap().channel(), "http://localhost/all/conda-forge");
        }
        let overridden = read(files[0], &[("CONDA_CHANNEL_ALIAS", "file:///mirror")]);
        assert_eq!(overridden.unwrap().channel(), "file:///mirror/conda-forge");
        assert!(read("# Nothing\n", &[]).unwrap().channel().starts_with("https://"));
    }

    #[test]
    fn certificates_come_from_the_setting_or_else_from_the_environment() {
        let bundle = [("REQUESTS_CA_BUNDLE", "/usual.pem")];
        let certificates = |text| read(text, &bundle).unwrap().certificates.unwrap();
        assert_eq!(certificates("ssl_verify: /own.pem"), PathBuf::from("/own.pem"));
        for text in ["ssl_verify: true", "ssl_verify: yes", "ssl_verify: truststore", ""] {
            assert_eq!(certificates(text), PathBuf::from("/usual.pem"));
        }
    }

    #[test]
    fn a_broken_file_is_named() {
        assert!(
            read("channels: [", &[]).unwrap_err().contains(".condarc` is not conda's settings")
        );
    }
}
