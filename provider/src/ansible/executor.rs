//! What it takes to run Ansible somewhere.
//!
//! The trait asks for no more than a machine at the far end of a pipe can give. A whole plan goes in
//! at the start, and nothing can be sent after it. Events and output come back as lines. Files come
//! back only at the end. What needs more, as a replay does, is a separate and optional trait.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::invocation::Invocation;
use super::invocation::access::AccessPlan;
use super::monitor::Monitor;
use super::toolchain::{Launch, Release, Settings, Toolchain};
use crate::model::config::RunArguments;
use crate::model::hosts::pins::Pins;
use crate::model::inputs::edits::Dependency;
use crate::model::inputs::layout::ProjectFiles;
use crate::model::replay::routing::ReplayResult;
use crate::model::replay::script::{Code, Script};
use crate::model::run::finished::ProcessEnd;
use crate::model::run::locations::Locations;
use crate::model::support::mask::Mask;
use crate::model::support::problem::Problem;

#[async_trait]
pub trait Executor: Send + Sync {
    /// Installs Ansible or pulls its image, if that is the executor's job. It comes before any
    /// other call, and tells which of the provider's paths those will need.
    async fn prepare(&self, _paths: &[PathBuf], _has_requirements: bool) -> Result<(), Problem> {
        Ok(())
    }

    /// Finds Ansible, and reads the configuration that it has under `launch`, unless that is `known`.
    async fn toolchain(
        &self,
        launch: &Launch,
        known: Option<Settings>,
        mask: &Mask,
    ) -> Result<Toolchain, Problem>;

    /// Asks Ansible which release it is, and fails if that is too old. This costs a start of
    /// Ansible, so it is done only when a run's own events do not tell.
    async fn release(&self, launch: &Launch, mask: &Mask) -> Result<Release, Problem>;

    /// Installs a requirements file, and returns the symbolic path of a folder that holds `roles`
    /// and `collections`.
    async fn install_requirements(
        &self,
        toolchain: &Toolchain,
        file: &Path,
        mask: &Mask,
    ) -> Result<OsString, Problem>;

    /// Runs a plan until it ends, runs out of time or is stopped. Nothing of the run is left
    /// afterwards but the locks that it keeps on its hosts. An error means that no task ran.
    async fn run(
        &self,
        plan: &Invocation,
        monitor: &mut Monitor,
        stop: &CancellationToken,
    ) -> Result<RunExit, Problem>;

    /// It is `None` where every check has to be a full one.
    fn replayer(&self) -> Option<&dyn Replayer> {
        None
    }

    /// The provider is about to exit.
    async fn shut_down(&self) {}
}

/// What tells which of the provider's files a playbook uses, for an executor that has to send them.
#[derive(Clone, Default)]
pub struct Project {
    pub files: ProjectFiles,
    pub arguments: RunArguments,
    /// What the last apply read.
    pub earlier_inputs: BTreeSet<Dependency>,
}

/// What comes back at the end of a run.
pub struct RunExit {
    pub end: ProcessEnd,
    /// The keys that the run started with, and those that `ssh` added on first contact.
    pub pins: Pins,
    /// What the plan's markers meant.
    pub locations: Locations,
}

/// For an executor that can reach the hosts without Ansible.
pub trait Replayer: Send + Sync {
    fn installed(&self, launch: &Launch) -> Result<Installed, Problem>;

    /// The environment that a run would get, as far as the provider's machine decides it.
    fn variables(&self, launch: &Launch) -> BTreeMap<String, String>;

    /// No connection outlives the value that this returns.
    fn connections(&self, plan: ReplayPlan) -> Result<Box<dyn Connections + '_>, Problem>;
}

/// The Ansible that a run would start.
pub struct Installed {
    /// `ansible-playbook`, if it is on the provider's machine.
    pub program: Option<PathBuf>,
    /// It differs for another installation.
    pub identity: String,
}

/// The fields are as in a [`Invocation`].
pub struct ReplayPlan {
    pub launch: Launch,
    pub access: AccessPlan,
    pub local_paths: Vec<PathBuf>,
    pub project: Project,
    pub resource: String,
}

#[async_trait]
pub trait Connections: Send + Sync {
    /// Runs recorded calls again, and gives a result for each script, in their order.
    async fn replay(&self, batch: &Batch<'_>) -> Vec<ReplayResult>;

    /// The folder with the sockets of the connections that are still open, for a check to go on with.
    fn sockets(&self) -> Option<PathBuf> {
        None
    }
}

/// The scripts of some hosts.
pub struct Batch<'a> {
    pub scripts: Vec<&'a Script>,
    pub code: &'a Code,
    /// How long each may take.
    pub limit: Duration,
    /// How many to run at once. It is no more than `forks` has.
    pub width: u32,
    /// It has one permit for each of `max_forks`.
    pub forks: Option<&'a Semaphore>,
}

impl Batch<'_> {
    pub async fn reserve_forks(&self, count: u32) -> Option<SemaphorePermit<'_>> {
        self.forks?.acquire_many(count).await.ok()
    }
}
