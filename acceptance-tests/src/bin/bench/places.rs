//! What a worker or a container costs against a local run. The workers are on this machine.

use acceptance_tests::{ansible_image, tools};

use crate::fleet::{Fleet, Shape};
use crate::measure::Measure;
use crate::table::{self, Case};

pub fn run(shape: &Shape, rounds: usize) {
    let fleet = &Fleet::start(shape);
    fleet.terraform("apply -auto-approve", 0);
    let worker = format!(
        "{{ command = [{:?}, \"worker\"] }}",
        tools::folder("runner").join("bin/ansible-runner")
    );
    let places = [
        ("Local", String::new()),
        (
            "Execution environment",
            format!("execution_environment = {{ image = {:?} }}", ansible_image()),
        ),
        ("One worker", format!("workers = {{ a = {worker} }}")),
        ("Two workers", format!("workers = {{ a = {worker}, b = {worker} }}")),
    ];
    for (title, keeps_recording) in [("With no recording", false), ("With a recording", true)] {
        let plans = places.each_ref().map(|(name, arguments)| {
            move || -> Measure {
                if !keeps_recording {
                    let _ = std::fs::remove_dir_all(fleet.project.outside(name));
                }
                fleet.project.provider(&format!("{arguments}\ncache_dir = \"../{name}\""));
                fleet.terraform("plan -detailed-exitcode", 0)
            }
        });
        let cases = places.iter().zip(&plans).map(|((name, _), plan)| -> Case { (name, plan) });
        println!("\n{title}\n");
        table::print(&cases.collect::<Vec<_>>(), rounds);
    }
}
