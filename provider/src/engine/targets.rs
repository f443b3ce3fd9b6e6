//! Looks up where the declared hosts are right now.

use std::collections::BTreeSet;

use futures_util::{FutureExt, StreamExt, stream};

use super::job::Job;
use crate::docker;
use crate::model::config::DeclaredHost;
use crate::model::hosts::scope::Scope;
use crate::model::hosts::targets::{Absence, Target};
use crate::model::state::private::PrivateState;
use crate::model::support::names::HostName;
use crate::model::support::problem::{Place, Problem};

const CONCURRENT_LOOKUPS: usize = 16;

impl Job<'_> {
    /// Fills in `targets`. A host whose lookup fails is absent, and its problem is returned.
    pub async fn locate(&mut self, memory: &PrivateState) -> Vec<(HostName, Problem)> {
        let lookups = self.config.run.hosts().map(|(name, host)| {
            self.target(name, host, memory).map(move |found| (name, host, found)).boxed()
        });
        let lookups: Vec<_> = lookups.collect();
        let found: Vec<_> = stream::iter(lookups).buffered(CONCURRENT_LOOKUPS).collect().await;
        let mut problems = Vec::new();
        let targets = found.into_iter().map(|(name, host, found)| {
            let target = found.unwrap_or_else(|problem| {
                let absence =
                    Absence::LookupFailed(format!("{}. {}", problem.summary, problem.detail));
                problems.push((name.clone(), problem));
                Target::absent(host, absence, memory.addresses.get(name))
            });
            (name.clone(), target)
        });
        self.targets = targets.collect();
        problems
    }

    /// Marks as absent each container that is not the one which the playbook ran on.
    pub fn shun_recreated(&mut self, memory: &PrivateState) {
        for (name, _) in self.config.run.hosts().filter(|(_, host)| host.container.is_some()) {
            let known = memory.hosts.get(name).and_then(|host| host.identity.as_ref());
            if let Some(target) = self.targets.get_mut(name)
                && target.absence.is_none()
                && known.is_some_and(|known| *known != target.identity)
            {
                target.absence = Some(Absence::Recreated);
            }
        }
    }

    /// The absent hosts that the playbook would run on, as far as that is known without it.
    pub fn missed(&self, memory: &PrivateState) -> impl Iterator<Item = (&HostName, &Absence)> {
        let untried = memory.hosts.is_empty() || memory.failure.is_some();
        let counts = |name: &HostName| {
            memory.hosts.contains_key(name)
                || (self.config.run.limit.is_empty()
                    && (untried || !memory.addresses.contains_key(name)))
        };
        let absent = self.targets.iter().filter(|(name, _)| counts(name));
        let absent: Vec<_> =
            absent.filter_map(|(name, each)| Some((name, each.absence.as_ref()?))).collect();
        absent.into_iter()
    }

    /// `scope` without the absent hosts. `None` if that is known to leave no host.
    pub fn present(&self, scope: &Scope, memory: &PrivateState) -> Option<Scope> {
        let absent = self.targets.iter().filter(|(_, target)| target.absence.is_some());
        let mut scope = scope.clone();
        scope.except.extend(absent.map(|(name, _)| name.clone()));
        let known: BTreeSet<_> = self.targets.keys().chain(memory.hosts.keys()).collect();
        let any_left = known.iter().any(|name| scope.includes(name));
        (any_left
            || scope.is_everything()
            || scope.only.iter().flatten().any(|n| scope.includes(n)))
        .then_some(scope)
    }

    async fn target(
        &self,
        name: &str,
        host: &DeclaredHost,
        memory: &PrivateState,
    ) -> Result<Target, Problem> {
        let Some(container) = &host.container else { return Ok(Target::declared(host)) };
        let failed = |why: &String| {
            let problem =
                Problem::new(format!("Cannot look up the container of {name}"), format!("{why}."));
            problem.at(Place::from("hosts").key(name).field("container"))
        };
        let connect = || docker::Engine::connect(self.engine.settings.docker_host.as_deref());
        let docker = self.engine.docker.get_or_init(connect).await.as_ref().map_err(failed)?;
        let absent = |absence| Ok(Target::absent(host, absence, memory.addresses.get(name)));
        let container = match docker.inspect(container).await.map_err(|why| failed(&why))? {
            None => return absent(Absence::Missing),
            Some(found) if found.state != "running" => {
                return absent(Absence::NotRunning(found.state));
            }
            Some(found) => found,
        };

        let mut target = Target::container(name, host, &container)?;
        let published = container.published(host.ssh_port(), docker.remote.as_deref());
        if let Some((address, port)) = published.filter(|_| !host.uses_docker_connection()) {
            let own = target.address.as_deref().unwrap_or_default();
            if docker.is_elsewhere || !docker::is_routable(own, host.ssh_port()).await {
                (target.address, target.port) = (Some(address), Some(port));
            }
        }
        Ok(target)
    }
}
