//! How hosts are spread over workers, and how the workers' runs are joined.

use std::collections::BTreeMap;

use itertools::Itertools;
use provider::model::config::{Config, Policy, RunArguments};
use provider::model::hosts::scope::Scope;
use provider::model::lifecycle::outcome::ApplyOutcome;
use provider::model::run::finished::ProcessEnd;
use provider::model::run::merge::{Part, merge};
use provider::model::run::trace::Trace;
use provider::model::run::workers::{assign, sole_worker, split, within};
use provider::model::support::HostName;
use provider::model::verdict::judge;
use serde_json::{Value as Json, json};

use crate::streams::{applied, lines, run};

const WORKERS: [&str; 3] = ["a", "b", "c"];

fn pinned() -> RunArguments {
    let hosts = json!({"db": {"worker": "b"}, "web1": {"worker": "c"}, "web2": {"worker": "c"}});
    Config::parse(&json!({"hosts": hosts})).unwrap().run
}

/// Each play has its pattern and its hosts.
fn survey(plays: &[(&str, &[&str])], found: Option<(usize, &str)>, has_group_by: bool) -> Trace {
    let keywords =
        found.map(|(play, keyword)| json!({"play": play, "keyword": keyword, "place": "x:1"}));
    let survey =
        json!({"keywords": keywords.as_slice(), "set_by_tasks": [], "has_group_by": has_group_by});
    let inventory = json!({"hosts": {"db": {}, "web1": {}, "web2": {}}, "groups": {}});
    let plays =
        plays.iter().map(|(name, hosts)| json!({"play": {"pattern": name, "hosts": hosts}}));
    let events = plays.chain([json!({"inventory": inventory}), json!({"survey": survey})]);
    run(&events.map(|event| event.to_string()).collect_vec()).trace
}

#[test]
fn hosts_are_spread_evenly_and_mostly_stay_where_they_are() {
    let hosts = (0..1000).map(|number| HostName::from(format!("host{number}"))).collect_vec();
    let run = RunArguments::default();
    for count in [1, 2, 4, 5, 1000] {
        let loads = assign(&hosts[..count], &run, &WORKERS).into_values().counts();
        assert!(loads.values().all(|load| (count / 3..=count.div_ceil(3)).contains(load)));
    }
    let before = assign(&hosts[..999], &run, &WORKERS);
    assert_eq!(before, assign(hosts[..999].iter().rev(), &run, &WORKERS));
    let moved =
        |after: BTreeMap<_, _>| before.iter().filter(|(host, own)| after[*host] != **own).count();
    assert!(moved(assign(&hosts, &run, &WORKERS)) < 5);
    // A fourth worker has to take a quarter.
    assert!(moved(assign(&hosts, &run, &["a", "b", "c", "d"])) < 320);
}

#[test]
fn a_play_is_refused_only_if_a_keyword_of_it_spans_workers() {
    let plays: [(&str, &[&str]); 4] =
        [("web", &["web1", "web2"]), ("db", &["db"]), ("all", &["db", "web1"]), ("new", &[])];
    let is_refused = |plays: &[_], found, has_group_by| {
        split(&survey(plays, Some(found), has_group_by), &pinned(), &WORKERS).is_err()
    };
    assert!(!is_refused(&plays, (0, "serial"), false));
    assert!(is_refused(&plays, (2, "run_once"), false));
    assert!(!is_refused(&plays, (3, "serial"), false));
    assert!(is_refused(&plays, (3, "serial"), true));
    assert!(is_refused(&plays, (0, "add_host"), false));
    assert!(!is_refused(&plays[..1], (0, "add_host"), false));
}

#[test]
fn localhost_is_one_workers_and_a_worker_with_no_host_in_scope_is_spared() {
    assert_eq!(sole_worker(&pinned(), &WORKERS), None);
    let plays: [(&str, &[&str]); 2] = [("all", &["db", "web1"]), ("localhost", &["localhost"])];
    let shares = split(&survey(&plays, None, false), &pinned(), &WORKERS).unwrap();
    let describe = |scope: &Scope| {
        let shares = within(&shares, scope);
        shares.iter().map(|it| format!("{}: {}", it.worker, it.hosts.iter().join(" "))).join(", ")
    };
    assert_eq!(describe(&Scope::default()), "b: db localhost, c: web1");
    assert_eq!(
        describe(&Scope { only: Some(["web1".into()].into()), except: [].into() }),
        "c: web1"
    );
    assert!(shares[1].settings.as_ref().unwrap().elsewhere.contains("localhost"));
}

/// The stream as if `host` had been the only one in it.
fn part(worker: &str, host: &str, stream: &[String]) -> Part {
    let scope = Scope { only: Some([host.into()].into()), except: [].into() };
    let mut part = Part { worker: worker.into(), hosts: [host.into()].into(), run: run(&[]) };
    part.run.trace = Trace::new("/project/work".into());
    for line in stream {
        let event = part.run.trace.parse(line.as_bytes()).unwrap().within(&scope);
        event.into_iter().for_each(|event| part.run.trace.record(event));
    }
    part
}

#[test]
fn joined_runs_are_judged_as_one_and_a_worker_that_is_lost_anywhere_costs_only_its_hosts() {
    let (stream, private) = (lines("2.19", "baseline"), applied("2.19"));
    let observe = |run: &_| judge(run, &Scope::default(), &private, &Policy::default()).observation;
    let as_json = |run: &_| -> Json { json!(observe(run)) };
    let whole = merge(vec![part("a", "node1", &stream), part("b", "node2", &stream)], "check");
    assert_eq!(as_json(&whole), as_json(&run(&stream)));

    for cut in 0..stream.len() {
        let mut lost = part("a", "node1", &stream[..cut]);
        lost.run.end = ProcessEnd::Lost("It is gone.".into());
        let joined = merge(vec![lost, part("b", "node2", &stream)], "check");
        let seen = observe(&joined);
        let unknown =
            seen.unknown().map(|(name, it)| (name.as_str(), it.why.as_str())).collect_vec();
        assert_eq!(unknown, [("node1", "It is gone.")], "{cut}");
        let error = ApplyOutcome::of(Some(&joined), &[].into(), &Policy::default()).error.unwrap();
        assert!(error.detail.starts_with("It is gone.\n\nnode2 finished."), "{}", error.detail);
    }
}
