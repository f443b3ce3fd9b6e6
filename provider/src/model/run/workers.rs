//! Splits the hosts of a playbook among the workers, or refuses a playbook that cannot be split.
//!
//! A survey, which is a run that only reads the playbook, tells what its plays and keywords are.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::model::config::RunArguments;
use crate::model::hosts::Scope;
use crate::model::run::event::{Survey, WholePlayKeyword};
use crate::model::run::settings::WorkerSettings;
use crate::model::run::trace::{Play, Trace};
use crate::model::support::{ArgumentPath, HostName, Hosts, Problem, digest, list};

/// Ansible takes these for the machine that it runs on, unless the inventory has them.
const IMPLICIT_HOSTS: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// One worker's part of every run.
#[derive(Clone, Debug)]
pub struct Share {
    pub worker: String,
    /// The hosts that a play has, or may turn out to have. None is known without a survey.
    pub hosts: Hosts,
    pub settings: Option<WorkerSettings>,
}

/// Fails if a host names a worker that is not among `workers`.
pub fn verify(run: &RunArguments, workers: &[&str]) -> Result<(), Problem> {
    let is_unknown = |(_, worker): &(&HostName, &str)| !workers.contains(worker);
    let Some((host, _)) = chosen_workers(run).find(is_unknown) else { return Ok(()) };
    let place = ArgumentPath::from("hosts").key(host).field("worker");
    let known = match workers {
        [] => "none".to_owned(),
        _ => list(workers.iter().map(|name| format!("`{name}`"))),
    };
    let detail =
        format!("`{place}` must be one of `workers` in the provider block, which has {known}.");
    Err(Problem::new("Unknown worker", detail).at(place))
}

/// Returns the worker that has every host, if the arguments alone tell of one.
pub fn sole_worker<'a>(run: &'a RunArguments, workers: &[&'a str]) -> Option<&'a str> {
    if let [only] = workers {
        return Some(only);
    }
    let has_other_hosts = !run.inventory_files().is_empty() || !run.inventory_content().is_empty();
    let declared = run.hosts.as_ref().filter(|_| !has_other_hosts)?;
    let assigned = assign(declared.keys(), run, workers);
    if assigned.is_empty() {
        workers.first().copied()
    } else {
        assigned.into_values().all_equal_value().ok()
    }
}

/// Returns the workers in the order in which to ask them for a survey. Those that `hosts` names
/// come first.
pub fn by_preference<'a>(run: &'a RunArguments, workers: &[&'a str]) -> Vec<&'a str> {
    match sole_worker(run, workers) {
        Some(only) => vec![only],
        None => chosen_workers(run)
            .map(|(_, worker)| worker)
            .chain(workers.iter().copied())
            .unique()
            .collect(),
    }
}

/// Gives each host its own `worker`, and spreads the rest evenly.
///
/// Each host ranks the workers by a hash, and takes the first that has room. So a host mostly keeps
/// its worker when others come and go.
pub fn assign<'h, 'w>(
    hosts: impl IntoIterator<Item = &'h HostName>,
    run: &'w RunArguments,
    workers: &[&'w str],
) -> BTreeMap<&'h HostName, &'w str> {
    let chosen: BTreeMap<_, _> = chosen_workers(run).collect();
    let (fixed, free): (Vec<_>, Vec<_>) =
        hosts.into_iter().partition(|host| chosen.contains_key(host));
    let mut assigned: BTreeMap<_, _> = fixed.into_iter().map(|host| (host, chosen[host])).collect();
    let (quota, mut spare) = (free.len() / workers.len(), free.len() % workers.len());
    let mut loads = vec![0; workers.len()];
    for host in free.into_iter().sorted_by_cached_key(|host| digest([host])) {
        let has_room = |index: &usize| loads[*index] < quota + usize::from(spare > 0);
        let with_room = (0..workers.len()).filter(has_room);
        let best = with_room.max_by_key(|index| digest([host, workers[*index]]));
        let best = best.expect("the quotas and the spare places add up to the hosts");
        spare -= usize::from(loads[best] == quota);
        loads[best] += 1;
        assigned.insert(host, workers[best]);
    }
    assigned
}

/// Splits the playbook of `survey`, a run on all hosts that has only read it. There is at least
/// one share.
pub fn split(survey: &Trace, run: &RunArguments, workers: &[&str]) -> Result<Vec<Share>, Problem> {
    let nothing = Survey::default();
    let read = survey.survey.as_ref().unwrap_or(&nothing);
    let listed: Hosts =
        survey.inventory.iter().flat_map(|inventory| inventory.hosts.keys()).cloned().collect();
    let is_open =
        |play: &Play| read.has_group_by || (play.hosts.is_empty() && play.pattern.contains('{'));
    let is_used =
        |host: &&HostName| survey.hosts.contains_key(*host) || survey.plays.iter().any(is_open);
    let mut assigned = assign(listed.iter().filter(is_used), run, workers);

    // The hosts that are in no inventory all run on one worker.
    let first = assigned.values().min().copied().unwrap_or(workers[0]);
    let implicit = IMPLICIT_HOSTS.map(HostName::from);
    let unlisted = survey.hosts.keys().chain(&implicit).filter(|host| !listed.contains(*host));
    assigned.extend(unlisted.map(|host| (host, first)));

    let working: BTreeSet<_> = assigned.values().copied().chain([first]).collect();
    for keyword_use in &read.keywords {
        let spanned: BTreeSet<_> = match survey.plays.get(keyword_use.play) {
            // `group_by` can add to a group that already has hosts. The guard in each fork catches
            // that case.
            Some(play)
                if keyword_use.keyword != "add_host"
                    && !(is_open(play) && play.hosts.is_empty()) =>
            {
                play.hosts.iter().map(|host| assigned[host]).collect()
            }
            _ => working.clone(),
        };
        if spanned.len() > 1 {
            return Err(refusal(keyword_use, survey, &spanned));
        }
    }

    let share = |worker: &&str| {
        let of_others = assigned.iter().filter(|(_, own)| *own != worker);
        let elsewhere: Hosts = of_others.map(|(host, _)| HostName::clone(host)).collect();
        let is_expected =
            |host: &&HostName| listed.contains(*host) || survey.hosts.contains_key(*host);
        let own = assigned.keys().copied().filter(|host| !elsewhere.contains(*host));
        let assigned_elsewhere = chosen_workers(run).filter(|(_, own)| own != worker);
        Share {
            worker: worker.to_string(),
            hosts: own.filter(is_expected).cloned().collect(),
            settings: Some(WorkerSettings {
                here: &listed - &elsewhere,
                assigned_elsewhere: assigned_elsewhere.map(|(host, _)| host.clone()).collect(),
                elsewhere,
                set_by_tasks: read.set_by_tasks.clone(),
                has_group_by: read.has_group_by,
            }),
        }
    };
    Ok(working.iter().map(share).collect())
}

/// Returns the shares that have a host in `scope`, each with just those hosts. If none has, the
/// first share is returned, so that Ansible itself reports that no host matched.
pub fn within(shares: &[Share], scope: &Scope) -> Vec<Share> {
    let mut shares = shares.to_vec();
    shares.iter_mut().for_each(|share| share.hosts.retain(|host| scope.includes(host)));
    match shares.iter().any(|share| !share.hosts.is_empty()) {
        true => shares.retain(|share| !share.hosts.is_empty()),
        false => shares.truncate(1),
    }
    shares
}

fn chosen_workers(run: &RunArguments) -> impl Iterator<Item = (&HostName, &str)> {
    run.hosts().filter_map(|(name, host)| Some((name, host.worker.as_deref()?)))
}

fn refusal(keyword_use: &WholePlayKeyword, survey: &Trace, workers: &BTreeSet<&str>) -> Problem {
    let WholePlayKeyword { keyword, place, play } = keyword_use;
    let pattern = survey.plays.get(*play).map_or("", |play| &play.pattern);
    let (effect, other_way) = match keyword.as_str() {
        "run_once" => ("would run the task once", ""),
        "serial" => ("would take a batch at the same time", ""),
        "add_host" => ("would lack the hosts that the others add", ""),
        "set_stats" => ("would publish a value of its own", " Or set `per_host: true`."),
        _ => ("would apply it to its own hosts only", ""),
    };
    let detail = format!(
        "The play on `{pattern}` has `{keyword}` at {}, and the hosts are on the workers {}. Each \
         {effect}.\n\nNothing was changed. Give these hosts one `worker` in `hosts`, or use a \
         resource for each worker.{other_way}",
        survey.relative(place),
        list(workers.iter().map(|name| format!("`{name}`")))
    );
    Problem::new(format!("A play with `{keyword}` cannot span workers"), detail).at("playbook")
}
