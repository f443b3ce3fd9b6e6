//! Verdicts on what each supported release of Ansible really reported. See `../streams/site.yml`.

use std::collections::BTreeMap;

use provider::model::config::Policy;
use provider::model::drift::baseline;
use provider::model::drift::blind_spots::BlindSpotReason;
use provider::model::drift::findings::Disclosure;
use provider::model::drift::verdict::Judge;
use provider::model::hosts::scope::Scope;
use provider::model::run::causes::StopCause;
use provider::model::run::failure;
use provider::model::run::progress::progress;
use provider::model::run::trace::Trace;
use provider::model::state::decision::{ResourceStatus, standing};
use provider::model::state::private::PrivateState;
use provider::model::support::mask::Mask;

const RELEASES: [&str; 3] = ["2.17", "2.19", "2.22"];

fn lines(release: &str, name: &str) -> Vec<String> {
    let path = format!("{}/tests/streams/{release}/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap().lines().map(Into::into).collect()
}

fn trace(lines: &[String]) -> Trace {
    let mut trace = Trace::new("/project/work".into());
    for line in lines {
        if let Some(event) = trace.parse(line.as_bytes()) {
            trace.record(event);
        }
    }
    trace
}

/// As an apply and the check after it leave it.
fn applied(release: &str) -> PrivateState {
    let [apply, check] = ["apply", "baseline"].map(|name| trace(&lines(release, name)));
    assert!(apply.ansible.as_ref().unwrap().starts_with(release));
    let mut memory = PrivateState::default();
    memory.remember(&apply, &BTreeMap::new(), Some(&Scope::default()));
    memory.learn(baseline::learn(&apply, &check, |_| true), true);
    memory
}

fn refreshed(mut memory: PrivateState, lines: &[String]) -> PrivateState {
    let (trace, mask) = (trace(lines), Mask::new([]));
    let disclosure = Disclosure { mask: &mask, content: true };
    let judge =
        Judge { trace: &trace, memory: &memory, watch: &[], disclosure, interruption: "cut off" };
    memory.observation = judge.verdict(|_| true).observation;
    memory
}

fn status(memory: &PrivateState) -> ResourceStatus {
    standing(&Policy::default(), memory).status
}

#[test]
fn what_the_check_after_an_apply_reports_is_unchecked_and_not_drift() {
    for release in RELEASES {
        let memory = refreshed(applied(release), &lines(release, "baseline"));
        let unchecked: Vec<_> =
            memory.unchecked().into_iter().map(|each| (each.reason, &*each.task)).collect();
        let expected = [
            (BlindSpotReason::NeverSettles, "Always changed"),
            (BlindSpotReason::Skipped, "Probe"),
            (BlindSpotReason::Skipped, "Quiet"),
            (BlindSpotReason::DependsOnSkipped, "Hidden fix"),
        ];
        assert_eq!(
            (status(&memory), &unchecked[..]),
            (ResourceStatus::InSync, &expected[..]),
            "{release}"
        );
    }
}

#[test]
fn a_hand_edit_reads_the_same_on_every_release() {
    for release in RELEASES {
        let memory = refreshed(applied(release), &lines(release, "drifted"));
        let standing = standing(&Policy { diff: true, ..Policy::default() }, &memory);
        let tasks = &standing.texts["node1"];
        assert_eq!(Vec::from_iter(&standing.drifted), ["node1"], "{release}");
        assert_eq!(Vec::from_iter(tasks.keys()), ["Handler: Reload", "Install the settings"]);
        let texts = &tasks["Install the settings"];
        assert_eq!(texts.observed, "@@ /project/host/node1.conf:1 @@\nenvironment=maintenance");
        assert_eq!(texts.wanted, "@@ /project/host/node1.conf:1 @@\nenvironment=production");
        assert_eq!(PrivateState::decode(&memory.encode()).unwrap(), memory);
    }
}

#[test]
fn a_failed_check_is_drift_and_an_unreachable_host_is_unknown() {
    for release in RELEASES {
        let memory = refreshed(applied(release), &lines(release, "troubled"));
        let texts = standing(&Policy::default(), &memory).texts;
        assert!(
            texts["node1"]["Last"].observed.contains("It broke.\nThe check stopped here"),
            "{release}"
        );
        assert!(
            texts["node2"]["(not checked)"].observed.ends_with("Connection refused"),
            "{texts:?}"
        );
    }
}

#[test]
fn a_stream_that_is_cut_off_or_damaged_is_never_clean() {
    for release in RELEASES {
        let (memory, whole) = (applied(release), lines(release, "baseline"));
        let last = whole.iter().position(|line| line.starts_with("{\"stats\"")).unwrap();
        for index in 0..=last {
            assert_ne!(
                status(&refreshed(memory.clone(), &whole[..index])),
                ResourceStatus::InSync,
                "{release} {index}"
            );
            let mut damaged = whole.clone();
            damaged[index].pop();
            assert_ne!(
                status(&refreshed(memory.clone(), &damaged)),
                ResourceStatus::InSync,
                "{release} {index}"
            );
        }
    }
}

#[test]
fn a_failed_apply_tells_each_hosts_cause() {
    for release in RELEASES {
        let hosts =
            progress(&trace(&lines(release, "failed")), StopCause::Cancelled, &Mask::new([]));
        let stops: Vec<_> = hosts.values().map(|host| host.stop.as_ref().unwrap()).collect();
        let causes: Vec<_> =
            stops.iter().map(|stop| (stop.cause, stop.task.as_deref().unwrap())).collect();
        assert_eq!(
            causes,
            [(StopCause::TaskFailure, "Last"), (StopCause::Unreachable, "Install the settings")]
        );
        assert!(stops[0].handlers_not_run.is_empty(), "{release}");

        let problem = failure::unfinished(&hosts, None, None).unwrap();
        assert_eq!(problem.summary, "Task \"Last\" failed on node1");
        assert!(
            problem.detail.starts_with("On node1:\nsite.yml:24 (fail)\nIt broke.\n\nOn node2:\n"),
            "{}",
            problem.detail
        );
    }
}
