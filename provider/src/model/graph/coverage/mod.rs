//! Accounts for each task that an apply or its check reached on a host.
//!
//! A task was judged, or was rightly passed over on real results, or is in doubt. Doubt starts at a
//! root, such as a command whose result check mode made up. It spreads through the variables that
//! tasks read, and through the includes, blocks, exits and handlers that tasks decide about.

mod host;
mod structure;
mod variables;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use self::host::HostWalk;
use self::structure::Structure;
use self::variables::UnreliableVars;
use super::blind_spots::{BlindSpot, Root};
use crate::model::drift::probes::Offers;
use crate::model::run::trace::{TakenExit, TaskOutcome, Trace};
use crate::model::support::names::HostName;

#[derive(Debug, Default)]
pub struct HostCoverage {
    /// By their sequence numbers, the outcomes that are in doubt.
    roots: HashMap<usize, Root>,
    /// By label, every task that is in doubt and that matters.
    doubted: BTreeMap<String, BlindSpot>,
    /// All the hosts of a check share these.
    pub offers: Arc<Offers>,
}

enum Step<'a> {
    Outcome(&'a TaskOutcome),
    Exit(&'a TakenExit),
}

/// `apply` is the run that `check` follows, if it follows one. It tells of tasks that the check never
/// saw. There is an entry for each host of either.
pub fn account<'a>(
    check: &'a Trace,
    apply: Option<&'a Trace>,
) -> BTreeMap<&'a HostName, HostCoverage> {
    let structure = Structure::of(check);
    let applied = |name: &HostName| apply.and_then(|apply| apply.hosts.get(name));
    let names = check.hosts.keys().chain(apply.iter().flat_map(|apply| apply.hosts.keys()));
    let offers = Arc::new(Offers::of(check));
    let walk =
        |name| HostWalk::new(name, check.hosts.get(name), applied(name), &structure, &offers);
    let mut walks: BTreeMap<_, _> = names.unique().map(|name| (name, walk(name))).collect();

    // One host can read what another has set, so all of them go in step.
    let mut variables = UnreliableVars::default();
    for (name, step) in steps_in_order(check) {
        let walk = walks.get_mut(name).expect("each host has a walk");
        match step {
            Step::Outcome(outcome) => walk.pass_outcome(outcome, &mut variables),
            Step::Exit(exit) => walk.pass_exit(exit, &mut variables),
        }
    }
    let endings: HashMap<_, _> = check.endings().map(|(name, _, ending)| (name, ending)).collect();
    walks.into_iter().map(|(name, walk)| (name, walk.finish(endings.get(name).copied()))).collect()
}

impl HostCoverage {
    pub fn root_of(&self, outcome: &TaskOutcome) -> Option<&Root> {
        self.roots.get(&outcome.sequence)
    }

    /// Adds the tasks in doubt to `listed`, which has those with a fault of their own.
    pub fn complete(&self, mut listed: BTreeSet<BlindSpot>) -> BTreeSet<BlindSpot> {
        let mut rest = self.doubted.clone();
        for blind_spot in &listed {
            rest.remove(&blind_spot.task);
        }
        listed.extend(rest.into_values());
        listed
    }
}

fn steps_in_order(trace: &Trace) -> impl Iterator<Item = (&HostName, Step<'_>)> {
    let mut steps = BTreeMap::new();
    for (name, host) in &trace.hosts {
        steps.extend(host.outcomes.iter().map(|it| (it.sequence, (name, Step::Outcome(it)))));
        steps.extend(host.exits.iter().map(|it| (it.sequence, (name, Step::Exit(it)))));
    }
    steps.into_values()
}
