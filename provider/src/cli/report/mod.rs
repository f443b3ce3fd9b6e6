//! `report` shows the drift in a saved plan, for people, pull requests and scripts.
//!
//! `input` reads Terraform's JSON, and `plan` makes a `Summary` of it, which is also the output of
//! `--format json`. `outline` words the summary, and `text` and `markdown` lay those words out.

mod input;
mod markdown;
mod outline;
mod plan;
mod summary;
mod text;

use std::io::{self, Read};
use std::path::PathBuf;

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
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

impl Report {
    pub fn run(self) -> CommandResult {
        let bytes = self
            .read_input()
            .map_err(|error| format!("cannot read `{}`: {error}", self.file.display()))?;
        let plan = json::parse(&bytes).map_err(|error| {
            if error.is_data() {
                return plan::PlanError::NotAPlan.to_string();
            }
            format!("the input is not JSON ({error}); make it with `terraform show -json PLANFILE`")
        })?;
        let summary = plan::summarize(&plan)?;
        let text = match self.format {
            Format::Text => text::render(&summary),
            Format::Markdown => markdown::render(&summary),
            Format::Json => serde_json::to_string_pretty(&summary)? + "\n",
        };
        let status = if self.forbid_rebuild && summary.rebuilds_a_host() {
            ExitStatus::ForbiddenRebuild
        } else if summary.clean {
            ExitStatus::Success
        } else {
            ExitStatus::NotInSync
        };
        Ok(CommandOutput { text, status })
    }

    fn read_input(&self) -> io::Result<Vec<u8>> {
        if self.file.as_os_str() != "-" {
            return std::fs::read(&self.file);
        }
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
