//! A container that the provider starts, and that cannot outlive the provider.
//!
//! The container's first process ends when its input closes, and the engine then removes the
//! container. The provider holds that input, so even a killed provider ends the container.

use std::collections::HashMap;
use std::pin::Pin;
use std::time::Duration;

use bollard::Docker;
use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::exec::StartExecResults;
use bollard::models::{self, ContainerCreateBody, ExecConfig, HostConfig, MountTypeEnum};
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, ListContainersOptions, RemoveContainerOptions,
    StartContainerOptions,
};
use futures_util::stream::{BoxStream, Stream, StreamExt};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::DockerEngine;
use crate::random;

const LABEL: &str = "terraform-provider-ansible";

/// Some engines never close the input, so the first process also ends when these beats stop.
const HEARTBEAT: Duration = Duration::from_secs(2);

const START_TIME_LIMIT: Duration = Duration::from_secs(60);

pub struct ContainerSpec<'a> {
    pub image: &'a str,
    /// The first process's command line. The process runs as root, reads `input`, and prints a line
    /// once it is ready.
    pub line: Vec<String>,
    pub input: Vec<u8>,
    pub mounts: Vec<Mount>,
    /// A folder in memory that anyone can write to.
    pub scratch: &'a str,
}

/// A file or folder that has the same path inside the container and outside.
pub struct Mount {
    pub path: String,
    pub is_read_only: bool,
}

pub struct OwnContainer {
    client: Docker,
    id: String,
    ended: CancellationToken,
    _end_when_dropped: DropGuard,
}

pub struct Process {
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: BoxStream<'static, Printed>,
}

pub enum Printed {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
}

impl DockerEngine {
    pub async fn start_container(&self, spec: ContainerSpec<'_>) -> Result<OwnContainer, String> {
        self.remove_unstarted().await;
        let name = Some(format!("terraform-ansible-{}", random::hex(6)));
        let options = CreateContainerOptions { name, ..Default::default() };
        let created = self.client.create_container(Some(options), configuration(&spec)).await;
        let ended = CancellationToken::new();
        let container = OwnContainer {
            client: self.client.clone(),
            id: created.map_err(|error| error.to_string())?.id,
            _end_when_dropped: ended.clone().drop_guard(),
            ended,
        };
        let started = timeout(START_TIME_LIMIT, container.start(&spec.input)).await;
        let Err(why) = started.unwrap_or(Err("the container did not get ready".to_owned())) else {
            return Ok(container);
        };
        container.remove().await;
        Err(why)
    }

    /// Removes the containers that a provider created but was killed before it could start.
    async fn remove_unstarted(&self) {
        let filters = [("label", LABEL), ("status", "created")];
        let filters = filters.map(|(name, value)| (name.to_owned(), vec![value.to_owned()]));
        let filters = Some(filters.into());
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        let too_old = (jiff::Timestamp::now() - START_TIME_LIMIT * 2).as_second();
        for found in self.client.list_containers(Some(options)).await.unwrap_or_default() {
            if let Some(id) = found.id.filter(|_| found.created.is_some_and(|at| at < too_old)) {
                let _ = self.client.remove_container(&id, None::<RemoveContainerOptions>).await;
            }
        }
    }
}

impl OwnContainer {
    pub fn is_running(&self) -> bool {
        !self.ended.is_cancelled()
    }

    /// Starts a process in the container. `user` has the form `UID:GID`.
    pub async fn run(&self, line: Vec<String>, user: String) -> Result<Process, String> {
        let config = ExecConfig {
            cmd: Some(line),
            user: Some(user),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let start = async {
            let created = self.client.create_exec(&self.id, config).await?;
            self.client.start_exec(&created.id, None).await
        };
        match start.await.map_err(|error| error.to_string())? {
            StartExecResults::Attached { input, output } => Ok(Process::new(input, output)),
            StartExecResults::Detached => Err("the engine gave no way to the process".to_owned()),
        }
    }

    pub async fn remove(self) {
        let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        let _ = self.client.remove_container(&self.id, Some(options)).await;
    }

    async fn start(&self, first_input: &[u8]) -> Result<(), String> {
        let options = AttachContainerOptions {
            stream: true,
            stdin: true,
            stdout: true,
            stderr: true,
            ..Default::default()
        };
        let start = async {
            let attached = self.client.attach_container(&self.id, Some(options)).await?;
            self.client.start_container(&self.id, None::<StartContainerOptions>).await?;
            Ok::<_, Error>(Process::new(attached.input, attached.output))
        };
        let Process { mut input, mut output } = start.await.map_err(|error| error.to_string())?;
        // A write fails if the process has ended, and its error output, read below, says why.
        let _ = input.write_all(first_input).await;
        let mut errors = Vec::new();
        loop {
            match output.next().await {
                Some(Printed::Stdout(_)) => break,
                Some(Printed::Stderr(bytes)) => errors.extend(bytes),
                None => {
                    let errors = String::from_utf8_lossy(&errors);
                    return Err(format!("the container ended at once. {}", errors.trim()));
                }
            }
        }

        let ended = self.ended.clone();
        tokio::spawn(async move {
            let beat = async {
                while input.write_all(b"\n").await.is_ok() {
                    sleep(HEARTBEAT).await;
                }
            };
            tokio::select! {
                () = beat => {}
                _ = output.count() => {}
                () = ended.cancelled() => {}
            }
            ended.cancel();
        });
        Ok(())
    }
}

impl Process {
    fn new(
        input: Pin<Box<dyn AsyncWrite + Send>>,
        output: impl Stream<Item = Result<LogOutput, Error>> + Send + 'static,
    ) -> Process {
        let until_error = output.scan((), |(), chunk| {
            std::future::ready(chunk.ok().map(|chunk| match chunk {
                LogOutput::StdErr { message } => Printed::Stderr(message.into()),
                other => Printed::Stdout(other.into_bytes().into()),
            }))
        });
        Process { input, output: until_error.boxed() }
    }
}

fn configuration(spec: &ContainerSpec) -> ContainerCreateBody {
    let mount = |mount: &Mount| models::Mount {
        typ: Some(MountTypeEnum::BIND),
        source: Some(mount.path.clone()),
        target: Some(mount.path.clone()),
        read_only: Some(mount.is_read_only),
        ..Default::default()
    };
    let host_config = HostConfig {
        auto_remove: Some(true),
        // On the host's network, Ansible reaches the same machines as Terraform does.
        network_mode: Some("host".to_owned()),
        // SELinux would otherwise refuse the mounts, unless the user's files were relabelled.
        security_opt: Some(vec!["label=disable".to_owned()]),
        mounts: Some(spec.mounts.iter().map(mount).collect()),
        tmpfs: Some(HashMap::from([(spec.scratch.to_owned(), "exec,mode=1777".to_owned())])),
        ..Default::default()
    };
    ContainerCreateBody {
        image: Some(spec.image.to_owned()),
        entrypoint: Some(spec.line.clone()),
        cmd: Some(Vec::new()),
        user: Some("0:0".to_owned()),
        labels: Some(HashMap::from([(LABEL.to_owned(), String::new())])),
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        host_config: Some(host_config),
        ..Default::default()
    }
}
