//! Looks up where the hosts in `hosts` are right now.

use futures_util::{FutureExt, StreamExt, stream};
use itertools::Itertools;

use super::job::Job;
use crate::docker;
use crate::model::config::DeclaredHost;
use crate::model::hosts::{Absence, EnginePlace, Target};
use crate::model::lifecycle::Located;
use crate::model::state::PrivateState;
use crate::model::support::{ArgumentPath, HostName, Problem};

const CONCURRENT_LOOKUPS: usize = 16;

impl Job<'_> {
    pub async fn locate(&self, private: &PrivateState) -> Located {
        let lookups = self.config.run.hosts().map(|(name, host)| {
            let last_address = private.applied.addresses.get(name);
            async move { (name, host, self.find(name, host, last_address).await) }.boxed()
        });
        let mut lookups = stream::iter(lookups.collect_vec()).buffered(CONCURRENT_LOOKUPS);

        let mut located = Located::default();
        while let Some((name, host, found)) = lookups.next().await {
            let target = found.unwrap_or_else(|problem| {
                let why = Absence::LookupFailed(format!("{}. {}", problem.summary, problem.detail));
                located.failures.insert(name.clone(), problem);
                Target::absent(host, why, private.applied.addresses.get(name))
            });
            located.targets.insert(name.clone(), target);
        }
        located
    }

    async fn find(
        &self,
        name: &HostName,
        host: &DeclaredHost,
        last_address: Option<&String>,
    ) -> Result<Target, Problem> {
        let Some(container) = &host.container else { return Ok(Target::declared(host)) };
        let failed = |why: &String| {
            let summary = format!("Cannot look up the container of {name}");
            let place = ArgumentPath::from("hosts").key(name).field("container");
            Problem::new(summary, format!("{why}.")).at(place)
        };
        let connect = || docker::DockerEngine::connect(self.engine.provider.docker_host.as_deref());
        let docker = self.engine.docker.get_or_init(connect).await.as_ref().map_err(failed)?;
        let container = match docker.inspect(container).await.map_err(|why| failed(&why))? {
            None => return Ok(Target::absent(host, Absence::Missing, last_address)),
            Some(found) if found.state != "running" => {
                return Ok(Target::absent(host, Absence::NotRunning(found.state), last_address));
            }
            Some(found) => found,
        };

        let target = Target::container(name, host, &container, &docker.place)?;
        if let Some(published) = container.published(host.ssh_port(), &docker.place)
            && let Some(own_address) = &target.container_address
            && target.address.as_ref() == Some(own_address)
            && docker.place == EnginePlace::Here
            && !docker::is_routable(own_address, host.ssh_port()).await
        {
            return Ok(target.through(published));
        }
        Ok(target)
    }
}
