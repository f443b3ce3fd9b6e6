//! Observes, asks `model`, and executes.

mod apply;
mod check;
mod fast;
mod job;
mod locks;
mod once;
mod refresh;
mod sources;
mod targets;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

pub use self::apply::{Applied, LastRun};
pub use self::sources::is_saved_plan;
use crate::ansible::installation::Installation;
use crate::ansible::paths;
pub use crate::ansible::run::Narrator;
pub use crate::ansible::workspace::Workspace;
use crate::docker;
use crate::model::config::{Credentials, ProviderConfig};
use crate::model::support::problem::Problem;

/// For the entry points that `ssh` and the provider itself run.
pub mod helpers {
    pub use crate::ansible::access::answer as askpass;
    pub use crate::ansible::guard;
}

/// What all the resources of one provider block share.
pub struct Engine {
    settings: ProviderConfig,
    defaults: Credentials,
    workspace: Arc<Workspace>,
    stop: CancellationToken,
    /// Terraform's folder.
    folder: PathBuf,
    forks: Option<Semaphore>,
    /// By program, folder and environment.
    installations: Mutex<HashMap<String, Arc<OnceCell<Arc<Installation>>>>>,
    docker: OnceCell<Result<docker::Engine, String>>,
}

impl Engine {
    pub fn new(
        settings: ProviderConfig,
        defaults: Credentials,
        workspace: Arc<Workspace>,
        stop: CancellationToken,
    ) -> Engine {
        Engine {
            forks: settings.max_forks.map(|most| Semaphore::new(most as usize)),
            settings,
            defaults,
            workspace,
            stop,
            folder: std::env::current_dir().unwrap_or_default(),
            installations: Mutex::default(),
            docker: OnceCell::new(),
        }
    }

    fn cache_dir(&self) -> PathBuf {
        if let Some(folder) = &self.settings.cache_dir {
            return paths::absolute(&self.folder, folder);
        }
        let shared = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let shared = shared.filter(|folder| folder.is_absolute());
        let shared = shared.or(std::env::home_dir().map(|home| home.join(".cache")));
        shared.unwrap_or(self.folder.join(".terraform")).join("terraform-provider-ansible")
    }

    /// Gives up on `work` once Terraform is interrupted.
    async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        let cancelled = || Problem::new("The playbook was cancelled", "Terraform was interrupted.");
        self.stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(cancelled()))
    }
}

/// Random bytes, in hexadecimal.
pub fn random(bytes: usize) -> String {
    let mut buffer = vec![0; bytes];
    aws_lc_rs::rand::fill(&mut buffer).expect("the system has a source of randomness");
    hex::encode(buffer)
}
