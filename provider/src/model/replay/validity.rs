//! Verifies that everything on the controller is still as it was when a check was recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::fallback::Fallback;
use super::origin::{Origin, Relocation};
use crate::model::config::{Config, Credentials, IgnoreRule, RunArguments};
use crate::model::inputs::{EntryState, Input, InputKind, Reading, UsedInputs};
use crate::model::run::CallLog;
use crate::model::support::{Digest, canonical, digest};

/// Digests of the inputs that are known before any run, and that concern every host. Each part has
/// its name for the log and two digests: of its text, and of that text without the paths of its
/// origin. The part is unchanged if either digest is.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Key(Vec<(String, [Digest; 2])>);

/// The inputs on the controller that a [`Key`] is made from.
pub struct Controller {
    /// The provider's version, and the Python that it embeds.
    pub provider: Digest,
    pub origin: Origin,
    /// A text that identifies the installation of Ansible.
    pub installation: String,
    /// A reading of each place where Ansible looks for `ansible.cfg`.
    pub config_files: Vec<Reading>,
    pub vault_password_files: Vec<Reading>,
    pub requirements: Option<Digest>,
    /// The environment that Ansible would get.
    pub variables: BTreeMap<String, String>,
}

/// The inputs that the recorded checks turned out to use.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct RecordedInputs {
    /// Each file or folder, with the digest of its reading.
    pub files: BTreeSet<(Input, Digest)>,
    /// The digests of environment variables.
    pub variables: BTreeMap<String, Digest>,
    /// If `ansible_playbook` is a wrapper, this is the folder of the programs that it ran.
    pub wrapped_programs: Option<PathBuf>,
    /// A replay on a worker or in a container needs the same paths as the check.
    pub local_paths: Vec<PathBuf>,
}

impl Key {
    pub fn new(config: &Config, controller: &Controller) -> Key {
        let Config { run, policy, credentials } = config;
        let ssh = &credentials.ssh;
        let access = json!([
            [&ssh.user, &ssh.proxy_jump],
            [ssh.private_key_file.is_some(), ssh.proxy_private_key_file.is_some()],
            ssh.extra_args,
            ssh.host_key_checking.map(|checking| checking as u8),
            secrets(credentials, controller),
        ]);
        // The arguments of one host alone are in that host's part of the recording.
        let groups = run.hosts().map(|(name, host)| (name, &host.groups)).collect::<Vec<_>>();
        let hosts = (run.hosts.is_some(), groups, run.host_vars.keys().collect::<Vec<_>>());
        let common = RunArguments { hosts: None, host_vars: BTreeMap::new(), ..run.clone() };
        let rules = policy.ignore_drift.iter().map(|rule| {
            let IgnoreRule { task, path, host, reason, until, has_ended } = rule;
            (task, path, host, reason, until, has_ended)
        });
        let judging = (policy.diff, rules.collect::<Vec<_>>(), &policy.probes, policy.verbosity);
        let settings = controller.variables.iter().filter(|(name, _)| configures_ansible(name));
        let environment = json!(settings.collect::<Vec<_>>()).to_string();
        // Arguments also reach other parts, through `environment`, so they are blamed first.
        let texts = [
            ("an argument", canonical(json!([common, hosts, judging]))),
            ("`ansible.cfg`", digest_of_all(&controller.config_files).to_string()),
            ("`requirements_file`", json!(controller.requirements).to_string()),
            ("a credential or secret", canonical(access)),
            ("an `ANSIBLE_` or `PYTHON` environment variable", environment),
            ("the Ansible installation", controller.installation.clone()),
            ("the provider's release", controller.provider.to_string()),
        ];
        let both = |text: &String| [digest([text]), digest([controller.origin.marked(text)])];
        Key(texts.iter().map(|(part, text)| (part.to_string(), both(text))).collect())
    }

    pub fn verify(&self, recorded: &Key) -> Result<(), Fallback> {
        for (part, now) in &self.0 {
            let then = recorded.0.iter().find(|(name, _)| name == part);
            if !then.is_some_and(|(_, then)| now[0] == then[0] || now[1] == then[1]) {
                return Err(Fallback::KeyChanged(part.clone()));
            }
        }
        Ok(())
    }
}

impl RecordedInputs {
    /// Digests `readings`, which were taken after a check. Fails with a path that has changed since
    /// the check began, because the check may have seen other content.
    pub fn of(
        readings: &[Reading],
        check_started: SystemTime,
        now: SystemTime,
    ) -> Result<RecordedInputs, PathBuf> {
        let has_changed = |reading: &&Reading| changed_since_use(reading, check_started, now);
        if let Some(changed) = readings.iter().find(has_changed) {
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
        self.local_paths = more.local_paths;
    }

    /// Returns these inputs under the paths that they have after the move `way`, or fails with one
    /// that has changed. `read` says what an input holds now.
    pub fn verified(
        self,
        way: &Relocation,
        variables: &BTreeMap<String, String>,
        read: impl Fn(&Input) -> Reading,
    ) -> Result<RecordedInputs, Fallback> {
        let mut files = BTreeSet::new();
        for (input, recorded) in &self.files {
            if input.kind == InputKind::Found && way.leads_to_a_moved_place(&input.path) {
                continue;
            }
            let candidates = way.candidates(&input.path).into_iter();
            let readings = candidates.map(|path| read(&Input { path, ..input.clone() }));
            let (same, other): (Vec<_>, Vec<_>) =
                readings.partition(|reading| digest_of(reading) == *recorded);
            // A candidate path that holds nothing is no change, if another holds the recorded content.
            let changed =
                other.iter().find(|reading| same.is_empty() || !reading.entries.is_empty());
            if let Some(changed) = changed {
                return Err(Fallback::FileChanged(changed.input.path.clone()));
            }
            files.extend(same.into_iter().map(|reading| (reading.input, recorded.clone())));
        }
        for (name, recorded) in &self.variables {
            if digest(variables.get(name)) != *recorded {
                return Err(Fallback::VariableChanged(name.clone()));
            }
        }
        let moved = |path: PathBuf| way.text(&path.to_string_lossy()).into();
        Ok(RecordedInputs {
            files,
            variables: self.variables,
            wrapped_programs: self.wrapped_programs.map(moved),
            local_paths: self.local_paths.into_iter().map(moved).collect(),
        })
    }
}

/// Returns one text of all the secrets and vault passwords, whose values a recording can hold.
pub fn secrets(credentials: &Credentials, controller: &Controller) -> String {
    canonical(json!([
        credentials.vault_passwords.keys().collect::<Vec<_>>(),
        credentials.secrets(),
        credentials.secret_vars,
        digest_of_all(&controller.vault_password_files),
    ]))
}

/// Returns every input that could change a check's result. Of a role, only the files read count.
pub fn inputs(used: &UsedInputs, call_log: &CallLog) -> BTreeSet<Input> {
    let reported = used.reported.iter().filter_map(|file| Input::of(file));
    let mut inputs: BTreeSet<_> = reported.filter(|input| input.kind != InputKind::Role).collect();
    inputs.extend(used.read_early());
    inputs.extend(used.search_paths.iter().map(|path| Input::new(InputKind::Listing, path)));
    let of_ansible = call_log.recorded.iter().flat_map(|recorded| &recorded.files);
    inputs.extend(of_ansible.map(|path| Input::new(InputKind::File, Path::new(path))));
    inputs
}

fn configures_ansible(variable: &str) -> bool {
    let prefixes = ["ANSIBLE_", "_ANSIBLE_", "PYTHON"];
    prefixes.iter().any(|prefix| variable.starts_with(prefix))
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
        _ => entries.any(|entry| entry.was_written_between(check_started, now)),
    }
}

fn digest_of_all(readings: &[Reading]) -> Digest {
    digest(readings.iter().map(digest_of))
}

fn digest_of(reading: &Reading) -> Digest {
    let base = fixed_part(reading);
    let entries = reading.entries.iter().filter_map(|entry| {
        let state = match &entry.state {
            // To Ansible, a broken link is the same as no file.
            EntryState::BrokenLink => return None,
            EntryState::Listed => "listed".into(),
            EntryState::Unreadable => "unreadable".into(),
            EntryState::Folder { .. } => "folder".into(),
            EntryState::Content(content) => format!("content {content}").into(),
            EntryState::File { mode } => format!("file {mode:o}").into(),
            EntryState::Special { mode } => format!("special {mode:o}").into(),
            EntryState::Link(target) => [b"link ", target.as_os_str().as_encoded_bytes()].concat(),
        };
        let name = pathdiff::diff_paths(&entry.path, &base).unwrap_or_default();
        Some([name.into_os_string().into_encoded_bytes(), state])
    });
    digest(entries.flatten())
}

/// The path of an input, up to the first wildcard if it has one.
fn fixed_part(reading: &Reading) -> PathBuf {
    let is_pattern = reading.input.kind == InputKind::Glob;
    let is_fixed = |part: &&OsStr| !is_pattern || !part.to_string_lossy().contains(['*', '?', '[']);
    reading.input.path.iter().take_while(is_fixed).collect()
}
