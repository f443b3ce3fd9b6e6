//! The arguments of a resource and of the provider block, with their defaults.

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value as Json};
use wildmatch::WildMatch;

pub type Variables = Map<String, Json>;

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub run: RunArguments,
    pub policy: Policy,
    pub credentials: Credentials,
}

/// Arguments whose change runs the playbook.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct RunArguments {
    pub playbook: String,
    /// `None` and an empty map differ: only the first can fall back on `ansible.cfg`'s inventory.
    pub hosts: Option<BTreeMap<String, DeclaredHost>>,
    pub host_vars: BTreeMap<String, Option<Variables>>,
    pub group_vars: BTreeMap<String, Option<Variables>>,
    pub group_children: BTreeMap<String, Vec<String>>,
    pub extra_vars: Variables,
    pub inventory_files: Option<Vec<String>>,
    pub vars_files: Vec<String>,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    pub limit: Vec<String>,
    pub working_directory: Option<String>,
    pub environment: BTreeMap<String, String>,
    pub requirements_file: Option<String>,
    pub triggers: Json,
    pub source_paths: Vec<String>,
    pub secret_vars: Variables,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct DeclaredHost {
    pub address: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub groups: Vec<String>,
    pub connection: Option<String>,
    pub instance_id: Option<String>,
    pub host_keys: Vec<String>,
    pub container: Option<String>,
    pub network: Option<String>,
}

/// Arguments whose change is only saved.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub diff: bool,
    pub on_drift: Reaction,
    pub on_unreachable: Reaction,
    pub ignore_drift: Vec<IgnoreRule>,
    pub hold: BTreeMap<String, Hold>,
    pub watch: Vec<String>,
    pub remediate: Remediate,
    pub fast_check: OnByDefault,
    pub destroy_playbook: Option<String>,
    pub lock: OnByDefault,
    pub forks: Option<u32>,
    pub log_file: Option<String>,
    pub verbosity: u8,
    pub timeouts: Timeouts,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct OnByDefault(pub bool);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reaction {
    #[default]
    Update,
    Warn,
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Remediate {
    #[default]
    All,
    Drifted,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct IgnoreRule {
    pub task: Option<String>,
    pub path: Option<String>,
    pub host: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Hold {
    pub reason: String,
    pub until: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct Timeouts {
    #[serde(deserialize_with = "duration")]
    pub connect: Duration,
    #[serde(deserialize_with = "duration")]
    pub check: Duration,
    #[serde(deserialize_with = "duration")]
    pub apply: Duration,
    #[serde(deserialize_with = "duration")]
    pub lock: Duration,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Credentials {
    pub ssh: Ssh,
    pub become_password: Option<SecretString>,
    pub vault_passwords: BTreeMap<String, SecretString>,
    pub vault_password_files: Vec<String>,
    pub secret_vars: Variables,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Ssh {
    pub user: Option<String>,
    pub private_key: Option<SecretString>,
    pub private_key_file: Option<String>,
    pub password: Option<SecretString>,
    pub proxy_jump: Option<String>,
    pub extra_args: Option<Vec<String>>,
    pub host_key_checking: Option<HostKeyChecking>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HostKeyChecking {
    #[default]
    Pin,
    Strict,
    Off,
}

/// The provider block, less its [`Credentials`].
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ProviderConfig {
    pub ansible_playbook: Option<String>,
    pub docker_host: Option<String>,
    pub cache_dir: Option<String>,
    pub max_forks: Option<u32>,
}

impl Config {
    /// `arguments` has no entry for what is unset.
    pub fn parse(arguments: &Json) -> Result<Config, serde_json::Error> {
        Ok(Config {
            run: RunArguments::deserialize(arguments)?,
            policy: Policy::deserialize(arguments)?,
            credentials: Credentials::deserialize(arguments)?,
        })
    }
}

impl RunArguments {
    pub fn hosts(&self) -> impl Iterator<Item = (&String, &DeclaredHost)> {
        self.hosts.iter().flatten()
    }

    pub fn inventory_files(&self) -> &[String] {
        self.inventory_files.as_deref().unwrap_or_default()
    }
}

impl IgnoreRule {
    /// A task has two names, with and without its role.
    pub fn matches(&self, host: &str, task: &str, path: Option<&str>) -> bool {
        let fits = |glob: &Option<String>, text: Option<&str>| match glob {
            Some(glob) => text.is_some_and(|text| WildMatch::new(glob).matches(text)),
            None => true,
        };
        let without_role = task.split_once(" : ").map(|(_, name)| name);
        fits(&self.host, Some(host))
            && fits(&self.path, path)
            && (fits(&self.task, Some(task)) || fits(&self.task, without_role))
    }
}

impl Hold {
    pub fn expired_at(&self, now: jiff::Timestamp) -> bool {
        self.until.as_ref().and_then(|until| until.parse().ok()).is_some_and(|until| now >= until)
    }
}

impl Credentials {
    /// These, with `defaults` for whatever they leave unset.
    pub fn or(&self, defaults: &Credentials) -> Credentials {
        let (own, base) = (self.clone(), defaults.clone());
        // The two ways to give a key are one setting.
        let has_key = own.ssh.private_key.is_some() || own.ssh.private_key_file.is_some();
        let key = if has_key { &self.ssh } else { &defaults.ssh };
        Credentials {
            ssh: Ssh {
                user: own.ssh.user.or(base.ssh.user),
                private_key: key.private_key.clone(),
                private_key_file: key.private_key_file.clone(),
                password: own.ssh.password.or(base.ssh.password),
                proxy_jump: own.ssh.proxy_jump.or(base.ssh.proxy_jump),
                extra_args: own.ssh.extra_args.or(base.ssh.extra_args),
                host_key_checking: own.ssh.host_key_checking.or(base.ssh.host_key_checking),
            },
            become_password: own.become_password.or(base.become_password),
            vault_passwords: base.vault_passwords.into_iter().chain(own.vault_passwords).collect(),
            vault_password_files: [own.vault_password_files, base.vault_password_files].concat(),
            secret_vars: base.secret_vars.into_iter().chain(own.secret_vars).collect(),
        }
    }

    /// Every value that must not be shown.
    pub fn secrets(&self) -> Vec<String> {
        let single = [&self.ssh.private_key, &self.ssh.password, &self.become_password];
        let passwords = single.into_iter().flatten().chain(self.vault_passwords.values());
        let mut secrets: Vec<_> = passwords.map(|each| each.expose_secret().to_owned()).collect();
        let mut pending: Vec<&Json> = self.secret_vars.values().collect();
        while let Some(value) = pending.pop() {
            match value {
                Json::String(text) => secrets.push(text.clone()),
                Json::Number(number) => secrets.push(number.to_string()),
                Json::Array(items) => pending.extend(items),
                Json::Object(entries) => pending.extend(entries.values()),
                Json::Null | Json::Bool(_) => {}
            }
        }
        secrets
    }
}

impl Default for OnByDefault {
    fn default() -> Self {
        OnByDefault(true)
    }
}

impl Default for Timeouts {
    fn default() -> Self {
        let minutes = |minutes: u64| Duration::from_secs(60 * minutes);
        Timeouts { connect: minutes(5), check: minutes(10), apply: minutes(60), lock: minutes(10) }
    }
}

/// Such as `90s` or `1h30m`, and under a year, so that no deadline overflows.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let duration = Duration::try_from(text.parse::<jiff::SignedDuration>().ok()?).ok()?;
    (duration.as_secs() < 365 * 24 * 3600).then_some(duration)
}

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(input)?).ok_or(serde::de::Error::custom("not a duration"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_resource_overrides_the_provider_field_by_field() {
        let parse = |json| Credentials::deserialize(&json).unwrap();
        let provider = parse(json!({
            "ssh": {"user": "ops", "private_key": "KEY"},
            "secret_vars": {"a": "provider", "b": "provider"},
        }));
        let resource = parse(json!({"ssh": {"private_key_file": "id"}, "secret_vars": {"a": [7]}}));

        let merged = resource.or(&provider);

        assert_eq!(merged.ssh.user.as_deref(), Some("ops"));
        assert_eq!(merged.ssh.private_key_file.as_deref(), Some("id"));
        assert_eq!(merged.secrets(), ["provider", "7"]);
    }

    #[test]
    fn an_ignore_rule_needs_all_of_its_fields() {
        let rule = |json| IgnoreRule::deserialize(&json).unwrap();
        let matches = |json| rule(json).matches("web1", "app : Write [x]", Some("/etc/a/b.conf"));

        assert!(matches(json!({"task": "Write [x]"})));
        assert!(matches(json!({"task": "app : *", "path": "/etc/*.conf", "host": "web?"})));
        assert!(!matches(json!({"task": "Write*", "host": "db*"})));
        assert!(!rule(json!({"path": "*"})).matches("web1", "Start", None));
    }
}
