//! Tells a run which of the debts on a host are its own.

use serde_json::json;

use super::{Purpose, RunRequest};
use crate::model::run::settings::DebtSettings;
use crate::model::support::digest::{canonical, digest};

pub fn settings(request: &RunRequest) -> Option<DebtSettings> {
    let RunRequest { playbook, private, config, .. } = request;
    let is_wanted = request.purpose == Purpose::Apply
        || (request.purpose == Purpose::Check && !private.is_of_query);
    if !is_wanted {
        return None;
    }
    let file_name = playbook.path.file_name().unwrap_or_default().to_string_lossy();
    let name = digest([playbook.argument, &file_name]);

    // A failed create leaves no key, so the retry knows its debts by what it runs.
    let run = &config.run;
    let what_runs = json!([
        playbook.path.to_string_lossy(),
        [&name, &digest(run.playbook_content.iter().chain(&run.roles))],
        [&run.vars_files, &run.tags, &run.skip_tags],
        run.extra_vars,
    ]);
    let by_arguments = digest([canonical(what_runs)]);
    let by_key = private.key().map(|_| digest([&private.salt(), &name]));

    // What state has is owed by the resource's main playbook.
    let is_destroy = playbook.argument == "destroy_playbook";
    Some(DebtSettings {
        owners: vec![by_key.unwrap_or(by_arguments.clone()), by_arguments],
        playbook: name,
        owed: if is_destroy { Default::default() } else { private.applied.debts.clone() },
    })
}
