//! SSH options, and the host keys that they enforce.
//!
//! Each declared host has an alias made from its name and identity, under which `ssh` itself records
//! and checks its key in a file of ours. Other hosts are recorded there under their address.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::model::config::arguments::{HostKeyChecking, RunArguments, Ssh};
use crate::model::hosts::targets::{Target, Targets};
use crate::model::support::digest::digest;

const ALIAS: &str = "terraform-";

/// Lines of a `known_hosts` file.
pub type Pins = BTreeSet<String>;

/// Paths in the private folder. They hold no character that `ssh` would expand.
pub struct Files<'a> {
    pub known_hosts: &'a str,
    pub jump_config: &'a str,
}

#[derive(Debug, Serialize)]
pub struct Options {
    pub hosts: BTreeMap<String, Vec<String>>,
    pub other_hosts: Vec<String>,
    /// For hosts without an `ansible_password` of their own.
    pub password: Vec<String>,
    /// Before the user's own options, which they override.
    pub first: Vec<String>,
    /// After the user's own options, which override them.
    pub last: Vec<String>,
}

/// A frozen host ends its connection after 15 to 20 seconds.
const KEEP_ALIVE: [&str; 2] = ["ServerAliveInterval=5", "ServerAliveCountMax=3"];

pub fn options(
    run: &RunArguments,
    targets: &Targets,
    ssh: &Ssh,
    pins: &Pins,
    files: &Files,
) -> Options {
    let mode = ssh.host_key_checking.unwrap_or_default();
    let own_file = |strictness: &str| {
        flags([
            &*format!("StrictHostKeyChecking={strictness}"),
            &*format!("UserKnownHostsFile={}", files.known_hosts),
            "GlobalKnownHostsFile=/dev/null",
            "HashKnownHosts=no",
            "NoHostAuthenticationForLocalhost=no",
        ])
    };
    let other_hosts = match mode {
        HostKeyChecking::Pin => own_file("accept-new"),
        HostKeyChecking::Strict => flags(["StrictHostKeyChecking=yes"]),
        HostKeyChecking::Off => flags(["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"]),
    };
    let pinned: BTreeSet<&str> = pins.iter().map(|line| owner(line)).collect();
    let hosts = run.hosts().map(|(name, host)| {
        let alias = alias(name, &targets[name]);
        let given = !host.host_keys.is_empty();
        let options = if targets[name].absence.is_some() {
            // Left out of every play, but a task could still delegate to it.
            flags(["ProxyCommand=false"])
        } else if given || mode == HostKeyChecking::Pin {
            let strictness = if given || pinned.contains(&*alias) { "yes" } else { "accept-new" };
            [own_file(strictness), flags([&*format!("HostKeyAlias={alias}")])].concat()
        } else {
            other_hosts.clone()
        };
        (name.clone(), options)
    });

    // Either of these would write to a `known_hosts` file behind our back.
    let mut first = flags(["UpdateHostKeys=no", "CheckHostIP=no"]);
    first.extend(ssh.extra_args.iter().flatten().cloned());
    if let Some(jump) = &ssh.proxy_jump {
        // The connection to a jump host inherits `-F`, and no `-o`.
        first.extend(["-F".to_owned(), files.jump_config.to_owned()]);
        first.extend(flags([&*format!("ProxyJump={jump}")]));
    }
    if ssh.private_key.is_some() || ssh.private_key_file.is_some() {
        // An agent with many keys would use up the server's attempts first.
        first.extend(flags(["IdentitiesOnly=yes"]));
    }
    let password = ssh.password.iter().flat_map(|_| {
        flags([
            "BatchMode=no",
            "PasswordAuthentication=yes",
            "KbdInteractiveAuthentication=yes",
            "PreferredAuthentications=publickey,password,keyboard-interactive",
            "NumberOfPasswordPrompts=1",
        ])
    });
    let (hosts, password) = (hosts.collect(), password.collect());
    Options { hosts, other_hosts, password, first, last: flags(KEEP_ALIVE) }
}

/// The configuration for connections to jump hosts. It ends by including the user's own.
pub fn jump_config(ssh: &Ssh, key_file: Option<&str>, files: &Files) -> String {
    let mut lines = vec!["UpdateHostKeys no".to_owned(), "ControlPath none".to_owned()];
    lines.extend(match ssh.host_key_checking.unwrap_or_default() {
        // New keys go to the first file. The second is how the user accepts a rebuilt bastion.
        HostKeyChecking::Pin => vec![
            "StrictHostKeyChecking accept-new".to_owned(),
            "HashKnownHosts no".to_owned(),
            format!("UserKnownHostsFile {} ~/.ssh/known_hosts", files.known_hosts),
        ],
        HostKeyChecking::Strict => vec!["StrictHostKeyChecking yes".to_owned()],
        HostKeyChecking::Off => {
            vec!["StrictHostKeyChecking no".to_owned(), "UserKnownHostsFile /dev/null".to_owned()]
        }
    });
    let quoted = |path: &str| path.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%");
    lines.extend(key_file.map(|path| format!("IdentityFile \"{}\"", quoted(path))));
    lines.extend(
        ["Include ~/.ssh/config", "Match all", "Include /etc/ssh/ssh_config"].map(Into::into),
    );
    lines.extend(["Match all", "ConnectTimeout 10"].into_iter().chain(KEEP_ALIVE).map(Into::into));
    lines.join("\n") + "\n"
}

/// The keys to start a run with: those in `host_keys`, and the pins of all other hosts.
pub fn known_hosts(run: &RunArguments, targets: &Targets, pins: &Pins) -> Pins {
    let mut given = Pins::new();
    for (name, host) in run.hosts() {
        for key in &host.host_keys {
            let key: Vec<_> = key.split_whitespace().take(2).collect();
            given.insert(format!("{} {}", alias(name, &targets[name]), key.join(" ")));
        }
    }
    let owners: BTreeSet<&str> = given.iter().map(|line| owner(line)).collect();
    pins.iter().filter(|line| !owners.contains(owner(line))).chain(&given).cloned().collect()
}

/// Forgets the pins of machines that were removed or replaced.
pub fn prune(pins: &mut Pins, targets: &Targets) {
    // The identity of an absent container is not known, so all of its name's pins stay.
    let kept: BTreeSet<String> = targets
        .iter()
        .map(
            |(name, target)| {
                if target.absence.is_some() { stem(name) } else { alias(name, target) }
            },
        )
        .collect();
    pins.retain(|line| {
        let owner = owner(line);
        let stem = owner.rsplit_once('-').map_or(owner, |(stem, _)| stem);
        !owner.starts_with(ALIAS) || kept.contains(owner) || kept.contains(stem)
    });
}

fn stem(name: &str) -> String {
    format!("{ALIAS}{}", digest([name]))
}

fn alias(name: &str, target: &Target) -> String {
    format!("{}-{}", stem(name), digest([&target.identity]))
}

fn owner(line: &str) -> &str {
    line.split(' ').next().unwrap_or(line)
}

fn flags<'a>(options: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    options.into_iter().flat_map(|option| ["-o", option]).map(Into::into).collect()
}
