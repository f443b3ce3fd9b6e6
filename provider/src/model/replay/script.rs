//! One host's recorded calls, grouped into as few processes as their order allows.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::fallback::Fallback;
use super::hazards::RecordedCheck;
use super::origin::Relocation;
use crate::model::run::call_log::{STABLE_PART, holds_whole_result};
use crate::model::run::{
    Call, CallKind, CallLog, Expected, ModuleCall, Recorded, Route, SessionAnswers, ShellCall,
};
use crate::model::support::{Digest, digest};

/// Ansible's own commands print this line first, to set their output apart from the login's.
const OUTPUT_MARKER: &str = "terraform-output-follows";

/// The replay of one host. Its sessions run one after another, until one differs.
#[derive(Debug, Deserialize, Serialize)]
pub struct Script {
    pub sessions: Vec<ReplaySession>,
    /// The keys in [`Code`] of the machines that it was recorded on, if not on the provider's.
    machines: BTreeSet<Digest>,
}

/// One process on the host.
#[derive(Debug, Deserialize, Serialize)]
pub struct ReplaySession {
    /// The command line, with markers in place of the private folders.
    pub route: Route,
    pub work: SessionCalls,
    /// A session with a real call may run only once all the sessions before it have matched.
    pub has_real_call: bool,
    /// The label of the task that made each call, or `None` if it was made for `watch`.
    tasks: Vec<Option<String>>,
    /// The key in [`Code`] of the modules' zip.
    bundle: Digest,
}

/// The parts that the scripts of all hosts share, each under its digest.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Code {
    /// Zips of the modules' code, in base 64.
    bundles: BTreeMap<Digest, String>,
    /// Each module with its arguments, as JSON.
    modules: BTreeMap<Digest, String>,
    machines: BTreeMap<Digest, RecordedMachine>,
}

/// A worker or a container, as it was when it made a recording.
#[derive(Debug, Deserialize, Serialize)]
pub struct RecordedMachine {
    pub worker: Option<String>,
    /// The machine's own inputs, in a form that only the provider's Python there reads.
    pub state: String,
}

/// The keys in [`Code`] of the parts that came from one Ansible process.
pub struct CodeKeys {
    bundle: Digest,
    machine: Option<Digest>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionCalls {
    Modules(Vec<ModuleCall>),
    Shell(ShellCall),
}

#[derive(Deserialize)]
pub struct SessionOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Script {
    /// `keys` are those that [`Code::add`] gave for the check.
    pub fn of(check: &RecordedCheck, host: &str, keys: &[CodeKeys]) -> Script {
        let recorder = check.trace.call_log.recorder_of(host);
        let CodeKeys { bundle, machine } = &keys[recorder.expect("its absence is a hazard")];
        let mut sessions: Vec<ReplaySession> = Vec::new();
        let mut after_last_real_call = 0;
        for calls in group(check.trace.call_log.calls_of(host)) {
            let session = ReplaySession::of(check, &calls, bundle);
            if session.has_real_call {
                sessions.push(session);
                after_last_real_call = sessions.len();
                continue;
            }
            let movable = &mut sessions[after_last_real_call..];
            if !movable.iter_mut().any(|earlier| earlier.try_to_chain(&session)) {
                sessions.push(session);
            }
        }
        Script { sessions, machines: machine.iter().cloned().collect() }
    }

    /// Replaces the calls for `watch` with those of `listing`, which has no others.
    pub fn replace_watch(&mut self, mut listing: Script) {
        for ReplaySession { work, tasks, .. } in &mut self.sessions {
            if let SessionCalls::Modules(calls) = work {
                let mut is_users = tasks.iter().map(Option::is_some);
                calls.retain(|_| is_users.next() == Some(true));
                tasks.retain(Option::is_some);
            }
        }
        listing.sessions.extend(self.sessions.drain(..).filter(|kept| !kept.tasks.is_empty()));
        listing.machines.append(&mut self.machines);
        *self = listing;
    }

    /// The last word of a route is the command for the host, whose paths are the host's own.
    pub fn move_routes(&mut self, way: &Relocation) {
        for ReplaySession { route, .. } in &mut self.sessions {
            route.folder = way.text(&route.folder);
            route.line.iter_mut().rev().skip(1).for_each(|word| *word = way.text(word));
        }
    }
}

impl Code {
    pub fn add(&mut self, call_log: &CallLog) -> Vec<CodeKeys> {
        let add = |recorded: &Recorded| {
            let mut keys = CodeKeys { bundle: digest([&recorded.bundle]), machine: None };
            self.bundles.insert(keys.bundle.clone(), recorded.bundle.clone());
            if let Some(state) = recorded.machine_state.clone() {
                let worker = recorded.worker.as_ref().map(|(name, _)| name.clone());
                let key = keys.machine.insert(digest(worker.iter().chain([&state])));
                self.machines.insert(key.clone(), RecordedMachine { worker, state });
            }
            keys
        };
        call_log.recorded.iter().map(add).collect()
    }

    /// Keeps only the parts that `scripts` use. Their new modules are in `call_log`.
    pub fn keep_for<'a>(&mut self, scripts: impl Iterator<Item = &'a Script>, call_log: &CallLog) {
        let (mut bundles, mut modules) = (BTreeSet::new(), BTreeSet::new());
        let scripts = scripts.collect_vec();
        let machines: BTreeSet<_> = scripts.iter().flat_map(|script| &script.machines).collect();
        self.machines.retain(|key, _| machines.contains(key));
        for session in scripts.iter().flat_map(|script| &script.sessions) {
            if let SessionCalls::Modules(calls) = &session.work {
                bundles.insert(&session.bundle);
                modules.extend(calls.iter().map(|call| &call.module));
            }
        }
        self.bundles.retain(|key, _| bundles.contains(key));
        self.modules.retain(|key, _| modules.contains(key));
        let new = call_log.modules.iter().filter(|(key, _)| modules.contains(key));
        self.modules.extend(new.map(|(key, text)| (key.clone(), text.clone())));
    }

    pub fn machines_of(&self, script: &Script) -> impl Iterator<Item = &RecordedMachine> {
        script.machines.iter().map(|key| &self.machines[key])
    }

    /// Returns the worker that recorded `script`, and so has to replay it.
    pub fn worker_of(&self, script: &Script) -> Option<&str> {
        self.machines_of(script).find_map(|machine| machine.worker.as_deref())
    }

    pub fn bundle_of(&self, session: &ReplaySession) -> &str {
        &self.bundles[&session.bundle]
    }

    /// Returns `calls` as the JSON that a host takes.
    pub fn calls(&self, calls: &[ModuleCall]) -> String {
        let whole = |call: &ModuleCall| {
            let (module, expected) = (&self.modules[&call.module], call.expected.as_json());
            format!(r#"{{"module":{module},"expected":{expected}}}"#)
        };
        format!("[{}]", calls.iter().map(whole).join(","))
    }
}

impl ReplaySession {
    /// Fails if `answer` is not what was recorded.
    pub fn compare(&self, answer: &SessionOutput) -> Result<(), Fallback> {
        match &self.work {
            SessionCalls::Shell(call) if is_same_answer(call, answer) => Ok(()),
            SessionCalls::Shell(_) => Err(Fallback::AnswerDiffers(self.task(0))),
            SessionCalls::Modules(calls) => self.compare_modules(calls, &answer.stdout),
        }
    }

    /// Returns what the session's modules have answered, if it ran any to their end.
    pub fn answers_in(&self, output: &SessionOutput) -> Option<SessionAnswers> {
        let SessionCalls::Modules(_) = self.work else { return None };
        let packed = last_line_after("answers: ", &output.stdout)?.to_owned();
        let Route { line, folder, .. } = self.route.clone();
        Some(SessionAnswers { line, folder, packed })
    }

    fn of(check: &RecordedCheck, calls: &[&Call], bundle: &Digest) -> ReplaySession {
        let without_unused_keys = |call: &&Call| {
            let CallKind::Module(module) = &call.kind else { return None };
            let mut digests = module.expected.digests();
            digests.retain(|key, _| key == STABLE_PART || check.trace.call_log.uses_key(key));
            Some(ModuleCall { module: module.module.clone(), expected: Expected::new(&digests) })
        };
        let first = calls[0];
        let work = match &first.kind {
            CallKind::Module(_) => {
                SessionCalls::Modules(calls.iter().filter_map(without_unused_keys).collect())
            }
            CallKind::Shell(shell) => SessionCalls::Shell(shell.clone()),
        };
        ReplaySession {
            route: first.route.marked(check.locations),
            work,
            has_real_call: has_real_call(calls),
            tasks: calls.iter().map(|call| Some(check.trace.task(&call.task)?.label())).collect(),
            bundle: bundle.clone(),
        }
    }

    fn task(&self, call: usize) -> String {
        self.tasks[call].clone().unwrap_or("watch".to_owned())
    }

    /// Chains another plain command onto this one, if both went the same way and succeeded.
    fn try_to_chain(&mut self, other: &ReplaySession) -> bool {
        let (SessionCalls::Shell(own), SessionCalls::Shell(next)) = (&mut self.work, &other.work)
        else {
            return false;
        };
        let Some((command, way)) = self.route.line.split_last_mut() else { return false };
        let Some((next_command, next_way)) = other.route.line.split_last() else { return false };
        let is_plain = |call: &ShellCall| call.code == 0 && call.input.is_empty();
        let same_way = way == next_way && self.route.folder == other.route.folder;
        if !(same_way && is_plain(own) && is_plain(next)) {
            return false;
        }
        *command += &format!(" && {next_command}");
        own.stdout += without_login_output(&next.stdout);
        true
    }

    fn compare_modules(&self, calls: &[ModuleCall], stdout: &str) -> Result<(), Fallback> {
        let line = last_line_after("replayed: ", stdout).ok_or(Fallback::ReplayUnfinished)?;
        let results: Vec<BTreeMap<String, Digest>> =
            serde_json::from_str(line).map_err(|_| Fallback::ReplayUnfinished)?;

        for (index, call) in calls.iter().enumerate() {
            let found = results.get(index);
            let expected = call.expected.digests();
            if found == Some(&expected) {
                continue;
            }
            let task = self.task(index);
            // The host gives no digest for a real call that it held back.
            if found.is_some_and(BTreeMap::is_empty) {
                return Err(Fallback::MightChange(task));
            }
            let differs = |key: &&String| found.and_then(|all| all.get(*key)) != expected.get(*key);
            return Err(match expected.keys().find(differs) {
                Some(key) if key != STABLE_PART && !holds_whole_result(key) => {
                    Fallback::VolatileAnswerDiffers {
                        user: format!("task \"{task}\""),
                        key: key.clone(),
                    }
                }
                _ => Fallback::AnswerDiffers(task),
            });
        }
        Ok(())
    }
}

/// Calls in check mode change nothing, so they may run in any order. A real one runs after all
/// the calls before it have matched, and before all those after it.
fn group(calls: &[Call]) -> Vec<Vec<&Call>> {
    let mut closed = Vec::new();
    let mut open: Vec<Vec<&Call>> = Vec::new();
    let mut commands_seen = BTreeSet::new();
    for call in calls {
        let is_module = matches!(call.kind, CallKind::Module(_));
        if !is_module && !call.real && !commands_seen.insert(&call.setting) {
            continue;
        }
        let own = open.iter().position(|group| is_module && group[0].setting == call.setting);
        if !call.real {
            match own {
                Some(index) => open[index].push(call),
                None => open.push(vec![call]),
            }
            continue;
        }
        // A group that holds an earlier real call cannot move behind the others.
        let mut last = match own {
            Some(index) if open.len() == 1 || !has_real_call(&open[index]) => open.remove(index),
            _ => Vec::new(),
        };
        last.push(call);
        closed.append(&mut open);
        open.push(last);
    }
    closed.append(&mut open);
    closed
}

/// A login script can print lines before those of the replay.
fn last_line_after<'a>(prefix: &str, output: &'a str) -> Option<&'a str> {
    output.lines().rev().find_map(|line| line.strip_prefix(prefix))
}

fn has_real_call(calls: &[&Call]) -> bool {
    calls.iter().any(|call| call.real)
}

fn is_same_answer(call: &ShellCall, answer: &SessionOutput) -> bool {
    let same = |now: &str, recorded: &str| without_markers(now).eq(without_markers(recorded));
    answer.code == Some(call.code)
        && same(&answer.stdout, &call.stdout)
        && call.stderr.as_ref().is_none_or(|recorded| same(&answer.stderr, recorded))
}

fn without_markers(output: &str) -> impl Iterator<Item = &str> {
    without_login_output(output).lines().filter(|line| !line.starts_with("BECOME-SUCCESS-"))
}

/// A task sees all that a `raw` command's login prints, so such a command has no marker.
fn without_login_output(output: &str) -> &str {
    &output[output.find(OUTPUT_MARKER).unwrap_or(0)..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A capital letter is a real call, and the letter itself is the call's setting.
    fn calls(letters: &str) -> Vec<Call> {
        let call = |(index, letter): (usize, char)| Call {
            task: index.to_string().into(),
            setting: letter.to_lowercase().to_string().into(),
            route: Route { line: Vec::new(), folder: String::new(), prompt: None }.into(),
            real: letter.is_uppercase(),
            kind: CallKind::Module(ModuleCall {
                module: "".into(),
                expected: Expected::new(&BTreeMap::new()),
            }),
        };
        letters.chars().enumerate().map(call).collect()
    }

    #[test]
    fn calls_in_one_setting_share_a_process() {
        let sizes = |letters| group(&calls(letters)).iter().map(Vec::len).collect::<Vec<_>>();
        assert_eq!(sizes("ababa"), [3, 2]);
        assert_eq!(sizes("abAaAa"), [1, 5]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_call_crosses_a_real_one(letters in "[abcABC]{0,12}") {
            let calls = calls(&letters);
            let order: Vec<usize> = group(&calls).concat().iter().map(|call| call.task.parse().unwrap()).collect();
            prop_assert_eq!(order.len(), calls.len());
            for (position, &index) in order.iter().enumerate().filter(|(_, index)| calls[**index].real) {
                prop_assert_eq!(position, index);
                prop_assert!(order[..position].iter().all(|&earlier| earlier < index));
            }
        }
    }
}
