//! A handler that was notified on a host is a debt, until it has succeeded there.
//!
//! The plugins make and pay debts, and record them on the hosts. State has a second copy, for a host
//! that can keep no record.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::finished::FinishedRun;
use super::recap::describe_by_host;
use super::trace::HostTrace;
use crate::model::support::{Digest, HostName, Mask, Problem, list};

pub type DebtsByHost = BTreeMap<HostName, Vec<Debt>>;

/// One owed handler. Only the plugins read its digests, which `control/debt_names.py` explains.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Debt {
    id: Digest,
    owners: Vec<Digest>,
    playbook: Digest,
    play: Digest,
    /// The handler's label, as it is written in the playbook.
    handler: String,
    handler_name: Digest,
    notifier: Digest,
    change: Digest,
}

/// Returns the handlers of `debts`, fit to be shown.
pub fn handlers<'a>(debts: impl IntoIterator<Item = &'a Debt>, mask: &Mask) -> BTreeSet<String> {
    debts.into_iter().map(|debt| mask.text(&debt.handler).printable()).collect()
}

/// Returns the warning for the debts that `apply` has dropped, if it dropped any.
pub fn dropped_warning(apply: &FinishedRun) -> Option<Problem> {
    let shown = |handler: &String| apply.mask.text(handler).printable();
    let (hosts, handlers) =
        by_host(apply, |host| host.dropped_handlers.iter().map(shown).collect())?;
    let detail = format!(
        "{handlers}\n\nAn earlier apply notified these handlers and did not complete them. The \
         playbook no longer has them for these hosts, so they will not run."
    );
    Some(Problem::new(format!("Owed handlers were dropped on {hosts}"), detail))
}

/// Returns the warning for the debts that are left although `apply` has succeeded.
pub fn unpaid_warning(apply: &FinishedRun) -> Option<Problem> {
    let owed = |host: &HostTrace| Vec::from_iter(handlers(host.owed(), &apply.mask));
    let (hosts, handlers) = by_host(apply, owed)?;
    let detail = format!(
        "{handlers}\n\nA `rescue` took over when the handler failed, or the play ended before it \
         flushed its handlers. The next plan shows them, and the next apply tries again."
    );
    Some(Problem::new(format!("Handlers are still owed on {hosts}"), detail))
}

/// Returns the names of the hosts that have any handlers, and the text that lists these.
fn by_host(
    apply: &FinishedRun,
    handlers_of: impl Fn(&HostTrace) -> Vec<String>,
) -> Option<(String, String)> {
    let hosts = apply.trace.hosts.iter().map(|(name, host)| (name, handlers_of(host)));
    let hosts: BTreeMap<_, _> = hosts.filter(|(_, handlers)| !handlers.is_empty()).collect();
    (!hosts.is_empty()).then(|| (list(hosts.keys()), describe_by_host(hosts)))
}
