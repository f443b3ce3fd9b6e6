//! Says what an apply will run: each host that it touches, and each task there with an effect that
//! no finding shows.
//!
//! This goes into the plan's own diff, so it depends on nothing but configuration and state.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::decision::{self, Plan};
use crate::model::config::{Config, Reaction, RunArguments};
use crate::model::drift::observation::ALL_HOSTS;
use crate::model::drift::{FindingKind, HostObservation, HostResult};
use crate::model::graph::{Effect, EffectKind, Likelihood};
use crate::model::state::PrivateState;
use crate::model::support::{Digest, HostName, Hosts, count, indent, list};

const MOST_GROUPS_SHOWN: usize = 10;
const MOST_TASKS_SHOWN: usize = 20;

/// Each group of hosts on which the same will run. It is empty if the playbook does not run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WillRun(pub Vec<(Hosts, HostRun)>);

/// The part of an apply on one host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct HostRun {
    /// The reason that a host with no finding is touched.
    pub reason: Option<String>,
    /// No check has read the playbook as it will run, so `tasks` can lack some.
    pub incomplete: bool,
    pub tasks: Vec<PlannedTask>,
    /// A check has run what will run here, so the host's findings show its other changes.
    #[serde(skip)]
    pub is_checked: bool,
}

/// See [`Effect`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct PlannedTask {
    pub task: String,
    pub kind: EffectKind,
    pub handler: bool,
    /// It is not known whether the task will run.
    pub may: bool,
    /// The last apply did not have the task.
    pub new: bool,
    pub delegated_to: Vec<String>,
    pub depends_on: Option<String>,
    #[serde(skip)]
    pub fingerprint: Digest,
}

/// How much the last check says about the run that is planned.
#[derive(Clone, Copy, PartialEq)]
enum Foresight {
    /// The check ran the same playbook with the same arguments.
    Checked,
    /// The tasks are the same, but new variables or hosts can select others among them.
    SameTasks,
    /// Other tasks can run, or other hosts.
    Nothing,
}

/// Returns what `plan`, which takes the resource from `old` to `new`, will run.
pub fn will_run(old: &Config, new: &Config, plan: &Plan, private: &PrivateState) -> WillRun {
    let Some(scope) = plan.scope() else { return WillRun::default() };
    let foresight = foresight(&old.run, &new.run);
    let (applied, observed) =
        (private.applied.effects.by_host(), private.observed.effects.by_host());
    let of_any_host = private.observed.effects.all().chain(private.applied.effects.all());
    let of_any_host = of_any_host.unique_by(|effect| &effect.task).cloned().collect_vec();
    let checked = &private.observed.check;
    // `run_once` picks another host if the first is held or down.
    let may_move_run_once = !scope.except.is_empty() || !checked.down().is_empty();
    let reasons = HostReasons::new(old, new, plan, private);

    let mut hosts = BTreeMap::new();
    for name in candidates(old, new, private).into_iter().filter(|name| scope.includes(name)) {
        let seen = checked.hosts.get(&name);
        let learned = applied.get(&name).copied();
        let is_judged = seen.is_some_and(|seen| matches!(seen.result, HostResult::Judged(_)));
        let present = observed.get(&name).copied().or(learned).filter(|_| is_judged);
        let groups = |run: &RunArguments| Some(run.hosts.as_ref()?.get(&name)?.groups.clone());
        let effects = match present {
            _ if foresight == Foresight::Nothing && !has_same_plays(&old.run, &new.run) => {
                Vec::new()
            }
            Some(present) if foresight == Foresight::Checked => {
                foreseen(present, learned.unwrap_or_default(), seen, may_move_run_once)
            }
            _ if groups(&old.run) != groups(&new.run) => possible(&of_any_host),
            Some(present) => possible(present.iter().chain(learned.unwrap_or_default())),
            None => possible(learned.unwrap_or(&of_any_host)),
        };
        let is_unlearned =
            private.applied.tasks.is_empty() || new.policy.on_drift == Reaction::Ignore;
        let lacks_check = present.is_none() && (is_unlearned || !private.observed.edits.is_empty());
        let run = HostRun {
            reason: reasons.of(&name, seen),
            incomplete: foresight == Foresight::Nothing || lacks_check,
            tasks: effects.iter().map(|effect| PlannedTask::of(effect, private)).collect(),
            is_checked: present.is_some() && foresight == Foresight::Checked,
        };
        hosts.insert(name, run);
    }

    let tasks = hosts.values().flat_map(|run| &run.tasks);
    let delegates: Hosts =
        tasks.flat_map(|task| &task.delegated_to).map(|name| name.as_str().into()).collect();
    let is_known = |name: &HostName| private.applied.hosts.contains_key(name);
    for name in delegates.into_iter().filter(is_known) {
        let reason = Some("only the tasks that are delegated to it".to_owned());
        hosts.entry(name).or_insert(HostRun { reason, ..HostRun::default() });
    }
    // Only Ansible knows the hosts of an inventory that no run has read.
    let run = &new.run;
    let has_inventory = run.hosts.is_none()
        || !(run.inventory_files().is_empty() && run.inventory_content().is_empty());
    if scope.only.is_none() && private.applied.hosts.is_empty() && has_inventory {
        let reason = reasons.of(&ALL_HOSTS.into(), None);
        hosts.insert(ALL_HOSTS.into(), HostRun { reason, incomplete: true, ..HostRun::default() });
    }
    hosts.into_iter().collect()
}

fn foresight(old: &RunArguments, new: &RunArguments) -> Foresight {
    let same_triggers = RunArguments { triggers: new.triggers.clone(), ..old.clone() };
    let same_values = RunArguments {
        hosts: new.hosts.clone(),
        host_vars: new.host_vars.clone(),
        group_vars: new.group_vars.clone(),
        extra_vars: new.extra_vars.clone(),
        secret_vars: new.secret_vars.clone(),
        ..same_triggers.clone()
    };
    if same_triggers.is_same_but_for_paths(new) {
        Foresight::Checked
    } else if same_values.is_same_but_for_paths(new) {
        Foresight::SameTasks
    } else {
        Foresight::Nothing
    }
}

fn has_same_plays(old: &RunArguments, new: &RunArguments) -> bool {
    (&old.playbook, &old.playbook_content, &old.roles)
        == (&new.playbook, &new.playbook_content, &new.roles)
}

/// Returns the hosts that a play is known to have, and those that are new in `hosts`.
fn candidates(old: &Config, new: &Config, private: &PrivateState) -> Hosts {
    let declared =
        |config: &Config| Hosts::from_iter(config.run.hosts().map(|(name, _)| name.clone()));
    let (before, after) = (declared(old), declared(new));
    let checked = &private.observed.check;
    let mut hosts: Hosts =
        private.applied.hosts.keys().chain(checked.hosts.keys()).cloned().collect();
    hosts.extend(private.applied.failure.iter().flat_map(BTreeMap::keys).cloned());
    hosts.remove(ALL_HOSTS);
    for name in checked.no_longer_targeted() {
        hosts.remove(name);
    }
    let is_regrouped = |name: &&HostName| {
        let groups = |config: &Config| Some(config.run.hosts.as_ref()?.get(*name)?.groups.clone());
        groups(old) != groups(new) || !has_same_plays(&old.run, &new.run)
    };
    hosts.extend(after.iter().filter(is_regrouped).cloned());
    &hosts - &(&before - &after)
}

/// Returns the effects of a host whose check holds for the run. `learned` are those that the last
/// apply found there.
fn foreseen(
    present: &[Effect],
    learned: &[Effect],
    seen: Option<&HostObservation>,
    may_move_run_once: bool,
) -> Vec<Effect> {
    let findings = seen.into_iter().flat_map(|seen| &seen.findings);
    let owed = findings.filter(|finding| finding.kind == FindingKind::Owed);
    let owed: HashSet<_> = owed.filter_map(|finding| finding.task_label()).collect();
    let is_cut_short = present
        .iter()
        .any(|effect| effect.kind == EffectKind::Unread && effect.likelihood == Likelihood::May);

    let known: HashSet<_> = present.iter().map(|effect| &effect.task).collect();
    let unseen = learned.iter().filter(|effect| !known.contains(&effect.task));
    let unseen = unseen.map(|effect| Effect {
        likelihood: Likelihood::Dormant,
        key: None,
        ..effect.clone()
    });
    let effects = present.iter().cloned().chain(unseen).filter_map(|effect| {
        let was_reached = effect.key.is_some();
        let likelihood = match effect.likelihood {
            _ if effect.is_handler && owed.contains(&*effect.task) => Likelihood::Will,
            Likelihood::Dormant if was_reached => return None,
            Likelihood::Dormant if is_cut_short => Likelihood::May,
            Likelihood::Dormant if effect.run_once && may_move_run_once => Likelihood::May,
            Likelihood::Dormant => return None,
            likelihood => likelihood,
        };
        Some(Effect { likelihood, ..effect })
    });
    effects.collect()
}

/// Returns `effects` for a host that no check has seen as it will be run, where any of them may run.
fn possible<'a>(effects: impl IntoIterator<Item = &'a Effect>) -> Vec<Effect> {
    let distinct = effects.into_iter().unique_by(|effect| &effect.task);
    let possible = |effect: &Effect| Effect {
        likelihood: Likelihood::May,
        depends_on: None,
        ..effect.clone()
    };
    distinct.map(possible).collect()
}

/// Explains why a plan runs on hosts that have no finding.
struct HostReasons<'a> {
    config: &'a Config,
    private: &'a PrivateState,
    /// The reason for a deploy, which holds for all its hosts.
    of_deploy: Option<&'static str>,
    suppliers: Hosts,
}

impl<'a> HostReasons<'a> {
    fn new(old: &Config, new: &'a Config, plan: &Plan, private: &'a PrivateState) -> Self {
        let of_deploy = plan.is_deploy().then(|| match () {
            () if !old.run.has_playbook() => "the playbook has not run there yet",
            () if !old.run.is_same_but_for_paths(&new.run) => "the arguments have changed",
            () if !private.observed.edits.is_empty() => "the playbook's files were edited",
            () => "the last apply failed",
        });
        let suppliers = decision::suppliers(plan, &new.policy, private);
        HostReasons { config: new, private, of_deploy, suppliers }
    }

    fn of(&self, name: &HostName, seen: Option<&HostObservation>) -> Option<String> {
        let is_drifted = seen.is_some_and(|seen| seen.needs_repair(name, &self.config.policy));
        let reason = match self.of_deploy {
            Some(reason) => reason,
            None if is_drifted => return None,
            None if self.private.applied.behind.contains(name) => "it has missed an apply",
            None if seen.is_none_or(|seen| seen.why_unknown().is_some()) => {
                "it could not be checked"
            }
            None if self.suppliers.contains(name) => "a drifted host needs its real results",
            None => "`remediate` is \"all\"",
        };
        Some(reason.to_owned())
    }
}

impl FromIterator<(HostName, HostRun)> for WillRun {
    fn from_iter<T: IntoIterator<Item = (HostName, HostRun)>>(hosts: T) -> WillRun {
        let groups = hosts.into_iter().map(|(name, run)| (run, name)).into_group_map();
        let groups = groups.into_iter().map(|(run, hosts)| (Hosts::from_iter(hosts), run));
        WillRun(groups.sorted_by(|(first, _), (second, _)| first.cmp(second)).collect())
    }
}

impl WillRun {
    /// Returns the same for a run that may not take place, or may have other arguments.
    pub fn in_doubt(mut self) -> WillRun {
        for (_, run) in &mut self.0 {
            run.reason = None;
            run.tasks.iter_mut().for_each(|task| task.may = true);
        }
        self
    }

    pub fn by_host(&self) -> BTreeMap<&HostName, &HostRun> {
        self.0.iter().flat_map(|(hosts, run)| hosts.iter().map(move |name| (name, run))).collect()
    }

    /// Lists each group of hosts with its tasks. Long lists are cut with a count.
    pub fn text(&self) -> String {
        let group = |(hosts, run): &(Hosts, HostRun)| {
            let reason = run.reason.as_ref().map(|reason| format!(" ({reason})"));
            let heading = format!("{}{}", list(hosts), reason.unwrap_or_default());
            match run.text() {
                lines if lines.is_empty() => heading,
                lines => format!("{heading}:\n{}", indent(&lines, "  ")),
            }
        };
        let mut groups = self.0.iter().take(MOST_GROUPS_SHOWN).map(group).collect_vec();
        let rest: usize = self.0.iter().skip(MOST_GROUPS_SHOWN).map(|(hosts, _)| hosts.len()).sum();
        groups.extend((rest > 0).then(|| format!("... and {}", count(rest, "more host"))));
        groups.join("\n")
    }
}

impl HostRun {
    /// Returns the part of an apply on a host that a check with the apply's own arguments has `seen`.
    pub fn of_check(seen: &HostObservation, private: &PrivateState) -> HostRun {
        let effects = foreseen(seen.effects.as_deref().unwrap_or_default(), &[], Some(seen), false);
        let tasks = effects.iter().map(|effect| PlannedTask::of(effect, private)).collect();
        HostRun { tasks, ..HostRun::default() }
    }

    /// Tells whether the run can do something that the plan cannot show, which is all that it names
    /// but a handler or a delegated task that a check can judge.
    pub fn has_hidden_effect(&self) -> bool {
        self.incomplete || self.tasks.iter().any(PlannedTask::has_hidden_effect)
    }

    /// Lists the tasks, one on each line. If the list is cut, the new tasks and the commands stay.
    pub fn text(&self) -> String {
        let urgency =
            |(_, task): &(usize, &PlannedTask)| (!task.new, task.kind != EffectKind::Command);
        let kept = self.tasks.iter().enumerate().sorted_by_key(urgency).take(MOST_TASKS_SHOWN);
        let mut lines =
            kept.sorted_by_key(|(index, _)| *index).map(|(_, task)| task.text()).collect_vec();
        let rest = self.tasks.len() - lines.len();
        lines.extend((rest > 0).then(|| format!("... and {}", count(rest, "more task"))));
        lines.extend(self.incomplete.then(|| "may run tasks that no check has read".to_owned()));
        lines.join("\n")
    }
}

impl PlannedTask {
    pub fn of(effect: &Effect, private: &PrivateState) -> PlannedTask {
        PlannedTask {
            task: effect.task.clone(),
            kind: effect.kind,
            handler: effect.is_handler,
            may: effect.likelihood != Likelihood::Will,
            new: private.is_new_task(&effect.fingerprint),
            delegated_to: effect.delegates.clone(),
            depends_on: effect.depends_on.clone(),
            fingerprint: effect.fingerprint.clone(),
        }
    }

    pub fn has_hidden_effect(&self) -> bool {
        self.kind != EffectKind::Checked
    }

    /// Returns a line such as `may run "Drain": command, delegated to lb1`.
    pub fn text(&self) -> String {
        let verb = if self.may { "may run" } else { "runs" };
        let kind = match self.kind {
            EffectKind::Command => Some("command"),
            EffectKind::NoCheckMode => Some("no check mode"),
            EffectKind::AlwaysChanges => Some("always changes"),
            EffectKind::Unread if self.depends_on.as_ref() == Some(&self.task) => {
                return format!(
                    "may run any task from \"{}\" on, where the check stopped",
                    self.task
                );
            }
            EffectKind::Unread => Some("leads to tasks that no check has read"),
            EffectKind::InDoubt | EffectKind::Checked => None,
        };
        let cause = self.depends_on.as_ref().map(|task| match self.handler && !self.may {
            true => format!("notified in every run by \"{task}\""),
            false => format!("depends on \"{task}\""),
        });
        let delegates = Some(list(&self.delegated_to)).filter(|names| !names.is_empty());
        let notes = [self.new.then_some("new"), self.handler.then_some("handler"), kind];
        let notes = notes.into_iter().flatten().map(String::from);
        let notes =
            notes.chain(delegates.map(|names| format!("delegated to {names}"))).chain(cause);
        let notes = Some(notes.collect_vec().join(", ")).filter(|notes| !notes.is_empty());
        let notes = notes.unwrap_or_else(|| "depends on check mode".to_owned());
        format!("{verb} \"{}\": {notes}", self.task)
    }
}
