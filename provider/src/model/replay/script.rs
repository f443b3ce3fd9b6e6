//! One host's recorded calls, grouped into as few processes as their order allows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::RecordedCheck;
use super::call_log::{Call, CallKind, ModuleCall, Route, ShellCall};

/// Stand for the private folders in a recorded command line, which can hold no NUL.
const FOLDERS: [&str; 2] = ["\0files", "\0sockets"];

/// Its sessions run one after another, until one differs.
#[derive(Debug, Deserialize, Serialize)]
pub struct Script(pub Vec<Session>);

#[derive(Debug, Deserialize, Serialize)]
pub struct Session {
    route: Route,
    /// For each call, the task that made it.
    tasks: Vec<String>,
    pub work: Work,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Modules(Vec<ModuleCall>),
    Shell(ShellCall),
}

impl Script {
    pub fn of(take: &RecordedCheck, host: &str) -> Script {
        let calls = take.trace.tape.calls.get(host).map_or(&[][..], Vec::as_slice);
        let mut sessions: Vec<Session> = Vec::new();
        let any_real = |calls: &[&Call]| calls.iter().any(|call| call.real);
        // Sessions from this one on have no real call among them.
        let mut settled = 0;
        for calls in group(calls) {
            let session = Session::of(take, &calls);
            if any_real(&calls)
                || !sessions[settled..].iter_mut().any(|earlier| earlier.absorb(&session))
            {
                sessions.push(session);
            }
            if any_real(&calls) {
                settled = sessions.len();
            }
        }
        Script(sessions)
    }
}

/// Calls in check mode change nothing, so they may run in any order. A real one runs after all
/// the calls before it have matched, and before all those after it.
fn group(calls: &[Call]) -> Vec<Vec<&Call>> {
    let (mut closed, mut open) = (Vec::new(), Vec::<Vec<&Call>>::new());
    let mut asked = BTreeSet::new();
    for call in calls {
        let is_module = matches!(call.action, CallKind::Module(_));
        if !is_module && !call.real && !asked.insert(&call.setting) {
            continue;
        }
        let mut own =
            open.iter().position(|session| is_module && session[0].setting == call.setting);
        if call.real {
            // A session that holds an earlier real call cannot move behind the others.
            let movable =
                |index: &usize| open.len() == 1 || !open[*index].iter().any(|call| call.real);
            let kept = own.filter(movable).map(|index| open.remove(index));
            closed.append(&mut open);
            own = kept.is_some().then_some(0);
            open.extend(kept);
        }
        match own {
            Some(index) => open[index].push(call),
            None => open.push(vec![call]),
        }
    }
    closed.append(&mut open);
    closed
}

impl Session {
    fn of(take: &RecordedCheck, calls: &[&Call]) -> Session {
        let modules = calls.iter().filter_map(|call| match &call.action {
            CallKind::Module(module) => {
                let mut module = module.clone();
                module.expected.retain(|key, _| key.is_empty() || take.mentions.keys.contains(key));
                Some(module)
            }
            CallKind::Shell(_) => None,
        });
        let work = match &calls[0].action {
            CallKind::Module(_) => Work::Modules(modules.collect()),
            CallKind::Shell(shell) => Work::Shell(shell.clone()),
        };
        let label =
            |call: &&Call| take.trace.task(&call.task).map_or("watch".into(), |task| task.label());
        let route = moved(&calls[0].route, take.folders, FOLDERS);
        Session { route, tasks: calls.iter().map(label).collect(), work }
    }

    /// Chains another plain command onto this one, if both went the same way and succeeded.
    fn absorb(&mut self, other: &Session) -> bool {
        let (Work::Shell(own), Work::Shell(next)) = (&mut self.work, &other.work) else {
            return false;
        };
        let (Some((command, way)), Some((more, other_way))) =
            (self.route.line.split_last_mut(), other.route.line.split_last())
        else {
            return false;
        };
        let plain = |call: &ShellCall| call.code == 0 && call.input.is_empty();
        let fits = way == other_way
            && self.route.folder == other.route.folder
            && plain(own)
            && plain(next);
        if fits {
            *command += &format!(" && {more}");
            own.stdout += &next.stdout;
        }
        fits
    }

    pub fn route(&self, folders: [&str; 2]) -> Route {
        moved(&self.route, FOLDERS, folders)
    }

    /// Why what came back is not what was recorded, if it is not.
    pub fn difference(&self, code: Option<i32>, stdout: &str, stderr: &str) -> Option<String> {
        let differs = |index: usize| format!("task \"{}\" got another answer", self.tasks[index]);
        match &self.work {
            Work::Shell(call) => {
                let same = code == Some(call.code)
                    && essence(stdout).eq(essence(&call.stdout))
                    && call
                        .stderr
                        .as_ref()
                        .is_none_or(|recorded| essence(stderr).eq(essence(recorded)));
                (!same).then(|| differs(0))
            }
            Work::Modules(calls) => {
                let line = stdout.lines().rev().find_map(|line| line.strip_prefix("replayed: "));
                let found = line.and_then(|line| {
                    serde_json::from_str::<Vec<BTreeMap<String, String>>>(line).ok()
                });
                let Some(found) = found else {
                    return Some("the replay did not run to its end there".to_owned());
                };
                let index = (0..calls.len())
                    .find(|&index| found.get(index) != Some(&calls[index].expected))?;
                let changed = |key: &&String| {
                    found.get(index).and_then(|it| it.get(*key)) != calls[index].expected.get(*key)
                };
                Some(match calls[index].expected.keys().find(changed) {
                    Some(key) if !key.is_empty() => {
                        format!("{} for `{key}`, which the playbook names", differs(index))
                    }
                    _ => differs(index),
                })
            }
        }
    }
}

fn moved(route: &Route, from: [&str; 2], to: [&str; 2]) -> Route {
    let replace = |word: &String| word.replace(from[0], to[0]).replace(from[1], to[1]);
    Route { line: route.line.iter().map(replace).collect(), ..route.clone() }
}

fn essence(output: &str) -> impl Iterator<Item = &str> {
    output.lines().filter(|line| !line.starts_with("BECOME-SUCCESS-"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A capital letter is a real call, and the letter itself is the call's setting.
    fn calls(letters: &str) -> Vec<Call> {
        let call = |(index, letter): (usize, char)| Call {
            task: index.to_string().into(),
            setting: letter.to_lowercase().to_string(),
            route: Route { line: Vec::new(), folder: String::new(), prompt: None }.into(),
            real: letter.is_uppercase(),
            action: CallKind::Module(ModuleCall { module: ().into(), expected: BTreeMap::new() }),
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
