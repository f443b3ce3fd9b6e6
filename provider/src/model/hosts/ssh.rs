//! The options that `ssh` is run with, which enforce the keys in [`crate::model::hosts::pins`].

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Serialize;

use crate::model::config::{DeclaredHost, HostKeyChecking, RunArguments, Ssh};
use crate::model::hosts::pins::{Pins, alias, pinned_names};
use crate::model::hosts::targets::{Target, Targets};
use crate::model::support::HostName;

/// Paths in the run's private folder, with no character that `ssh` would expand.
pub struct Files<'a> {
    pub known_hosts: &'a str,
    pub jump_config: &'a str,
}

/// Arguments for `ssh`, from which a plugin inside Ansible puts each host's command line together.
/// `ssh` takes the first value that it is given for an option.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Options {
    /// The options that check the key of each declared host.
    pub hosts: BTreeMap<HostName, Vec<String>>,
    /// The options that check the keys of the hosts that are not declared.
    pub other_hosts: Vec<String>,
    /// The options for a login with `ssh.password`, on hosts that have no `ansible_password`.
    pub password: Vec<String>,
    /// The options that come before the user's own, and so override them.
    pub first: Vec<String>,
    /// The options that come after the user's own, and so are only defaults.
    pub last: Vec<String>,
    /// The file for `-F`, if there is a jump host. The connection to a jump host inherits no `-o`.
    pub jump_config: Option<String>,
}

/// The options that end the connection to a frozen host after 15 to 20 seconds.
const KEEP_ALIVE: [&str; 2] = ["ServerAliveInterval=5", "ServerAliveCountMax=3"];

const KEYS_BEFORE_PASSWORD: &str =
    "PreferredAuthentications=publickey,password,keyboard-interactive";

const ONE_PASSWORD_PROMPT: &str = "NumberOfPasswordPrompts=1";

const PASSWORD_LOGIN: [&str; 5] = [
    "BatchMode=no",
    "PasswordAuthentication=yes",
    "KbdInteractiveAuthentication=yes",
    KEYS_BEFORE_PASSWORD,
    ONE_PASSWORD_PROMPT,
];

pub fn options(
    run: &RunArguments,
    targets: &Targets,
    ssh: &Ssh,
    pins: &Pins,
    files: &Files,
) -> Options {
    let keys = KeyChecks {
        mode: ssh.host_key_checking.unwrap_or_default(),
        pinned: pinned_names(pins),
        known_hosts: files.known_hosts,
    };
    let hosts = run
        .hosts()
        .map(|(name, host)| (name.clone(), keys.for_declared_host(name, host, &targets[name])));
    Options {
        hosts: hosts.collect(),
        other_hosts: keys.for_other_hosts(),
        password: if ssh.password.is_some() { arguments(&PASSWORD_LOGIN) } else { Vec::new() },
        first: overriding_arguments(ssh),
        last: arguments(&KEEP_ALIVE),
        jump_config: ssh.proxy_jump.as_ref().map(|_| files.jump_config.to_owned()),
    }
}

/// Writes the configuration for connections to jump hosts, which includes the user's own.
/// `key_file` is the jump hosts' private key.
pub fn jump_config(ssh: &Ssh, key_file: Option<&str>, files: &Files) -> String {
    // New keys go to the first file. The second is how the user accepts a rebuilt jump host.
    let known_hosts = format!("UserKnownHostsFile {} ~/.ssh/known_hosts", files.known_hosts);
    let identity = key_file.map(|path| format!("IdentityFile \"{}\"", escape_config_path(path)));

    let mut lines = vec!["UpdateHostKeys no", "ControlPath none"];
    match ssh.host_key_checking.unwrap_or_default() {
        HostKeyChecking::Pin => {
            lines.extend(["StrictHostKeyChecking accept-new", "HashKnownHosts no", &known_hosts]);
        }
        HostKeyChecking::Strict => lines.push("StrictHostKeyChecking yes"),
        HostKeyChecking::Off => {
            lines.extend(["StrictHostKeyChecking no", "UserKnownHostsFile /dev/null"]);
        }
    }
    // The connection to the host reads this file too, so the jump hosts' login gets a section.
    let jump_hosts = ssh.proxy_jump.iter().flat_map(|list| list.split(',')).map(name_of_jump_host);
    let section = format!("Host {}", jump_hosts.format(" "));
    if ssh.has_proxy_private_key() || ssh.proxy_password.is_some() {
        lines.push(&section);
    }
    lines.extend(identity.as_deref());
    if ssh.has_proxy_private_key() {
        lines.push("IdentitiesOnly yes");
    }
    if ssh.password_for_proxy().is_some() {
        // Only one password is known, and each further try would bring a ban nearer.
        lines.extend([KEYS_BEFORE_PASSWORD, ONE_PASSWORD_PROMPT]);
    } else if ssh.has_proxy_private_key() {
        lines.push("BatchMode yes");
    }
    lines.push("Match all");
    // A plugin puts the file from the user's own `-F` in place of the includes.
    lines.extend(["Include ~/.ssh/config", "Match all", "Include /etc/ssh/ssh_config"]);
    // The first value of an option counts, so what follows the includes is only a default.
    lines.extend(["Match all", "ConnectTimeout 10"]);
    lines.extend(KEEP_ALIVE);
    lines.join("\n") + "\n"
}

/// Returns the host in `[user@]host[:port]`, where an IPv6 address stands in brackets.
fn name_of_jump_host(hop: &str) -> &str {
    let address = hop.rsplit('@').next().unwrap_or(hop);
    let mut parts = match address.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']'),
        None => address.split(':'),
    };
    parts.next().unwrap_or(address)
}

struct KeyChecks<'a> {
    mode: HostKeyChecking,
    pinned: BTreeSet<&'a str>,
    known_hosts: &'a str,
}

impl KeyChecks<'_> {
    fn for_declared_host(&self, name: &str, host: &DeclaredHost, target: &Target) -> Vec<String> {
        if target.absence.is_some() {
            // The host is left out of every play, but a task could still delegate to it.
            return arguments(&["ProxyCommand=false"]);
        }
        let declares_keys = !host.host_keys.is_empty();
        if !declares_keys && self.mode != HostKeyChecking::Pin {
            return self.for_other_hosts();
        }
        let alias = alias(name, target);
        let has_key = declares_keys || self.pinned.contains(alias.as_str());
        let mut options = self.against_our_file(if has_key { "yes" } else { "accept-new" });
        options.extend(arguments(&[&format!("HostKeyAlias={alias}")]));
        options
    }

    fn for_other_hosts(&self) -> Vec<String> {
        match self.mode {
            HostKeyChecking::Pin => self.against_our_file("accept-new"),
            HostKeyChecking::Strict => arguments(&["StrictHostKeyChecking=yes"]),
            HostKeyChecking::Off => {
                arguments(&["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"])
            }
        }
    }

    fn against_our_file(&self, strictness: &str) -> Vec<String> {
        arguments(&[
            &format!("StrictHostKeyChecking={strictness}"),
            &format!("UserKnownHostsFile={}", self.known_hosts),
            "GlobalKnownHostsFile=/dev/null",
            "HashKnownHosts=no",
            "NoHostAuthenticationForLocalhost=no",
        ])
    }
}

fn overriding_arguments(ssh: &Ssh) -> Vec<String> {
    // Both features would otherwise add to a `known_hosts` file without the provider knowing.
    let mut all = arguments(&["UpdateHostKeys=no", "CheckHostIP=no"]);
    all.extend(ssh.extra_args.iter().flatten().cloned());
    if let Some(jump) = &ssh.proxy_jump {
        all.extend(arguments(&[&format!("ProxyJump={jump}")]));
    }
    if ssh.has_private_key() {
        // An agent with many keys would use up the server's attempts first.
        all.extend(arguments(&["IdentitiesOnly=yes"]));
    }
    all
}

fn arguments(options: &[&str]) -> Vec<String> {
    options.iter().flat_map(|option| ["-o", option]).map(String::from).collect()
}

/// Escapes a path for use between double quotes in a configuration file of `ssh`.
pub fn escape_config_path(path: &str) -> String {
    path.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_for_jump_hosts_is_for_them_alone_and_keeps_the_password_from_them() {
        let ssh = Ssh {
            proxy_jump: Some("ops@gate:2222,[::1]:22,inner".into()),
            proxy_private_key_file: Some("gate.key".into()),
            password: Some("of the hosts".into()),
            ..Ssh::default()
        };
        let files = Files { known_hosts: "/known", jump_config: "/jump" };
        let section = "Host gate ::1 inner\nIdentityFile \"/gate.key\"\nIdentitiesOnly yes\n\
                       BatchMode yes\nMatch all\n";
        assert!(jump_config(&ssh, Some("/gate.key"), &files).contains(section));
        assert!(ssh.password_for_proxy().is_none());
    }
}
