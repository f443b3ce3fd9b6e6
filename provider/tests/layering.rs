//! Dependencies run one way, `model` does no I/O, and all the Python is embedded.

use std::path::{Path, PathBuf};

use regex::Regex;

fn sources(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let paths = walkdir::WalkDir::new(root).into_iter().map(|entry| entry.unwrap().into_path());
    let paths = paths.filter(|path| path.extension().is_some_and(|own| own == extension));
    let all: Vec<_> =
        paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect();
    assert!(!all.is_empty(), "{folder} has no sources");
    all
}

#[test]
fn dependencies_run_one_way() {
    let allowed = [
        ("model", ""),
        ("formats", "model"),
        ("docker", "model"),
        ("ansible", "model docker"),
        ("engine", "model ansible docker"),
        ("cli", "model formats engine"),
        ("terraform", "model formats engine proto"),
    ];
    let layers = "model|formats|ansible|docker|engine|cli|terraform";
    let mention =
        Regex::new(&format!(r"(?:crate|super::super)::({layers}|\{{)|\b(proto)::")).unwrap();
    for (layer, below) in allowed {
        for (path, text) in sources(&format!("src/{layer}"), "rs") {
            for found in mention.captures_iter(&text) {
                let used = found.get(1).or(found.get(2)).unwrap().as_str();
                let fits = used == layer || below.split(' ').any(|name| name == used);
                assert!(fits, "{} uses `{}`", path.display(), &found[0]);
            }
        }
    }
}

#[test]
fn model_and_formats_have_no_io_and_no_clock() {
    let impure = r"\b(fs|env|process|thread|tokio|fastrand)::|::now\(|\.(exists|is_dir|is_file|elapsed|metadata)\(";
    for (path, text) in [sources("src/model", "rs"), sources("src/formats", "rs")].concat() {
        let found = Regex::new(impure).unwrap().find(&text).map(|found| found.as_str());
        assert_eq!(found, None, "in {}", path.display());
    }
}

#[test]
fn private_state_changes_only_in_its_transitions() {
    let change =
        r"&mut PrivateState|&mut private\b|\bprivate\.[\w.]+( = |\.(clear|extend|insert|retain)\()";
    for (path, text) in sources("src", "rs") {
        let found = Regex::new(change).unwrap().find(&text).map(|found| found.as_str());
        assert_eq!(found, None, "in {}", path.display());
    }
}

#[test]
fn only_the_engines_constructor_knows_the_executors() {
    for layer in ["engine", "terraform", "cli"] {
        for (path, text) in sources(&format!("src/{layer}"), "rs") {
            let is_constructor = path.ends_with("engine/mod.rs");
            let names_one = text.contains("ansible::local") || text.contains("ansible::remote");
            assert!(is_constructor || !names_one, "{}", path.display());
        }
    }
}

#[test]
fn the_protocol_crate_knows_nothing_of_ansible() {
    for (path, text) in sources("../proto/src", "rs") {
        assert!(!text.to_lowercase().contains("ansible"), "{}", path.display());
    }
}

#[test]
fn the_python_is_embedded_without_its_tests() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("python");
    let mut on_disk = Vec::new();
    for (path, text) in sources("python", "py") {
        let path = path.strip_prefix(&root).unwrap();
        if !path.starts_with("tests") {
            on_disk.push((path.display().to_string(), text));
        }
    }
    on_disk.sort();
    let embedded: Vec<_> = provider::ansible::plugins::files()
        .map(|(path, text)| (path.to_owned(), text.to_owned()))
        .collect();
    assert_eq!(embedded, on_disk);
}
