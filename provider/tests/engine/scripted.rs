//! An executor that starts nothing. It plays the event streams that it is given, one for each run.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use provider::ansible::executor::{
    Batch, Connections, Executor, Installed, ReplayAccess, Replayer, RunExit,
};
use provider::ansible::invocation::Invocation;
use provider::ansible::monitor::Monitor;
use provider::ansible::toolchain::{ConfigDump, Launch, Release, Toolchain};
use provider::model::replay::routing::{HostReplay, ReplayResult};
use provider::model::replay::script::Script;
use provider::model::run::finished::ProcessEnd;
use provider::model::run::locations::{Locations, local};
use provider::model::support::{Mask, Problem};
use serde_json::{Value as Json, json};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Scripted(Arc<Mutex<Stage>>);

#[derive(Default)]
pub struct Stage {
    /// The events of the runs to come.
    pub streams: VecDeque<Vec<Json>>,
    /// How the replay of each host ends. Those that are not named match.
    pub replays: BTreeMap<String, ReplayResult>,
    pub variables: BTreeMap<String, String>,
    /// What has happened, in order, such as `Apply on node1 node2` and `release`.
    pub history: Vec<String>,
    pub runs: Vec<RenderedRun>,
}

/// A plan as it would be on a machine whose folders are `/files` and `/sockets`.
pub struct RenderedRun {
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub files: BTreeMap<String, String>,
}

impl Scripted {
    pub fn stage(&self) -> MutexGuard<'_, Stage> {
        self.0.lock().unwrap()
    }
}

#[async_trait]
impl Executor for Scripted {
    async fn toolchain(
        &self,
        launch: &Launch,
        _: Option<ConfigDump>,
        _: &Mask,
    ) -> Result<Toolchain, Problem> {
        Ok(Toolchain { launch: launch.clone(), ..Toolchain::default() })
    }

    async fn release(&self, _: &Launch, _: &Mask) -> Result<Release, Problem> {
        Ok(Release { version: None, programs: PathBuf::new() })
    }

    async fn install_requirements(
        &self,
        _: &Toolchain,
        _: &Path,
        _: &Mask,
    ) -> Result<OsString, Problem> {
        Ok(local(Path::new("/installed")))
    }

    async fn run(
        &self,
        plan: &Invocation,
        monitor: &mut Monitor,
        _: &CancellationToken,
    ) -> Result<RunExit, Problem> {
        let locations = Locations {
            files: "/files".to_owned(),
            sockets: "/sockets".to_owned(),
            askpass: "/askpass".to_owned(),
            local_root: "/mounted".to_owned(),
        };
        let run = RenderedRun::of(plan, &locations);
        let mut stage = self.stage();
        let settings: Json = serde_json::from_str(&run.files["/files/settings.json"]).unwrap();
        let (kind, lock) = (settings["run"]["kind"].as_str().unwrap(), &settings["run"]["lock"]);
        let stream = match kind {
            "locks" => Some(Vec::new()),
            _ => stage.streams.pop_front(),
        };
        let stream = stream.unwrap_or_else(|| panic!("an unexpected run: {kind}"));
        if !lock.is_null() {
            monitor.event(json!({"lock": {"step": "claiming"}}).to_string().as_bytes());
        }
        for event in stream.into_iter().filter_map(|event| within(&settings["scope"], event)) {
            monitor.event(event.to_string().as_bytes());
        }
        let hosts: Vec<_> = monitor.trace().hosts.keys().map(|name| name.as_str()).collect();
        stage.history.push(format!("{kind} on {}", hosts.join(" ")));

        let pins = run.files["/sockets/known_hosts"].lines().map(Into::into).collect();
        stage.runs.push(run);
        if !lock.is_null() {
            let succeeded = monitor.trace().is_complete() && !monitor.trace().has_stopped_hosts();
            let keeps = if succeeded { "keeps_on_success" } else { "keeps_on_failure" };
            let mut step = "kept";
            if lock[keeps] == false {
                step = "released";
                stage.history.push("release".to_owned());
            }
            monitor.event(json!({"lock": {"step": step}}).to_string().as_bytes());
        }
        Ok(RunExit { end: ProcessEnd::Exited(0), pins, locations })
    }

    fn replayer(&self) -> Option<&dyn Replayer> {
        Some(self)
    }
}

impl Replayer for Scripted {
    fn installed(&self, _: &Launch) -> Result<Installed, Problem> {
        Ok(Installed { program: Some("/ansible-playbook".into()), identity: String::new() })
    }

    fn variables(&self, _: &Launch) -> BTreeMap<String, String> {
        self.stage().variables.clone()
    }

    fn connections(&self, _: ReplayAccess) -> Result<Box<dyn Connections + '_>, Problem> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Connections for Scripted {
    /// The tests' calls have the host's name for a command line.
    async fn replay(&self, batch: &Batch<'_>) -> Vec<HostReplay> {
        let mut stage = self.stage();
        let replay = |script: &&Script| {
            let host = &script.sessions[0].route.line[0];
            stage.history.push(format!("replay on {host}"));
            let mut replay = HostReplay::default();
            replay.end(stage.replays.get(host).cloned().unwrap_or(ReplayResult::Same));
            replay
        };
        batch.scripts.iter().map(replay).collect()
    }
}

impl RenderedRun {
    fn of(plan: &Invocation, locations: &Locations) -> RenderedRun {
        let fill = |text: &OsString| locations.fill(text).into_string().unwrap();
        let environment = plan.environment.iter().map(|(name, value)| (name.clone(), fill(value)));
        let files = plan.files.iter();
        RenderedRun {
            arguments: plan.arguments.iter().map(fill).collect(),
            environment: environment.collect(),
            files: files
                .map(|(path, it)| (locations.fill_text(path), it.render(locations)))
                .collect(),
        }
    }
}

/// Leaves the hosts that are not in `scope` out of an event, as the plugins would have.
fn within(scope: &Json, mut event: Json) -> Option<Json> {
    let lists = |key: &str, host: &str| Some(scope[key].as_array()?.contains(&json!(host)));
    let includes = |host: &str| {
        lists("only", host).unwrap_or(true) && !lists("excluded", host).unwrap_or(false)
    };
    let (name, fields) = event.as_object_mut()?.iter_mut().next()?;
    if fields["host"].as_str().is_some_and(|host| !includes(host)) {
        return None;
    }
    for list in ["hosts", "play_hosts"] {
        match fields.get_mut(list) {
            Some(Json::Array(hosts)) => hosts.retain(|host| includes(host.as_str().unwrap())),
            Some(Json::Object(hosts)) if name == "stats" => hosts.retain(|it, _| includes(it)),
            _ => {}
        }
    }
    Some(event)
}
