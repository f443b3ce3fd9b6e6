//! Runs one host's recorded calls again, over the routes that Ansible took.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::access::Access;
use super::plugins;
use super::processes::Command;
use crate::model::replay::script::{Script, Work};

/// A connection that took this long to fail would only make Ansible wait as long again.
const SLOW_FAILURE: Duration = Duration::from_secs(8);

pub enum Replayed {
    Same,
    /// Or it could not be told. Ansible has to look.
    Differs(String),
    /// With what `ssh` said.
    Lost(String),
    TimedOut,
}

/// `ansible` gives the environment. `bundle` is the modules' code.
pub async fn replay(
    script: &Script,
    bundle: &str,
    access: &Access,
    ansible: &Command,
    timeout: Duration,
) -> Replayed {
    let (deadline, folders) = (Instant::now() + timeout, access.folders.names());
    for session in &script.0 {
        let route = session.route(folders.each_ref().map(String::as_str));
        let command =
            Command { folder: route.folder.into(), ..access.command(ansible, &route.line) };
        let input = match &session.work {
            Work::Shell(call) => call.input.clone(),
            Work::Modules(calls) => {
                let calls =
                    BASE64_STANDARD.encode(serde_json::to_vec(calls).expect("keys are strings"));
                format!("{}\nmain('{bundle}', '{calls}')\n", plugins::replayer())
            }
        };
        let started = Instant::now();
        let output = match command
            .converse(route.prompt.as_ref(), input.as_bytes(), deadline - started)
            .await
        {
            Ok(output) => output,
            Err(error) if error.kind() == ErrorKind::TimedOut => return Replayed::TimedOut,
            Err(error) => {
                return Replayed::Differs(format!(
                    "`{}` failed: {error}",
                    command.program.display()
                ));
            }
        };
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let Some(difference) = session.difference(output.status.code(), &stdout, &stderr) else {
            continue;
        };
        return match output.status.code() {
            Some(255) if started.elapsed() >= SLOW_FAILURE => Replayed::Lost(stderr.into_owned()),
            Some(255) => Replayed::Differs("the connection failed".to_owned()),
            _ => Replayed::Differs(difference),
        };
    }
    Replayed::Same
}
