//! Generated playbooks, and what their repairs and deploys really run.

use acceptance_tests::Project;
use acceptance_tests::generator::{Case, FleetCase, try_task_repairs};
use serde_json::{Value as Json, json};

use crate::generated::{BATCH_SIZE, seeds};

/// The arguments for a repair of hosts, a repair of tasks and a deploy.
const KINDS: [&str; 3] = ["", "remediate = \"tasks\"", "triggers = 1"];

#[test]
#[ignore = "slow"]
fn a_repair_of_tasks_leaves_managed_files_as_a_whole_run_does() {
    let cases: Vec<_> = seeds().map(Case::from_seed).collect();
    let (mut repaired, mut faults) = (0, Vec::new());
    for batch in cases.chunks(BATCH_SIZE) {
        let trial = try_task_repairs(batch);
        repaired += trial.repaired.len();
        for case in batch {
            let Some(lines) = trial.differences.get(&case.host) else { continue };
            faults.push(format!("Seed {}:\n{}\n{case}", case.seed, lines.join("\n")));
        }
        if trial.apply.code != 0 || trial.next_plan.code != 0 {
            faults.push(format!("No convergence:\n{}\n{}", trial.apply.text, trial.next_plan.text));
        }
    }
    println!("{} seeds, of which {repaired} had drift to repair", cases.len());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_ne!(repaired, 0);
}

#[test]
#[ignore = "slow"]
fn every_task_that_ran_with_an_effect_was_named() {
    let cases: Vec<_> = seeds().map(FleetCase::from_seed).collect();
    let mut counts = NamingCounts::default();
    for batch in cases.chunks(BATCH_SIZE) {
        // An apply costs seconds for each seed, so the full batches take turns at the kinds.
        let turn = batch[0].seed as usize / BATCH_SIZE % KINDS.len();
        let kinds = if batch.len() < BATCH_SIZE { &KINDS[..] } else { &KINDS[turn..=turn] };
        let project = Project::default();
        let plays = Json::from_iter(batch.iter().map(|case| case.play.clone()));
        project.write("site.yml", plays.to_string());
        let python = "ansible_python_interpreter: \"{{ ansible_playbook_python }}\"\n";
        project.write("group_vars/all/python.yml", python);
        let hosts = batch.iter().flat_map(|case| &case.hosts);
        let hosts = Json::from_iter(hosts.map(|name| (name, json!({"connection": "local"}))));
        project.local_resource(&format!("hosts = {hosts}"));
        project.set_up();

        for arguments in kinds {
            for case in batch {
                project.write(&format!("../host/{}", case.edited_file), "edited by hand\n");
            }
            project.local_resource(&format!("hosts = {hosts}\n{arguments}"));
            counts.add_apply(&project, batch);
        }
    }
    println!("{} seeds: {counts:#?}", cases.len());
    assert_eq!(counts.ran_unnamed, [""; 0]);
    assert_eq!(counts.promised_and_did_not_run, [""; 0]);
    assert_eq!(counts.unplanned_changes, [""; 0]);
    assert_ne!(counts.ran_as_promised, 0);
}

/// The commands of some applies, counted by what their plans said.
#[derive(Debug, Default)]
struct NamingCounts {
    ran_as_promised: usize,
    might_and_ran: usize,
    might_and_did_not_run: usize,
    left_out: usize,
    promised_and_did_not_run: Vec<String>,
    /// A command that the plan left out, and that ran, is here too.
    ran_unnamed: Vec<String>,
    /// The output of each apply that has itself reported a change beyond its plan.
    unplanned_changes: Vec<String>,
}

impl NamingCounts {
    /// Plans and applies, and compares the plan with the log that the commands keep.
    fn add_apply(&mut self, project: &Project, batch: &[FleetCase]) {
        let plan = project.changes().json();
        let planned = plan["resource_changes"][0]["change"]["after"]["will_run_json"].as_str();
        let planned: Json = serde_json::from_str(planned.unwrap()).unwrap();
        project.write("../host/log", "");
        let apply = project.run("apply ../saved.plan").exits(0);
        if apply.contains("more than its plan") || apply.contains("Drift remains") {
            self.unplanned_changes.push(apply.text);
        }

        let log = project.read("../host/log");
        let mut unnamed: Vec<_> = log.lines().collect();
        for host in batch.iter().flat_map(|case| &case.hosts) {
            let commands = |list: &str| {
                let tasks = planned["hosts"][host][list].as_array().into_iter().flatten();
                tasks.filter(|task| task["kind"] == "command")
            };
            self.left_out += commands("left_out").count();
            for task in commands("tasks") {
                let line = format!("{host}|{}", task["task"].as_str().unwrap());
                match (task["may"] == true, unnamed.contains(&&*line)) {
                    (false, true) => self.ran_as_promised += 1,
                    (true, true) => self.might_and_ran += 1,
                    (true, false) => self.might_and_did_not_run += 1,
                    (false, false) => self.promised_and_did_not_run.push(line.clone()),
                }
                unnamed.retain(|other| *other != line);
            }
        }
        self.ran_unnamed.extend(unnamed.into_iter().map(String::from));
    }
}
