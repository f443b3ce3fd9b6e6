//! The transitions of private state that accept what `watch` and `track` have listed.

use std::collections::{BTreeMap, BTreeSet};

use super::private::PrivateState;
use crate::model::config::{OnUnmanaged, Policy};
use crate::model::drift::tracked::{self, Fleet, TrackedKind};
use crate::model::drift::watch::{self, Listings, is_tracked};
use crate::model::hosts::scope::Scope;
use crate::model::run::event::Listing;
use crate::model::run::finished::FinishedRun;
use crate::model::support::names::HostName;
use crate::model::support::shared::Shared;

impl PrivateState {
    /// The listings that the host is held against.
    pub fn accepted(&self, host: &str) -> Listings {
        let mut listings = self.hosts.get(host).map(|it| it.watched.clone()).unwrap_or_default();
        let kinds = self.tracked.iter().filter_map(|(kind, all)| Some((kind, all.get(host)?)));
        listings.extend(kinds.map(|(kind, listing)| (kind.clone(), listing)));
        listings
    }

    /// Accepts what `apply` has changed in `scope`, by the listings of `after`, the run that follows
    /// it. Under `on_unmanaged = "accept"`, that is all that differs.
    pub fn after_listing_changes(
        self,
        apply: &FinishedRun,
        after: &FinishedRun,
        scope: &Scope,
        policy: &Policy,
    ) -> PrivateState {
        let listings = |run: &FinishedRun, name: &HostName| {
            watch::listings(run.trace.hosts.get(name)?, policy, &run.mask)
        };
        self.with_accepted(policy, |name, mut accepted| {
            if !scope.includes(name) || !after.trace.hosts.contains_key(name) {
                return accepted;
            }
            let now = listings(after, name).unwrap_or_default();
            if policy.on_unmanaged == OnUnmanaged::Accept {
                return now;
            }
            let before = listings(apply, name).unwrap_or_default();
            for (root, now) in now {
                let listing = match (accepted.remove(&root), before.get(&root), now) {
                    (
                        Some(Listing::Entries(old)),
                        Some(Listing::Entries(before)),
                        Listing::Entries(now),
                    ) => {
                        Listing::Entries(tracked::with_changes(old, tracked::changes(before, &now)))
                    }
                    // It cannot be told what the apply did, and no evidence may be lost.
                    (Some(old @ Listing::Entries(_)), ..) => old,
                    (_, _, now) => now,
                };
                accepted.insert(root, listing);
            }
            accepted
        })
    }

    /// Accepts what is newly watched or tracked. The rest keeps its listing, and so its drift.
    pub fn after_listing_new_roots(self, run: &FinishedRun, policy: &Policy) -> PrivateState {
        self.with_accepted(policy, |name, accepted| {
            let seen = run.trace.hosts.get(name);
            let now = seen.and_then(|seen| watch::listings(seen, policy, &run.mask));
            now.into_iter().flatten().chain(accepted).collect()
        })
    }

    /// Accepts just what the last refresh found, so no host has to be asked.
    pub fn with_findings_accepted(mut self, policy: &Policy) -> PrivateState {
        let unaccepted = std::mem::take(&mut self.unaccepted);
        self.observation.hosts.values_mut().for_each(|seen| seen.forget_unmanaged());
        self.with_accepted(policy, |name, mut accepted| {
            for (root, fleet) in &unaccepted {
                let Some(changes) = fleet.get(name) else { continue };
                let old = match accepted.remove(root) {
                    Some(Listing::Entries(old)) => old,
                    _ => BTreeMap::new(),
                };
                let listing = match changes.get(watch::NOT_LISTED) {
                    Some(Some(why)) => Listing::Error(why.clone()),
                    _ => Listing::Entries(tracked::with_changes(old, changes)),
                };
                accepted.insert(root.clone(), listing);
            }
            accepted
        })
    }

    /// Moves the changes behind the findings out of the observation, to where like hosts share them.
    pub(super) fn with_changes_shared(mut self) -> PrivateState {
        let mut by_root = BTreeMap::<_, Vec<_>>::new();
        for (name, seen) in &mut self.observation.hosts {
            for (root, changes) in std::mem::take(&mut seen.changes) {
                by_root.entry(root).or_default().push((name.clone(), changes));
            }
        }
        let unaccepted =
            by_root.into_iter().map(|(root, hosts)| (root, Fleet::of(hosts))).collect();
        PrivateState { unaccepted, ..self }
    }

    /// Drops the listings of these hosts, which are other machines now.
    pub(super) fn without_listings_of(mut self, hosts: &BTreeSet<HostName>) -> PrivateState {
        for kind in self.tracked.values_mut().filter(|_| !hosts.is_empty()) {
            let others = self.hosts.keys().filter(|name| !hosts.contains(*name));
            *kind =
                TrackedKind::of(others.filter_map(|name| Some((name.clone(), kind.get(name)?))));
        }
        self
    }

    /// `update` takes a host's accepted listings, and gives the new ones.
    fn with_accepted(
        mut self,
        policy: &Policy,
        update: impl Fn(&HostName, Listings) -> Listings,
    ) -> PrivateState {
        let roots = policy.roots();
        // Most hosts have the same, so that only one copy of each is in memory.
        let mut shared = Shared::<Listing>::default();
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for name in Vec::from_iter(self.hosts.keys().cloned()) {
            let mut listings = update(&name, self.accepted(&name));
            listings.retain(|root, _| roots.contains(&root.as_str()));
            let (kinds, paths): (Listings, _) =
                listings.into_iter().partition(|(it, _)| is_tracked(it));
            for (kind, listing) in kinds {
                by_kind.entry(kind).or_default().push((name.clone(), shared.share(listing)));
            }
            self.hosts.entry(name).or_default().watched = paths;
        }
        let tracked = by_kind.into_iter().map(|(kind, hosts)| {
            (kind, TrackedKind::of(hosts.into_iter().map(|(name, it)| (name, Listing::clone(&it)))))
        });
        PrivateState { tracked: tracked.collect(), ..self }
    }
}
