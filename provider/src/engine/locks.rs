//! Keeps two applies off one host, whatever state or machine they come from.
//!
//! A holder keeps a claim file fresh in each host's `/tmp`. A contender claims all its hosts or
//! none, so no two can wait for each other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt, stream};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::job::Runner;
use super::{Narrator, random};
use crate::ansible::access::Access;
use crate::ansible::processes::Command;
use crate::model::run::trace::Trace;
use crate::model::support::names::HostName;
use crate::model::support::problem::{Place, Problem};
use crate::model::support::text::{duration, list, printable};

/// Its header gives the protocol.
const SCRIPT: &str = include_str!("lock.sh");

const RENEWAL: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(20);
const CONCURRENT_HOSTS: usize = 64;

#[derive(Default)]
pub struct Locks {
    claims: Arc<Claims>,
    renewal: Option<(DropGuard, tokio::task::JoinHandle<()>)>,
    /// POSIX hosts that could not be locked, and why.
    passed: BTreeMap<HostName, &'static str>,
    /// The routes use its key and its connections.
    _access: Option<Access>,
}

#[derive(Clone, Default)]
struct Claims {
    /// Each starts a shell on its host.
    shells: BTreeMap<HostName, Command>,
    token: String,
    holder: String,
}

enum Answer {
    Done,
    HeldBy(String),
    Unwritable,
    /// The playbook finds this out too.
    Silent,
}

impl Locks {
    pub async fn acquire(
        runner: &Runner<'_>,
        trace: &Trace,
        access: &Access,
        narrator: &Narrator,
    ) -> Result<Locks, Problem> {
        let (job, mut passed) = (runner.job, BTreeMap::new());
        let mut claims =
            Claims { shells: BTreeMap::new(), token: random(8), holder: holder(runner) };
        for (name, host) in &trace.hosts {
            match host.reached.as_ref().filter(|reached| reached.posix).map(|it| &it.route) {
                Some(Some(route)) => {
                    let line = [route.as_slice(), &["/bin/sh".to_owned()]].concat();
                    claims
                        .shells
                        .insert(name.clone(), access.command(&runner.installation.playbook, &line));
                }
                Some(None) => {
                    _ = passed.insert(name.clone(), "its connection plugin cannot be reused")
                }
                None => {}
            }
        }

        let patience = job.config.policy.timeouts.lock;
        let (deadline, mut told) = (Instant::now() + patience, String::new());
        let answers = loop {
            let answers = claims.ask("claim", TIMEOUT).await;
            let mut holders = BTreeMap::<&String, Vec<&HostName>>::new();
            for (name, answer) in &answers {
                if let Answer::HeldBy(holder) = answer {
                    holders.entry(holder).or_default().push(name);
                }
            }
            if holders.is_empty() {
                break answers;
            }
            claims.ask("release", TIMEOUT).await;
            let hosts = list(holders.values().flatten());
            let held =
                holders.iter().map(|(holder, names)| format!("{} held by {holder}", list(names)));
            let held = held.collect::<Vec<_>>().join("; ");
            if Instant::now() >= deadline {
                let detail = format!(
                    "After {}: {held}.\n\nNo task ran. Apply again when that is through, or raise \
                     `timeouts.lock`. A dead holder's lock frees itself within a minute.",
                    duration(patience)
                );
                let problem =
                    Problem::new(format!("Another apply holds the lock on {hosts}"), detail);
                return Err(problem.at(Place::from("timeouts").field("lock")));
            }
            if std::mem::replace(&mut told, held) != told {
                let _ = narrator.send(format!("waiting for a lock: {told}"));
            }
            // Unequal pauses part two contenders that each got some of the hosts.
            let pause = tokio::time::sleep(Duration::from_millis(fastrand::u64(200..1500)));
            job.engine.unless_stopped(pause.map(Ok)).await?;
        };

        for (name, answer) in answers {
            let why = match answer {
                Answer::Unwritable => "`/tmp` is not writable there",
                Answer::Silent => "it did not answer",
                Answer::Done | Answer::HeldBy(_) => continue,
            };
            passed.insert(name, why);
        }
        let (claims, released) = (Arc::new(claims), CancellationToken::new());
        let renewal = tokio::spawn(renew(claims.clone(), released.clone()));
        Ok(Locks { claims, renewal: Some((released.drop_guard(), renewal)), passed, _access: None })
    }

    pub fn warning(&self) -> Option<Problem> {
        let (first, why) = self.passed.first_key_value()?;
        let detail = format!("On {first}, {why}. Set `lock = false` if no lock is needed.");
        Some(Problem::new(
            format!("Running without a lock on {}", list(self.passed.keys())),
            detail,
        ))
    }

    /// Keeps `access` for as long as the locks need it.
    pub fn keep(&mut self, access: Access) {
        self._access = self.renewal.is_some().then_some(access);
    }

    /// A claim that this fails to remove runs out by itself.
    pub async fn release(mut self) {
        if let Some((released, renewal)) = self.renewal.take() {
            drop(released);
            // A renewal under way could bring a claim back.
            let _ = tokio::time::timeout(Duration::from_secs(1), renewal).await;
            self.claims.ask("release", Duration::from_secs(3)).await;
        }
    }
}

impl Claims {
    async fn ask(&self, verb: &str, timeout: Duration) -> BTreeMap<HostName, Answer> {
        let holder = shlex::try_quote(&self.holder).unwrap_or_default();
        let script = &format!("verb={verb} token={} holder={holder}\n{SCRIPT}", self.token);
        let asks = self.shells.iter().map(|(name, shell)| {
            let answer = async move {
                let output = shell.output(script.as_bytes(), timeout).await;
                let text =
                    output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
                let text = text.unwrap_or_default();
                let answer = match text.lines().rev().find_map(|line| line.strip_prefix("lock: ")) {
                    Some("done") => Answer::Done,
                    Some("unwritable") => Answer::Unwritable,
                    Some(held) => Answer::HeldBy(printable(held.trim_start_matches("held "))),
                    None => Answer::Silent,
                };
                (name.clone(), answer)
            };
            answer.boxed()
        });
        stream::iter(asks.collect::<Vec<_>>()).buffer_unordered(CONCURRENT_HOSTS).collect().await
    }
}

async fn renew(claims: Arc<Claims>, released: CancellationToken) {
    while released.run_until_cancelled(tokio::time::sleep(RENEWAL)).await.is_some() {
        claims.ask("renew", RENEWAL).await;
    }
}

/// What a contender is told.
fn holder(runner: &Runner) -> String {
    let user =
        std::env::var("USER").unwrap_or(format!("uid {}", rustix::process::getuid().as_raw()));
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    printable(&format!(
        "{user}@{machine} (Terraform process {}, {}, since {:.0})",
        std::os::unix::process::parent_id(),
        runner.playbook.display(),
        jiff::Timestamp::now(),
    ))
}
