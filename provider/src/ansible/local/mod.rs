//! The executor that runs Ansible on the provider's own machine.

pub mod askpass;
mod attempt;
mod cleanup;
mod discovery;
mod galaxy;
pub mod guard;
mod own;
mod replay;
mod supervisor;
mod workspace;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

pub use self::own::OwnAnsible;
use self::replay::LocalConnections;
use self::supervisor::Supervisor;
pub use self::workspace::Workspace;
use super::executor::{Connections, Executor, Installed, ReplayAccess, Replayer, RunExit};
use super::invocation::Invocation;
use super::monitor::Monitor;
use super::process::{self, Command};
use super::toolchain::{ConfigDump, Launch, Release, Toolchain};
use crate::model::support::{Mask, Problem};

pub enum Installation {
    /// The name or path of `ansible-playbook`. A relative path starts from Terraform's folder.
    Users(String),
    Own(OwnAnsible),
}

pub struct LocalExecutor {
    pub installation: Installation,
    pub terraform_folder: PathBuf,
    pub docker_host: Option<String>,
    pub cache_dir: PathBuf,
    pub workspace: Arc<Workspace>,
}

impl LocalExecutor {
    /// Returns the command `ansible-playbook`, with no arguments yet.
    fn ansible(&self, launch: &Launch) -> Result<Command, Problem> {
        let mut command = self.without_program(launch);
        command.program = match &self.installation {
            Installation::Own(own) => own.activate(&mut command.environment)?,
            Installation::Users(name) => {
                let path = command.environment.get(OsStr::new("PATH"));
                discovery::locate(name, path, &self.terraform_folder)?
            }
        };
        Ok(command)
    }

    fn without_program(&self, launch: &Launch) -> Command {
        let environment = discovery::environment(launch, self.docker_host.as_deref());
        Command { environment, folder: launch.folder.clone(), ..Command::default() }
    }
}

#[async_trait]
impl Executor for LocalExecutor {
    async fn prepare(&self, _: &[PathBuf], _: bool) -> Result<(), Problem> {
        let Installation::Own(own) = &self.installation else { return Ok(()) };
        let launch = Launch { folder: self.terraform_folder.clone(), ..Launch::default() };
        own.install(&self.cache_dir, &self.without_program(&launch)).await
    }

    async fn toolchain(
        &self,
        launch: &Launch,
        known: Option<ConfigDump>,
        mask: &Mask,
    ) -> Result<Toolchain, Problem> {
        discovery::toolchain(launch, known, &self.ansible(launch)?, mask).await
    }

    async fn release(&self, launch: &Launch, mask: &Mask) -> Result<Release, Problem> {
        discovery::release(&self.ansible(launch)?, mask).await
    }

    async fn install_requirements(
        &self,
        toolchain: &Toolchain,
        file: &Path,
        mask: &Mask,
    ) -> Result<OsString, Problem> {
        let ansible = self.ansible(&toolchain.launch)?;
        let galaxy = discovery::other_program(&ansible, &toolchain.programs, "ansible-galaxy");
        Ok(galaxy::install(&galaxy, file, &self.cache_dir, mask).await?.into())
    }

    async fn run(
        &self,
        invocation: &Invocation,
        monitor: &mut Monitor,
        stop: &CancellationToken,
    ) -> Result<RunExit, Problem> {
        let ansible = self.ansible(&invocation.launch)?;
        let folders = block_in_place(|| self.workspace.prepare_run(&invocation.files))?;
        if let Some(sockets) = &invocation.open_sockets {
            block_in_place(|| folders.share_sockets_of(sockets));
        }
        let supervisor = Supervisor::start(&ansible, invocation, &folders, monitor, stop)?;
        let end = supervisor.run_to_end(invocation).await;
        Ok(RunExit {
            end,
            pins: folders.read_pins(&invocation.access),
            locations: folders.locations.clone(),
        })
    }

    fn replayer(&self) -> Option<&dyn Replayer> {
        Some(self)
    }
}

impl Replayer for LocalExecutor {
    fn installed(&self, launch: &Launch) -> Result<Installed, Problem> {
        let program = self.ansible(launch)?.program;
        let identity = String::from_utf8_lossy(&std::fs::read(&program).unwrap_or_default()).into();
        Ok(Installed { program: Some(program), identity })
    }

    fn variables(&self, launch: &Launch) -> BTreeMap<String, String> {
        let command = self.ansible(launch).unwrap_or_else(|_| self.without_program(launch));
        process::as_text(&command.environment)
    }

    fn connections(&self, access: ReplayAccess) -> Result<Box<dyn Connections + '_>, Problem> {
        let ReplayAccess { launch, access, .. } = &access;
        let folders = block_in_place(|| self.workspace.prepare_run(&access.files))?;
        let mut ssh = self.ansible(launch)?;
        for (name, value) in &access.environment {
            ssh.set(name, folders.locations.fill(value));
        }
        Ok(Box::new(LocalConnections { ssh, folders }))
    }
}
