//! Follows a playbook's references to files on the disk, in the order in which Ansible would look.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value as Json;

use super::jinja::{Evaluator, UNKNOWN};
use super::references::{Kind, Reference, References, Site, arguments_in, parse_yaml};
use super::{Extent, Uses};
use crate::ansible::executor::Project;
use crate::ansible::paths::{absolute, files_under, is_visible, paths_in};
use crate::model::inputs::edits::VARIABLE_FOLDERS;
use crate::model::inputs::is_role_part;

/// The value of a variable such as `playbook_dir` is a folder's number between two of these marks.
/// The marks tell a path that moves with the project from an absolute one, which does not.
const FOLDER_MARK: &str = "\u{1}";

/// A larger file is data, and is not searched for references.
const MOST_BYTES_TO_READ: u64 = 4 << 20;

pub struct Search<'a> {
    project: &'a Project,
    /// The folders in the settings, among which are those with roles.
    search_paths: &'a [PathBuf],
    references: References,
    already_read: BTreeSet<PathBuf>,
    /// The folders that [`FOLDER_MARK`] stands for.
    marked_folders: Vec<PathBuf>,
    uses: Uses,
}

impl<'a> Search<'a> {
    pub fn uses_of(project: &'a Project, config_files: &[PathBuf], paths: &'a [PathBuf]) -> Uses {
        let (references, already_read, marked_folders, uses) = Default::default();
        let mut search =
            Search { project, search_paths: paths, references, already_read, marked_folders, uses };
        search.read_arguments(config_files);
        // A name with an unknown part waits, since a file that is still unread may define that part.
        search.follow_all(|name| !name.contains(UNKNOWN));
        search.follow_all(|_| true);
        search.uses
    }

    /// Follows the references until no new file is read, since a file can define more variables.
    fn follow_all(&mut self, is_due: fn(&String) -> bool) {
        let mut files_read = None;
        while files_read.replace(self.already_read.len()) != Some(self.already_read.len()) {
            let references = std::mem::take(&mut self.references.all);
            for reference @ Reference { kind, site, .. } in &references {
                for name in self.names_of(reference).into_iter().filter(is_due) {
                    self.find(&name, reference)
                        .iter()
                        .for_each(|path| self.take(path, *kind, site));
                }
            }
            self.references.all.extend(references);
        }
    }

    fn read_arguments(&mut self, config_files: &[PathBuf]) {
        let Project { files, arguments, .. } = self.project;
        let site = &self.enter_playbook_folder(parent(&files.playbook));
        self.uses.add(&files.playbook, Extent::Whole);
        self.read_yaml(&files.playbook, site);
        if let Some(inline) = arguments.inline_playbook().filter(|_| !files.playbook.exists()) {
            self.references.read_yaml(&parse_yaml(&inline.text), site);
        }

        let declared = arguments.host_vars.values().chain(arguments.group_vars.values()).flatten();
        for variables in declared.chain([&arguments.extra_vars]) {
            self.references.read_variables(&variables.clone().into(), site);
        }
        self.references.variables.add_environment("HOME", "~");
        for (name, value) in &arguments.environment {
            self.references.variables.add_environment(name, value);
        }
        files.vars_files.iter().for_each(|file| self.read_yaml(file, site));
        files.vars_directories.iter().for_each(|folder| self.read_variables_in(folder, site));
        files.inventory_files.iter().for_each(|inventory| self.read_inventory(inventory, site));
        arguments.inventory_content().iter().for_each(|text| self.read_inventory_text(text, site));

        let limits = arguments.limit.iter().filter(|pattern| pattern.contains('@'));
        for text in
            arguments.environment.values().filter(|text| text.contains(['.', '/'])).chain(limits)
        {
            self.references.add(&text.as_str().into(), Kind::Setting, "", site);
        }
        config_files.iter().for_each(|file| self.read_config(file, site));
        files.vault_password_files.iter().for_each(|file| self.read_script(file, site));
    }

    fn read_config(&mut self, file: &Path, site: &Site) {
        let Some(text) = self.text_of_new(file) else { return };
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
        for (key, value) in lines.filter_map(|line| line.split_once(['=', ':'])) {
            let paths = value.split(',').map(|path| absolute(parent(file), path.trim()));
            match key.trim() {
                "inventory" => paths.for_each(|path| self.read_inventory(&path, site)),
                // Ansible only needs the log's folder, to write to.
                "log_path" => paths.for_each(|path| self.uses.add(parent(&path), Extent::Folder)),
                key => self.references.read_setting(key, &value.into(), site),
            }
        }
    }

    fn read_inventory(&mut self, inventory: &Path, site: &Site) {
        let folder = if inventory.is_dir() { inventory } else { parent(inventory) };
        let mark = self.mark(folder);
        self.references.variables.add("inventory_dir", mark);
        self.read_variables_in(folder, site);
        for file in files_under(inventory, is_visible) {
            self.read_script(&file, site);
            if let Some(text) = self.text_of_new(&file) {
                self.read_inventory_text(&text, site);
            }
        }
    }

    fn read_inventory_text(&mut self, text: &str, site: &Site) {
        match parse_yaml(text) {
            inventory @ Json::Object(_) => self.references.read_inventory(&inventory, site),
            _ => self.references.read_ini_inventory(text, site),
        }
    }

    fn read_variables_in(&mut self, folder: &Path, site: &Site) {
        for variables in VARIABLE_FOLDERS.map(|name| folder.join(name)) {
            self.uses.add(&variables, Extent::Usual);
            self.read_yaml(&variables, site);
        }
    }

    /// Adds each file that a script mentions, since nothing watches which files it really opens.
    fn read_script(&mut self, file: &Path, site: &Site) {
        let Some(text) = text_of(file).filter(|text| text.starts_with("#!")) else { return };
        if !self.already_read.insert(file.to_owned()) {
            return;
        }
        let code = text.lines().filter(|line| !line.trim_start().starts_with('#')).join("\n");
        let folders = [parent(file), &site.playbook_folder, &self.project.files.working_folder];
        let names = words(&code).filter(|word| word.contains(['.', '/'])).unique();
        // A name can follow the script's own folder, as in `$(dirname "$0")/hosts.json`.
        for (name, folder) in names.cartesian_product(folders) {
            let path = folder.join(name.trim_start_matches('/'));
            if path.is_file() {
                self.uses.add(&path, Extent::Whole);
            }
        }
    }

    fn enter_playbook_folder(&mut self, folder: &Path) -> Site {
        let mut connections = self.project.arguments.hosts().map(|(_, host)| &host.connection);
        let mut site = Site {
            folder: folder.to_owned(),
            playbook_folder: folder.to_owned(),
            is_on_controller: connections.any(|name| name.as_deref() == Some("local")),
            ..Site::default()
        };
        site.variables.add("playbook_dir", self.mark(folder));
        let others = ["roles", "collections", "doc_fragments"];
        let is_usual =
            |path: &PathBuf| is_role_part(path) || others.iter().any(|name| path.ends_with(name));
        for usual in paths_in(folder).filter(|path| is_usual(path) && path.is_dir()) {
            self.uses.add(&usual, Extent::Usual);
        }
        self.uses.add(folder, Extent::Folder);
        self.read_variables_in(folder, &site);
        site
    }

    fn read_role(&mut self, role: &Path, outer: &Site) {
        let mut site = Site { role: Some(role.to_owned()), ..outer.clone() };
        site.variables = Default::default();
        site.variables.add("playbook_dir", self.mark(&outer.playbook_folder));
        site.variables.add("role_path", self.mark(role));
        for part in ["defaults", "vars", "meta", "tasks", "handlers"] {
            self.read_yaml(&role.join(part), &site);
        }
    }

    fn read_yaml(&mut self, path: &Path, outer: &Site) {
        for file in files_under(path, is_visible) {
            let Some(text) = self.text_of_new(&file) else { continue };
            let document = parse_yaml(&text);
            let is_play = |step: &Json| step.get("hosts").is_some();
            let site = match document.as_array().is_some_and(|steps| steps.iter().any(is_play)) {
                true => self.enter_playbook_folder(parent(&file)),
                false => Site { folder: parent(&file).to_owned(), ..outer.clone() },
            };
            self.references.read_yaml(&document, &site);
        }
    }

    fn mark(&mut self, folder: &Path) -> Json {
        let known = self.marked_folders.iter().position(|marked| marked == folder);
        let number = known.unwrap_or(self.marked_folders.len());
        self.marked_folders.extend(known.is_none().then(|| folder.to_owned()));
        format!("{FOLDER_MARK}{number}{FOLDER_MARK}").into()
    }

    /// Splits a path that starts from a marked folder into that folder and the rest.
    fn unmark<'t>(&self, text: &'t str) -> Option<(PathBuf, &'t str)> {
        let (number, rest) = text.strip_prefix(FOLDER_MARK)?.split_once(FOLDER_MARK)?;
        let folder = self.marked_folders.get(number.parse::<usize>().ok()?)?;
        Some((folder.clone(), rest.trim_start_matches('/')))
    }

    fn text_of_new(&mut self, file: &Path) -> Option<String> {
        let real = file.canonicalize().ok()?;
        self.already_read.insert(real).then(|| text_of(file))?
    }

    fn names_of(&self, Reference { template, kind, site, .. }: &Reference) -> Vec<String> {
        let evaluator = Evaluator::new(&site.variables, &self.references.variables);
        let texts = match kind {
            Kind::Candidates => candidates(&evaluator, template),
            _ => evaluator.texts(template),
        };
        let names_in = |text: &String| -> Vec<String> {
            let all = words(text).map(String::from);
            match kind {
                Kind::FirstWord => all.take(1).collect(),
                Kind::FileOption => evaluator.texts(&Json::from(arguments_in(text))["file"]),
                Kind::Argument => all.filter(|word| word.starts_with(FOLDER_MARK)).collect(),
                // A program with no folder is one on `PATH`.
                Kind::Command if words(text).next().is_some_and(|first| !first.contains('/')) => {
                    all.skip(1).collect()
                }
                Kind::Command | Kind::Setting => all.collect(),
                _ => vec![text.trim().to_owned()],
            }
        };
        texts.iter().flat_map(names_in).unique().filter(|text| says_where(text)).collect()
    }

    /// Finds the files for `name`: the first match, as in Ansible, or all if a part is unknown.
    fn find(&mut self, name: &str, reference: &Reference) -> Vec<PathBuf> {
        let is_pattern = matches!(reference.kind, Kind::Pattern | Kind::Command | Kind::Argument);
        let (folders, text) = match self.unmark(name) {
            Some((folder, rest)) => (vec![folder], rest),
            None => (self.folders_to_search(reference), name),
        };
        let pattern = if is_pattern { text.to_owned() } else { glob::Pattern::escape(text) };
        let pattern = pattern.replace(UNKNOWN, "*");
        if name.starts_with(['/', '~']) {
            if !matches!(reference.kind, Kind::Command | Kind::Setting) {
                self.uses.add_full_paths(&pattern);
            }
            return Vec::new();
        }
        let mut found = Vec::new();
        for folder in folders.iter().filter(|folder| folder.is_dir()) {
            let escaped = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy()));
            found.extend(super::matches(&escaped.join(&pattern)));
            // Ansible looks into the folder, whether or not the file is in it.
            self.uses.add(parent(&folder.join(text)), Extent::Folder);
            if !found.is_empty() && !text.contains(UNKNOWN) {
                break;
            }
        }
        found
    }

    fn folders_to_search(&self, reference: &Reference) -> Vec<PathBuf> {
        let Site { folder, playbook_folder, role, .. } = &reference.site;
        let working_folder = &self.project.files.working_folder;
        match (reference.kind, reference.subfolder) {
            (Kind::Setting, _) => vec![working_folder.clone()],
            (Kind::Role, _) => {
                let beside = role.iter().map(|role| parent(role).to_owned());
                let first = [playbook_folder.join("roles")].into_iter();
                let last = [playbook_folder.clone(), working_folder.clone()];
                first.chain(self.search_paths.iter().cloned()).chain(beside).chain(last).collect()
            }
            (Kind::Yaml, "") => vec![folder.clone()],
            (_, "") => vec![playbook_folder.clone()],
            (_, subfolder) => {
                let tasks = role.as_ref().map(|role| role.join("tasks"));
                let folders = role.iter().chain(&tasks).chain([folder, playbook_folder]).unique();
                folders.flat_map(|folder| [folder.join(subfolder), folder.clone()]).collect()
            }
        }
    }

    fn take(&mut self, path: &Path, kind: Kind, site: &Site) {
        // A task that names a folder above the project rarely copies all of it, so it is left
        // empty.
        let is_a_start = holds(path, &self.project.files.terraform_folder)
            || (holds(path, &site.playbook_folder)
                && !matches!(kind, Kind::Data | Kind::DataWithLinks));
        let extent = match kind {
            _ if is_a_start => return self.uses.add(path, Extent::Folder),
            Kind::Pattern if path.is_dir() => Extent::Folder,
            Kind::DataWithLinks => Extent::KeepingLinks,
            Kind::Role | Kind::Setting => Extent::Usual,
            _ => Extent::Whole,
        };
        self.uses.add(path, extent);

        let has_ending = |endings: &[&str]| {
            endings.iter().any(|ending| path.extension() == Some(ending.as_ref()))
        };
        match kind {
            Kind::Role => self.read_role(path, site),
            Kind::Yaml => self.read_yaml(path, site),
            Kind::Candidates if has_ending(&["yml", "yaml"]) => self.read_yaml(path, site),
            Kind::Command | Kind::Setting | Kind::Argument => self.read_script(path, site),
            _ if kind == Kind::Template || has_ending(&["j2"]) => {
                if let Some(text) = self.text_of_new(path) {
                    let site = Site { folder: parent(path).to_owned(), ..site.clone() };
                    self.references.read_template(&text, &site);
                }
            }
            _ => {}
        }
    }
}

/// Lists the paths that `first_found` tries. A term is a name, or has its own `files` and `paths`.
fn candidates(evaluator: &Evaluator, term: &Json) -> Vec<String> {
    let (groups, names): (Vec<_>, Vec<_>) =
        evaluator.items(&term["files"]).into_iter().partition(Json::is_object);
    let names = evaluator.texts(&names.into());
    let in_groups = groups.iter().flat_map(|group| candidates(evaluator, group));
    let own = match &term["paths"] {
        Json::Null => names,
        paths => {
            let pairs = evaluator.texts(paths).into_iter().cartesian_product(names);
            pairs
                .map(|(folder, name)| Path::new(&folder).join(name).display().to_string())
                .collect()
        }
    };
    own.into_iter().chain(in_groups).collect()
}

/// Tells whether enough of a name is known: `keys/{{ user }}` is, but `../{{ file }}` is any file.
fn says_where(name: &str) -> bool {
    let Some((known, _)) = name.split_once(UNKNOWN) else { return !name.is_empty() };
    let own_part = known.rsplit(FOLDER_MARK).next().unwrap_or(known);
    own_part.contains(|character| !"./~".contains(character))
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    let separates =
        |character: char| character.is_whitespace() || "'\";|&<>()=,:@`".contains(character);
    line.split(separates).filter(|word| !word.is_empty())
}

/// Tells whether `inner` is `folder` or lies inside it, once links are resolved.
pub fn holds(folder: &Path, inner: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().ok();
    real(inner).zip(real(folder)).is_some_and(|(inner, folder)| inner.starts_with(folder))
}

fn text_of(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|status| status.is_file() && status.len() <= MOST_BYTES_TO_READ)?;
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
