//! Tells what an apply has learned for the ledger, by comparing it before and after.

use std::collections::BTreeMap;

use super::things::title;
use super::{HostLedger, Ledger};
use crate::model::run::recap::describe_by_host;
use crate::model::support::{HostName, Problem, list, printable};

/// Warns of the things that were not put back, and of new orphans. Each is told only once.
pub fn warnings(before: &Ledger, after: &Ledger, playbook: &str) -> Vec<Problem> {
    let (mut given_up, mut orphans) = (BTreeMap::new(), BTreeMap::new());
    for name in after.entries.hosts().filter(|_| before != after) {
        let (earlier, now) = (before.of_host(name), after.of_host(name));
        for (news, lines_of) in [
            (&mut given_up, HostLedger::given_up as fn(&HostLedger) -> Vec<String>),
            (&mut orphans, HostLedger::orphans),
        ] {
            let (told, mut lines) = (lines_of(&earlier), lines_of(&now));
            lines.retain(|line| !told.contains(line));
            news.extend((!lines.is_empty()).then_some((name, lines)));
        }
    }
    let warning = |summary: &str, news: BTreeMap<&HostName, Vec<String>>, advice: &str| {
        let summary = format!("{playbook} {summary} on {}", list(news.keys()));
        (!news.is_empty())
            .then(|| Problem::new(summary, format!("{}\n\n{advice}", describe_by_host(news))))
    };
    let given_up = warning(
        "did not put everything back",
        given_up,
        "These are not as the task once left them, and running it does not change that. They are no \
         longer compared, so they plan no further run. Restore them by hand if you need to.",
    );
    let orphans = warning(
        "no longer manages what it made",
        orphans,
        "An earlier apply made these, and they stay on the hosts. Unless another resource has taken \
         them over, remove them with a task that has `state: absent`. This warning is not repeated.",
    );
    given_up.into_iter().chain(orphans).collect()
}

impl HostLedger {
    fn given_up(&self) -> Vec<String> {
        let lines = self.entries.values().flat_map(|entry| {
            let claims = entry.claims.iter().filter(|(_, claim)| claim.is_given_up);
            claims.map(|(name, _)| line(name, &entry.label))
        });
        lines.collect()
    }

    /// A folder stands for the orphans inside it.
    fn orphans(&self) -> Vec<String> {
        let is_orphan =
            |name: &str| self.things.get(name).is_some_and(|thing| thing.orphan_of.is_some());
        let outermost = self.things.iter().filter(|(name, _)| {
            let is_inside = name.match_indices('/').any(|(end, _)| is_orphan(&name[..end]));
            !is_inside && !name.starts_with("checkout:")
        });
        outermost.filter_map(|(name, thing)| Some(line(name, thing.orphan_of.as_ref()?))).collect()
    }
}

fn line(thing: &str, task: &str) -> String {
    format!("{} (task \"{task}\")", printable(&title(thing)))
}
