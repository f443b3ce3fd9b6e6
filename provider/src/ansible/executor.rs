//! What it takes to run Ansible somewhere.
//!
//! The trait asks for no more than a machine at the far end of a pipe can give. A whole plan goes in
//! at the start, and nothing can be sent after it. Events and output come back as lines. Files come
//! back only at the end. What needs more, as a replay does, is a separate and optional trait.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::monitor::Monitor;
use super::plan::RunPlan;
use super::plan::access::AccessPlan;
use super::toolchain::{Launch, Release, Settings, Toolchain};
use crate::model::hosts::pins::Pins;
use crate::model::replay::routing::ReplayResult;
use crate::model::replay::script::{Code, Script};
use crate::model::run::finished::ProcessEnd;
use crate::model::run::locations::Locations;
use crate::model::support::mask::Mask;
use crate::model::support::problem::Problem;

#[async_trait]
pub trait Executor: Send + Sync {
    /// Installs Ansible, if that is the executor's job. It comes before any other call.
    async fn install(&self) -> Result<(), Problem> {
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

    /// Installs a requirements file, and returns a folder that holds `roles` and `collections`.
    async fn install_requirements(
        &self,
        toolchain: &Toolchain,
        file: &Path,
        mask: &Mask,
    ) -> Result<PathBuf, Problem>;

    /// Runs a plan until it ends, runs out of time or is stopped. Nothing of the run is left
    /// afterwards but the locks that it keeps on its hosts. An error means that no task ran.
    async fn run(
        &self,
        plan: &RunPlan,
        monitor: &mut Monitor,
        stop: &CancellationToken,
    ) -> Result<RunExit, Problem>;

    /// It is `None` where every check has to be a full one.
    fn replayer(&self) -> Option<&dyn Replayer> {
        None
    }
}

/// What comes back at the end of a run.
pub struct RunExit {
    pub end: ProcessEnd,
    /// The keys that the run started with, and those that `ssh` added on first contact.
    pub pins: Pins,
    /// What the plan's markers meant.
    pub locations: Locations,
}

/// For an executor that sees the provider's files, and reaches the hosts without Ansible.
pub trait Replayer: Send + Sync {
    /// The `ansible-playbook` that a run would start.
    fn program(&self, launch: &Launch) -> Result<PathBuf, Problem>;

    /// The whole environment that it would get.
    fn variables(&self, launch: &Launch) -> BTreeMap<String, String>;

    /// No connection outlives the value that this returns.
    fn connections(
        &self,
        launch: &Launch,
        access: &AccessPlan,
    ) -> Result<Box<dyn Connections>, Problem>;
}

#[async_trait]
pub trait Connections: Send + Sync {
    /// Runs one host's recorded calls again.
    async fn replay(&self, script: &Script, code: &Code, limit: Duration) -> ReplayResult;

    /// The folder with the sockets of the connections that are still open, for a check to go on with.
    fn sockets(&self) -> Option<PathBuf> {
        None
    }
}
