//! Accounts for each task that an apply or its check reached on a host.
//!
//! A task was judged, or was rightly passed over on real results, or is in doubt. Doubt starts at a
//! cause, such as a command whose result check mode made up, and follows the task graph.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::blind_spots::{BlindSpot, BlindSpotReason, DoubtCause, DoubtKind};
use super::probes::Offers;
use super::step::Step;
use super::{Passes, TaskGraph};
use crate::model::run::{HostEnding, TaskOutcome, TaskStatus};
use crate::model::support::HostName;

/// Has an entry for each host of the check, and of the apply before it.
pub type Coverage<'a> = BTreeMap<&'a HostName, HostCoverage>;

#[derive(Debug, Default)]
pub struct HostCoverage {
    /// By their sequence numbers, the outcomes that depend on a cause of doubt.
    causes: HashMap<usize, Arc<DoubtCause>>,
    /// By label, every task that is in doubt and that matters.
    doubted: BTreeMap<String, BlindSpot>,
    /// The offers of probes, which all hosts of a check share.
    pub offers: Arc<Offers>,
}

impl<'a> TaskGraph<'a> {
    /// Accounts for the tasks of a check.
    pub fn coverage(&self) -> Coverage<'a> {
        let offers = Arc::new(Offers::of(self.trace));
        let empty = |name| (name, HostCoverage { offers: offers.clone(), ..Default::default() });
        let runs = [self.trace].into_iter().chain(self.apply);
        let mut hosts: Coverage = runs.flat_map(|run| run.hosts.keys()).map(empty).collect();
        // The gates that real results have decided.
        let mut decided = HashSet::new();
        self.follow(|step, inherited: Option<&Arc<DoubtCause>>| {
            let cause = |kind| Arc::new(DoubtCause { task: step.label().into(), kind });
            let reads_mode = step.reads().iter().any(|name| name == "ansible_check_mode");
            let doubt = reads_mode.then(|| cause(DoubtKind::ReadsCheckMode)).or(inherited.cloned());
            if let Some(doubt) = &doubt {
                hosts.get_mut(step.host).expect("each host has an entry").add_doubt(step, doubt);
            }
            if let Some(doubt) = doubt.or_else(|| own_doubt(step, &offers).map(cause)) {
                return Passes::ToDependents(doubt);
            }
            decided.extend(step.decides().map(|gate| (step.host, gate)));
            match step.outcome.map(|outcome| outcome.status) {
                Some(TaskStatus::Changed) if !step.task.handler => {
                    Passes::ToHandlers(cause(DoubtKind::Notifies))
                }
                _ => Passes::Nothing,
            }
        });

        // Lists what only the apply reached, unless real results tell why the check did not.
        let endings = self.trace.endings().map(|(name, _, ending)| (name, ending));
        let endings: HashMap<_, _> = endings.collect();
        let both = |step: &Step| Some((step.sequence(), step.applied?.sequence));
        let in_apply: HashMap<_, _> = self.steps.iter().filter_map(both).collect();
        for step in self.only_applied.iter().filter(|step| !step.task.handler && matters(step)) {
            let host = hosts.get_mut(step.host).expect("each host has an entry");
            // Past the point at which the check ended, it has decided nothing.
            let (end, cause) = match endings.get(step.host) {
                Some(HostEnding::Finished) => (Some(&usize::MAX), None),
                Some(HostEnding::Stopped(stop)) => {
                    let own = DoubtCause { task: stop.label.clone(), kind: DoubtKind::Fails };
                    (in_apply.get(&stop.sequence), host.cause_of(stop).cloned().or(Some(own)))
                }
                _ => (None, None),
            };
            let is_decided = !step.task.rescues.is_empty()
                || step.gates().any(|gate| decided.contains(&(step.host, gate)));
            if !(is_decided && end.is_some_and(|end| step.sequence() < *end)) {
                let blind_spot = BlindSpot::new(BlindSpotReason::NotReached, &step.label());
                host.list(blind_spot.with_cause(cause.as_ref()));
            }
        }
        hosts
    }
}

impl HostCoverage {
    /// Returns the cause of doubt that `outcome` depends on, if there is one.
    pub fn cause_of(&self, outcome: &TaskOutcome) -> Option<&DoubtCause> {
        self.causes.get(&outcome.sequence).map(Arc::as_ref)
    }

    /// Adds the tasks in doubt to `listed`, which has those with a fault of their own.
    pub fn complete(&self, mut listed: BTreeSet<BlindSpot>) -> BTreeSet<BlindSpot> {
        let known: HashSet<_> = listed.iter().map(|spot| spot.task.clone()).collect();
        listed.extend(self.doubted.values().filter(|spot| !known.contains(&spot.task)).cloned());
        listed
    }

    fn add_doubt(&mut self, step: &Step, cause: &Arc<DoubtCause>) {
        self.causes.extend(step.outcome.map(|outcome| (outcome.sequence, cause.clone())));
        if matters(step) {
            self.list(BlindSpot::depending_on(cause, &step.label()));
        }
    }

    /// The first reason for a task stands.
    fn list(&mut self, blind_spot: BlindSpot) {
        self.doubted.entry(blind_spot.task.clone()).or_insert(blind_spot);
    }
}

/// Returns why the step is itself a cause of doubt, if it is one.
fn own_doubt(step: &Step, offers: &Offers) -> Option<DoubtKind> {
    let outcome = step.outcome?;
    if outcome.has_made_up_result() {
        let skipped = DoubtKind::Skipped { offer: offers.for_task(step.task) };
        return Some(if outcome.was_held_back { DoubtKind::HeldBack } else { skipped });
    }
    let passed_in_apply = step.applied?.status != TaskStatus::Failed;
    (outcome.status == TaskStatus::Failed && passed_in_apply).then_some(DoubtKind::Fails)
}

/// Returns whether a step in doubt is worth listing. A task that runs on the controller changes no
/// host, and the tasks that read its result are listed in its place.
fn matters(step: &Step) -> bool {
    let task = step.task;
    let acts = task.is_include() || !task.is_local();
    let Some(outcome) = step.outcome else { return acts || step.exit.is_some() };
    let was_skipped = outcome.items.iter().any(|item| item.status == TaskStatus::Skipped);
    !task.is_only_for_show() && (acts || was_skipped || task.changes_inventory())
}
