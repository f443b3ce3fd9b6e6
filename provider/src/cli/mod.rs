//! What the binary does when a person, Ansible or `ssh` runs it.

mod install;
mod inventory;
mod report;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::engine::helpers::{askpass, guard};

type Outcome = Result<(String, u8), Box<dyn std::error::Error>>;

/// A Terraform provider that runs Ansible and shows OS drift in the plan.
///
/// Terraform and OpenTofu start it by themselves. These commands are for people and pipelines.
#[derive(Parser)]
#[command(name = "terraform-provider-ansible", version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Put this binary where Terraform and OpenTofu find it with no configuration
    Install(install::Install),
    /// Summarise the drift in a plan. Exits 0 if clean, 2 if not, 1 on bad input
    Report(report::Report),
    /// Print the hosts in the current state as a dynamic inventory for Ansible
    Inventory(inventory::Inventory),
    #[command(name = guard::SUBCOMMAND, hide = true)]
    Guard { folders: Vec<PathBuf> },
}

pub fn run(mut arguments: Vec<OsString>) -> ExitCode {
    let first = arguments.get(1).and_then(|first| first.to_str());
    if let Some(answer) = askpass(first) {
        return finish(answer.map(|password| (password + "\n", 0)).map_err(Into::into));
    }
    // So the binary itself can be given to `ansible -i`.
    if matches!(first, Some("--list" | "--host")) {
        arguments.insert(1, "inventory".into());
    }
    let command = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments.command,
        Err(error) => {
            let _ = error.print();
            // Clap's own status for misuse is 2, which would read as drift.
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    finish(match command {
        None => Ok((Arguments::command().render_long_help().to_string(), 0)),
        Some(Command::Install(install)) => install.run(),
        Some(Command::Report(report)) => report.run(),
        Some(Command::Inventory(inventory)) => inventory.run(),
        Some(Command::Guard { folders }) => {
            guard::watch(&folders);
            Ok((String::new(), 0))
        }
    })
}

fn finish(outcome: Outcome) -> ExitCode {
    let written =
        outcome.and_then(|(output, status)| match std::io::stdout().write_all(output.as_bytes()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(status),
        });
    ExitCode::from(written.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        1
    }))
}
