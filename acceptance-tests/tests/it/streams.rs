//! Records the event streams that drive the tests of `model`. `make streams` runs it.

use acceptance_tests::{Project, tools};

#[test]
#[ignore = "rewrites files in the repository"]
fn record() {
    let streams = tools::repository().join("provider/tests/streams");
    for release in ["2.17", "2.19", "2.22"] {
        let hosts = "hosts = { for n in [1, 2] : \"node${n}\" => { connection = \"local\" } }\ndiff = true\nfast_check = false";
        let mut project = Project::local("", hosts);
        project.ansible = format!("ansible-{release}");
        std::fs::copy(streams.join("site.yml"), project.folder.join("site.yml")).unwrap();
        project.keep_events();
        project.run("apply -auto-approve").exits(0);
        project.write("../host/node1.conf", "environment=maintenance\n");
        project.changes();
        project.write("../host/node1.broken", "");
        project.write("../host/node2.unreachable", "");
        project.apply_fails();

        let root = project.outside("").display().to_string();
        for (index, name) in
            ["apply", "baseline", "drifted", "troubled", "failed"].iter().enumerate()
        {
            let events = project.read(&format!("../events/{index}")).replace(&root, "/project/");
            let events = events.replace(tools::repository().to_str().unwrap(), "/checkout");
            let kept = events.lines().filter(|line| {
                !line.starts_with("{\"file\"") || line.contains("/project/work/site")
            });
            let path = streams.join(format!("{release}/{name}.jsonl"));
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, kept.map(|line| format!("{line}\n")).collect::<String>()).unwrap();
        }
    }
}
