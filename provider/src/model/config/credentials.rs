//! The arguments that say how to log in and how to open vaults. The provider block has them too.

use std::collections::BTreeMap;
use std::path::Path;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Number;

use super::Variables;
use crate::model::support::json::leaves;
use itertools::Itertools;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Credentials {
    pub ssh: Ssh,
    pub become_password: Option<SecretString>,
    /// The key is the vault id.
    pub vault_passwords: BTreeMap<String, SecretString>,
    pub vault_password_files: Vec<VaultPasswordFile>,
    pub secret_vars: Variables,
}

/// An entry of `vault_password_files`: a path, or `id@path` as for Ansible's `--vault-id`.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct VaultPasswordFile {
    vault_id: Option<String>,
    pub path: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Ssh {
    pub user: Option<String>,
    pub private_key: Option<SecretString>,
    pub private_key_file: Option<String>,
    pub password: Option<SecretString>,
    pub proxy_jump: Option<String>,
    pub proxy_private_key: Option<SecretString>,
    pub proxy_private_key_file: Option<String>,
    pub proxy_password: Option<SecretString>,
    pub extra_args: Option<Vec<String>>,
    pub host_key_checking: Option<HostKeyChecking>,
}

/// The rule for which key a host without `host_keys` has to offer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HostKeyChecking {
    /// The key that it offered at first contact.
    #[default]
    Pin,
    /// A key from the user's own `known_hosts`.
    Strict,
    /// Any key.
    Off,
}

impl Credentials {
    /// Returns these credentials, with `defaults` for whatever they leave unset.
    pub fn or(&self, defaults: &Credentials) -> Credentials {
        let own = self.clone();
        let base = defaults.clone();
        Credentials {
            ssh: own.ssh.or(base.ssh),
            become_password: own.become_password.or(base.become_password),
            vault_passwords: base.vault_passwords.into_iter().chain(own.vault_passwords).collect(),
            vault_password_files: [own.vault_password_files, base.vault_password_files].concat(),
            secret_vars: base.secret_vars.into_iter().chain(own.secret_vars).collect(),
        }
    }

    /// Lists every value that must not be shown.
    pub fn secrets(&self) -> Vec<String> {
        let ssh = &self.ssh;
        let logins = [&ssh.private_key, &ssh.password, &ssh.proxy_private_key, &ssh.proxy_password];
        let passwords = self.become_password.iter().chain(self.vault_passwords.values());
        let given = logins.into_iter().flatten().chain(passwords);
        let in_variables = self
            .secret_vars
            .values()
            .flat_map(leaves)
            .filter_map(|leaf| leaf.as_str().or(leaf.as_number().map(Number::as_str)));
        given.map(|secret| secret.expose_secret()).chain(in_variables).map(String::from).collect()
    }
}

impl From<String> for VaultPasswordFile {
    fn from(entry: String) -> VaultPasswordFile {
        match entry.split_once('@') {
            Some((id, path)) if !id.is_empty() && !id.contains('/') && !path.is_empty() => {
                VaultPasswordFile { vault_id: Some(id.to_owned()), path: path.to_owned() }
            }
            _ => VaultPasswordFile { vault_id: None, path: entry },
        }
    }
}

impl VaultPasswordFile {
    /// Returns the whole entry. If a file has that name, the `@` is part of its path.
    pub fn as_written(&self) -> String {
        self.vault_id.iter().chain([&self.path]).join("@")
    }

    /// Returns the vault id of an entry whose file was found at `found`.
    pub fn vault_id_at(&self, found: &Path) -> Option<&str> {
        self.vault_id.as_deref().filter(|_| !found.ends_with(self.as_written()))
    }
}

impl Ssh {
    pub fn has_private_key(&self) -> bool {
        self.private_key.is_some() || self.private_key_file.is_some()
    }

    pub fn has_proxy_private_key(&self) -> bool {
        self.proxy_private_key.is_some() || self.proxy_private_key_file.is_some()
    }

    /// Returns the jump hosts' password. A jump host with its own key never gets the hosts' one.
    pub fn password_for_proxy(&self) -> Option<&SecretString> {
        if self.proxy_password.is_some() || self.has_proxy_private_key() {
            return self.proxy_password.as_ref();
        }
        self.password.as_ref()
    }

    fn or(self, defaults: Ssh) -> Ssh {
        // A key's text and its file are one setting, so a default for one cannot join the other.
        let key_source = if self.has_private_key() { &self } else { &defaults };
        let proxy_key_source = if self.has_proxy_private_key() { &self } else { &defaults };
        Ssh {
            proxy_private_key: proxy_key_source.proxy_private_key.clone(),
            proxy_private_key_file: proxy_key_source.proxy_private_key_file.clone(),
            private_key: key_source.private_key.clone(),
            private_key_file: key_source.private_key_file.clone(),
            user: self.user.or(defaults.user),
            password: self.password.or(defaults.password),
            proxy_jump: self.proxy_jump.or(defaults.proxy_jump),
            proxy_password: self.proxy_password.or(defaults.proxy_password),
            extra_args: self.extra_args.or(defaults.extra_args),
            host_key_checking: self.host_key_checking.or(defaults.host_key_checking),
        }
    }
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
        assert_eq!(merged.secrets(), ["7", "provider"]);
    }
}
