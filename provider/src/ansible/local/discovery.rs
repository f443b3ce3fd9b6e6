//! Finds the Ansible on this machine, and asks it for the user's configuration.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::ansible::paths::absolute;
use crate::ansible::process::{self, Command, Environment};
use crate::ansible::toolchain::{
    ConfigDump, DUMP_SSH_SETTINGS, HASH_SEED, Launch, PLAIN_OUTPUT, Release, Toolchain,
    is_used_setting, parse_settings,
};
use crate::model::config::RELEASES;
use crate::model::support::{Mask, Problem};

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// If the user's shell has one of these variables set, a run would skip tasks and still pass.
const NOT_INHERITED: [&str; 2] = ["ANSIBLE_RUN_TAGS", "ANSIBLE_SKIP_TAGS"];

/// Returns Ansible's environment: the provider's own, then the argument `environment` on top.
pub fn environment(launch: &Launch, docker_host: Option<&str>) -> Environment {
    let mut environment = process::inherited_environment();
    environment.retain(|name, _| !NOT_INHERITED.iter().any(|dropped| name == dropped));
    environment.extend(docker_host.map(|host| ("DOCKER_HOST".into(), host.into())));
    environment.extend(launch.variables.iter().map(|(name, value)| (name.into(), value.into())));

    // Ansible refuses to start under any encoding but UTF-8.
    let locales = ["LC_ALL", "LC_CTYPE", "LANG"].map(|name| environment.get(OsStr::new(name)));
    let locale = locales.into_iter().flatten().find(|locale| !locale.is_empty());
    let is_utf8 = |locale: &OsString| {
        locale.to_string_lossy().to_lowercase().replace('-', "").ends_with("utf8")
    };
    if !locale.is_none_or(is_utf8) {
        let utf8 = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };
        environment.insert("LC_ALL".into(), utf8.into());
    }
    environment
}

/// Finds `name` on `search_path`, or if it is a path, from `base`.
pub fn locate(name: &str, search_path: Option<&OsString>, base: &Path) -> Result<PathBuf, Problem> {
    let name = if name.contains('/') { absolute(base, name) } else { name.into() };
    which::which_in(&name, search_path, base).map_err(|_| {
        let newest = RELEASES[RELEASES.len() - 1];
        let place = if name.is_absolute() { "an executable file" } else { "on `PATH`" };
        let detail = format!(
            "`{}` is not {place}. In the provider block, set `ansible_version = \"{newest}\"` to \
             have the provider install it, or `ansible_playbook` to name one of your own.",
            name.display()
        );
        Problem::new("Cannot find Ansible", detail)
    })
}

pub async fn toolchain(
    launch: &Launch,
    known: Option<ConfigDump>,
    ansible: &Command,
    mask: &Mask,
) -> Result<Toolchain, Problem> {
    let programs = match programs_beside(&ansible.program) {
        Some(folder) => folder,
        // A wrapper script stands apart from the programs that it runs.
        None => release(ansible, mask).await?.programs,
    };
    let config = other_program(ansible, &programs, "ansible-config");
    let dump_settings = async {
        let dump = stdout(&config, &["dump", "--format", "json"], mask).await?;
        let settings = parse_settings(&dump)
            .ok_or_else(|| cannot_run(ansible, "`ansible-config dump` gave no JSON"))?;
        Ok(settings.into_iter().filter(|(name, _)| is_used_setting(name)).collect())
    };
    let settings = match known {
        Some(settings) => settings,
        None => match dump_settings.await {
            Ok(settings) => settings,
            // A release that is too old is the likelier cause, so that error comes first.
            Err(problem) => return release(ansible, mask).await.and(Err(problem)),
        },
    };
    let mut toolchain = Toolchain {
        launch: launch.clone(),
        programs,
        settings,
        variables: process::as_text(&ansible.environment),
        ..Toolchain::default()
    };
    toolchain.variables.retain(|name, _| name.starts_with("ANSIBLE_") || name == HASH_SEED);
    if let Some(Ok(bytes)) = toolchain.config_file().map(std::fs::read) {
        toolchain.config_text = String::from_utf8_lossy(&bytes).into_owned();
    }
    if toolchain.needs_ssh_settings() {
        let dump = stdout(&config, &DUMP_SSH_SETTINGS, mask).await?;
        toolchain.add_ssh_settings(&dump).map_err(|why| cannot_run(&config, why))?;
    }
    Ok(toolchain)
}

/// Runs `--version`, and fails if the release is too old.
pub async fn release(ansible: &Command, mask: &Mask) -> Result<Release, Problem> {
    let text = stdout(ansible, &["--version"], mask).await?;
    Release::parse(&text)?.ok_or_else(|| cannot_run(ansible, "It is not `ansible-playbook`."))
}

/// Returns a command for Ansible's program `name`, set to print plain text.
pub fn other_program(ansible: &Command, programs: &Path, name: &str) -> Command {
    let mut command = ansible.with_line([programs.join(name)]);
    PLAIN_OUTPUT.iter().for_each(|(name, value)| command.set(name, value));
    command
}

pub fn cannot_run(command: &Command, why: &str) -> Problem {
    Problem::new("Cannot run Ansible", format!("`{}` failed.\n{why}", command.program.display()))
}

fn programs_beside(program: &Path) -> Option<PathBuf> {
    let spellings = [program.to_owned()].into_iter().chain(program.canonicalize());
    let mut folders = spellings.filter_map(|program| Some(program.parent()?.to_owned()));
    folders.find(|folder| folder.join("ansible-config").exists())
}

async fn stdout(program: &Command, arguments: &[&str], mask: &Mask) -> Result<String, Problem> {
    let command =
        Command { arguments: arguments.iter().map(Into::into).collect(), ..program.clone() };
    let stdout = command.stdout(TIME_LIMIT).await;
    stdout.map_err(|why| cannot_run(program, &mask.message(&why).to_string()))
}
