//! The operations on a resource. Each is a short sequence: look, ask `model`, act.

mod apply;
mod checkout;
mod driver;
mod fast;
mod files;
mod inputs;
mod job;
mod locate;
mod locks;
mod preview;
mod refresh;
mod single_run;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use etcetera::BaseStrategy;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

pub use self::files::is_saved_plan;
pub use self::refresh::Refreshed;
use crate::ansible::executor::Executor;
pub use crate::ansible::local::Workspace;
use crate::ansible::local::{Installation, LocalExecutor, OwnAnsible};
pub use crate::ansible::monitor::Narrator;
use crate::ansible::paths::absolute;
use crate::ansible::toolchain::{Launch, Toolchain};
use crate::docker;
use crate::model::config::{Credentials, ProviderConfig};
use crate::model::hosts::replacements::Created;
use crate::model::run::finished::cancelled;
use crate::model::support::problem::Problem;

/// The entry points for when `ssh`, or the provider itself, starts this program.
pub mod helpers {
    pub use crate::ansible::local::askpass::answer as askpass;
    pub use crate::ansible::local::guard;
}

/// What all the resources of one provider block share.
pub struct Engine {
    provider: ProviderConfig,
    /// The provider block's credentials, for whatever a resource leaves unset.
    default_credentials: Credentials,
    executor: Arc<dyn Executor>,
    terraform_folder: PathBuf,
    cache_dir: PathBuf,
    /// It is cancelled when Terraform is interrupted.
    stop: CancellationToken,
    /// It has one permit for each of `max_forks`.
    forks: Option<Semaphore>,
    toolchains: Mutex<HashMap<Launch, Arc<OnceCell<Arc<Toolchain>>>>>,
    docker: OnceCell<Result<docker::Engine, String>>,
    created: Mutex<Vec<Created>>,
}

impl Engine {
    pub fn new(
        provider: ProviderConfig,
        default_credentials: Credentials,
        executor: Arc<dyn Executor>,
        terraform_folder: PathBuf,
        stop: CancellationToken,
    ) -> Engine {
        Engine {
            cache_dir: cache_dir(&provider, &terraform_folder),
            forks: provider.max_forks.map(|most| Semaphore::new(most as usize)),
            provider,
            default_credentials,
            executor,
            terraform_folder,
            stop,
            toolchains: Mutex::default(),
            docker: OnceCell::new(),
            created: Mutex::default(),
        }
    }

    /// An engine that runs Ansible on this machine, for the Terraform in the current folder.
    pub fn local(
        provider: ProviderConfig,
        default_credentials: Credentials,
        workspace: Arc<Workspace>,
        stop: CancellationToken,
    ) -> Engine {
        let folder = std::env::current_dir().unwrap_or_default();
        let ProviderConfig { ansible_playbook, ansible_version, python_packages, .. } =
            provider.clone();
        let installation = match ansible_version {
            Some(release) => {
                Installation::Own(OwnAnsible::new(release, python_packages.unwrap_or_default()))
            }
            None => Installation::Users(ansible_playbook.unwrap_or("ansible-playbook".into())),
        };
        let executor = LocalExecutor {
            installation,
            terraform_folder: folder.clone(),
            docker_host: provider.docker_host.clone(),
            cache_dir: cache_dir(&provider, &folder),
            workspace,
        };
        Engine::new(provider, default_credentials, Arc::new(executor), folder, stop)
    }

    /// Waits until this much of `max_forks` is free.
    async fn reserve_forks(&self, forks: u32) -> Option<SemaphorePermit<'_>> {
        self.forks.as_ref()?.acquire_many(forks).await.ok()
    }

    /// Gives up on `work` once Terraform is interrupted.
    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Problem> {
        self.stop.run_until_cancelled(work).await.ok_or_else(cancelled)
    }
}

fn cache_dir(provider: &ProviderConfig, terraform_folder: &Path) -> PathBuf {
    if let Some(folder) = &provider.cache_dir {
        return absolute(terraform_folder, folder);
    }
    let shared = match etcetera::choose_base_strategy() {
        Ok(folders) => folders.cache_dir(),
        Err(_no_home) => terraform_folder.join(".terraform"),
    };
    shared.join("terraform-provider-ansible")
}
