//! Lists the plays and tasks of the hosts that no check can look at, from the playbook's text alone.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::will_run_wording::cut;
use crate::model::graph::{Effect, EffectKind};
use crate::model::run::{FinishedRun, Task};
use crate::model::support::{HostName, indent, printable};

const MOST_TASKS_PER_PLAY: usize = 30;

/// The lines that list each host's plays, with their tasks.
pub type Outlines = BTreeMap<HostName, String>;

/// Returns the outlines of the hosts of `run` that `is_chosen` selects.
pub fn outlines(run: &FinishedRun, is_chosen: impl Fn(&HostName) -> bool) -> Outlines {
    let trace = &run.trace;
    // Each worker reports the same outline.
    let tasks = trace.outline.iter().unique_by(|task| (task.play, task.identity(), &task.when));
    let tasks = tasks.filter(|task| task.module() != "meta");
    let tasks: HashMap<_, _> = tasks.into_group_map_by(|task| task.play);
    let plays = trace.plays.iter().enumerate().map(|(index, play)| {
        let name = if play.name.is_empty() { &play.pattern } else { &play.name };
        let lines = tasks.get(&index).into_iter().flatten().map(|task| line(task));
        let lines = cut(lines.collect(), MOST_TASKS_PER_PLAY).join("\n");
        let text = format!("play \"{}\"\n{}", printable(name), indent(&lines, "  "));
        (play, run.mask.text(&text).to_string())
    });
    let plays = plays.collect_vec();
    let hosts = trace.hosts.keys().filter(|name| is_chosen(name)).map(|name| {
        let own = plays.iter().filter(|(play, _)| play.hosts.contains(name));
        (name.clone(), own.map(|(_, text)| text.trim_end()).join("\n"))
    });
    hosts.collect()
}

/// Returns the line for a task, after its place in the order in which lines are cut.
fn line(task: &Task) -> (bool, String) {
    let effect = Effect::of_text(task);
    let kind = effect.as_ref().and_then(|effect| match effect.kind {
        EffectKind::Command => Some("command".to_owned()),
        EffectKind::Unread => Some("loads more tasks".to_owned()),
        _ => None,
    });
    let delegate = effect.iter().flat_map(|effect| &effect.delegates);
    let notes = task.handler.then(|| "handler".to_owned()).into_iter().chain(kind);
    let notes = notes.chain(delegate.map(|name| format!("delegated to {name}"))).join(", ");
    let is_certain =
        task.when.is_empty() && !task.handler && !task.run_once && task.rescues.is_empty();
    let verb = if is_certain { "runs" } else { "may run" };
    let separator = if notes.is_empty() { "" } else { ": " };
    (effect.is_none(), format!("{verb} \"{}\"{separator}{notes}", task.label()))
}
