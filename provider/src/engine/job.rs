//! One operation on one resource: its arguments, where its hosts are, and the Ansible that it uses.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::SemaphorePermit;

use super::Engine;
use crate::ansible::access::Access;
use crate::ansible::command::{Purpose, Request};
use crate::ansible::installation::{self, Installation};
use crate::ansible::paths::Paths;
use crate::ansible::processes::Command;
use crate::ansible::{galaxy, run};
use crate::model::config::Config;
use crate::model::hosts::pins::Pins;
use crate::model::hosts::scope::Scope;
use crate::model::hosts::targets::Targets;
use crate::model::run::finished::{FinishedRun, ProcessEnd};
use crate::model::support::mask::Mask;
use crate::model::support::problem::Problem;

pub struct Job<'a> {
    pub engine: &'a Engine,
    /// Its credentials include those of the provider block.
    pub config: Config,
    pub paths: Paths,
    pub targets: Targets,
    pub mask: Mask,
}

/// Ansible, ready to run one playbook.
pub struct Runner<'a> {
    pub job: &'a Job<'a>,
    pub installation: Arc<Installation>,
    pub playbook: PathBuf,
    /// The argument that names the playbook.
    pub argument: &'static str,
    pub requirements: Option<PathBuf>,
    forks: u32,
    /// Held until all the job's runs are over, so that a holder of locks never waits for forks.
    _share: Option<SemaphorePermit<'a>>,
}

impl<'a> Job<'a> {
    /// It has no targets until [`Job::locate`].
    pub fn new(engine: &'a Engine, config: &Config) -> Job<'a> {
        let config =
            Config { credentials: config.credentials.or(&engine.defaults), ..config.clone() };
        Job {
            engine,
            paths: Paths::new(&engine.folder, &config.run),
            targets: Targets::new(),
            mask: Mask::new(config.credentials.secrets()),
            config,
        }
    }

    /// `ansible-playbook`, with no arguments yet.
    pub fn command(&self) -> Result<Command, Problem> {
        let settings = &self.engine.settings;
        let environment = installation::environment(
            &self.config.run.environment,
            settings.docker_host.as_deref(),
        );
        let name = settings.ansible_playbook.as_deref().unwrap_or("ansible-playbook");
        let program = installation::locate(name, &environment, &self.paths.terraform)?;
        Ok(Command {
            program,
            arguments: Vec::new(),
            environment,
            folder: self.paths.working.clone(),
        })
    }

    pub async fn runner(&self, path: &str, argument: &'static str) -> Result<Runner<'_>, Problem> {
        let playbook = self.paths.playbook(path, argument)?;
        self.paths.verify(&self.config)?;
        let ready = async {
            let installation = self.installation().await?;
            let requirements = self.requirements(&installation).await?;
            let forks = self.forks(&installation);
            let share = self.share(forks).await;
            Ok(Runner {
                job: self,
                installation,
                playbook,
                argument,
                requirements,
                forks,
                _share: share,
            })
        };
        self.engine.unless_stopped(ready).await
    }

    /// Waits for this much of `max_forks`.
    pub async fn share(&self, forks: u32) -> Option<SemaphorePermit<'a>> {
        self.engine.forks.as_ref()?.acquire_many(forks).await.ok()
    }

    /// A new private folder with what `ssh` needs. No connection outlives it.
    pub fn access(&self, pins: &Pins) -> Result<Access, Problem> {
        let folders = self.engine.workspace.folders_for_run().map_err(run::cannot_prepare)?;
        Access::write(folders, &self.config, &self.paths, &self.targets, pins)
            .map_err(run::cannot_prepare)
    }

    async fn installation(&self) -> Result<Arc<Installation>, Problem> {
        let command = self.command()?;
        let cell = {
            let mut known = self.engine.installations.lock().expect("no holder panics");
            known.entry(format!("{command:?}")).or_default().clone()
        };
        let probe = || async {
            let _share = self.share(1).await;
            Installation::probe(command, &self.mask).await.map(Arc::new)
        };
        cell.get_or_try_init(probe).await.cloned()
    }

    async fn requirements(&self, installation: &Installation) -> Result<Option<PathBuf>, Problem> {
        let Some(path) = &self.config.run.requirements_file else { return Ok(None) };
        let file = self.paths.existing(path, "requirements file", "requirements_file".into())?;
        galaxy::install(&file, &self.engine.cache_dir(), installation, &self.mask).await.map(Some)
    }

    fn forks(&self, installation: &Installation) -> u32 {
        let configured = installation.setting("DEFAULT_FORKS").as_u64().map(|forks| forks as u32);
        let wanted = self.config.policy.forks.or(configured).unwrap_or(5);
        let Some(most) = self.engine.settings.max_forks else { return wanted };
        // A fork that no host can use is better left to another run.
        let run = &self.config.run;
        let hosts = run.hosts.as_ref().filter(|_| run.inventory_files().is_empty());
        wanted.min(most).min(hosts.map_or(most, |hosts| hosts.len() as u32)).max(1)
    }
}

impl Runner<'_> {
    pub fn request<'r>(&'r self, scope: &'r Scope, purpose: Purpose<'r>) -> Request<'r> {
        Request {
            config: &self.job.config,
            paths: &self.job.paths,
            installation: &self.installation,
            requirements: self.requirements.as_deref(),
            playbook: &self.playbook,
            targets: &self.job.targets,
            scope,
            forks: self.forks,
            purpose,
        }
    }

    /// Passes a report on, unless its run never got to the hosts.
    pub async fn accept(&self, report: FinishedRun) -> Result<FinishedRun, Problem> {
        if report.trace.ansible.is_none() && matches!(report.end, ProcessEnd::Exited(_)) {
            // Our plugins do not even load in a very old release.
            installation::describe(&self.installation.playbook, &report.mask).await?;
        }
        let paths = |path: &str| self.job.paths.spellings(path);
        report.refusal(&self.job.config.run, self.argument, &paths).map_or(Ok(report), Err)
    }

    pub fn inventories(&self) -> Vec<PathBuf> {
        self.installation.inventories(&self.job.config.run, &self.job.paths)
    }

    pub fn config_file(&self) -> Option<&Path> {
        self.installation.config_file()
    }
}
