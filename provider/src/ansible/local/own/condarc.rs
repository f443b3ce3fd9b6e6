//! The user's conda settings for mirrors, proxies and certificates.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use itertools::Itertools;
use rattler_conda_types::ChannelConfig;
use regex::{Captures, Regex};
use reqwest::{Certificate, Client, NoProxy, Proxy};
use serde::Deserialize;
use yaml_serde::{Mapping, Value as Yaml};

use crate::ansible::paths::paths_in;
use crate::ansible::process::Environment;

const CHANNEL: &str = "conda-forge";

/// A download is given up after this long without a byte.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// The places that hold settings, in conda's order. A later setting overrides an earlier one. A
/// place that ends in `/` is a folder, which can hold each of [`NAMES_IN_FOLDER`].
const PLACES: [&str; 11] = [
    "/etc/conda/",
    "/var/lib/conda/",
    "$CONDA_ROOT/",
    "$XDG_CONFIG_HOME/conda/",
    "$HOME/.config/conda/",
    "$HOME/.conda/",
    "$HOME/.condarc",
    "$HOME/.mambarc",
    "$CONDA_PREFIX/",
    "$CONDARC",
    "$MAMBARC",
];

/// The last name is that of a folder of YAML files.
const NAMES_IN_FOLDER: [&str; 3] = [".condarc", "condarc", "condarc.d"];

/// Conda accepts the first name of each pair as another spelling of the second.
const ALIASES: [(&str, &str); 2] = [("verify_ssl", "ssl_verify"), ("channel", "channels")];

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
    /// A boolean, the word `truststore`, or a file or a folder of certificates.
    ssl_verify: Yaml,
    #[serde(skip)]
    certificates: Option<PathBuf>,
}

impl Condarc {
    pub fn read(environment: &Environment) -> Result<Condarc, String> {
        let variable = |name: &str| environment.get(OsStr::new(name))?.to_str().map(str::to_owned);
        let mut settings = Mapping::new();
        for path in files(&variable) {
            let Ok(bytes) = fs::read(&path) else { continue };
            let text = String::from_utf8_lossy(&bytes);
            let file: Option<Mapping> = yaml_serde::from_str(text.trim_start_matches('\u{feff}'))
                .map_err(|error| {
                format!("`{}` is not conda's settings in YAML: {error}.", path.display())
            })?;
            for (name, value) in file.into_iter().flatten().filter(|(_, value)| !value.is_null()) {
                merge(&mut settings, name, value);
            }
        }
        for (name, setting) in VARIABLES {
            settings.extend(variable(name).map(|value| (setting.into(), value.into())));
        }
        let invalid = |error| format!("A setting in `.condarc` is not valid: {error}.");
        let mut settings = Yaml::from(settings);
        // An error quotes the bad value, so validate before variables, such as tokens, are filled
        // in.
        Condarc::deserialize(&settings).map_err(invalid)?;
        expand_variables(&mut settings, &variable);
        let mut condarc = Condarc::deserialize(&settings).map_err(invalid)?;
        let named = condarc.ssl_verify.as_str().filter(|word| !is_keyword(word)).map(Into::into);
        let bundles = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"].into_iter().filter_map(variable);
        condarc.certificates =
            named.into_iter().chain(bundles).find(|path| !path.is_empty()).map(Into::into);
        Ok(condarc)
    }

    /// Returns the address of conda-forge or of its mirror, with no `/` at the end.
    pub fn channel(&self) -> String {
        let below = |server: &str| format!("{}/{CHANNEL}", server.trim_end_matches('/'));
        let mirror = self.mirrored_channels.get(CHANNEL).and_then(|mirrors| mirrors.first());
        let mut listed = self.channels.iter().map(|channel| channel.trim_end_matches('/'));
        let listed =
            listed.find(|url| url.contains("://") && url.ends_with(&format!("/{CHANNEL}")));
        let usual = ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias;
        let server = self.custom_channels.get(CHANNEL).or(self.channel_alias.as_ref());
        match mirror.map(|mirror| mirror.trim_end_matches('/')).or(listed) {
            Some(channel) => channel.to_owned(),
            None => below(server.map_or(usual.as_str(), String::as_str)),
        }
    }

    /// Builds the HTTP client. Without `proxy_servers`, variables such as `HTTPS_PROXY` apply.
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
        } else if let Some(path) = &self.certificates {
            let certificates = read_certificates(path)
                .map_err(|error| format!("The certificates `{}`: {error}.", path.display()))?;
            client = client.tls_certs_only(certificates);
        }
        client.build().map_err(|error| with_causes(&error))
    }
}

pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).join(": ")
}

/// Lists the places where settings can be, in the order in which they are read.
fn files(variable: &impl Fn(&str) -> Option<String>) -> Vec<PathBuf> {
    let places = PLACES.into_iter().flat_map(|place| match place.ends_with('/') {
        true => NAMES_IN_FOLDER.map(|name| format!("{place}{name}")).to_vec(),
        false => vec![place.to_owned()],
    });
    let places = places.filter_map(|place| {
        let (first, rest) = place.split_at(place.find('/').unwrap_or(place.len()));
        let base = first.strip_prefix('$').map_or(Some(String::new()), variable)?;
        Some(PathBuf::from(base + rest))
    });
    let is_yaml =
        |file: &PathBuf| file.extension().is_some_and(|end| end == "yml" || end == "yaml");
    let files = places.flat_map(|place| match files_in(&place) {
        Some(files) => files.filter(is_yaml).collect(),
        None => vec![place],
    });
    files.collect()
}

/// Lists the files in a folder, or returns `None` if `path` is no folder.
fn files_in(path: &Path) -> Option<impl Iterator<Item = PathBuf> + use<>> {
    path.is_dir().then(|| paths_in(path).filter(|file| file.is_file()).sorted())
}

/// Adds a later file's setting. As in conda, maps are joined, and a later list goes first.
fn merge(settings: &mut Mapping, name: Yaml, value: Yaml) {
    let alias = ALIASES.into_iter().find(|(alias, _)| name == *alias);
    let name = alias.map_or(name, |(_, usual)| usual.into());
    match (settings.entry(name).or_insert(Yaml::Null), value) {
        (Yaml::Mapping(earlier), Yaml::Mapping(later)) => earlier.extend(later),
        (Yaml::Sequence(earlier), Yaml::Sequence(later)) => drop(earlier.splice(0..0, later)),
        (earlier, later) => *earlier = later,
    }
}

/// Fills in `$NAME` and `${NAME}` in each string. As in conda, an unset variable is left as
/// written.
fn expand_variables(value: &mut Yaml, variable: &impl Fn(&str) -> Option<String>) {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$([A-Za-z0-9_]+|\{[^}]*\})").expect("the pattern is valid"));
    let value_of = |found: &Captures| {
        variable(found[1].trim_matches(['{', '}'])).unwrap_or_else(|| found[0].to_owned())
    };
    match value {
        Yaml::String(text) => *text = REFERENCE.replace_all(text, value_of).into_owned(),
        Yaml::Sequence(items) => items.iter_mut().for_each(|item| expand_variables(item, variable)),
        Yaml::Mapping(map) => map.values_mut().for_each(|item| expand_variables(item, variable)),
        _ => {}
    }
}

/// Reads a file of certificates, or all such files in a folder.
fn read_certificates(path: &Path) -> Result<Vec<Certificate>, Box<dyn Error>> {
    let read = |file: &Path| -> Result<_, Box<dyn Error>> {
        Ok(Certificate::from_pem_bundle(&fs::read(file)?)?)
    };
    let certificates = match files_in(path) {
        // Such a folder often holds keys and other files too.
        Some(files) => files.filter_map(|file| read(&file).ok()).flatten().collect(),
        None => read(path)?,
    };
    if certificates.is_empty() {
        return Err("there is none in PEM format".into());
    }
    Ok(certificates)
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
    fn variables_are_filled_in_and_never_quoted_by_an_error() {
        let variables = [("TOKEN", "canary"), ("CA", "/ca")];
        let channel = |text| read(text, &variables).unwrap().channel();
        let expected = "http://localhost/t/canary/conda-forge";

        assert_eq!(channel("channel_alias: http://localhost/t/${TOKEN}"), expected);
        assert_eq!(channel("channels: [http://localhost/t/$TOKEN/conda-forge]"), expected);
        assert_eq!(channel("custom_channels: {conda-forge: http://localhost/t/$TOKEN}"), expected);
        assert!(channel("channel_alias: http://localhost/$UNSET").contains("/$UNSET/"));
        let certificates = read("verify_ssl: $CA/own.pem", &variables).unwrap().certificates;
        assert_eq!(certificates.unwrap(), PathBuf::from("/ca/own.pem"));
        assert!(!read("channels: $TOKEN", &variables).unwrap_err().contains("canary"));
    }

    #[test]
    fn the_maps_and_lists_of_several_files_are_joined() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("condarc.d")).unwrap();
        let sites = "channels: [http://localhost/conda-forge]\nproxy_servers: {http: a}";
        fs::write(root.path().join("condarc.d/site.yml"), sites).unwrap();
        let variables = [("CONDA_ROOT", root.path().to_str().unwrap())];

        let condarc = read("channels: [bioconda]\nproxy_servers: {https: b}", &variables).unwrap();

        assert_eq!(condarc.channel(), "http://localhost/conda-forge");
        assert_eq!(Vec::from_iter(condarc.proxy_servers.keys()), ["http", "https"]);
    }

    #[test]
    fn a_broken_file_is_named() {
        assert!(
            read("channels: [", &[]).unwrap_err().contains(".condarc` is not conda's settings")
        );
    }
}
