//! The types that only read: one check, or the opening of a vault. Nothing of them is remembered.

use super::Engine;
use super::job::Job;
use crate::ansible::paths::Paths;
use crate::model::config::Config;
use crate::model::hosts::{Scope, Targets};
use crate::model::lifecycle::Selection;
use crate::model::query::{self, QueryResult};
use crate::model::run::{OpenedVault, RunKind, locations};
use crate::model::state::PrivateState;
use crate::model::support::Problem;

/// A larger file cannot be a file of variables.
const MOST_VAULT_BYTES: u64 = 64 << 20;

impl Engine {
    pub async fn query(&self, config: &Config) -> Result<QueryResult, Problem> {
        let mut job = Job::new(self, config);
        let checking = query::host_key_checking(&config.credentials, &self.default_credentials);
        job.config.credentials.ssh.host_key_checking = Some(checking);
        // A query is never applied, so `check_mode: false` is how it asks for a task to run.
        job.applied = Scope::default();
        job.verify_files()?;

        let nothing = PrivateState::before_query();
        let selection = Selection::for_check(&job.config, job.locate(&nothing).await, &nothing);
        let mut check = None;
        if let Some(scope) = &selection.present {
            let driver = job.driver(&selection.targets).await?;
            check = Some((driver.check(scope, &nothing).await?, scope));
        }
        QueryResult::of(check, &selection, &config.policy, &config.run.playbook_name())
    }

    /// Returns the text of the vault that the argument `file` names.
    pub fn read_vault(&self, config: &Config, file: &str) -> Result<String, Problem> {
        let paths = Paths::new(&self.terraform_folder, &config.run);
        let path = paths.existing(file, "vault", "file".into())?;
        let failed = |why: String| {
            Problem::new("Cannot read the vault", format!("`{file}`: {why}.")).at("file")
        };
        if !path.metadata().is_ok_and(|status| status.is_file() && status.len() <= MOST_VAULT_BYTES)
        {
            let most = MOST_VAULT_BYTES >> 20;
            return Err(failed(format!("it is not a file of at most {most} MiB")));
        }
        std::fs::read_to_string(path).map_err(|error| failed(error.to_string()))
    }

    /// Ansible does the opening, so that every way to give it a password works as in a run.
    pub async fn open_vault(&self, config: &Config, text: &str) -> Result<OpenedVault, Problem> {
        let mut job = Job::new(self, config);
        job.config.run.hosts = Some(Default::default());
        job.config.run.playbook_content = Some("- hosts: localhost\n".to_owned());
        // No host is contacted, so a key that is not there yet is no fault.
        job.config.credentials.ssh = Default::default();
        job.files = job.paths.resolve_all(&job.config);
        let no_hosts = Targets::new();
        let driver = job.driver(&no_hosts).await?;
        let kind = RunKind::Vault { file: locations::private("vault"), text: text.to_owned() };
        let (all_hosts, nothing) = (Scope::default(), PrivateState::default());
        let mut run = driver.run(driver.request(&kind, &all_hosts, &nothing)).await?;
        match run.trace.vault.take() {
            Some(opened) => Ok(opened),
            None => {
                let why = driver.unless_refused(run).await?.interruption("check").1;
                Err(Problem::new("Cannot open the vault", why))
            }
        }
    }
}
