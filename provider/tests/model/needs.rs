//! Which hosts a run has to leave out, given what earlier runs showed that they need.

use std::collections::BTreeSet;

use provider::model::config::Config;
use provider::model::drift::findings::{Finding, FindingChange, FindingKind};
use provider::model::drift::observation::HostObservation;
use provider::model::graph::TaskGraph;
use provider::model::graph::needs::{Needs, Unavailable};
use provider::model::lifecycle::decision::decide;
use provider::model::lifecycle::membership;
use provider::model::run::trace::Trace;
use provider::model::state::private::PrivateState;
use provider::model::support::Hosts;
use serde_json::{Value as Json, json};

const HOSTS: [&str; 3] = ["app", "db", "lb"];

/// One task on one host. In a check, `command` is skipped.
struct Step {
    host: &'static str,
    action: &'static str,
    sets: &'static [&'static str],
    reads: &'static [&'static str],
    other_hosts: Json,
    run_once: bool,
}

fn sets(host: &'static str, action: &'static str, names: &'static [&'static str]) -> Step {
    Step { host, action, sets: names, reads: &[], other_hosts: json!({}), run_once: false }
}

fn uses(host: &'static str, action: &'static str, other_hosts: Json) -> Step {
    Step { other_hosts, ..sets(host, action, &[]) }
}

fn reads(host: &'static str, on: &str, name: &str) -> Step {
    uses(host, "template", json!({"values": {on: {name: true}}}))
}

fn run(steps: &[Step], is_check: bool) -> Trace {
    let listed: Json = HOSTS.iter().map(|host| (*host, json!({}))).collect();
    let groups = json!({"web": {"hosts": ["app"], "children": []}});
    let mut events = vec![
        json!({"hello": {"version": 1, "ansible": "2.19.0"}}),
        json!({"inventory": {"hosts": listed, "groups": groups}}),
        json!({"play": {"pattern": "all", "hosts": HOSTS}}),
        json!({"batch": {"play": 0, "hosts": HOSTS, "play_hosts": HOSTS}}),
    ];
    for (line, step) in steps.iter().enumerate() {
        let (host, id) = (step.host, line.to_string());
        let status = match step.action {
            "command" if is_check => "skipped",
            "command" => "changed",
            _ => "ok",
        };
        let mut other_hosts =
            json!({"values": {}, "groups": [], "delegates": [], "play_hosts": false});
        other_hosts.as_object_mut().unwrap().extend(step.other_hosts.as_object().unwrap().clone());
        events.extend([
            json!({"task": {
                "id": id, "name": step.action, "action": step.action, "role": null, "file": "site.yml",
                "line": line, "handler": false, "answers_to": [], "arguments": [], "registers": step.sets,
                "when": "", "never_changes": false, "probe": false, "notifies": [], "includes": [],
                "rescued_by": [], "rescues": [], "run_once": step.run_once,
            }}),
            json!({"evaluated": {
                "host": host, "task": id, "reads": step.reads, "facts": [], "shared": step.run_once,
                "module_changed": false, "module_did_not_start": false, "other_hosts": other_hosts,
            }}),
            json!({"result": {
                "host": host, "task": id, "at": 0, "status": status, "steps": [{"status": status}],
                "ignored": false, "notify": [], "delegated": step.other_hosts.get("delegates").is_some(),
            }}),
        ]);
    }
    events.push(json!({"stats": {"hosts": {}, "published": {}}}));
    let mut trace = Trace::default();
    for event in events {
        let event = trace.parse(event.to_string().as_bytes()).unwrap_or_else(|| panic!("{event}"));
        trace.record(event);
    }
    trace
}

fn checked(needs: Needs, steps: &[Step]) -> Needs {
    let check = run(steps, true);
    let graph = TaskGraph::new(&check, None);
    needs.with_check(&graph, &graph.coverage(), true)
}

fn learned(steps: &[Step]) -> Needs {
    let needs = checked(Needs::of_whole_apply(&run(steps, false)), steps);
    assert_eq!(checked(needs.clone(), steps), needs, "a refresh must store what the apply did");
    needs
}

fn hosts(names: &[&str]) -> Hosts {
    names.iter().map(|name| (*name).into()).collect()
}

#[test]
fn a_need_stands_in_the_way_only_of_what_a_host_cannot_give() {
    let derived = Step { sets: &["url"], ..reads("app", "db", "port") };
    // The hosts that are left out if `db` is held, and those if it is down.
    type Names = &'static [&'static str];
    let cases: [(&str, Vec<Step>, Names, Names); 9] = [
        ("an inventory variable", vec![reads("lb", "db", "weight")], &[], &[]),
        ("a fact", vec![sets("db", "stat", &["port"]), reads("lb", "db", "port")], &[], &["lb"]),
        (
            "a command's result, by way of another variable",
            vec![
                sets("db", "command", &["out"]),
                Step { reads: &["out"], ..sets("db", "set_fact", &["token"]) },
                reads("lb", "db", "token"),
            ],
            &["lb"],
            &["lb"],
        ),
        (
            "a value that a third host made from a fact",
            vec![sets("db", "stat", &["port"]), derived, reads("lb", "app", "url")],
            &[],
            &["app", "lb"],
        ),
        (
            "an unrelated fact of a host that is itself left out",
            vec![
                sets("db", "command", &["token"]),
                sets("app", "stat", &["port"]),
                reads("app", "db", "token"),
                reads("lb", "app", "port"),
            ],
            &["app"],
            &["app"],
        ),
        ("a delegated read", vec![uses("lb", "stat", json!({"delegates": ["db"]}))], &[], &["lb"]),
        (
            "a delegated change",
            vec![uses("lb", "command", json!({"delegates": ["db"]}))],
            &["lb"],
            &["lb"],
        ),
        (
            "the play's hosts",
            vec![uses("lb", "template", json!({"play_hosts": true}))],
            &[],
            &["lb"],
        ),
        (
            "a group that hosts join by themselves",
            vec![sets("db", "group_by", &[]), uses("lb", "template", json!({"groups": ["made"]}))],
            &[],
            &["lb"],
        ),
    ];
    for (name, steps, if_held, if_down) in cases {
        let needs = learned(&steps);
        let unmet = |unavailable| needs.unmet(&unavailable).into_keys().collect::<Hosts>();
        assert_eq!(
            unmet(Unavailable { held: hosts(&["db"]), ..Default::default() }),
            hosts(if_held),
            "{name}"
        );
        assert_eq!(
            unmet(Unavailable { down: hosts(&["db"]), ..Default::default() }),
            hosts(if_down),
            "{name}"
        );
    }
}

#[test]
fn a_check_forgets_a_need_that_an_edit_has_removed() {
    let needs = learned(&[sets("db", "command", &["token"]), reads("lb", "db", "token")]);
    let needs = checked(needs, &[sets("db", "command", &["token"])]);
    assert!(needs.unmet(&Unavailable { held: hosts(&["db"]), ..Default::default() }).is_empty());
}

#[test]
fn a_repair_of_the_drifted_hosts_takes_along_those_whose_real_run_they_need() {
    let mut private = PrivateState::default();
    private.applied.needs =
        learned(&[sets("db", "command", &["token"]), reads("lb", "db", "token")]);
    let judged: HostObservation =
        serde_json::from_value(json!({"result": {"judged": null}})).unwrap();
    let findings = vec![Finding::new(FindingKind::Change, None, FindingChange::WouldRun)];
    private.observed.check.insert("lb", HostObservation { findings, ..judged });
    let repaired = |arguments: Json| {
        let config = Config::parse(&arguments).unwrap();
        decide(&config, &config, &private).scope().and_then(|scope| scope.only.clone())
    };

    assert_eq!(repaired(json!({"remediate": "drifted"})), Some(hosts(&["db", "lb"])));
    assert_eq!(repaired(json!({"remediate": "drifted", "hold": {"db": {"reason": "x"}}})), None);
}

#[test]
fn the_host_of_run_once_runs_only_for_those_that_need_its_real_run() {
    let migrate = |host| Step { run_once: true, ..sets(host, "command", &["out"]) };
    let delegated =
        |to: &str| Step { other_hosts: json!({"delegates": [to]}), sets: &[], ..migrate("app") };
    let reader = |names| Step { reads: names, ..sets("lb", "template", &[]) };
    let cases: [(&str, Vec<Step>, &[&str]); 9] = [
        ("a result that nobody reads", vec![migrate("app"), reader(&["other"])], &[]),
        ("a result that it reads", vec![migrate("app"), reader(&["out"])], &["app"]),
        (
            "a result that a third host reads",
            vec![migrate("app"), Step { host: "db", ..reader(&["out"]) }, reader(&[])],
            &[],
        ),
        (
            "the result of its own batch",
            vec![migrate("app"), migrate("db"), reader(&["out"])],
            &["db"],
        ),
        (
            "a task in doubt, which could read the result",
            vec![migrate("app"), sets("lb", "command", &["own"]), reader(&["own"])],
            &["app"],
        ),
        ("work on a third host", vec![delegated("db"), reader(&[])], &[]),
        ("work on the host itself", vec![delegated("lb"), reader(&[])], &["app"]),
        ("work on the controller", vec![delegated("localhost"), reader(&[])], &["app"]),
        (
            "work for the hosts of the batch",
            vec![Step { reads: &["ansible_play_batch"], ..delegated("db") }, reader(&[])],
            &["app"],
        ),
    ];
    for (name, steps, expected) in cases {
        let suppliers = &learned(&steps).with_suppliers(hosts(&["lb"])) - &hosts(&["lb"]);
        assert_eq!(suppliers, hosts(expected), "{name}");
    }
}

#[test]
fn a_host_that_waits_for_another_is_left_out_only_along_with_it() {
    let waiting =
        json!({"result": {"unknown": {"why": "", "since_apply": false, "cause": "unmet_need"}}});
    let config = Config::parse(&json!({"on_unreachable": "warn"})).unwrap();
    let left_out = |db: HostObservation| {
        let mut private = PrivateState::default();
        private.applied.needs =
            learned(&[sets("db", "stat", &["port"]), reads("lb", "db", "port")]);
        private.applied.behind = hosts(&["app"]);
        private.observed.check.insert("db", db);
        private.observed.check.insert("lb", serde_json::from_value(waiting.clone()).unwrap());
        decide(&config, &config, &private).scope().unwrap().except.clone()
    };

    assert_eq!(left_out(HostObservation::unknown("refused")), hosts(&["db", "lb"]));
    assert_eq!(left_out(HostObservation::new_machine("recreated")), hosts(&[]));
}

#[test]
fn only_a_host_in_a_group_that_is_read_has_dependents() {
    let needs = learned(&[uses("lb", "template", json!({"groups": ["web"]}))]);
    let arguments = |hosts: Json| {
        Config::parse(&json!({"hosts": hosts, "group_children": {"web": ["blue"]}})).unwrap().run
    };
    let old = arguments(json!({"lb": {}}));
    let new = arguments(json!({"lb": {}, "app2": {"groups": ["blue"]}, "db2": {"groups": ["db"]}}));

    let changes = membership::dependents(&old, &new, &needs);
    let named: BTreeSet<_> =
        changes.into_iter().map(|((_, dependents), added)| (dependents, added)).collect();
    assert_eq!(named, [(hosts(&["lb"]), hosts(&["app2"]))].into());
}
