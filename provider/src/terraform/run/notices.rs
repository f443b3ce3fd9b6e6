//! The wording of warnings. Terraform folds those with equal summaries, so summaries name hosts.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::config::arguments::{Config, Reaction};
use crate::model::drift::findings::DiffTexts;
use crate::model::drift::observation::Observation;
use crate::model::state::decision::{self, Assessment};
use crate::model::state::inputs::Edits;
use crate::model::state::private::PrivateState;
use crate::model::support::problem::{Place, Problem};
use crate::model::support::text::{count, difference, first_lines, indent, list, printable};

const MOST_LINES: usize = 80;

/// What a refresh saw that the plan's own diff will not show.
pub fn refresh(spec: &Config, memory: &PrivateState, standing: &Assessment) -> Vec<Problem> {
    let (policy, seen, playbook) = (&spec.policy, &memory.observation, name(spec));
    let mut warnings = Vec::new();
    if let Some(why) = &seen.failure {
        warnings.push(Problem::new(format!("Could not check {playbook}"), why));
    }

    let mut unknown = BTreeMap::<&str, Vec<&String>>::new();
    // A standing one was reported by the apply, and is in `unchecked`.
    for (host, each) in seen.unknown().filter(|(_, each)| !each.standing) {
        unknown.entry(&each.why).or_default().push(host);
    }
    if !unknown.is_empty() {
        let hosts = list(unknown.values().flatten().collect::<BTreeSet<_>>());
        let reasons = unknown.iter().map(|(why, hosts)| format!("{}: {why}", list(hosts)));
        warnings.push(Problem::new(
            format!("Could not check {hosts} against {playbook}"),
            first_lines(reasons, 20),
        ));
    }

    let held = decision::held(policy, memory);
    for (host, hold) in &policy.hold {
        let (reason, place) = (printable(&hold.reason), Place::from("hold").key(host));
        let until = hold.until.as_ref().map_or(String::new(), |until| format!(" until {until}"));
        let behind = memory
            .behind
            .contains(host)
            .then_some("It has not had the latest playbook and arguments.");
        if held.contains(host) && (standing.drifted.contains(host) || behind.is_some()) {
            let found = differences(standing.texts.get_key_value(host));
            let parts = [
                &*format!("Reason: {reason}. Applies leave it out."),
                behind.unwrap_or(""),
                &found,
            ];
            let detail = parts.iter().filter(|part| !part.is_empty()).copied().collect::<Vec<_>>();
            warnings
                .push(Problem::new(format!("{host} is held{until}"), detail.join("\n")).at(place));
        } else if !held.contains(host) && (standing.drifted.contains(host) || behind.is_some()) {
            let detail = format!("It was held{until}. Reason: {reason}. Applies include it again.");
            warnings.push(Problem::new(format!("The hold on {host} has ended"), detail).at(place));
        }
    }

    let left: BTreeSet<_> = standing.drifted.difference(&held).collect();
    if policy.on_drift == Reaction::Warn && !left.is_empty() {
        let found = differences(standing.texts.iter().filter(|(host, _)| left.contains(host)));
        let detail = format!("{found}\n\nNothing is planned, since `on_drift` is \"warn\".");
        warnings.push(Problem::new(format!("Drift from {playbook} on {}", list(left)), detail));
    }
    warnings
}

pub fn blind_spots(spec: &Config, memory: &PrivateState) -> Option<Problem> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for each in memory.unchecked() {
        by_reason.entry(each.reason).or_default().push(&each.task);
    }
    let tasks: BTreeSet<_> = by_reason.values().flatten().collect();
    let summary =
        format!("A plan cannot vouch for {} of {}", count(tasks.len(), "task"), name(spec));
    let paragraphs = by_reason.iter().map(|(reason, tasks)| {
        let tasks = indent(&first_lines(tasks, 10), "  - ");
        format!("Each of these {}:\n{tasks}\n{}", reason.text(), reason.hint())
    });
    let closing = "They are listed in `unchecked`. This warning returns when that list changes.";
    let paragraphs: Vec<_> = paragraphs.chain([closing.to_owned()]).collect();
    (!tasks.is_empty()).then(|| Problem::new(summary, paragraphs.join("\n\n")))
}

/// For a plan with no refresh, whose `edited_files` cannot show them.
pub fn edits(spec: &Config, edits: &Edits) -> Option<Problem> {
    let files = list(edits.keys().map(|file| format!("`{file}`")));
    let detail = format!(
        "{files} changed since the last apply. If that was after the plan, Terraform now stops \
         with \"inconsistent final plan\": make a new one."
    );
    (!edits.is_empty())
        .then(|| Problem::new(format!("The files of {} were edited", name(spec)), detail))
}

/// With inventories of the user's own, a misspelt name cannot be rejected beforehand.
pub fn idle_holds(spec: &Config, memory: &PrivateState) -> Option<Problem> {
    let is_known = |host: &&String| {
        memory.hosts.contains_key(*host) || spec.run.hosts().any(|(name, _)| name == *host)
    };
    let idle = spec.policy.hold.keys().filter(|host| !is_known(host) && !memory.hosts.is_empty());
    let idle = Some(list(idle.map(|host| printable(host)))).filter(|hosts| !hosts.is_empty())?;
    let detail = "No apply has run on a host of that name. If it is misspelt, it protects nothing.";
    Some(Problem::new(format!("`hold` names {idle}"), detail).at("hold"))
}

pub fn rebuild(hosts: &BTreeSet<String>) -> Option<Problem> {
    let detail = "A new machine has nothing of what Ansible put on the old one. The playbook will \
                  run on it, but data that the playbook does not create is lost.";
    let summary = format!("About to be rebuilt: {}", list(hosts));
    (!hosts.is_empty()).then(|| Problem::new(summary, detail).at("hosts"))
}

/// `id` keeps the previews of resources that share a playbook from being folded into one.
pub fn preview(spec: &Config, seen: &Observation, id: Option<&str>) -> Problem {
    let found = differences(&seen.texts(&spec.policy));
    let detail = match found.is_empty() {
        true => "A check with the new arguments finds nothing to change. The playbook runs all the same.".to_owned(),
        false => format!("A check with the new arguments finds:\n\n{found}"),
    };
    let id = printable(id.unwrap_or_default());
    Problem::new(format!("Preview of {} with the new arguments (id {id})", name(spec)), detail)
}

pub fn name(spec: &Config) -> String {
    printable(spec.run.playbook.trim_start_matches("./"))
}

/// Hosts that differ in the same way are shown together.
fn differences<'a>(
    hosts: impl IntoIterator<Item = (&'a String, &'a BTreeMap<String, DiffTexts>)>,
) -> String {
    let mut alike = BTreeMap::<String, Vec<&String>>::new();
    for (host, tasks) in hosts {
        let tasks = tasks.iter().map(|(task, texts)| {
            format!("{task}\n{}", indent(&difference(&texts.observed, &texts.wanted), "  "))
        });
        alike.entry(tasks.collect::<Vec<_>>().join("\n")).or_default().push(host);
    }
    let mut blocks: Vec<_> = alike
        .iter()
        .map(|(text, hosts)| format!("{}:\n{}", list(hosts), indent(text, "  ")))
        .collect();
    blocks.sort();
    first_lines(blocks.join("\n").lines(), MOST_LINES)
}
