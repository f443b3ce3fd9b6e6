//! Digests what one host's check depends on, so that a change there spares the other hosts.

use itertools::Itertools;
use serde_json::json;

use crate::model::config::{Config, Policy};
use crate::model::hosts::Targets;
use crate::model::state::PrivateState;
use crate::model::support::{Digest, HostName, Hosts, canonical, digest};

pub struct HostInputs<'a> {
    pub config: &'a Config,
    pub targets: &'a Targets,
    pub private: &'a PrivateState,
}

impl<'a> HostInputs<'a> {
    pub fn policy(&self) -> &'a Policy {
        &self.config.policy
    }

    /// The hosts that are declared, or that an apply has finished on.
    pub fn known_hosts(&self) -> impl Iterator<Item = &'a HostName> + use<'a> {
        self.private.applied.hosts.keys().merge(self.targets.keys()).dedup()
    }

    /// Digests the arguments and the targets of `host` and of `others`.
    pub fn arguments(&self, host: &HostName, others: &Hosts) -> Digest {
        let run = &self.config.run;
        digest([host].into_iter().chain(others).map(|name| {
            let declared = run.hosts.as_ref().and_then(|hosts| hosts.get(name));
            canonical(json!([declared, run.host_vars.get(name), self.targets.get(name)]))
        }))
    }

    /// Digests the state that the host's tasks were judged against.
    pub fn baseline(&self, host: &str) -> Digest {
        let applied = self.private.applied.hosts.get(host);
        let judged_by = applied.map(|host| (&host.identity, host.escalates, &host.baseline));
        let ledger = self.private.applied.ledger.of_host(host).digest();
        digest([canonical(json!(judged_by))].into_iter().chain(ledger.map(String::from)))
    }

    /// Digests the state that the host's listings were judged against.
    pub fn watch(&self, host: &str) -> Digest {
        digest([canonical(json!([
            self.policy().watched_and_tracked(),
            self.private.accepted(host)
        ]))])
    }
}
