//! `report` shows the drift in a saved plan, for people, pull requests and scripts.
//!
//! `input` reads Terraform's JSON, and `plan` makes a `Summary` of it, which is also the output of
//! `--format json`. It has the help of `findings`, `arguments`, `other_changes` and `plan_log`.
//! `outline` words the summary, and `text` and `markdown` lay those words out.

mod arguments;
mod findings;
mod input;
mod markdown;
mod other_changes;
mod outline;
mod plan;
mod plan_log;
mod preview;
mod summary;
mod text;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use self::outline::Outline;
use super::{CommandOutput, CommandResult, ExitStatus, json};

#[derive(clap::Args)]
pub struct Report {
    /// The output of `terraform show -json PLANFILE`, or `-` for standard input
    file: PathBuf,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Exit 3 if the plan would destroy or recreate a host that Ansible has configured
    #[arg(long)]
    forbid_rebuild: bool,
    /// Exit 4 if the plan does more than repair drift, and list the rest
    #[arg(long)]
    repairs_only: bool,
    /// The output of `terraform plan -json -out=PLANFILE`, which previews changed arguments
    #[arg(long, value_name = "FILE")]
    plan_log: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

impl Report {
    pub fn run(self) -> CommandResult {
        if is_standard_input(&self.file) && self.plan_log.as_deref().is_some_and(is_standard_input)
        {
            return Err("the plan and `--plan-log` cannot both be standard input".into());
        }
        let plan = read_plan(&self.file)?;
        let previews = self.plan_log.as_deref().map(|log| read_previews(log, &plan)).transpose()?;
        let summary = plan::summarize(&plan, previews.as_ref())?;
        let text = match self.format {
            Format::Text => text::render(&Outline::of(&summary, self.repairs_only)),
            Format::Markdown => markdown::render(&Outline::of(&summary, self.repairs_only)),
            Format::Json => serde_json::to_string_pretty(&summary)? + "\n",
        };
        let status = if self.forbid_rebuild && summary.rebuilds_a_host() {
            ExitStatus::ForbiddenRebuild
        } else if self.repairs_only && !summary.other_changes.is_empty() {
            ExitStatus::MoreThanRepairs
        } else if summary.clean {
            ExitStatus::Success
        } else {
            ExitStatus::NotInSync
        };
        Ok(CommandOutput { text, status })
    }
}

fn read_plan(file: &Path) -> Result<input::Plan, String> {
    json::parse(&read(file)?).map_err(|error| {
        if error.is_data() {
            return plan::PlanError::NotAPlan.to_string();
        }
        format!("the input is not JSON ({error}); make it with `terraform show -json PLANFILE`")
    })
}

fn read_previews(log: &Path, plan: &input::Plan) -> Result<plan_log::Previews, String> {
    let planned_at = plan.timestamp.as_ref().and_then(|time| time.parse().ok());
    plan_log::previews(&String::from_utf8_lossy(&read(log)?), planned_at).map_err(|error| {
        let log = log.display();
        format!("`{log}` {error}; make it with `terraform plan -json -out=PLANFILE >FILE`")
    })
}

fn read(file: &Path) -> Result<Vec<u8>, String> {
    let bytes = if is_standard_input(file) {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(file)
    };
    bytes.map_err(|error| format!("cannot read `{}`: {error}", file.display()))
}

fn is_standard_input(file: &Path) -> bool {
    file.as_os_str() == "-"
}
