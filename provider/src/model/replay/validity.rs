//! Whether everything on the controller is still as it was when a check was recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::call_log::CallLog;
use super::fallback::Fallback;
use crate::model::config::{Config, Credentials};
use crate::model::hosts::targets::Targets;
use crate::model::state::inputs::layout::ProjectFiles;
use crate::model::state::inputs::{EntryState, Input, InputKind, Reading, UsedInputs, is_litter};
use crate::model::support::digest::digest;
use crate::model::support::names::Digest;

/// The digests of the inputs that are known before any run.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Key(BTreeMap<KeyPart, Digest>);

/// The key has parts only so that the log can say which changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum KeyPart {
    ConfigFile,
    Requirements,
    Credentials,
    Targets,
    Environment,
    Arguments,
    Installation,
    Folder,
    Provider,
}

/// What the key needs to know of the controller.
pub struct Controller {
    /// The provider's version, and the Python that it embeds.
    pub provider: Digest,
    pub ansible_playbook: Reading,
    /// Each place where Ansible looks for `ansible.cfg`.
    pub config_files: Vec<Reading>,
    pub vault_password_files: Vec<Reading>,
    pub requirements: Option<Digest>,
    /// The environment that Ansible would get.
    pub variables: BTreeMap<String, String>,
}

/// The inputs that the recorded checks turned out to use.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct RecordedInputs {
    /// Each has the digest of its reading.
    pub files: BTreeSet<(Input, Digest)>,
    /// The digests of environment variables.
    pub variables: BTreeMap<String, Digest>,
    /// If `ansible_playbook` is a wrapper, this is the folder of the programs that it ran.
    pub wrapped_programs: Option<PathBuf>,
}

impl Key {
    pub fn new(
        config: &Config,
        files: &ProjectFiles,
        targets: &Targets,
        controller: &Controller,
    ) -> Key {
        let Config { run, policy, credentials } = config;
        let ssh = &credentials.ssh;
        let access = json!([
            [&ssh.user, &ssh.private_key_file, &ssh.proxy_jump, &ssh.proxy_private_key_file],
            ssh.extra_args,
            format!("{:?}", ssh.host_key_checking),
            secrets(credentials, controller),
        ]);
        let judging =
            (policy.diff, &policy.ignore_drift, &policy.probes, &policy.watch, policy.verbosity);
        let folders = [&files.terraform_folder, &files.working_folder, &files.playbook];
        let settings = controller.variables.iter().filter(|(name, _)| configures_ansible(name));
        Key(BTreeMap::from([
            (KeyPart::ConfigFile, digest_of_all(&controller.config_files)),
            (KeyPart::Requirements, digest(&controller.requirements)),
            (KeyPart::Credentials, digest([access.to_string()])),
            (KeyPart::Targets, digest([json!(targets).to_string()])),
            (KeyPart::Environment, digest(settings.flat_map(|(name, value)| [name, value]))),
            (KeyPart::Arguments, digest([json!(run).to_string(), format!("{judging:?}")])),
            (KeyPart::Installation, digest_of(&controller.ansible_playbook)),
            (KeyPart::Folder, digest([format!("{folders:?}")])),
            (KeyPart::Provider, controller.provider.clone()),
        ]))
    }

    pub fn verify(&self, recorded: &Key) -> Result<(), Fallback> {
        // Arguments also reach other parts, through `environment`, so they are blamed first.
        let mut parts = [KeyPart::Arguments].into_iter().chain(self.0.keys().copied());
        match parts.find(|part| self.0.get(part) != recorded.0.get(part)) {
            Some(part) => Err(Fallback::KeyChanged(part)),
            None => Ok(()),
        }
    }
}

impl RecordedInputs {
    /// `readings` are taken after a check, and must be of what the check saw. This fails with a path
    /// that changed in between.
    pub fn of(
        readings: &[Reading],
        check_started: SystemTime,
        now: SystemTime,
    ) -> Result<RecordedInputs, PathBuf> {
        if let Some(changed) = readings.iter().find(|it| changed_since_use(it, check_started, now))
        {
            return Err(changed.input.path.clone());
        }
        let files = readings.iter().map(|reading| (reading.input.clone(), digest_of(reading)));
        Ok(RecordedInputs { files: files.collect(), ..RecordedInputs::default() })
    }

    /// Adds the variables that the check read, and those that Ansible expands in its settings before
    /// the recorder starts. The settings are in `config_text`, and in variables themselves.
    pub fn with_variables(
        mut self,
        call_log: &CallLog,
        config_text: &str,
        variables: &BTreeMap<String, String>,
    ) -> RecordedInputs {
        let expansion = Regex::new(r"(?-u)\$\{?(\w+)").expect("valid");
        let settings = variables.iter().filter(|(name, _)| configures_ansible(name));
        let texts = settings.map(|(_, value)| value.as_str()).chain([config_text]);
        let expanded = texts.flat_map(|text| expansion.captures_iter(text.as_bytes()));
        let expanded = expanded.map(|found| String::from_utf8_lossy(&found[1]).into_owned());
        for name in call_log.variables.iter().cloned().chain(expanded) {
            let value = digest(variables.get(&name));
            self.variables.insert(name, value);
        }
        self
    }

    pub fn extend(&mut self, more: RecordedInputs) {
        self.files.extend(more.files);
        self.variables.extend(more.variables);
        self.wrapped_programs = more.wrapped_programs;
    }

    /// `read` says what an input holds now.
    pub fn verify(
        &self,
        variables: &BTreeMap<String, String>,
        read: impl Fn(&Input) -> Reading,
    ) -> Result<(), Fallback> {
        for (input, recorded) in &self.files {
            if digest_of(&read(input)) != *recorded {
                return Err(Fallback::FileChanged(input.path.clone()));
            }
        }
        for (name, recorded) in &self.variables {
            if digest(variables.get(name)) != *recorded {
                return Err(Fallback::VariableChanged(name.clone()));
            }
        }
        Ok(())
    }
}

/// One text with every secret that a recording can hold, or that opens a vault whose values it can.
pub fn secrets(credentials: &Credentials, controller: &Controller) -> String {
    let all = json!([
        credentials.vault_passwords.keys().collect::<Vec<_>>(),
        credentials.secrets(),
        credentials.secret_vars,
        digest_of_all(&controller.vault_password_files),
    ]);
    all.to_string()
}

/// Every input that could change the result of a check. A role counts only by what was read of it.
pub fn inputs(used: &UsedInputs, call_log: &CallLog) -> BTreeSet<Input> {
    let reported = used.reported.iter().filter_map(|file| Input::of(file));
    let mut inputs: BTreeSet<_> = reported.filter(|input| input.kind != InputKind::Role).collect();
    inputs.extend(used.read_early());
    inputs.extend(used.search_paths.iter().map(|path| Input::new(InputKind::Listing, path)));
    inputs.extend(ansible_files(call_log).map(|path| Input::new(InputKind::File, path)));
    inputs
}

/// Whether the file is code of Ansible's or of a plugin. These name such things as `hostvars` for
/// reasons of their own.
pub fn is_code(path: &Path, call_log: &CallLog) -> bool {
    let name = path.to_string_lossy();
    let is_plugin = name.ends_with(".py") && name.contains("plugins/");
    is_plugin || ansible_files(call_log).any(|file| file == path)
}

impl std::fmt::Display for KeyPart {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            KeyPart::ConfigFile => "`ansible.cfg`",
            KeyPart::Requirements => "`requirements_file`",
            KeyPart::Credentials => "a credential or secret",
            KeyPart::Targets => "a host's address or identity",
            KeyPart::Environment => "an `ANSIBLE_` or `PYTHON` environment variable",
            KeyPart::Arguments => "an argument",
            KeyPart::Installation => "the Ansible installation",
            KeyPart::Folder => "the project's folder",
            KeyPart::Provider => "the provider's release",
        })
    }
}

fn ansible_files(call_log: &CallLog) -> impl Iterator<Item = &Path> {
    call_log.recorded.iter().flat_map(|recorded| &recorded.files).map(Path::new)
}

fn configures_ansible(variable: &str) -> bool {
    let prefixes = ["ANSIBLE_", "_ANSIBLE_", "PYTHON"];
    variable == "HOME" || prefixes.iter().any(|prefix| variable.starts_with(prefix))
}

fn changed_since_use(reading: &Reading, check_started: SystemTime, now: SystemTime) -> bool {
    let mut entries = reading.entries.iter();
    match reading.input.kind {
        InputKind::Found => {
            let mut links = entries.filter(|entry| matches!(entry.state, EntryState::Link(_)));
            reading.entries.is_empty()
                || links.any(|link| link.was_written_between(check_started, now))
        }
        // Ansible makes some empty folders for itself.
        InputKind::Missing => entries.any(|entry| {
            matches!(entry.state, EntryState::File { .. } | EntryState::Folder { is_empty: false })
        }),
        _ => entries
            .any(|entry| !is_litter(&entry.path) && entry.was_written_between(check_started, now)),
    }
}

fn digest_of_all(readings: &[Reading]) -> Digest {
    digest(readings.iter().map(digest_of))
}

fn digest_of(reading: &Reading) -> Digest {
    let entries = reading.entries.iter().filter_map(|entry| {
        let state = match &entry.state {
            // To Ansible it is as if nothing were there.
            EntryState::BrokenLink => return None,
            EntryState::Folder { .. } => "Folder".to_owned(),
            other => format!("{other:?}"),
        };
        Some(format!("{:?} {state}", entry.path))
    });
    digest([format!("{:?}", reading.input.path)].into_iter().chain(entries))
}
