//! The options and files that `ssh` needs in a run or a replay: keys, passwords and known hosts.

use std::collections::BTreeMap;
use std::ffi::OsString;

use itertools::Itertools;
use secrecy::{ExposeSecret, SecretString};

use super::Content;
use crate::model::config::Config;
use crate::model::hosts::{Options, Pins, Targets, pins, ssh};
use crate::model::inputs::ProjectFiles;
use crate::model::run::locations::{ASKPASS, SOCKETS, local, private};

/// The variables that name the passwords' files, for the program that `ssh` asks.
pub const PASSWORD_FILE_VARIABLE: &str = "TERRAFORM_ANSIBLE_ASKPASS";
pub const PROXY_PASSWORD_FILE_VARIABLE: &str = "TERRAFORM_ANSIBLE_ASKPASS_PROXY";

pub struct SshAccess {
    pub options: Options,
    /// The files to write, by symbolic path.
    pub files: BTreeMap<String, Content>,
    /// The file to read back at the end, since `ssh` adds new keys to it.
    pub known_hosts_file: String,
    pub key_file: Option<OsString>,
    /// The variables for each `ssh` that may have to give a password.
    pub environment: BTreeMap<String, String>,
}

impl SshAccess {
    pub fn new(
        config: &Config,
        project: &ProjectFiles,
        targets: &Targets,
        pins: &Pins,
    ) -> SshAccess {
        let login = &config.credentials.ssh;
        let mut files = BTreeMap::new();

        let mut key_file = project.private_key_file.as_deref().map(local);
        if let Some(key) = &login.private_key {
            files.insert(private("key"), key_content(key));
            key_file = Some(private("key").into());
        }
        let mut proxy_key_file = project.proxy_private_key_file.as_deref().map(local);
        if let Some(key) = &login.proxy_private_key {
            files.insert(private("proxy_key"), key_content(key));
            proxy_key_file = Some(private("proxy_key").into());
        }

        let mut environment = BTreeMap::new();
        let passwords = [
            (login.password.as_ref(), "password", PASSWORD_FILE_VARIABLE),
            (login.password_for_proxy(), "proxy_password", PROXY_PASSWORD_FILE_VARIABLE),
        ];
        for (password, file, variable) in passwords {
            let Some(password) = password else { continue };
            files.insert(private(file), Content::Exact(password.clone()));
            environment.insert("SSH_ASKPASS".to_owned(), ASKPASS.to_owned());
            environment.insert("SSH_ASKPASS_REQUIRE".to_owned(), "force".to_owned());
            environment.insert(variable.to_owned(), private(file));
        }

        let known_hosts_file = format!("{SOCKETS}/known_hosts");
        let jump_file = format!("{SOCKETS}/jump");
        let ssh_files = ssh::Files { known_hosts: &known_hosts_file, jump_config: &jump_file };
        let trusted = pins::known_hosts(&config.run, targets, pins);
        let options = ssh::options(&config.run, targets, login, &trusted, &ssh_files);
        let key_path =
            proxy_key_file.as_ref().or(key_file.as_ref()).map(|path| path.to_string_lossy());
        let jump_config = ssh::jump_config(login, key_path.as_deref(), &ssh_files);
        let known_hosts: String = trusted.iter().map(|line| format!("{line}\n")).collect();
        files.insert(jump_file, Content::SshConfig(jump_config));
        files.insert(known_hosts_file.clone(), Content::exact(known_hosts));

        SshAccess { options, files, known_hosts_file, key_file, environment }
    }
}

/// `ssh` rejects a key that lacks its last newline, or has Windows line endings.
fn key_content(key: &SecretString) -> Content {
    Content::exact(key.expose_secret().trim().lines().map(str::trim).join("\n") + "\n")
}
