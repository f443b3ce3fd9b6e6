use std::process::ExitCode;

use provider::{cli, log, terraform};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    if arguments.len() > 1 || !terraform::launched_by_terraform() {
        return cli::run(arguments);
    }
    log::start();
    if let Err(error) = terraform::serve() {
        // Terraform shows this stream when a handshake fails.
        println!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
