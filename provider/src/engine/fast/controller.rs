//! Reads all on the controller that a check's verdict depends on. All of this blocks.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::ansible::executor::Replayer;
use crate::ansible::paths::absolute;
use crate::ansible::{plugins, requirements};
use crate::engine::files;
use crate::engine::job::Job;
use crate::engine::runner::Runner;
use crate::model::config::RunArguments;
use crate::model::replay::call_log::CallLog;
use crate::model::replay::mentions::{MentionFinder, Mentions};
use crate::model::replay::validity::{self, Controller, RecordedInputs};
use crate::model::run::finished::FinishedRun;
use crate::model::state::inputs::{Input, InputKind, Reading};
use crate::model::support::digest::digest;
use crate::model::support::problem::Problem;

/// A file that is copied to a host can be of any size, so it is searched in pieces of this length.
const PIECE_BYTES: usize = 1 << 20;

/// Each piece repeats this much of the one before, so that every word is whole in some piece.
const OVERLAP_BYTES: usize = 4 << 10;

/// Reads the inputs that are known before any run.
pub fn read(job: &Job, replayer: &dyn Replayer) -> Result<Controller, Problem> {
    let project = &job.files;
    let variables = replayer.variables(&job.launch);
    let read_file = |path: &PathBuf| files::read(&Input::new(InputKind::File, path));
    let code = plugins::files().map(|(_, source)| source);
    let requirements = project.requirements_file.as_ref();
    Ok(Controller {
        provider: digest(code.chain([env!("CARGO_PKG_VERSION")])),
        ansible_playbook: read_file(&replayer.program(&job.launch)?),
        config_files: config_files(&project.working_folder, &variables)
            .iter()
            .map(read_file)
            .collect(),
        vault_password_files: project.vault_password_files.iter().map(read_file).collect(),
        requirements: requirements
            .and_then(|file| requirements::identity(file, &project.working_folder).ok()),
        variables,
    })
}

/// Reads what a check used, and what its texts mention. The first fails with a path that changed
/// while the check was under way.
pub fn gather(
    runner: &Runner,
    replayer: &dyn Replayer,
    check: &FinishedRun,
) -> (Result<RecordedInputs, PathBuf>, Mentions) {
    let launch = &runner.job.launch;
    let call_log = &check.trace.call_log;
    let used = runner.used_inputs(&[&check.trace]);
    let readings: Vec<_> = validity::inputs(&used, call_log).iter().map(files::read).collect();
    let mentions = find_mentions(&readings, &used.inventories, &runner.job.config.run, call_log);

    let inputs = RecordedInputs::of(&readings, check.started, SystemTime::now()).map(|inputs| {
        let config_text = &runner.toolchain.config_text;
        let mut inputs = inputs.with_variables(call_log, config_text, &replayer.variables(launch));
        inputs.wrapped_programs = wrapped_programs(call_log, replayer.program(launch).ok());
        inputs
    });
    (inputs, mentions)
}

/// The places where Ansible looks for its configuration. `ANSIBLE_CONFIG` may name a folder.
fn config_files(working_folder: &Path, variables: &BTreeMap<String, String>) -> Vec<PathBuf> {
    let named = variables.get("ANSIBLE_CONFIG").map(|path| absolute(working_folder, path));
    let named = named.map(|path| if path.is_dir() { path.join("ansible.cfg") } else { path });
    let usual = ["ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg"];
    named.into_iter().chain(usual.map(|path| absolute(working_folder, path))).collect()
}

fn find_mentions(
    readings: &[Reading],
    inventories: &[PathBuf],
    run: &RunArguments,
    call_log: &CallLog,
) -> Mentions {
    let mut finder = MentionFinder::new(call_log);
    for text in run.inventory_content() {
        finder.read_inventory(Path::new("inventory_content"), 0, text.as_bytes());
        finder.read("`inventory_content`", text.as_bytes());
    }
    for Reading { input, entries } in readings {
        if !matches!(input.kind, InputKind::File | InputKind::Tree) {
            continue;
        }
        for path in entries.iter().map(|entry| &entry.path) {
            let search = |text: &[u8]| {
                if inventories.contains(&input.path) {
                    let mode = path.metadata().map_or(0, |status| status.permissions().mode());
                    finder.read_inventory(path, mode, text);
                }
                if !validity::is_code(path, call_log) {
                    finder.read(&format!("`{}`", path.display()), text);
                }
            };
            // What cannot be read here gave Ansible no words either.
            let _ = File::open(path).and_then(|file| for_each_piece(file, search));
        }
    }
    finder.finish()
}

fn for_each_piece(mut file: File, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
    let mut piece = Vec::new();
    loop {
        let room = PIECE_BYTES - piece.len();
        file.by_ref().take(room as u64).read_to_end(&mut piece)?;
        visit(&piece);
        if piece.len() < PIECE_BYTES {
            return Ok(());
        }
        piece.drain(..PIECE_BYTES - OVERLAP_BYTES);
    }
}

/// The folder of the programs that really ran, if `started` only led to them.
fn wrapped_programs(call_log: &CallLog, started: Option<PathBuf>) -> Option<PathBuf> {
    let ran = Path::new(&call_log.recorded.as_ref()?.program);
    if ran.canonicalize().ok() == started.and_then(|program| program.canonicalize().ok()) {
        return None;
    }
    ran.parent().map(Into::into)
}
