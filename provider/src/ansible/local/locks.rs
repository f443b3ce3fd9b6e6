//! Keeps two applies off one host, whatever state or machine they come from.
//!
//! A holder keeps a claim file fresh in each host's `/tmp`. A contender claims all its hosts or
//! none, so no two can wait for each other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, stream};
use itertools::Itertools;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::process::Command;
use super::workspace::RunFolders;
use crate::ansible::executor::{HeldLocks, Locks};
use crate::ansible::monitor::Monitor;
use crate::ansible::plan::LockPlan;
use crate::model::run::finished::cancelled;
use crate::model::support::names::HostName;
use crate::model::support::problem::{Place, Problem};
use crate::model::support::text::{duration, list, printable};

/// Its header gives the protocol.
const SCRIPT: &str = include_str!("lock.sh");

const RENEWAL: Duration = Duration::from_secs(10);
const TIME_LIMIT: Duration = Duration::from_secs(20);
const CONCURRENT_HOSTS: usize = 64;

/// Claims that are being renewed.
pub struct Acquired {
    claims: Arc<Claims>,
    stop_renewing: DropGuard,
    renewal: JoinHandle<()>,
    /// The POSIX hosts that could not be locked, and why.
    unlocked: BTreeMap<HostName, &'static str>,
}

/// The routes to the hosts use the run's key and its connections, so its folders stay this long.
struct Kept {
    acquired: Acquired,
    _folders: RunFolders,
}

struct Claims {
    /// Each starts a shell on its host.
    shells: BTreeMap<HostName, Command>,
    token: String,
    /// What a contender is told.
    holder: String,
}

enum LockAnswer {
    Done,
    HeldBy(String),
    Unwritable,
    /// The playbook finds this out too.
    Silent,
}

/// Locks the hosts that the run has reached. `ssh` gives their routes an environment.
pub async fn acquire(
    plan: &LockPlan,
    ssh: &Command,
    monitor: &mut Monitor,
    stop: &CancellationToken,
) -> Result<Acquired, Problem> {
    let mut shells = BTreeMap::new();
    let mut unlocked = BTreeMap::new();
    for (name, host) in &monitor.trace().hosts {
        let Some(reached) = host.reached.as_ref().filter(|reached| reached.posix) else { continue };
        if let Some(route) = &reached.route {
            let line = route.iter().map(String::as_str).chain(["/bin/sh"]);
            shells.insert(name.clone(), ssh.with_line(line));
        } else {
            unlocked.insert(name.clone(), "its connection plugin cannot be reused");
        }
    }
    let token = crate::random::hex(8);
    let claims = Arc::new(Claims { shells, token, holder: holder(plan) });

    for (name, answer) in claims.claim_all(plan.patience, monitor, stop).await? {
        let why = match answer {
            LockAnswer::Unwritable => "`/tmp` is not writable there",
            LockAnswer::Silent => "it did not answer",
            LockAnswer::Done | LockAnswer::HeldBy(_) => continue,
        };
        unlocked.insert(name, why);
    }
    let released = CancellationToken::new();
    let renewal = tokio::spawn(renew(claims.clone(), released.clone()));
    Ok(Acquired { claims, stop_renewing: released.drop_guard(), renewal, unlocked })
}

impl Acquired {
    pub fn keep_with(self, folders: RunFolders) -> Locks {
        let warning = self.unlocked.first_key_value().map(|(first, why)| {
            let summary = format!("Running without a lock on {}", list(self.unlocked.keys()));
            let detail = format!("On {first}, {why}. Set `lock = false` if no lock is needed.");
            Problem::new(summary, detail)
        });
        Locks { held: Some(Box::new(Kept { acquired: self, _folders: folders })), warning }
    }
}

#[async_trait]
impl HeldLocks for Kept {
    /// A claim that this fails to remove runs out by itself.
    async fn release(self: Box<Self>) {
        let Kept { acquired, _folders } = *self;
        drop(acquired.stop_renewing);
        // A renewal under way could bring a claim back.
        let _ = tokio::time::timeout(Duration::from_secs(1), acquired.renewal).await;
        acquired.claims.ask("release", Duration::from_secs(3)).await;
    }
}

impl Claims {
    /// Tries until no other holder has any of the hosts.
    async fn claim_all(
        &self,
        patience: Duration,
        monitor: &mut Monitor,
        stop: &CancellationToken,
    ) -> Result<BTreeMap<HostName, LockAnswer>, Problem> {
        let deadline = Instant::now() + patience;
        loop {
            let answers = self.ask("claim", TIME_LIMIT).await;
            let mut hosts_by_holder = BTreeMap::<&String, Vec<&HostName>>::new();
            for (name, answer) in &answers {
                if let LockAnswer::HeldBy(holder) = answer {
                    hosts_by_holder.entry(holder).or_default().push(name);
                }
            }
            if hosts_by_holder.is_empty() {
                return Ok(answers);
            }
            self.ask("release", TIME_LIMIT).await;
            let held = hosts_by_holder
                .iter()
                .map(|(holder, hosts)| format!("{} held by {holder}", list(hosts)))
                .join("; ");
            if Instant::now() >= deadline {
                return Err(gave_up(&list(hosts_by_holder.values().flatten()), &held, patience));
            }
            monitor.narrate(format!("waiting for a lock: {held}"));
            // Unequal pauses part two contenders that each got some of the hosts.
            let pause = tokio::time::sleep(Duration::from_millis(fastrand::u64(200..1500)));
            stop.run_until_cancelled(pause).await.ok_or_else(cancelled)?;
        }
    }

    async fn ask(&self, verb: &str, limit: Duration) -> BTreeMap<HostName, LockAnswer> {
        let holder = shlex::try_quote(&self.holder).unwrap_or_default();
        let script = &format!("verb={verb} token={} holder={holder}\n{SCRIPT}", self.token);
        let asks = self.shells.iter().map(|(name, shell)| {
            async move { (name.clone(), ask_one(shell, script, limit).await) }.boxed()
        });
        stream::iter(asks.collect_vec()).buffer_unordered(CONCURRENT_HOSTS).collect().await
    }
}

async fn ask_one(shell: &Command, script: &str, limit: Duration) -> LockAnswer {
    let Ok(output) = shell.output(script.as_bytes(), limit).await else {
        return LockAnswer::Silent;
    };
    let text = String::from_utf8_lossy(&output.stdout);
    match text.lines().rev().find_map(|line| line.strip_prefix("lock: ")) {
        Some("done") => LockAnswer::Done,
        Some("unwritable") => LockAnswer::Unwritable,
        Some(held) => LockAnswer::HeldBy(printable(held.trim_start_matches("held "))),
        None => LockAnswer::Silent,
    }
}

async fn renew(claims: Arc<Claims>, released: CancellationToken) {
    while released.run_until_cancelled(tokio::time::sleep(RENEWAL)).await.is_some() {
        claims.ask("renew", RENEWAL).await;
    }
}

fn gave_up(hosts: &str, held: &str, patience: Duration) -> Problem {
    let detail = format!(
        "After {}: {held}.\n\nNo task ran. Apply again when that is through, or raise \
         `timeouts.lock`. A dead holder's lock frees itself within a minute.",
        duration(patience)
    );
    let problem = Problem::new(format!("Another apply holds the lock on {hosts}"), detail);
    problem.at(Place::from("timeouts").field("lock"))
}

fn holder(plan: &LockPlan) -> String {
    let user =
        std::env::var("USER").unwrap_or(format!("uid {}", rustix::process::getuid().as_raw()));
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    printable(&format!(
        "{user}@{machine} (Terraform process {}, {}, since {:.0})",
        std::os::unix::process::parent_id(),
        plan.playbook.display(),
        jiff::Timestamp::now(),
    ))
}
