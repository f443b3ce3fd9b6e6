//! The interface for running Ansible somewhere: on this machine, in a container or on a worker.
//!
//! [`Executor`] asks only for what a machine at the far end of a pipe can do. A whole invocation
//! goes in at the start, and nothing can be sent later. Events and output come back as lines, and
//! files only at the end. A replay needs more, so it has an optional trait of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::invocation::Invocation;
use super::invocation::access::SshAccess;
use super::monitor::Monitor;
use super::toolchain::{ConfigDump, Launch, Release, Toolchain};
use crate::model::config::RunArguments;
use crate::model::hosts::Pins;
use crate::model::inputs::{Dependency, ProjectFiles};
use crate::model::replay::{Code, HostReplay, Script};
use crate::model::run::{Locations, ProcessEnd};
use crate::model::support::{Mask, Problem};

#[async_trait]
pub trait Executor: Send + Sync {
    /// Installs Ansible or pulls its image, if the executor is responsible for that. This call
    /// comes first, and names the paths on the provider's machine that later calls will need.
    async fn prepare(&self, _paths: &[PathBuf], _has_requirements: bool) -> Result<(), Problem> {
        Ok(())
    }

    /// Finds Ansible, and reads its configuration under `launch` unless that is already `known`.
    async fn toolchain(
        &self,
        launch: &Launch,
        known: Option<ConfigDump>,
        mask: &Mask,
    ) -> Result<Toolchain, Problem>;

    /// Asks Ansible for its release, and fails if that is too old. Starting Ansible is slow, so
    /// callers ask only when a run's own events do not name the release.
    async fn release(&self, launch: &Launch, mask: &Mask) -> Result<Release, Problem>;

    /// Installs a requirements file, and returns the symbolic path of a folder that holds `roles`
    /// and `collections`.
    async fn install_requirements(
        &self,
        toolchain: &Toolchain,
        file: &Path,
        mask: &Mask,
    ) -> Result<OsString, Problem>;

    /// Runs an invocation until it ends, runs out of time or is stopped. Only the locks that it
    /// keeps on its hosts remain afterwards. An error means that no task ran.
    async fn run(
        &self,
        invocation: &Invocation,
        monitor: &mut Monitor,
        stop: &CancellationToken,
    ) -> Result<RunExit, Problem>;

    /// Returns `None` if this executor cannot replay, so that every check has to be a full one.
    fn replayer(&self) -> Option<&dyn Replayer> {
        None
    }

    /// Cleans up just before the provider exits.
    async fn shut_down(&self) {}
}

/// The facts from which an executor works out which of the provider's files a playbook needs.
#[derive(Clone, Default)]
pub struct Project {
    pub files: ProjectFiles,
    pub arguments: RunArguments,
    /// The local inputs that the last apply read.
    pub earlier_inputs: BTreeSet<Dependency>,
}

pub struct RunExit {
    pub end: ProcessEnd,
    /// The keys that the run started with, and those that `ssh` added on first contact.
    pub pins: Pins,
    /// The real paths that the invocation's symbolic paths stood for.
    pub locations: Locations,
}

/// The extra abilities of an executor that can reach the hosts without Ansible.
pub trait Replayer: Send + Sync {
    fn installed(&self, launch: &Launch) -> Result<Installed, Problem>;

    /// Returns the environment that a run would get, as far as the provider's machine decides it.
    fn variables(&self, launch: &Launch) -> BTreeMap<String, String>;

    /// Prepares connections to the hosts. They all close when the returned value is dropped.
    fn connections(&self, access: ReplayAccess) -> Result<Box<dyn Connections + '_>, Problem>;
}

/// The Ansible that a run would start.
pub struct Installed {
    /// `ansible-playbook`, if it is on the provider's machine.
    pub program: Option<PathBuf>,
    /// A text that differs between two installations.
    pub identity: String,
}

/// The parts of an invocation that a replay needs to reach the hosts.
pub struct ReplayAccess {
    pub launch: Launch,
    pub access: SshAccess,
    pub local_paths: Vec<PathBuf>,
    pub project: Project,
    pub resource: String,
}

#[async_trait]
pub trait Connections: Send + Sync {
    /// Runs recorded calls again, and gives a result for each script, in their order.
    async fn replay(&self, batch: &Batch<'_>) -> Vec<HostReplay>;

    /// Returns the folder with the open connections' sockets, which a full check can then reuse.
    fn sockets(&self) -> Option<PathBuf> {
        None
    }
}

/// The scripts of the hosts that are replayed together.
pub struct Batch<'a> {
    pub scripts: Vec<&'a Script>,
    pub code: &'a Code,
    /// The time limit for each script.
    pub limit: Duration,
    /// How many scripts run at once. The number never exceeds the permits in `forks`.
    pub width: u32,
    /// The provider-wide limit `max_forks`, with one permit for each fork.
    pub forks: Option<&'a Semaphore>,
    /// Gets the index of each script that has ended, to show the replay's progress.
    pub on_end: &'a (dyn Fn(usize) + Sync),
}

impl Batch<'_> {
    pub async fn reserve_forks(&self, count: u32) -> Option<SemaphorePermit<'_>> {
        self.forks?.acquire_many(count).await.ok()
    }
}
