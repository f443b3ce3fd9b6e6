//! Verdicts on what each supported release of Ansible really reported. See `../streams/site.yml`.

use std::time::{Duration, UNIX_EPOCH};

use provider::model::config::Policy;
use provider::model::drift::blind_spots::BlindSpotReason;
use provider::model::drift::verdict::judge;
use provider::model::hosts::scope::Scope;
use provider::model::hosts::targets::Targets;
use provider::model::run::causes::StopCause;
use provider::model::run::failure;
use provider::model::run::finished::{FinishedRun, ProcessEnd};
use provider::model::run::outcome::ApplyOutcome;
use provider::model::run::progress::progress;
use provider::model::run::trace::Trace;
use provider::model::state::assessment::{ResourceStatus, assess};
use provider::model::state::private::PrivateState;
use provider::model::support::mask::Mask;

const RELEASES: [&str; 3] = ["2.17", "2.19", "2.22"];

fn lines(release: &str, name: &str) -> Vec<String> {
    let path = format!("{}/tests/streams/{release}/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap().lines().map(Into::into).collect()
}

fn run(lines: &[String]) -> FinishedRun {
    let mut trace = Trace::new("/project/work".into());
    for line in lines {
        if let Some(event) = trace.parse(line.as_bytes()) {
            trace.record(event);
        }
    }
    FinishedRun {
        end: ProcessEnd::Exited(0),
        trace,
        mask: Mask::new([]),
        errors: Vec::new(),
        pins: Default::default(),
        locations: Default::default(),
        started: UNIX_EPOCH,
        duration: Duration::ZERO,
    }
}

/// As an apply and the check after it leave it.
fn applied(release: &str) -> PrivateState {
    let [apply, check] = ["apply", "baseline"].map(|name| run(&lines(release, name)));
    assert!(apply.trace.ansible.as_ref().unwrap().starts_with(release));
    let all = Scope::default();
    PrivateState::default()
        .after_playbook(Some(&apply), &ApplyOutcome::default(), &Targets::new(), &all)
        .after_baseline_check(&apply.trace, &check, &all, &Policy::default())
}

fn refreshed(mut private: PrivateState, lines: &[String]) -> PrivateState {
    let policy = Policy { diff: true, ..Policy::default() };
    private.observation = judge(&run(lines), &Scope::default(), &private, &policy).observation;
    private
}

fn status(private: &PrivateState) -> ResourceStatus {
    assess(&Policy::default(), private).status
}

#[test]
fn what_the_check_after_an_apply_reports_is_unchecked_and_not_drift() {
    for release in RELEASES {
        let private = refreshed(applied(release), &lines(release, "baseline"));
        let unchecked: Vec<_> =
            private.all_blind_spots().into_iter().map(|each| (each.reason, &*each.task)).collect();
        let expected = [
            (BlindSpotReason::NeverSettles, "Always changed"),
            (BlindSpotReason::Skipped, "Probe"),
            (BlindSpotReason::Skipped, "Quiet"),
            (BlindSpotReason::DependsOnSkipped, "Hidden fix"),
        ];
        assert_eq!(
            (status(&private), &unchecked[..]),
            (ResourceStatus::InSync, &expected[..]),
            "{release}"
        );
    }
}

#[test]
fn a_hand_edit_reads_the_same_on_every_release() {
    for release in RELEASES {
        let private = refreshed(applied(release), &lines(release, "drifted"));
        let assessment = assess(&Policy { diff: true, ..Policy::default() }, &private);
        let tasks = &assessment.texts["node1"];
        assert_eq!(Vec::from_iter(&assessment.drifted), ["node1"], "{release}");
        assert_eq!(Vec::from_iter(tasks.keys()), ["Handler: Reload", "Install the settings"]);
        let texts = &tasks["Install the settings"];
        assert_eq!(texts.observed, "@@ /project/host/node1.conf:1 @@\nenvironment=maintenance");
        assert_eq!(texts.wanted, "@@ /project/host/node1.conf:1 @@\nenvironment=production");
        assert_eq!(PrivateState::decode(&private.encode()).unwrap(), private);
    }
}

#[test]
fn a_failed_check_is_drift_and_an_unreachable_host_is_unknown() {
    for release in RELEASES {
        let private = refreshed(applied(release), &lines(release, "troubled"));
        let texts = assess(&Policy::default(), &private).texts;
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
        let (private, whole) = (applied(release), lines(release, "baseline"));
        let last = whole.iter().position(|line| line.starts_with("{\"stats\"")).unwrap();
        for index in 0..=last {
            assert_ne!(
                status(&refreshed(private.clone(), &whole[..index])),
                ResourceStatus::InSync,
                "{release} {index}"
            );
            let mut damaged = whole.clone();
            damaged[index].pop();
            assert_ne!(
                status(&refreshed(private.clone(), &damaged)),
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
            progress(&run(&lines(release, "failed")).trace, StopCause::Cancelled, &Mask::new([]));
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
