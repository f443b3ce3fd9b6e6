//! Decides which hosts a refresh replays and which it leaves to Ansible, and joins the results.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::fallback::Fallback;
use super::host_inputs::HostInputs;
use super::recording::{Completeness, RecordedHost, Recording};
use super::script::{ReplaySession, SessionOutput};
use crate::model::config::Policy;
use crate::model::drift::HostObservation;
use crate::model::graph::BlindSpot;
use crate::model::hosts::Scope;
use crate::model::run::{Answers, SessionAnswers, causes};
use crate::model::state::PrivateState;
use crate::model::support::{HostName, Mask, duration, list};
use crate::model::verdict::Verdict;

/// A connection that took this long to fail would only make Ansible wait as long again.
const SLOW_FAILURE: Duration = Duration::from_secs(8);

/// The exit code of `ssh` when the connection failed.
const SSH_ERROR: i32 = 255;

/// A route has this option of `ssh` if `ssh.password` is set.
const ALLOWS_PASSWORD: &str = "PasswordAuthentication=yes";

/// The recorded hosts, split into those to replay and those that go straight to Ansible.
pub struct Routing<'a> {
    pub to_replay: Vec<(&'a HostName, &'a RecordedHost)>,
    recording: &'a Recording,
    to_ansible: BTreeMap<Fallback, Vec<HostName>>,
}

/// The replay of one host, as far as it has got.
#[derive(Default)]
pub struct HostReplay {
    result: Option<ReplayResult>,
    answers: Vec<SessionAnswers>,
}

/// How the replay of one host ended.
#[derive(Clone, Debug)]
pub enum ReplayResult {
    Same,
    /// An answer differs, or could not be compared.
    NeedsAnsible(Fallback),
    /// The connection took long to fail, with these errors from `ssh`.
    Lost(String),
    /// The host refused the password, with these errors from `ssh`. Ansible must not send it again.
    PasswordRefused(String),
    TimedOut(Duration),
}

/// The hosts that a replay has dealt with. With no replay there are none.
#[derive(Debug, Default)]
pub struct Replayed {
    clean: BTreeMap<HostName, HostObservation>,
    /// The hosts that could not be reached. Ansible would only wait for them all over again.
    lost: BTreeMap<HostName, HostObservation>,
    /// The blind spots of the recording, which hold for the clean hosts.
    blind_spots: BTreeSet<BlindSpot>,
    covers_every_host: bool,
    /// The hosts that went to Ansible, by their reason.
    sent_on: BTreeMap<Fallback, Vec<HostName>>,
    /// What those hosts have answered, by the worker that asked them.
    answers: BTreeMap<Option<String>, Answers>,
}

impl HostReplay {
    pub fn has_ended(&self) -> bool {
        self.result.is_some()
    }

    /// Ends the replay with `result`, unless it has ended already.
    pub fn end(&mut self, result: ReplayResult) {
        self.result.get_or_insert(result);
    }

    /// Takes the output of the next session. The replay ends unless that is the recorded one.
    pub fn take(&mut self, session: &ReplaySession, output: SessionOutput, took: Duration) {
        if !self.has_ended() {
            self.answers.extend(session.answers_in(&output));
            self.result = ReplayResult::unless_same(session, output, took);
        }
    }
}

impl ReplayResult {
    /// Returns how a replay ends at a session that gave `answer`, unless that is the recorded one.
    fn unless_same(
        session: &ReplaySession,
        answer: SessionOutput,
        took: Duration,
    ) -> Option<ReplayResult> {
        let difference = session.compare(&answer).err()?;
        let sends_password = session.route.line.iter().any(|word| word == ALLOWS_PASSWORD);
        Some(match answer.code {
            Some(SSH_ERROR)
                if sends_password && causes::is_refusal_by_password_host(&answer.stderr) =>
            {
                ReplayResult::PasswordRefused(answer.stderr)
            }
            Some(SSH_ERROR) if took >= SLOW_FAILURE => ReplayResult::Lost(answer.stderr),
            Some(SSH_ERROR) => ReplayResult::NeedsAnsible(Fallback::ConnectionFailed),
            _ => ReplayResult::NeedsAnsible(difference),
        })
    }
}

impl<'a> Routing<'a> {
    pub fn new(
        recording: &'a Recording,
        scope: &Scope,
        inputs: &HostInputs<'a>,
        now: Timestamp,
    ) -> Routing<'a> {
        let mut routing = Routing { recording, to_replay: Vec::new(), to_ansible: BTreeMap::new() };
        let mut left_out = Vec::new();
        for (name, host) in recording.usable_hosts(inputs, now) {
            match host {
                _ if !scope.includes(name) => left_out.push(name),
                Ok(host) => routing.to_replay.push((name, host)),
                Err(why) => routing.send_to_ansible(name, why),
            }
        }
        routing.send_dependents_to_ansible(left_out);
        routing
    }

    /// `replays` has one for each host of [`Routing::to_replay`], in that order.
    pub fn with_results(mut self, replays: Vec<HostReplay>, mask: &Mask) -> Replayed {
        let (mut lost, mut answers) = (BTreeMap::new(), BTreeMap::new());
        for ((name, host), replay) in std::mem::take(&mut self.to_replay).into_iter().zip(replays) {
            answers.insert(name, (self.recording.code.worker_of(&host.script), replay.answers));
            let mut lose = |why| _ = lost.insert(name.clone(), HostObservation::unknown(why));
            match replay.result.unwrap_or(ReplayResult::NeedsAnsible(Fallback::ReplayUnfinished)) {
                ReplayResult::Same => self.to_replay.push((name, host)),
                ReplayResult::NeedsAnsible(why) => {
                    self.send_to_ansible(name, self.recording.with_user_of_key(why));
                }
                ReplayResult::Lost(errors) => lose(causes::explain_lost_replay(&errors, mask)),
                ReplayResult::PasswordRefused(errors) => {
                    lose(causes::explain_refused_password(&errors, mask));
                }
                ReplayResult::TimedOut(limit) => {
                    let limit = duration(limit);
                    lose(format!("The check did not finish within {limit} (`timeouts.check`)."));
                }
            }
        }
        self.send_dependents_to_ansible(lost.keys().collect());
        let mut by_worker: BTreeMap<_, Answers> = BTreeMap::new();
        for name in self.to_ansible.values().flatten() {
            if let Some((worker, sessions)) = answers.remove(name) {
                by_worker.entry(worker.map(Into::into)).or_default().insert(name.clone(), sessions);
            }
        }
        let clean = self.to_replay.into_iter();
        Replayed {
            answers: by_worker,
            clean: clean.map(|(name, host)| (name.clone(), host.observation.clone())).collect(),
            lost,
            blind_spots: self.recording.blind_spots.clone(),
            covers_every_host: self.recording.has_all_hosts && self.to_ansible.is_empty(),
            sent_on: self.to_ansible,
        }
    }

    fn send_to_ansible(&mut self, name: &HostName, why: Fallback) {
        self.to_ansible.entry(why).or_default().push(name.clone());
    }

    /// Sends on each host that depends on one of `others`, or on one that goes to Ansible.
    fn send_dependents_to_ansible(&mut self, others: Vec<&HostName>) {
        let others = self.to_ansible.values().flatten().chain(others);
        let dependence = self.recording.groups.dependence_on(others.collect());
        for (name, host) in std::mem::take(&mut self.to_replay) {
            match dependence(name) {
                Some(why) => self.send_to_ansible(name, Fallback::DependsOnHost(why)),
                None => self.to_replay.push((name, host)),
            }
        }
    }
}

impl Replayed {
    /// Returns lines for the log, which say where each host went and why.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let full = |(why, hosts)| format!("full check of {}: {why}", list(hosts));
        let fast = || format!("fast check: no change on {}", list(self.clean.keys()));
        self.sent_on.iter().map(full).chain(self.has_clean_hosts().then(fast))
    }

    pub fn covers_every_host(&self) -> bool {
        self.covers_every_host
    }

    /// Returns the part of `scope` that Ansible has to check.
    pub fn rest_of(&self, scope: &Scope) -> Scope {
        let mut rest = scope.clone();
        rest.except.extend(self.clean.keys().chain(self.lost.keys()).cloned());
        rest
    }

    /// The same command line can lead elsewhere from another worker, and an answer can hold a
    /// file's content. So a worker gets back only the answers that it has fetched itself.
    pub fn answers_at(&self, worker: Option<&str>) -> Answers {
        self.answers.get(&worker.map(Into::into)).cloned().unwrap_or_default()
    }

    pub fn is_clean(&self, name: &HostName) -> bool {
        self.clean.contains_key(name)
    }

    pub fn has_clean_hosts(&self) -> bool {
        !self.clean.is_empty()
    }

    /// Returns which hosts the recording has once Ansible has checked the rest.
    pub fn completeness(&self) -> Completeness {
        if self.lost.is_empty() { Completeness::AllHosts } else { Completeness::SomeHosts }
    }

    /// Returns the reasons for which a host went to Ansible, only for `verdict` to find it clean.
    pub fn needless_reasons(&self, verdict: &Verdict, policy: &Policy) -> Vec<&Fallback> {
        let is_clean = |name: &HostName| {
            verdict.observation.hosts.get(name).is_some_and(|seen| seen.is_clean(name, policy))
        };
        let needless = self.sent_on.iter().filter(|(_, hosts)| hosts.iter().any(is_clean));
        needless.map(|(why, _)| why).collect()
    }

    /// Gives up the clean hosts, because the others cannot be checked without them.
    pub fn send_clean_hosts_to_ansible(&mut self) {
        self.covers_every_host &= self.clean.is_empty();
        self.clean.clear();
        // The check that lacked them may have run a task for real since.
        self.answers.clear();
    }

    /// Adds the replayed hosts to the verdict on the rest.
    pub fn join(self, mut verdict: Verdict, private: &PrivateState) -> Verdict {
        if self.has_clean_hosts() {
            verdict.blind_spots.extend(&self.blind_spots - &private.applied.blind_spots);
        }
        for (name, seen) in self.clean.into_iter().chain(self.lost) {
            verdict.observation.insert(&name, seen);
        }
        verdict
    }
}
