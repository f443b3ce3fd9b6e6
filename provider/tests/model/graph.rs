//! The task graph, on what each supported release of Ansible reported. See `../streams/coverage.yml`.

use std::time::{Duration, Instant};

use provider::model::graph::needs::{Needs, Unavailable};
use provider::model::graph::{Passes, TaskGraph};
use provider::model::replay::groups::{ForeignValues, ReplayGroups};
use provider::model::run::trace::Trace;
use serde_json::{Value as Json, json};

use crate::streams::{RELEASES, lines, run};

/// Returns the labels of the other steps that follow from the task `start`, each once.
fn dependents(graph: &TaskGraph, start: &str) -> Vec<String> {
    let mut found = Vec::new();
    graph.follow(|step, mark: Option<&()>| {
        let label = step.label().into_owned();
        let passes = mark.is_some() || label == start;
        if mark.is_some() && label != start && !found.contains(&label) {
            found.push(label);
        }
        if passes { Passes::ToDependents(()) } else { Passes::Nothing }
    });
    found
}

#[test]
fn each_kind_of_link_leads_to_its_dependents_and_to_no_others() {
    let cases: [(&str, &[&str]); 8] = [
        ("Pass on", &["Listed by way of a fact"]),
        ("Overwrite", &["Judged after the overwrite"]),
        ("Changes", &["Listed handler of a change"]),
        (
            "Skipped in a block",
            &["Listed handler of a skipped task", "Listed rescue that never ran"],
        ),
        (
            "Insist",
            &[
                "Listed rest of a block",
                "Set in the block",
                "Listed rescue that ran",
                "Listed by a fact that was never set",
            ],
        ),
        (
            "Listed include",
            &["Listed in an include", "Set in the include", "Listed by an included fact"],
        ),
        ("Listed exit", &["Listed after an exit"]),
        ("Judged always", &[]),
    ];
    for release in RELEASES {
        let [apply, check] =
            ["coverage-apply", "coverage-baseline"].map(|name| run(&lines(release, name)));
        let graph = TaskGraph::new(&check.trace, Some(&apply.trace));
        for (start, expected) in cases {
            assert_eq!(dependents(&graph, start), expected, "{release}: {start}");
        }
        let after_exit = dependents(&graph, "Judged exit");
        assert_eq!(after_exit.last().unwrap(), "Judged after an exit", "{release}");
        assert!(!graph.depends_on_its_hosts(), "{release}");
    }
}

#[test]
fn without_the_apply_a_graph_knows_no_task_of_an_include_that_the_check_skipped() {
    for release in RELEASES {
        let check = run(&lines(release, "coverage-baseline"));
        let graph = TaskGraph::new(&check.trace, None);
        assert_eq!(dependents(&graph, "Listed include"), [""; 0], "{release}");
    }
}

/// Returns a run in which each of `count` hosts has one task that reads `reads` and `other_hosts`.
fn fleet(count: usize, reads: &[&str], other_hosts: impl Fn(usize) -> Json) -> Trace {
    let hosts: Vec<_> = (0..count).map(|index| format!("h{index}")).collect();
    let mut events = vec![
        json!({"play": {"pattern": "all", "hosts": hosts}}),
        json!({"task": {
            "id": "1", "name": "Only", "action": "template", "file": "site.yml", "line": 1,
            "handler": false, "answers_to": [], "arguments": [], "registers": [], "when": "",
            "never_changes": false, "probe": false, "notifies": [], "includes": [],
            "rescued_by": [], "rescues": [],
        }}),
    ];
    for (index, host) in hosts.iter().enumerate() {
        events.push(json!({"evaluated": {
            "host": host, "task": "1", "reads": reads, "facts": [], "shared": false,
            "module_changed": false, "module_did_not_start": false, "other_hosts": other_hosts(index),
        }}));
        events.push(json!({"result": {
            "host": host, "task": "1", "at": 0, "status": "ok", "steps": [],
            "ignored": false, "notify": [], "delegated": false,
        }}));
    }
    run(&events.iter().map(Json::to_string).collect::<Vec<_>>()).trace
}

#[test]
fn hosts_that_read_each_other_are_replayed_together() {
    let trace = fleet(4, &["hostvars"], |index| {
        let values = if index < 2 { json!({"h2": {"port": true}}) } else { json!({}) };
        json!({"values": values, "groups": [], "delegates": [], "play_hosts": false})
    });
    let graph = TaskGraph::new(&trace, None);
    assert!(graph.depends_on_its_hosts());
    let groups = ReplayGroups::of(&graph);
    let dependence = groups.dependence_on(vec![&"h0".into()]);
    assert_eq!(dependence("h1").unwrap(), "task \"Only\" reads `hostvars` of another host");
    assert_eq!(dependence("h3"), None);

    // The host that is only read gets no value from another.
    let values = ForeignValues::of(&graph);
    let gets_values = |host: &str| values.first_at(&host.into()).is_some();
    assert_eq!(["h0", "h1", "h2", "h3"].map(gets_values), [true, true, false, false]);
}

#[test]
fn the_largest_fleet_may_read_the_list_of_its_hosts_on_every_host() {
    let uses = json!({"values": {}, "groups": [], "delegates": [], "play_hosts": true});
    let trace = fleet(10_000, &["ansible_play_hosts"], |_| uses.clone());
    let started = Instant::now();
    let graph = TaskGraph::new(&trace, None);
    let needs = Needs::of_whole_apply(&trace).with_check(&graph, &graph.coverage(), true);
    let down = Unavailable { down: ["h0".into()].into(), ..Unavailable::default() };
    assert_eq!(needs.unmet(&down).len(), 9_999);
    // A copy of the list for each host would take minutes.
    assert!(started.elapsed() < Duration::from_secs(30));
}
