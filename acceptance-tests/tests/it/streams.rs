//! Records the event streams that drive the tests of `model` and `engine`. `make streams` runs it.

use std::fs;
use std::path::PathBuf;

use acceptance_tests::{Project, tools};

const RELEASES: [&str; 3] = ["2.17", "2.19", "2.22"];

#[test]
#[ignore = "rewrites files in the repository"]
fn rewrite_streams_of_drift_and_failures() {
    for release in RELEASES {
        let hosts = "hosts = { for n in [1, 2] : \"node${n}\" => { connection = \"local\" } }";
        let project = recording(release, "site.yml", hosts);
        project.set_up();
        project.write("../host/node1.conf", "environment=maintenance\n");
        project.changes();
        project.write("../host/node1.broken", "");
        project.write("../host/node2.unreachable", "");
        project.apply_fails();
        keep(&project, release, &["apply", "baseline", "drifted", "troubled", "failed"]);
    }
}

#[test]
#[ignore = "rewrites files in the repository"]
fn rewrite_streams_of_coverage() {
    for release in RELEASES {
        let project = recording(release, "coverage.yml", "");
        project.set_up();
        keep(&project, release, &["coverage-apply", "coverage-baseline"]);
    }
}

fn folder() -> PathBuf {
    tools::repository().join("provider/tests/streams")
}

fn recording(release: &str, playbook: &str, arguments: &str) -> Project {
    let arguments =
        format!("playbook = {playbook:?}\n{arguments}\ndiff = true\nfast_check = false");
    let mut project = Project::local("", &arguments);
    project.ansible = format!("ansible-{release}");
    tools::copy_tree(&folder(), &project.folder);
    project.keep_events();
    project
}

/// Stores the events of the project's runs under `names`, without what differs between machines.
fn keep(project: &Project, release: &str, names: &[&str]) {
    let root = project.outside("").display().to_string();
    let installation = tools::folder(&project.ansible).canonicalize().unwrap();
    for (index, name) in names.iter().enumerate() {
        let events = project.read(&format!("../events/{index}")).replace(&root, "/project/");
        let events = events.replace(installation.to_str().unwrap(), "/ansible");
        let is_kept = |line: &&str| !line.starts_with("{\"file\"") || line.contains("/work/site");
        let kept: String = events.lines().filter(is_kept).map(|line| format!("{line}\n")).collect();
        fs::create_dir_all(folder().join(release)).unwrap();
        fs::write(folder().join(format!("{release}/{name}.jsonl")), kept).unwrap();
    }
}
