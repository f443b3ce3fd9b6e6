//! Reads everything on the controller that a check's verdict depends on. Every function blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::json;

use super::RecordedRun;
use crate::ansible::executor::Replayer;
use crate::ansible::paths::absolute;
use crate::ansible::{invocation, plugins, requirements};
use crate::engine::driver::Driver;
use crate::engine::files;
use crate::engine::job::Job;
use crate::model::graph::TaskGraph;
use crate::model::inputs::{Input, InputKind, Reading};
use crate::model::replay::{
    Controller, ForeignValues, InventoryFile, Origin, RecordedCheck, RecordedInputs, ReplayGroups,
    inventories, validity,
};
use crate::model::run::{CallLog, Place};
use crate::model::support::{Problem, canonical, digest};

/// A file that is copied to a host can be of any size, so it is searched in pieces of this length.
const PIECE_BYTES: usize = 1 << 20;

/// Each piece repeats this much of the one before, so that every path is whole in some piece.
const OVERLAP_BYTES: usize = 4 << 10;

/// Reads the inputs that are known before any run.
pub fn read(job: &Job, replayer: &dyn Replayer) -> Result<Controller, Problem> {
    let project = &job.files;
    let variables = replayer.variables(&job.launch);
    let read_file = |path: &PathBuf| files::read(&Input::new(InputKind::File, path));
    let code = plugins::files().map(|(_, source)| source);
    let requirements = project.requirements_file.as_ref();
    let installed = replayer.installed(&job.launch)?;
    Ok(Controller {
        provider: digest(code.chain([env!("CARGO_PKG_VERSION")])),
        origin: origin(job, installed.program),
        installation: installed.identity,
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

/// Reads the inputs that a check used. The error is a path that changed while it was under way.
pub fn gather<'a>(
    driver: &Driver,
    replayer: &dyn Replayer,
    origin: &Origin,
    recorded: &RecordedRun<'a>,
) -> (RecordedCheck<'a>, Result<RecordedInputs, PathBuf>) {
    let RecordedRun { run: check, verdict, scope, completeness } = *recorded;
    let launch = &driver.job.launch;
    let call_log = &check.trace.call_log;
    let used = driver.used_inputs(&[&check.trace]);
    let readings: Vec<_> = validity::inputs(&used, call_log).iter().map(files::read).collect();

    let inline = driver.job.config.run.inventory_content().iter().map(|text| InventoryFile {
        path: Path::new("inventory_content"),
        mode: 0,
        text: text.clone().into(),
    });
    let on_disk = readings.iter().filter(|read| used.inventories.contains(&read.input.path));
    let inventory_files = inline.chain(files_read(on_disk).map(read_inventory));
    let parsers = driver.toolchain.list("INVENTORY_ENABLED");

    let inputs = RecordedInputs::of(&readings, check.started, SystemTime::now()).map(|inputs| {
        let config_text = &driver.toolchain.config_text;
        let mut inputs = inputs.with_variables(call_log, config_text, &replayer.variables(launch));
        let program = replayer.installed(launch).ok().and_then(|installed| installed.program);
        inputs.wrapped_programs = program.and_then(|path| wrapped_programs(call_log, &path));
        inputs.local_paths =
            invocation::local_paths(used.files, &used.files.playbook, &used.inventories);
        inputs.local_paths.extend(driver.toolchain.shared_paths.iter().cloned());
        inputs
    });
    let folders_in = origin.folder_finder();
    let mut bound = BTreeSet::from_iter(folders_in(driver.toolchain.config_text.as_bytes()));
    for path in files_read(readings.iter()) {
        let search = |text: &[u8]| bound.extend(folders_in(text));
        // A file that cannot be read here gave Ansible no path either.
        let _ = File::open(path).and_then(|file| for_each_piece(file, search));
    }
    let graph = TaskGraph::new(&check.trace, None);
    let check = RecordedCheck {
        trace: &check.trace,
        verdict,
        scope,
        completeness,
        locations: &check.locations,
        groups: ReplayGroups::of(&graph),
        foreign_values: ForeignValues::of(&graph),
        inventory_hazard: inventories::hazard(inventory_files, parsers),
        bound,
    };
    (check, inputs)
}

/// Returns the toolchain's settings as JSON, unless `ansible.cfg` has changed since they were read.
/// Resources share a toolchain, and Terraform may have written that file between two of them.
pub fn current_settings(driver: &Driver, replayer: &dyn Replayer) -> Option<String> {
    let Driver { job, toolchain, .. } = driver;
    let places = config_files(&job.files.working_folder, &replayer.variables(&job.launch));
    let config = places.iter().find_map(|path| fs::read(path).ok()).unwrap_or_default();
    let is_current = String::from_utf8_lossy(&config) == toolchain.config_text;
    serde_json::to_string(&toolchain.settings).ok().filter(|_| is_current)
}

fn origin(job: &Job, program: Option<PathBuf>) -> Origin {
    let project = &job.files;
    let program = program.map(|program| program.canonicalize().unwrap_or(program));
    let home = std::env::home_dir();
    let paths = [
        (Place::TerraformFolder, Some(project.terraform_folder.as_path())),
        (Place::WorkingFolder, Some(&project.working_folder)),
        (Place::PlaybookFolder, project.playbook.parent()),
        (Place::PrivateKeyFile, project.private_key_file.as_deref()),
        (Place::CacheDir, Some(&job.engine.cache_dir)),
        (Place::Installation, program.as_ref().and_then(|path| path.ancestors().nth(2))),
        (Place::Home, home.as_deref()),
    ];
    let as_text = |(place, path): (Place, Option<&Path>)| Some((place, path?.to_str()?.to_owned()));
    let name = std::env::var_os("USER").map(|name| hex::encode(name.as_encoded_bytes()));
    let user = canonical(json!([rustix::process::getuid().as_raw(), name]));
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let names = [(Place::Machine, machine), (Place::User, user)];
    Origin(paths.into_iter().filter_map(as_text).chain(names).collect())
}

/// The places where Ansible looks for its configuration. `ANSIBLE_CONFIG` may name a folder.
fn config_files(working_folder: &Path, variables: &BTreeMap<String, String>) -> Vec<PathBuf> {
    let named = variables.get("ANSIBLE_CONFIG").map(|path| absolute(working_folder, path));
    let named = named.map(|path| if path.is_dir() { path.join("ansible.cfg") } else { path });
    let usual = ["ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg"];
    named.into_iter().chain(usual.map(|path| absolute(working_folder, path))).collect()
}

fn files_read<'a>(readings: impl Iterator<Item = &'a Reading>) -> impl Iterator<Item = &'a Path> {
    let whole =
        readings.filter(|read| matches!(read.input.kind, InputKind::File | InputKind::Tree));
    whole.flat_map(|reading| &reading.entries).map(|entry| entry.path.as_path())
}

fn read_inventory(path: &Path) -> InventoryFile<'_> {
    let mode = path.metadata().map_or(0, |status| status.permissions().mode());
    InventoryFile { path, mode, text: fs::read(path).unwrap_or_default() }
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

/// Returns the folder of the programs that really ran, if `started` was only a wrapper.
fn wrapped_programs(call_log: &CallLog, started: &Path) -> Option<PathBuf> {
    let ran = Path::new(&call_log.recorded.first()?.program);
    if ran.canonicalize().ok() == started.canonicalize().ok() {
        return None;
    }
    ran.parent().map(Into::into)
}
