//! An execution environment: a container of the user's image, with the project mounted in it.
//!
//! Each path is mounted where it is on the provider's machine, so none has to be translated. A job
//! is sent through a process's input, which keeps secrets out of the container's configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, OnceCell, mpsc};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::gaps::{self, Presence};
use super::job::RemoteJob;
use super::mounts::{UsedPaths, ssh_paths};
use super::uses::Uses;
use super::{Link, News, Transport};
use crate::ansible::cache_folder::{distrust, verify_cache_folder};
use crate::ansible::executor::Project;
use crate::ansible::paths::{absolute, create_private};
use crate::ansible::plugins;
use crate::ansible::requirements::{CACHE_FOLDER, cannot_install};
use crate::docker::{ContainerSpec, DockerEngine, Mount, OwnContainer, Printed, Process};
use crate::model::config::ExecutionEnvironmentConfig;
use crate::model::hosts::EnginePlace;
use crate::model::support::{ArgumentPath, Problem};

/// The folder in memory that holds each job's private folder.
const SCRATCH: &str = "/run/ansible";

/// The socket at which the container's first process offers the user's SSH agent.
const AGENT: &str = "/run/ansible/agent";

/// Docker Desktop cannot mount a socket, and offers the user's SSH agent at this path.
const DESKTOP_AGENT: &str = "/run/host-services/ssh-auth.sock";

const START_LIMIT: Duration = Duration::from_secs(60);

/// Python that reads a program from its input, and leaves the rest of the input to that program.
const READ_PROGRAM: &str = "import sys; i = sys.stdin.buffer; exec(i.read(int(i.readline())))";

pub struct ExecutionEnvironment {
    config: ExecutionEnvironmentConfig,
    docker_host: Option<String>,
    terraform_folder: PathBuf,
    cache_dir: PathBuf,
    /// The engine, and the id of the image.
    image: OnceCell<(DockerEngine, String)>,
    state: Mutex<Mounted>,
}

#[derive(Default)]
struct Mounted {
    /// The paths to mount, each with its inode. A replaced file needs a new mount.
    mounts: BTreeMap<PathBuf, u64>,
    /// The container that has all of `mounts`. An earlier container ends with its last job.
    container: Option<Arc<OwnContainer>>,
}

impl ExecutionEnvironment {
    pub fn new(
        config: ExecutionEnvironmentConfig,
        docker_host: Option<String>,
        terraform_folder: PathBuf,
        cache_dir: PathBuf,
    ) -> ExecutionEnvironment {
        let (image, state) = Default::default();
        ExecutionEnvironment { config, docker_host, terraform_folder, cache_dir, image, state }
    }

    async fn image(&self) -> Result<&(DockerEngine, String), Problem> {
        let find = async || {
            let engine = DockerEngine::connect(self.docker_host.as_deref()).await?;
            if let EnginePlace::Remote(name) = &engine.place {
                return Err(format!(
                    "the engine on {name} cannot mount the project. Use `workers`"
                ));
            }
            let id = engine.image_id(&self.config.image, self.config.pull).await?;
            Ok((engine, id))
        };
        self.image.get_or_try_init(find).await.map_err(cannot_start)
    }

    /// Returns the paths that are always mounted. Playbooks often use paths such as `../roles`, so
    /// the whole repository is among them.
    fn usual_paths(&self) -> Result<Vec<PathBuf>, Problem> {
        let here = &self.terraform_folder;
        let home = std::env::home_dir();
        let mut above = here.ancestors().take_while(|folder| Some(*folder) != home.as_deref());
        let repository = above.find(|folder| folder.join(".git").exists());
        let mut paths = vec![repository.unwrap_or(here).to_owned()];
        for (index, name) in self.config.mounts.iter().enumerate() {
            let path = absolute(here, name);
            if !path.exists() {
                let place =
                    ArgumentPath::from("execution_environment").field("mounts").index(index);
                return Err(cannot_start(format!("`{name}` in `{place}` does not exist")));
            }
            paths.push(path);
        }
        Ok(paths.into_iter().chain(users_ssh_paths()).collect())
    }

    fn add_mounts(&self, state: &mut Mounted, paths: &[PathBuf]) -> Result<(), Problem> {
        let requirements = self.requirements_folder();
        if paths.contains(&requirements) {
            create_private(&requirements).map_err(|error| cannot_install(format!("{error}.")))?;
            verify_cache_folder(&self.cache_dir, &requirements)
                .map_err(|error| cannot_install(distrust(error)))?;
        }
        for path in self.usual_paths()?.iter().chain(paths) {
            // Ansible follows some links before it opens a file.
            for path in path.canonicalize().iter().chain([path]) {
                let Ok(inode) = path.metadata().map(|status| status.ino()) else { continue };
                let mut above = path.ancestors().skip(1);
                let is_mounted = above.any(|folder| state.mounts.contains_key(folder));
                if !is_mounted && state.mounts.insert(path.clone(), inode) != Some(inode) {
                    state.mounts.retain(|other, _| other == path || !other.starts_with(path));
                    state.container = None;
                }
            }
        }
        Ok(())
    }

    async fn start_container(&self, paths: &[PathBuf]) -> Result<OwnContainer, Problem> {
        let (engine, image) = self.image().await?;
        let ssh_paths = users_ssh_paths();
        let mount = |path: &PathBuf| Mount {
            path: path.to_string_lossy().into_owned(),
            is_read_only: ssh_paths.contains(path),
        };
        let (user, group) = user_in(engine);
        let agent = agent_socket(engine);
        let setup = json!({
            "user": user,
            "group": group,
            "scratch": SCRATCH,
            "from_home": parts_of_home(paths, &ssh_paths),
            "agent": agent.as_ref().map(|socket| (socket.to_string_lossy(), AGENT)),
        });
        // A JSON string is also a Python literal.
        let call = format!("keep_container({})", json!(setup.to_string()));
        let spec = ContainerSpec {
            image,
            line: python(),
            input: program(&call),
            mounts: paths.iter().chain(&agent).map(mount).collect(),
            scratch: SCRATCH,
        };
        engine.start_container(spec).await.map_err(cannot_start)
    }
}

#[async_trait]
impl Transport for ExecutionEnvironment {
    fn name(&self) -> String {
        "the execution environment".to_owned()
    }

    fn identity(&self) -> String {
        self.image.get().map(|(_, id)| id.clone()).unwrap_or_default()
    }

    fn sends_copies(&self) -> bool {
        false
    }

    fn requirements_folder(&self) -> PathBuf {
        self.cache_dir.join(CACHE_FOLDER)
    }

    async fn prepare(&self, paths: &[PathBuf]) -> Result<(), Problem> {
        self.image().await?;
        self.add_mounts(&mut *self.state.lock().await, paths)
    }

    async fn start(&self, mut job: RemoteJob) -> Result<Link, Problem> {
        let (engine, _) = self.image().await?;
        let uses = block_in_place(|| Uses::of(&job));
        let used_by = |project: &Project| block_in_place(|| UsedPaths::of(&uses, &project.files));
        let UsedPaths { paths: used, kept_links, .. } =
            job.project.as_ref().map(used_by).unwrap_or_default();
        let named = job.paths.iter().chain(&job.config_files).chain([&job.folder]);
        let paths: Vec<_> = named.cloned().chain(used).collect();
        let mut state = self.state.lock().await;
        block_in_place(|| self.add_mounts(&mut state, &paths))?;
        let mounted: Vec<_> = state.mounts.keys().filter(|path| path.exists()).cloned().collect();
        let container = match &state.container {
            Some(container) if container.is_running() => container.clone(),
            _ => state.container.insert(self.start_container(&mounted).await?.into()).clone(),
        };
        drop(state);

        let above_mounts = mounted.iter().flat_map(|mount| mount.ancestors().skip(1));
        let partial_folders = above_mounts.map(Path::to_owned).collect();
        let presence =
            Presence { mounts: mounted.clone(), partial_folders, kept_links, ..Default::default() };
        block_in_place(|| gaps::add_index(&mut job, &uses, &presence));
        if agent_socket(engine).is_some() {
            job.overrides.insert("SSH_AUTH_SOCK".to_owned(), AGENT.to_owned());
        }
        let (user, group) = user_in(engine);
        let process =
            container.run(python(), format!("{user}:{group}")).await.map_err(cannot_start)?;
        let input = [program("run_job()"), job.encode(&[SCRATCH], &mounted)].concat();
        let (sender, news) = mpsc::channel(16);
        let stop = CancellationToken::new();
        tokio::spawn(attend(process, input, sender, stop.clone(), container));
        Ok(Link { news, stop, start_limit: START_LIMIT })
    }

    async fn shut_down(&self) {
        let container = self.state.try_lock().ok().and_then(|mut state| state.container.take());
        // A container that still has a job must release its locks first, and then ends by itself.
        if let Some(container) = container.and_then(Arc::into_inner) {
            container.remove().await;
        }
    }
}

/// Sends the job to the launcher, and passes on its output. Closing its input stops the launcher.
async fn attend(
    process: Process,
    job: Vec<u8>,
    news: mpsc::Sender<News>,
    stop: CancellationToken,
    container: Arc<OwnContainer>,
) {
    let Process { mut input, mut output } = process;
    tokio::spawn(async move {
        let _ = stop.run_until_cancelled(input.write_all(&job)).await;
        let _ = input.flush().await;
        stop.cancelled().await;
        let _ = input.shutdown().await;
    });
    let (mut partial, mut errors) = (Vec::new(), Vec::new());
    while let Some(printed) = output.next().await {
        let bytes = match printed {
            Printed::Stdout(bytes) => bytes,
            Printed::Stderr(bytes) => {
                errors.extend(bytes);
                continue;
            }
        };
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            partial.extend(piece);
            if partial.ends_with(b"\n") {
                let line = String::from_utf8_lossy(&partial).trim_end().to_owned();
                let _ = news.send(News::Line(line)).await;
                partial.clear();
            }
        }
    }
    drop(container);
    let why =
        format!("{}\nIts process in the container has ended.", String::from_utf8_lossy(&errors));
    let _ = news.send(News::Closed(why)).await;
}

fn python() -> Vec<String> {
    ["python3", "-I", "-c", READ_PROGRAM].map(Into::into).into()
}

fn program(call: &str) -> Vec<u8> {
    let program = plugins::launcher("in_container", call);
    format!("{}\n{program}", program.len()).into_bytes()
}

/// Returns the user and group ids in the container that make new files belong to the user.
fn user_in(engine: &DockerEngine) -> (u32, u32) {
    match engine.place {
        EnginePlace::Rootless => (0, 0),
        _ => (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()),
    }
}

fn users_ssh_paths() -> BTreeSet<PathBuf> {
    std::env::home_dir().map(|home| ssh_paths(&home)).unwrap_or_default()
}

/// Lists the entries of the user's home folder that `~/NAME` must lead to in the container. Hidden
/// entries are left out, except for SSH's, so that the image keeps its own settings and caches.
fn parts_of_home(mounts: &[PathBuf], ssh_paths: &BTreeSet<PathBuf>) -> BTreeSet<String> {
    let Some(home) = std::env::home_dir() else { return BTreeSet::new() };
    let part = |path: &PathBuf| {
        let name = path.strip_prefix(&home).ok()?.iter().next()?.to_str()?;
        let is_wanted = !name.starts_with('.') || ssh_paths.contains(path);
        is_wanted.then(|| home.join(name).to_string_lossy().into_owned())
    };
    mounts.iter().chain(ssh_paths).filter_map(part).collect()
}

fn agent_socket(engine: &DockerEngine) -> Option<PathBuf> {
    let socket = PathBuf::from(std::env::var_os("SSH_AUTH_SOCK")?);
    match engine.place {
        EnginePlace::VirtualMachine => engine.is_desktop.then(|| Path::new(DESKTOP_AGENT).into()),
        _ => Some(socket).filter(|socket| socket.is_absolute() && socket.exists()),
    }
}

fn cannot_start(why: String) -> Problem {
    Problem::new(
        "Cannot start the execution environment",
        format!("{}.", why.trim_end_matches('.')),
    )
}
