//! The Python that runs inside Ansible and on the hosts, embedded in this program.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use include_dir::{Dir, DirEntry, include_dir};

/// Each Python file's path under the run's folder, and its source, in the order of the paths.
pub fn files() -> impl Iterator<Item = (&'static str, &'static str)> {
    SOURCES.iter().map(|(path, source)| (path.as_str(), *source))
}

/// The program that replays module calls on a host. Both arguments are in base 64.
pub fn replayer(bundle: &str, calls: &str) -> String {
    let bootstrap = SOURCES[BOOTSTRAP];
    let sources: BTreeMap<_, _> = files().filter(|(path, _)| is_imported_on_hosts(path)).collect();
    // A JSON object of strings is also a Python literal.
    let sources = serde_json::to_string(&sources).expect("the keys are strings");
    let program = format!(
        "{bootstrap}\ninstall({sources})\nfrom terraform_ansible.host.replay import main\n\
         main('{bundle}', '{calls}')\n"
    );
    // The command that starts a runner reads as many bytes as this says. To Python it is a comment.
    format!("#{}\n{program}", program.len())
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
    for entry in folder.entries() {
        let path = format!("{root}/{}", entry.path().display());
        match entry {
            DirEntry::Dir(subfolder) => add_sources(sources, root, subfolder),
            DirEntry::File(file) if path.ends_with(".py") => {
                sources.insert(path, file.contents_utf8().expect("Python source is UTF-8"));
            }
            DirEntry::File(_) => {}
        }
    }
}

/// Ansible itself sends the modules in the subfolder of `host`.
fn is_imported_on_hosts(path: &str) -> bool {
    match path.strip_prefix("terraform_ansible/host/") {
        Some(name) => !name.contains('/') && path != BOOTSTRAP,
        None => path == "terraform_ansible/__init__.py",
    }
}
