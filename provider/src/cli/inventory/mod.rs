//! `inventory` answers Ansible's dynamic inventory protocol from the current state.

mod listing;
mod state;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value as Json;

use super::{CommandOutput, CommandResult, json};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("query").required(true))]
pub struct InventoryArguments {
    /// Print every group and host
    #[arg(long, group = "query")]
    list: bool,
    /// Print the variables of one host
    #[arg(long, group = "query", value_name = "NAME")]
    host: Option<String>,
    /// The root module's folder
    #[arg(long, env = "TF_ANSIBLE_CHDIR", value_name = "FOLDER", default_value = ".")]
    chdir: PathBuf,
    /// `terraform`, `tofu` or a path [default: the one that initialised the folder]
    #[arg(long, env = "TF_ANSIBLE_CLI", value_name = "PROGRAM")]
    cli: Option<PathBuf>,
    /// Only this resource or module, such as `module.web.ansible_run.app`
    #[arg(long, env = "TF_ANSIBLE_RESOURCE", value_name = "ADDRESS")]
    resource: Option<String>,
}

impl InventoryArguments {
    pub fn run(self) -> CommandResult {
        let listing = listing::from_state(&self.pull_state()?, self.resource.as_deref())?;
        let answer = match &self.host {
            Some(host) => {
                listing["_meta"]["hostvars"].get(host).cloned().unwrap_or(serde_json::json!({}))
            }
            None => listing,
        };
        Ok(CommandOutput::success(format!("{answer:#}\n")))
    }

    /// Asks the CLI for the state, since only it knows the backend and the workspace.
    fn pull_state(&self) -> Result<Json, String> {
        if !self.chdir.is_dir() {
            return Err(format!("`{}` is not a folder", self.chdir.display()));
        }
        let cli = self.cli.clone().unwrap_or_else(|| self.detect_cli().into());
        let name = format!("`{} state pull`", cli.display());
        let mut command = Command::new(which::which(&cli).unwrap_or(cli));
        command.args(["state", "pull"]).current_dir(&self.chdir).stdin(Stdio::null());
        let output = command.output().map_err(|error| format!("cannot run {name}: {error}"))?;
        if !output.status.success() {
            return Err(format!("{name} failed:\n{}", String::from_utf8_lossy(&output.stderr)));
        }
        if output.stdout.trim_ascii().is_empty() {
            return Err(format!(
                "there is no state for `{}`; apply first, or set `--chdir`",
                self.chdir.display()
            ));
        }
        json::parse(&output.stdout).map_err(|error| format!("{name} gave no state: {error}"))
    }

    /// OpenTofu names itself in the head of a lock file that it wrote.
    fn detect_cli(&self) -> &'static str {
        let lock_file =
            std::fs::read_to_string(self.chdir.join(".terraform.lock.hcl")).unwrap_or_default();
        let prefers_tofu = lock_file.contains("tofu init") || which::which("terraform").is_err();
        if prefers_tofu && which::which("tofu").is_ok() { "tofu" } else { "terraform" }
    }
}
