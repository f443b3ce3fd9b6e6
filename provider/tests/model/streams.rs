//! Verdicts on what each supported release of Ansible really reported. See `../streams/site.yml`.

use std::time::{Duration, UNIX_EPOCH};

use provider::model::config::{Config, IgnoreRule, Policy};
use provider::model::graph::blind_spots::BlindSpotReason;
use provider::model::hosts::scope::Scope;
use provider::model::hosts::targets::Targets;
use provider::model::lifecycle::Plan;
use provider::model::lifecycle::apply::{Applying, BeforeCheck};
use provider::model::lifecycle::assessment::{ResourceStatus, assess};
use provider::model::lifecycle::outcome::ApplyOutcome;
use provider::model::run::causes::StopCause;
use provider::model::run::failure;
use provider::model::run::finished::{FinishedRun, ProcessEnd};
use provider::model::run::progress::progress;
use provider::model::run::trace::Trace;
use provider::model::state::private::PrivateState;
use provider::model::support::Mask;
use provider::model::verdict::judge;

pub const RELEASES: [&str; 3] = ["2.17", "2.19", "2.22"];

pub fn lines(release: &str, name: &str) -> Vec<String> {
    let path = format!("{}/tests/streams/{release}/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap().lines().map(Into::into).collect()
}

pub fn run(lines: &[String]) -> FinishedRun {
    let mut trace = Trace::new("/project/work".into());
    for line in lines {
        if let Some(event) = trace.parse(line.as_bytes()) {
            trace.record(event);
        }
    }
    FinishedRun {
        warnings: Default::default(),
        end: ProcessEnd::Exited(0),
        trace,
        mask: Mask::new([]),
        errors: Vec::new(),
        output: String::new(),
        pins: Default::default(),
        locations: Default::default(),
        started: UNIX_EPOCH,
        duration: Duration::ZERO,
    }
}

/// As an apply and the check after it leave it.
pub fn applied(release: &str) -> PrivateState {
    applied_by(release, ["apply", "baseline"])
}

fn applied_by(release: &str, runs: [&str; 2]) -> PrivateState {
    let [apply, check] = runs.map(|name| run(&lines(release, name)));
    assert!(apply.trace.ansible.as_ref().unwrap().starts_with(release));
    let state = after_playbook(PrivateState::default(), &apply, &ApplyOutcome::default());
    state.after_check(&apply, &check, &Scope::default(), &Policy::default()).clone()
}

fn after_playbook(
    private: PrivateState,
    apply: &FinishedRun,
    outcome: &ApplyOutcome,
) -> Applying<BeforeCheck> {
    let state = Applying::start(private, &Config::default(), String::new());
    let run = Plan::deploy(Scope::default()).run.unwrap();
    state.after_playbook(apply, outcome, &Targets::new(), &run, &Config::default())
}

fn refreshed(mut private: PrivateState, lines: &[String]) -> PrivateState {
    let policy = Policy { diff: true, ..Policy::default() };
    private.observed.check = judge(&run(lines), &Scope::default(), &private, &policy).observation;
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
            (BlindSpotReason::InDoubt, "Hidden fix"),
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

        let brief = assess(&Policy { brief: true, ..Policy::default() }, &private).texts;
        assert_eq!(Vec::from_iter(brief["node1"].keys()), ["(handlers)", "Install the settings"]);
        assert_eq!(brief["node1"]["(handlers)"].wanted, "Reload");
    }
}

#[test]
fn a_host_that_is_owed_a_handler_is_drifted_until_an_apply_has_run_it() {
    for release in RELEASES {
        let failed = run(&lines(release, "failed"));
        let outcome = ApplyOutcome::of(Some(&failed), &Default::default(), &Policy::default());
        let private = after_playbook(applied(release), &failed, &outcome);
        let private = PrivateState::decode(&private.encode()).unwrap();

        // This check finds every task converged, and no rule hides a debt.
        let private = refreshed(private, &lines(release, "baseline"));
        let everything = IgnoreRule { task: Some("*".into()), ..IgnoreRule::default() };
        let policy = Policy { ignore_drift: vec![everything], ..Policy::default() };
        let assessment = assess(&policy, &private);
        assert_eq!(Vec::from_iter(&assessment.drifted), ["node1"], "{release}");
        assert_eq!(Vec::from_iter(assessment.texts["node1"].keys()), ["Handler: Reload"]);

        let apply = run(&lines(release, "apply"));
        let paid = after_playbook(private, &apply, &ApplyOutcome::default());
        assert!(paid.applied.debts.is_empty(), "{release}");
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
fn a_check_that_runs_out_of_time_says_so_also_before_it_has_named_a_host() {
    for release in RELEASES {
        let (private, whole) = (applied(release), lines(release, "baseline"));
        for length in [0, 1, whole.len() / 2] {
            let end = ProcessEnd::TimedOut(Duration::from_secs(3));
            let check = FinishedRun { end, ..run(&whole[..length]) };
            let seen = judge(&check, &Scope::default(), &private, &Policy::default()).observation;
            let reasons: Vec<_> = seen.unknown().map(|(_, unknown)| &unknown.why).collect();
            let expected = "Ansible did not finish within 3s (`timeouts.check`).";
            assert_eq!(reasons, [expected; 2], "{release} {length}");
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
        assert_eq!(Vec::from_iter(&stops[0].handlers_not_run), ["Reload"], "{release}");
        assert!(stops[1].handlers_not_run.is_empty(), "{release}");

        let problem = failure::unfinished(&hosts, None, None).unwrap();
        assert_eq!(problem.summary, "Task \"Last\" failed on node1");
        assert!(
            problem.detail.starts_with("On node1:\nsite.yml:24 (fail)\nIt broke.\n\nOn node2:\n"),
            "{}",
            problem.detail
        );
    }
}

#[test]
fn doubt_reaches_each_task_that_depends_on_a_root_and_no_other() {
    let expected = [
        ("Changes", None),
        ("Insist", Some("Probe")),
        ("Listed after an exit", Some("Probe")),
        ("Listed by a fact that was never set", Some("Probe")),
        ("Listed by an included fact", Some("Probe")),
        ("Listed by check mode", Some("Mode")),
        ("Listed by way of a fact", Some("Probe")),
        ("Listed exit", Some("Probe")),
        ("Listed handler of a change", Some("Changes")),
        ("Listed handler of a skipped task", Some("Skipped in a block")),
        ("Listed in an include", Some("Probe")),
        ("Listed include", Some("Probe")),
        ("Listed loop", Some("Probe")),
        ("Listed rescue that never ran", Some("Skipped in a block")),
        ("Listed rescue that ran", Some("Probe")),
        ("Listed rest of a block", Some("Probe")),
        ("Probe", None),
        ("Real", None),
        ("Skipped in a block", None),
    ];
    for release in RELEASES {
        let private = applied_by(release, ["coverage-apply", "coverage-baseline"]);
        let mut listed: Vec<_> = private
            .applied
            .blind_spots
            .iter()
            .map(|it| (&*it.task, it.cause.as_ref().map(|cause| &*cause.task)))
            .collect();
        listed.sort();
        assert_eq!(listed, expected, "{release}");

        let check = run(&lines(release, "coverage-baseline"));
        let verdict = judge(&check, &Scope::default(), &private, &Policy::default());
        assert!(verdict.observation.hosts["node1"].is_clean("node1", &Policy::default()));
        assert!(verdict.blind_spots.is_empty(), "{release}: {:?}", verdict.blind_spots);
    }
}

#[test]
fn a_result_that_is_lost_or_misread_makes_its_host_unknown() {
    for release in RELEASES {
        let private = applied(release);
        let whole = lines(release, "drifted");
        let of_a_task =
            |line: &str| line.starts_with("{\"result\"") || line.starts_with("{\"evaluated\"");
        for index in (0..whole.len()).filter(|index| of_a_task(&whole[*index])) {
            let mut lacking = whole.clone();
            lacking.remove(index);
            let seen = refreshed(private.clone(), &lacking).observed.check;
            assert_eq!(seen.unknown().count(), 1, "{release}: {}", whole[index]);
        }

        let misread: Vec<_> = whole
            .iter()
            .map(|line| line.replace("\"status\": \"changed\"", "\"status\": \"ok\""))
            .collect();
        let seen = assess(&Policy::default(), &refreshed(private, &misread));
        assert_eq!(seen.status, ResourceStatus::Unknown);
        let why = &seen.texts["node1"]["(not checked)"].observed;
        assert_eq!(why, "Ansible counted changed tasks other than those it reported");
    }
}

#[test]
fn a_host_that_nothing_has_looked_at_is_not_clean() {
    assert_eq!(status(&applied("2.19")), ResourceStatus::Unknown);
}

#[test]
fn a_watched_path_that_a_check_did_not_read_is_listed() {
    let policy = Policy { watch: vec!["/etc/app".to_owned()], ..Policy::default() };
    let check = run(&lines("2.19", "baseline"));
    let verdict = judge(&check, &Scope::default(), &applied("2.19"), &policy);
    let listed: Vec<_> = verdict.blind_spots.iter().map(|it| (it.reason, &*it.task)).collect();
    assert_eq!(listed, [(BlindSpotReason::WatchFailed, "watch: /etc/app")]);
}

#[test]
fn a_finding_with_no_diff_names_its_object_and_says_what_is_so() {
    let observed = |action: &str, arguments: &[&str]| {
        let rewrite = |line: &String| {
            let mut event: serde_json::Value = serde_json::from_str(line).unwrap();
            if event["task"]["name"] == "Install the settings" {
                event["task"]["action"] = action.into();
                event["task"]["arguments"] = arguments.into();
            } else if event["result"]["steps"][0]["path"].is_string() {
                let item = serde_json::json!({"status": "changed", "wanted": {"name": "shop"}});
                event["result"]["steps"][0] = item;
            }
            event.to_string()
        };
        let lines: Vec<_> = lines("2.19", "drifted").iter().map(rewrite).collect();
        let texts = assess(&Policy::default(), &refreshed(applied("2.19"), &lines)).texts;
        texts["node1"]["Install the settings"].observed.clone()
    };

    let database = "community.postgresql.postgresql_db";
    assert_eq!(
        observed(database, &["login_user", "name"]),
        "@@ postgresql_db shop @@\nstate: absent"
    );
    assert!(observed(database, &["name", "owner"]).ends_with("absent, or with other settings"));
    assert_eq!(observed("htpasswd", &["name", "password"]), "@@ htpasswd shop @@\ndiffers");
}
