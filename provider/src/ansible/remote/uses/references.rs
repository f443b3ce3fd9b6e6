//! Finds the places in plays, tasks, variables and templates that name a file on the controller.
//!
//! An argument counts only if Ansible reads it on the controller. So `dest: .env` does not name the
//! `.env` that is beside the playbook.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value as Json, json};

use super::jinja::{self, KnownValues, Lookup};
use crate::model::support::json;

const LISTS_OF_TASKS: [&str; 7] =
    ["tasks", "pre_tasks", "post_tasks", "handlers", "block", "rescue", "always"];

/// The `src` of these modules is on the host.
const SOURCE_ON_HOST: [&str; 6] = ["fetch", "slurp", "file", "mount", "assemble", "filesystem"];

/// The arguments and keywords that only show a text, or say where to write.
const NEVER_READ: [&str; 7] = ["name", "dest", "content", "debug", "assert", "fail", "when"];

static KEY_AND_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(\w+)=((?:\{\{.*?\}\}|"[^"]*"|'[^']*'|\S)+)"#).expect("the pattern is valid")
});

static OTHER_TEMPLATE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\{%[-+]?\s*(?:include|import|extends|from)\s+(.+?)(?:\s+(?:as|import|ignore|with|without)\s.*?)?\s*[-+]?%\}";
    Regex::new(pattern).expect("the pattern is valid")
});

static SETTING_WITH_PATHS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        "(path|paths|file|dir|inventory|library|plugins|utils|args|list|executable|cert|pem)$";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A file or a folder to copy or to read.
    Data,
    /// A file or a folder for a task that copies links as links.
    DataWithLinks,
    Template,
    /// Plays, tasks or variables.
    Yaml,
    Role,
    /// A pattern for `fileglob`.
    Pattern,
    /// The terms of `first_found`.
    Candidates,
    /// A file's name, followed by other words.
    FirstWord,
    /// The terms of `ini` or `csvfile`, which can hold `file=`.
    FileOption,
    /// A command line on the controller, any word of which can be a path.
    Command,
    /// Any other argument. Only a path that starts from a variable such as `playbook_dir` counts.
    Argument,
    /// A setting, whose paths start from the working folder.
    Setting,
}

/// Where a reference is written, which decides where Ansible looks for its file.
#[derive(Clone, Default)]
pub struct Site {
    pub folder: PathBuf,
    pub playbook_folder: PathBuf,
    pub role: Option<PathBuf>,
    pub is_on_controller: bool,
    /// The variables that hide the shared ones here, such as the item of a loop.
    pub variables: KnownValues,
}

pub struct Reference {
    pub template: Json,
    pub kind: Kind,
    /// Ansible looks in this subfolder of the role or the playbook first.
    pub subfolder: &'static str,
    pub site: Site,
}

/// The references and variables that have been found in a playbook so far.
#[derive(Default)]
pub struct References {
    pub all: Vec<Reference>,
    pub variables: KnownValues,
}

impl References {
    pub fn add(&mut self, template: &Json, kind: Kind, subfolder: &'static str, site: &Site) {
        if !template.is_null() {
            let (template, site) = (template.clone(), site.clone());
            self.all.push(Reference { template, kind, subfolder, site });
        }
    }

    /// Reads a file of plays, tasks or variables.
    pub fn read_yaml(&mut self, document: &Json, site: &Site) {
        match document {
            Json::Array(steps) => steps.iter().for_each(|step| self.read_step(step, site)),
            _ if site.folder.ends_with("meta") => self.read_roles(&document["dependencies"], site),
            variables => self.read_variables(variables, site),
        }
    }

    pub fn read_variables(&mut self, variables: &Json, site: &Site) {
        for (name, value) in json::entries(variables) {
            self.variables.add(name, value.clone());
            self.read_lookups_in(value, site);
            if name.starts_with("ansible_") {
                self.read_setting(name, value, site);
            }
        }
    }

    /// Reads an inventory in YAML, or the configuration of an inventory plugin.
    pub fn read_inventory(&mut self, inventory: &Json, site: &Site) {
        let is_for_a_plugin = inventory["plugin"].is_string();
        for (key, value) in json::entries(inventory) {
            match key.as_str() {
                _ if is_for_a_plugin => self.read_setting(key, value, site),
                "vars" => self.read_variables(value, site),
                "hosts" => {
                    json::entries(value)
                        .for_each(|(_, variables)| self.read_variables(variables, site));
                }
                _ => self.read_inventory(value, site),
            }
        }
    }

    pub fn read_ini_inventory(&mut self, text: &str, site: &Site) {
        for line in text.lines().filter(|line| !line.starts_with(['#', ';'])) {
            self.read_variables(&arguments_in(&line.replace(" = ", "=")).into(), site);
        }
    }

    pub fn read_setting(&mut self, name: &str, value: &Json, site: &Site) {
        if SETTING_WITH_PATHS.is_match(name) {
            self.add(value, Kind::Setting, "", site);
        }
    }

    pub fn read_template(&mut self, text: &str, site: &Site) {
        self.read_lookups_in(&text.into(), site);
        for found in OTHER_TEMPLATE.captures_iter(text) {
            self.add(&jinja::as_template(&found[1]), Kind::Template, "templates", site);
        }
    }

    /// Reads a play, a block or a task.
    fn read_step(&mut self, step: &Json, outer: &Site) {
        let Some(entries) = step.as_object() else { return };
        let site = &self.site_of(step, entries, outer);
        for (key, value) in entries {
            match short(key) {
                key if LISTS_OF_TASKS.contains(&key) => {
                    json::items(value).for_each(|task| self.read_step(task, site));
                    continue;
                }
                "vars" => {
                    self.read_variables(value, site);
                    continue;
                }
                "roles" => self.read_roles(value, site),
                "vars_files" => self.add(value, Kind::Yaml, "vars", site),
                "action" | "local_action" => {
                    let line = value.as_str().or(value["module"].as_str()).unwrap_or_default();
                    let (action, rest) = line.split_once(' ').unwrap_or((line, ""));
                    let arguments = if value.is_object() { value } else { &rest.into() };
                    self.read_action(short(action), arguments, &step["args"], site);
                }
                "args" => {}
                _ if key.starts_with("with_") => {
                    let (name, terms) = (key["with_".len()..].to_owned(), vec![value.clone()]);
                    self.read_lookup(Lookup { name, terms, options: Map::new() }, site);
                }
                action => self.read_action(action, value, &step["args"], site),
            }
            self.read_lookups_in(value, site);
        }
    }

    fn site_of(&mut self, step: &Json, entries: &Map<String, Json>, outer: &Site) -> Site {
        let mut site = outer.clone();
        let is_localhost = |key| matches!(step[key].as_str(), Some("localhost" | "127.0.0.1"));
        site.is_on_controller |= is_localhost("delegate_to")
            || is_localhost("hosts")
            || step["connection"] == "local"
            || entries.contains_key("local_action");
        if let Some(items) =
            ["loop", "with_items", "with_list"].iter().find_map(|key| step.get(key))
        {
            let name = step["loop_control"]["loop_var"].as_str().unwrap_or("item");
            site.variables.add(name, items.clone());
            // The included tasks see the loop's item too.
            if entries.keys().any(|key| short(key).starts_with("include_")) {
                self.variables.add(name, items.clone());
            }
        }
        site
    }

    fn read_roles(&mut self, roles: &Json, site: &Site) {
        for role in json::items(roles) {
            self.add(role.get("role").or(role.get("name")).unwrap_or(role), Kind::Role, "", site);
            self.read_variables(role, site);
            self.read_variables(&role["vars"], site);
        }
    }

    fn read_action(&mut self, action: &str, written: &Json, more: &Json, site: &Site) {
        let mut arguments = more.as_object().cloned().unwrap_or_default();
        arguments.extend(written.as_object().cloned().unwrap_or_default());
        arguments.extend(written.as_str().map(arguments_in).unwrap_or_default());
        let arguments = Json::Object(arguments);
        let free_form = if written.is_string() { written } else { &Json::Null };
        let named =
            |keys: &[&str]| keys.iter().find_map(|key| arguments.get(key)).unwrap_or(free_form);
        match action {
            "set_fact" | "add_host" => self.read_variables(&arguments, site),
            "import_playbook" => self.add(free_form, Kind::Yaml, "", site),
            "include_tasks" | "import_tasks" => {
                self.add(named(&["file"]), Kind::Yaml, "tasks", site)
            }
            "include_vars" => self.add(named(&["file", "dir"]), Kind::Yaml, "vars", site),
            "include_role" | "import_role" => self.add(&arguments["name"], Kind::Role, "", site),
            "template" | "win_template" => {
                self.add(&arguments["src"], Kind::Template, "templates", site)
            }
            "script" => self.add(named(&["cmd"]), Kind::FirstWord, "files", site),
            "command" | "shell" if site.is_on_controller => {
                self.add(named(&["cmd", "argv"]), Kind::Command, "", site);
                self.add(&arguments["chdir"], Kind::Data, "", site);
            }
            _ if NEVER_READ.contains(&action) => {}
            _ => self.read_module(action, &arguments, free_form, site),
        }
    }

    fn read_module(&mut self, module: &str, arguments: &Json, free_form: &Json, site: &Site) {
        let flag = |key: &str| {
            let text = arguments.get(key)?.to_string().trim_matches('"').to_lowercase();
            Some(matches!(&*text, "true" | "yes" | "on" | "1"))
        };
        let is_on_host = flag("remote_src").unwrap_or(SOURCE_ON_HOST.contains(&module))
            || arguments["mode"] == "pull";
        let keeps_links = match module {
            "synchronize" => flag("copy_links") != Some(true),
            _ => flag("local_follow") == Some(false),
        };
        if !is_on_host || (site.is_on_controller && module != "file") {
            let kind = if keeps_links { Kind::DataWithLinks } else { Kind::Data };
            self.add(&arguments["src"], kind, "files", site);
        }
        if site.is_on_controller && matches!(module, "stat" | "find" | "archive") {
            self.add(arguments.get("paths").unwrap_or(&arguments["path"]), Kind::Data, "", site);
        }
        let others = json::entries(arguments);
        let others = others.filter(|(key, _)| *key != "src" && !NEVER_READ.contains(&key.as_str()));
        // In `key=value` form, the free text would repeat the arguments that were left out.
        let line = Some(free_form).filter(|_| matches!(module, "command" | "shell"));
        for value in others.map(|(_, value)| value).chain(line) {
            if value.to_string().contains("{{") {
                self.add(value, Kind::Argument, "", site);
            }
        }
    }

    fn read_lookups_in(&mut self, value: &Json, site: &Site) {
        for lookup in
            json::leaves(value).into_iter().filter_map(Json::as_str).flat_map(jinja::lookups)
        {
            self.read_lookup(lookup, site);
        }
    }

    fn read_lookup(&mut self, Lookup { name, terms, options }: Lookup, site: &Site) {
        let option = |key: &str| options.get(key).cloned().unwrap_or_default();
        let (terms, kind, subfolder) = match short(&name) {
            "file" | "unvault" | "filetree" | "sops" => (terms.into(), Kind::Data, "files"),
            "template" => (terms.into(), Kind::Template, "templates"),
            "fileglob" => (terms.into(), Kind::Pattern, "files"),
            "password" => (terms.into(), Kind::FirstWord, ""),
            "pipe" | "lines" => (terms.into(), Kind::Command, ""),
            "ini" | "csvfile" if options.contains_key("file") => {
                (option("file"), Kind::Data, "files")
            }
            "ini" | "csvfile" => (terms.into(), Kind::FileOption, "files"),
            "first_found" => {
                let candidates =
                    json!({"files": [terms, option("files")], "paths": option("paths")});
                (candidates, Kind::Candidates, "files")
            }
            _ => return,
        };
        self.add(&terms, kind, subfolder, site);
    }
}

/// Parses a line in the form `key=value key=value`.
pub fn arguments_in(line: &str) -> Map<String, Json> {
    let entry =
        |found: regex::Captures| (found[1].into(), found[2].trim_matches(['\'', '"']).into());
    KEY_AND_VALUE.captures_iter(line).map(entry).collect()
}

/// Returns a plugin's name without its collection.
fn short(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// Parses YAML. Other text, such as a vault, gives null.
pub fn parse_yaml(text: &str) -> Json {
    // Ansible allows both tags and repeated keys. The first parse takes tags, the second repeats.
    let Ok(mut document) = yaml_serde::from_str::<yaml_serde::Value>(text) else {
        return yaml_serde::from_str(text).unwrap_or_default();
    };
    let _ = document.apply_merge();
    as_json(document)
}

fn as_json(value: yaml_serde::Value) -> Json {
    use yaml_serde::Value as Yaml;
    match value {
        Yaml::Tagged(tagged) => as_json(tagged.value),
        Yaml::Sequence(items) => items.into_iter().map(as_json).collect(),
        Yaml::Mapping(entries) => {
            let name = |key| as_json(key).to_string().trim_matches('"').to_owned();
            entries.into_iter().map(|(key, value)| (name(key), as_json(value))).collect()
        }
        scalar => serde_json::to_value(scalar).unwrap_or_default(),
    }
}
