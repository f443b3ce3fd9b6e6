//! Turns a request into the files and the command line of one `ansible-playbook` run.
//!
//! Values reach Ansible in files. The command line holds only paths, tags and numbers.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

use secrecy::ExposeSecret;
use serde_json::{Value as Json, json};

use super::access::Access;
use super::installation::Installation;
use super::paths::Paths;
use super::plugins;
use super::processes::{self, Command, Environment};
use crate::model::config::Config;
use crate::model::hosts::inventory;
use crate::model::hosts::scope::Scope;
use crate::model::hosts::targets::Targets;
use crate::model::support::names::HostName;

pub const EVENTS: &str = "events";
pub const GATE: &str = "gate";

/// A host that was there before is either up or down. Only a new one is worth a long wait.
const KNOWN_HOST_SECONDS: u64 = 15;

pub struct Request<'a> {
    /// Its credentials include those of the provider block.
    pub config: &'a Config,
    pub paths: &'a Paths,
    pub installation: &'a Installation,
    /// The folder that `requirements_file` was installed into.
    pub requirements: Option<&'a Path>,
    pub playbook: &'a Path,
    pub targets: &'a Targets,
    pub scope: &'a Scope,
    pub forks: u32,
    pub purpose: Purpose<'a>,
}

pub enum Purpose<'a> {
    /// Waits for the hosts, and then at the gate.
    Apply {
        known_hosts: BTreeSet<HostName>,
    },
    Look(CheckKind, Watch<'a>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheckKind {
    Check,
    /// A check whose calls are reported, for the fast check.
    Record,
    /// Lists the watched paths, and runs none of the playbook.
    Survey,
}

pub struct Watch<'a> {
    pub salt: &'a str,
    /// The hosts on which the paths are listed as root.
    pub escalating: Vec<&'a HostName>,
}

impl Request<'_> {
    pub fn prepare(&self, access: &Access) -> io::Result<Command> {
        let mut command = self.installation.playbook.clone();
        let (kept, inherited) =
            (self.environment(), self.plugin_environment(&access.folders.files));
        let restored =
            inherited.keys().map(|name| (name, processes::variable(&command.environment, name)));
        let settings = self.settings(access, restored.collect());
        command.environment.extend(kept.into_iter().chain(inherited));
        command.arguments = self.arguments(access)?;

        plugins::write(&access.folders)?;
        access.folders.write(EVENTS, "")?;
        access.folders.write("settings.json", settings.to_string())?;
        Ok(command)
    }

    fn arguments(&self, access: &Access) -> io::Result<Vec<OsString>> {
        let Config { run, policy, credentials } = self.config;
        let folders = &access.folders;
        let mut all = Arguments::default();
        match self.purpose {
            // A handler that a failure cancels is lost for good, since its task has converged.
            Purpose::Apply { .. } => all.0.push("--force-handlers".into()),
            Purpose::Look(..) => all.0.extend(["--check", "--diff"].map(Into::into)),
        }
        all.add("--forks=", self.forks.to_string());
        all.0.extend((0..policy.verbosity).map(|_| "-v".into()));

        let hosts = inventory::inventory(run, self.targets, credentials);
        let ours = folders.write("inventory.json", hosts.to_string())?;
        self.installation
            .inventories(run, self.paths)
            .iter()
            .chain([&ours])
            .for_each(|path| all.add("--inventory=", path));
        let variables = inventory::extra_vars(run, credentials);
        let ours = folders.write("variables.json", variables.to_string())?;
        let files = run.vars_files.iter().map(|path| self.paths.resolve(path));
        files.chain([ours]).for_each(|path| all.add("--extra-vars=@", path));

        run.tags.iter().for_each(|tag| all.add("--tags=", tag));
        run.skip_tags.iter().for_each(|tag| all.add("--skip-tags=", tag));
        let patterns = self.scope.patterns(&run.limit);
        if !patterns.is_empty() {
            // A file cannot name another, and the comma keeps Ansible from splitting at colons.
            let (files, patterns): (Vec<_>, Vec<_>) =
                patterns.into_iter().partition(|pattern| pattern.starts_with('@'));
            let file = folders.write("limit", patterns.join("\n"))?;
            all.add("--limit=", format!("@{},{}", file.display(), files.join(",")));
        }

        credentials.ssh.user.iter().for_each(|user| all.add("--user=", user));
        access.key_file.iter().for_each(|path| all.add("--private-key=", path));
        for (index, (id, password)) in credentials.vault_passwords.iter().enumerate() {
            let file = folders.write(&format!("vault-{index}"), password.expose_secret())?;
            all.add(&format!("--vault-id={id}@"), file);
        }
        for path in &credentials.vault_password_files {
            all.add("--vault-password-file=", self.paths.resolve(path));
        }
        all.0.push(self.playbook.into());
        Ok(all.0)
    }

    fn environment(&self) -> Environment {
        let installation = self.installation;
        let mut set = vec![
            // Otherwise a broken inventory is a warning, and its hosts go unchecked.
            ("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "1".to_owned()),
            ("ANSIBLE_NOCOLOR", "1".to_owned()),
            ("ANSIBLE_NOCOWS", "1".to_owned()),
            ("PYTHONUNBUFFERED", "1".to_owned()),
        ];
        let off = [
            "ANSIBLE_ASK_PASS",
            "ANSIBLE_ASK_VAULT_PASS",
            "ANSIBLE_BECOME_ASK_PASS",
            "ANSIBLE_ENABLE_TASK_DEBUGGER",
            "ANSIBLE_FORCE_COLOR",
            "ANSIBLE_RETRY_FILES_ENABLED",
        ];
        set.extend(off.map(|name| (name, "0".to_owned())));
        if !installation.sets_pipelining() {
            set.push(("ANSIBLE_PIPELINING", "1".to_owned()));
        }
        if installation.setting("DEFAULT_GATHERING") == "smart" {
            // Cached facts would hide what changed since they were gathered.
            set.push(("ANSIBLE_GATHERING", "implicit".to_owned()));
        }
        let parsers = installation.list("INVENTORY_ENABLED");
        if !parsers.iter().any(|name| name.rsplit('.').next() == Some("yaml")) {
            set.push((
                "ANSIBLE_INVENTORY_ENABLED",
                [parsers, vec!["yaml".into()]].concat().join(","),
            ));
        }
        if let Some(folder) = self.requirements {
            let before = |part, setting| {
                [vec![folder.join(part).display().to_string()], installation.list(setting)]
                    .concat()
                    .join(":")
            };
            set.push(("ANSIBLE_ROLES_PATH", before("roles", "DEFAULT_ROLES_PATH")));
            set.push(("ANSIBLE_COLLECTIONS_PATH", before("collections", "COLLECTIONS_PATHS")));
        }
        set.into_iter().map(|(name, value)| (name.to_owned(), Some(value))).collect()
    }

    /// What Ansible reads as it starts, and its own children must not inherit.
    fn plugin_environment(&self, folder: &Path) -> Environment {
        let ours = |part: &str| folder.join(part).display().to_string();
        // Setting a plugin path replaces the user's own.
        let after =
            |setting, part| [self.installation.list(setting), vec![ours(part)]].concat().join(":");
        let set = [
            ("ANSIBLE_CALLBACK_PLUGINS", after("DEFAULT_CALLBACK_PLUGIN_PATH", "plugins/callback")),
            ("ANSIBLE_VARS_PLUGINS", after("DEFAULT_VARS_PLUGIN_PATH", "plugins/vars")),
            ("ANSIBLE_LOCAL_TEMP", ours("tmp")),
        ];
        set.map(|(name, value)| (name.to_owned(), Some(value))).into()
    }

    /// What `terraform_ansible.channel` reads.
    fn settings(&self, access: &Access, restored: Json) -> Json {
        let (policy, folders) = (&self.config.policy, &access.folders);
        let mut settings = json!({
            "events": folders.files.join(EVENTS),
            "folders": [folders.files.parent(), folders.sockets.parent()],
            "sockets": folders.sockets,
            "restore_environment": restored,
            "show_content": policy.diff,
            "ssh": access.options,
            "gate": null,
            "reach": null,
            "watch": null,
            "become_hosts": [],
            "prologue_only": matches!(self.purpose, Purpose::Look(CheckKind::Survey, _)),
            "record": matches!(self.purpose, Purpose::Look(CheckKind::Record, _)),
        });
        settings["ssh"]["sockets"] = json!(folders.sockets);
        settings["ssh"]["password_environment"] = json!(access.environment);
        match &self.purpose {
            Purpose::Apply { known_hosts } => {
                let seconds = policy.timeouts.connect.as_secs();
                settings["gate"] = json!(folders.files.join(GATE));
                settings["reach"] = json!({
                    "known_hosts": known_hosts,
                    "known_seconds": seconds.min(KNOWN_HOST_SECONDS),
                    "new_seconds": seconds,
                });
            }
            Purpose::Look(_, watch) if !policy.watch.is_empty() => {
                settings["watch"] = json!({"paths": policy.watch, "salt": watch.salt});
                settings["become_hosts"] = json!(watch.escalating);
            }
            Purpose::Look(..) => {}
        }
        settings
    }
}

#[derive(Default)]
struct Arguments(Vec<OsString>);

impl Arguments {
    /// Joined to its option, a value is never taken for an option itself.
    fn add(&mut self, option: &str, value: impl AsRef<OsStr>) {
        self.0.push([option.as_ref(), value.as_ref()].into_iter().collect());
    }
}
