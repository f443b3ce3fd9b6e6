//! Composes a play for three hosts whose tasks have effects that a check cannot show.
//!
//! Each command appends `HOST|TASK` to the file `log`, so that file tells what really ran.

use serde_json::{Value as Json, json};

const HOSTS: usize = 3;

pub struct FleetCase {
    pub seed: u64,
    pub hosts: Vec<String>,
    pub play: Json,
    /// The managed file to edit by hand, by its name in the hosts' folder.
    pub edited_file: String,
}

struct FleetComposer {
    seed: u64,
    random: fastrand::Rng,
    hosts: Vec<String>,
    handlers: Vec<Json>,
    /// The names of the managed files, without their host.
    files: Vec<String>,
    /// Conditions on the results of the tasks so far.
    conditions: Vec<String>,
    tasks_named: usize,
}

impl FleetCase {
    pub fn from_seed(seed: u64) -> FleetCase {
        let hosts: Vec<_> = (1..=HOSTS).map(|number| format!("seed{seed}_{number}")).collect();
        let mut composer = FleetComposer {
            seed,
            random: fastrand::Rng::with_seed(seed),
            hosts: hosts.clone(),
            handlers: Vec::new(),
            files: Vec::new(),
            conditions: vec!["not ansible_check_mode".to_owned()],
            tasks_named: 0,
        };
        let mut tasks = vec![composer.managed_file()];
        tasks.extend((0..composer.random.u8(3..=5)).map(|_| composer.task()));

        let FleetComposer { mut random, handlers, files, .. } = composer;
        let mut play = json!({
            "hosts": hosts.join(","), "gather_facts": false, "tasks": tasks, "handlers": handlers,
        });
        if random.bool() {
            play["serial"] = random.u8(1..=2).into();
        }
        let file = &files[random.usize(..files.len())];
        let edited_file = format!("{}.{file}", hosts[random.usize(..HOSTS)]);
        FleetCase { seed, hosts, play, edited_file }
    }
}

impl FleetComposer {
    fn task(&mut self) -> Json {
        match self.random.u8(..8) {
            0 => self.managed_file(),
            1 => self.always_changing(),
            2 => self.read_of_a_file(),
            3 => json!({"block": [self.command(), self.command()], "when": self.condition()}),
            _ => self.command(),
        }
    }

    fn managed_file(&mut self) -> Json {
        let file = format!("file{}", self.files.len());
        let line =
            json!({"path": path_of(&file), "line": "managed", "regexp": ".", "create": true});
        self.files.push(file);
        let task = json!({"name": self.name(), "lineinfile": line});
        let task = self.registered(task, "{} is changed");
        self.maybe_notifying(task)
    }

    fn always_changing(&mut self) -> Json {
        let touch = json!({"path": path_of("touched"), "state": "touch"});
        let task = json!({"name": self.name(), "file": touch});
        self.maybe_notifying(task)
    }

    /// A check sees the edited file here, and a real run the repaired one.
    fn read_of_a_file(&mut self) -> Json {
        let file = &self.files[self.random.usize(..self.files.len())];
        let stat = json!({"path": path_of(file)});
        let task = json!({"name": self.name(), "stat": stat});
        self.registered(task, "{}.stat.size == 8")
    }

    fn command(&mut self) -> Json {
        let mut task = self.logging_task();
        match self.random.u8(..7) {
            0 => task["run_once"] = true.into(),
            1 => task["delegate_to"] = self.hosts[self.random.usize(..HOSTS)].clone().into(),
            2 => task["changed_when"] = false.into(),
            3 => task["when"] = self.condition().into(),
            4 => task = self.registered(task, "'done' in {}.stdout | default('')"),
            5 => task["tags"] = "always".into(),
            _ => {}
        }
        self.maybe_notifying(task)
    }

    fn logging_task(&mut self) -> Json {
        let name = self.name();
        let log = format!("echo '{{{{ inventory_hostname }}}}|{name}' >>{{{{ root }}}}/log");
        // `raw` starts no Python, and so costs a tenth of what `shell` does.
        let module = if self.random.u8(..3) == 0 { "shell" } else { "raw" };
        json!({"name": name, module: format!("{log}; echo done")})
    }

    fn maybe_notifying(&mut self, mut task: Json) -> Json {
        if self.random.bool() {
            return task;
        }
        if self.handlers.is_empty() || self.random.bool() {
            let mut handler = self.logging_task();
            if self.random.u8(..3) == 0 {
                handler["when"] = "not ansible_check_mode".into();
            }
            self.handlers.push(handler);
        }
        task["notify"] = self.handlers[self.random.usize(..self.handlers.len())]["name"].clone();
        task
    }

    /// Registers the task's result, and offers `condition` on it, with `{}` for its name.
    fn registered(&mut self, mut task: Json, condition: &str) -> Json {
        let variable = format!("result{}", self.tasks_named);
        self.conditions.push(condition.replace("{}", &variable));
        task["register"] = variable.into();
        task
    }

    fn condition(&mut self) -> String {
        self.conditions[self.random.usize(..self.conditions.len())].clone()
    }

    fn name(&mut self) -> String {
        self.tasks_named += 1;
        format!("Seed {} task {}", self.seed, self.tasks_named)
    }
}

fn path_of(file: &str) -> String {
    format!("{{{{ root }}}}/{{{{ inventory_hostname }}}}.{file}")
}
