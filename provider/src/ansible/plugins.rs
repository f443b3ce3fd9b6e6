//! The Python that runs inside Ansible and on the hosts, embedded in this program.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use include_dir::{Dir, include_dir};

use crate::model::replay::{Code, ReplaySession, SessionCalls};

/// Lists each Python file's path under the run's folder with its source, sorted by path.
pub fn files() -> impl Iterator<Item = (&'static str, &'static str)> {
    SOURCES.iter().map(|(path, source)| (path.as_str(), *source))
}

/// Returns the input of a session's process, in parts. Sessions have most parts in common.
pub fn input_of<'a>(session: &'a ReplaySession, code: &'a Code) -> Vec<Cow<'a, str>> {
    static REPLAYER: LazyLock<String> = LazyLock::new(|| importing("host", "replay") + "main('");
    let calls = match &session.work {
        SessionCalls::Shell(call) => return vec![call.input.as_str().into()],
        SessionCalls::Modules(calls) => {
            format!("', '{}')\n", BASE64_STANDARD.encode(code.calls(calls)))
        }
    };
    let bundle = code.bundle_of(session);
    // A runner's command reads this many bytes. The `#` makes the number a comment to Python.
    let length = format!("#{}\n", REPLAYER.len() + bundle.len() + calls.len());
    vec![length.into(), REPLAYER.as_str().into(), bundle.into(), calls.into()]
}

/// Returns a Python program that imports `module` of the package `remote` and then runs `call`.
pub fn launcher(module: &str, call: &str) -> String {
    format!("{}{call}\n", importing("remote", module))
}

/// Returns the start of a program that carries the source of `package` and imports its `module`.
fn importing(package: &str, module: &str) -> String {
    let is_needed = |path: &str| match path.strip_prefix(&format!("terraform_ansible/{package}/")) {
        // Ansible itself sends the modules in the subfolder of `host`.
        Some(name) => !name.contains('/') && path != BOOTSTRAP,
        None => path == "terraform_ansible/__init__.py",
    };
    let sources: BTreeMap<_, _> = files().filter(|(path, _)| is_needed(path)).collect();
    // A JSON object of strings is also a Python literal.
    let sources = serde_json::to_string(&sources).expect("the keys are strings");
    let bootstrap = SOURCES[BOOTSTRAP];
    format!("{bootstrap}\ninstall({sources})\nfrom terraform_ansible.{package}.{module} import *\n")
}

const BOOTSTRAP: &str = "terraform_ansible/host/bootstrap.py";

// The folders are embedded one by one, so that the tests beside them stay out of the program.
static PLUGINS: Dir = include_dir!("$CARGO_MANIFEST_DIR/python/plugins");
static PACKAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/python/terraform_ansible");

static SOURCES: LazyLock<BTreeMap<String, &'static str>> = LazyLock::new(|| {
    let mut sources = BTreeMap::new();
    add_sources(&mut sources, "plugins", &PLUGINS);
    add_sources(&mut sources, "terraform_ansible", &PACKAGE);
    sources
});

/// Only `.py` files count, since a checkout can also hold bytecode and editors' backups.
fn add_sources(sources: &mut BTreeMap<String, &'static str>, root: &str, folder: &'static Dir) {
    for file in folder.files() {
        let path = format!("{root}/{}", file.path().display());
        if path.ends_with(".py") {
            sources.insert(path, file.contents_utf8().expect("Python source is UTF-8"));
        }
    }
    folder.dirs().for_each(|subfolder| add_sources(sources, root, subfolder));
}
