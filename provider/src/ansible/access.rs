//! The files that `ssh` needs in a run: key, password and known hosts.

use std::path::PathBuf;
use std::{fs, io};

use secrecy::ExposeSecret;

use super::paths::Paths;
use super::processes::{Command, Environment};
use super::workspace::Folders;
use crate::model::config::Config;
use crate::model::hosts::pins::{self, Pins};
use crate::model::hosts::ssh::{self, Options};
use crate::model::hosts::targets::Targets;

/// Names the password's file. When it is set, this program is being run by `ssh` as its askpass.
const PASSWORD_FILE: &str = "TERRAFORM_ANSIBLE_ASKPASS";

pub struct Access {
    pub folders: Folders,
    pub options: Options,
    pub key_file: Option<PathBuf>,
    /// For each `ssh` that may have to give `ssh.password`.
    pub environment: Environment,
    known_hosts: String,
}

impl Access {
    pub fn write(
        folders: Folders,
        config: &Config,
        paths: &Paths,
        targets: &Targets,
        pins: &Pins,
    ) -> io::Result<Access> {
        let settings = &config.credentials.ssh;
        let key_file = match &settings.private_key {
            // `ssh` rejects a key that lacks its last newline, or has those of Windows.
            Some(key) => {
                let lines: Vec<_> = key.expose_secret().trim().lines().map(str::trim).collect();
                Some(folders.write("key", lines.join("\n") + "\n")?)
            }
            None => settings.private_key_file.as_ref().map(|path| paths.resolve(path)),
        };

        let mut environment = Environment::new();
        if let Some(password) = &settings.password {
            let file = folders.write("password", password.expose_secret())?;
            let variables = [
                ("SSH_ASKPASS", std::env::current_exe()?.display().to_string()),
                ("SSH_ASKPASS_REQUIRE", "force".to_owned()),
                (PASSWORD_FILE, file.display().to_string()),
            ];
            environment.extend(variables.map(|(name, value)| (name.to_owned(), Some(value))));
        }

        let [known_hosts, jump_config] =
            ["known_hosts", "jump"].map(|name| folders.sockets.join(name).display().to_string());
        let files = ssh::Files { known_hosts: &known_hosts, jump_config: &jump_config };
        let pins = pins::known_hosts(&config.run, targets, pins);
        fs::write(&known_hosts, pins.iter().map(|line| format!("{line}\n")).collect::<String>())?;
        let key = key_file.as_ref().map(|path| path.to_string_lossy());
        fs::write(&jump_config, ssh::jump_config(settings, key.as_deref(), &files))?;
        let options = ssh::options(&config.run, targets, settings, &pins, &files);
        Ok(Access { folders, options, key_file, environment, known_hosts })
    }

    /// A command line that Ansible ran to reach a host, in the setting of `ansible`.
    pub fn command(&self, ansible: &Command, line: &[String]) -> Command {
        let mut command = ansible.clone();
        command.program = line.first().map(Into::into).unwrap_or_default();
        command.arguments = line.iter().skip(1).map(Into::into).collect();
        command.environment.extend(self.environment.clone());
        command
    }

    /// The keys that the run started with, and those that `ssh` added on first contact.
    pub fn pins(&self) -> Pins {
        let lines = fs::read_to_string(&self.known_hosts).unwrap_or_default();
        lines.lines().filter(|line| !line.is_empty()).map(Into::into).collect()
    }
}

/// If `ssh` runs this program to answer `prompt`: the answer. Only a password is ever given.
pub fn answer(prompt: Option<&str>) -> Option<io::Result<String>> {
    let file = std::env::var_os(PASSWORD_FILE)?;
    Some(match prompt {
        Some(prompt) if prompt.to_lowercase().contains("password") => fs::read_to_string(file),
        _ => Err(io::Error::other("nobody can answer this prompt under Terraform")),
    })
}
