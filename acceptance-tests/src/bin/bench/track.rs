//! What `track` adds to a plan of one host, and to the state of each further host.

use acceptance_tests::{Lab, Project};

use crate::fleet::terraform;
use crate::table;

const ROUNDS: usize = 9;

const PLAYBOOK: &str = "- {hosts: all, become: true, gather_facts: false, tasks: [ping: {}]}";

pub fn run() {
    let mut lab = Lab::start(0).expect("a Docker engine");
    let applied = |lab: &Lab| {
        ["", r#"track = ["packages", "users", "services", "ports"]"#].map(|track| {
            let project = Project::new(PLAYBOOK, &(lab.arguments() + track));
            project.set_up();
            project
        })
    };
    let added_bytes = |[plain, tracking]: &[Project; 2]| {
        tracking.read("terraform.tfstate").len() - plain.read("terraform.tfstate").len()
    };

    lab.boot("node1");
    let projects = applied(&lab);
    for (title, keeps_recording) in [("With a recording", true), ("With no recording", false)] {
        let [plain, tracking] = projects.each_ref().map(|project| {
            move || {
                if !keeps_recording {
                    let _ = std::fs::remove_dir_all(project.outside("home/.cache"));
                }
                terraform(project, "plan -detailed-exitcode", 0)
            }
        });
        println!("\n{title}\n");
        table::print(&[("No `track`", &plain), ("All four kinds", &tracking)], ROUNDS);
    }

    let first = added_bytes(&projects);
    lab.boot("node2");
    lab.boot("node3");
    let further = (added_bytes(&applied(&lab)) - first) / 2;
    println!("\nState: {first} bytes for the first host, and {further} for each further one.");
}
