//! `--plan-log`, with logs as people and CI systems save them.

use serde_json::{Value as Json, json};

use crate::plan::{ADDRESS, Plan, Report};

const PREVIEW: &str = "A check with the new arguments finds:

web1 and web2:
  Install `app` @all
    - ```
    + staging
web3:
  (not checked)
    unreachable:
... and 3 more lines";

/// The log of a command that ran for the first ten seconds of `minute`. That of the plan is `00`.
fn log(minute: &str, address: &str, preview: &str) -> String {
    let message = |second: &str, kind: &str, diagnostic: Json| {
        let time = format!("2030-01-31T13:{minute}:{second}+01:00");
        let line =
            json!({"@level": "info", "@timestamp": time, "type": kind, "diagnostic": diagnostic});
        format!("{line}\n")
    };
    let warning = |summary: &str, detail: &str| {
        let diagnostic = json!({"summary": summary, "detail": detail, "address": address});
        message("10.0", "diagnostic", diagnostic)
    };
    message("05.9", "version", Json::Null)
        + &warning("Preview of site.yml with the new arguments (id 1)", preview)
        + &warning("web1 is held", "This is no preview.")
}

fn report(log: impl AsRef<[u8]>) -> Report {
    Plan::new_variable().report_with_log("--plan-log plan.log --format markdown", log.as_ref())
}

#[test]
fn the_preview_is_shown_by_host_and_task() {
    insta::assert_snapshot!(report(log("00", ADDRESS, PREVIEW)).exits(0).text, @r"
    ## Ansible drift

    Arguments change in 1 of 1 `ansible_run` resource.

    ### `ansible_run.app`: `in_sync (checked with the old arguments)`

    **Changed arguments**

    - `extra_vars`

    **With the new arguments**

    - `` web1 and web2: Install `app` @all ``
      ````diff
      - ```
      + staging
      ````
    - `web3: (not checked)`
      ```diff
      unreachable:
      ```
    - `... and 3 more lines`

    **Will run**

    - `web1 (the arguments have changed)`
    ");
    report(log("00", ADDRESS, "A check finds nothing.")).has("A check finds nothing.");
}

#[test]
fn a_log_gives_the_same_report_however_it_was_saved() {
    let plain = log("00", ADDRESS, PREVIEW);
    let decorated = plain.lines().map(|line| format!("12:00 {{job}} \x1b[0m{line}\x1b[0m\n"));
    let variants = [
        format!("\u{feff}{plain}").into_bytes(),
        plain.replace('\n', "\r\n").into_bytes(),
        plain.replace('\n', "\r").into_bytes(),
        [b"$ terraform plan\n\n{\"other\": 1}\n\xff\n", plain.as_bytes(), b"Done"].concat(),
        decorated.collect::<String>().into_bytes(),
        plain.split_once('\n').unwrap().1.into(),
        (plain.clone() + &log("01", ADDRESS, "A later plan.")).into_bytes(),
    ];
    let expected = report(&plain).text;
    for variant in variants {
        assert_eq!(report(&variant).text, expected, "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn the_wrong_log_is_refused_with_the_cause() {
    let plain = log("00", ADDRESS, PREVIEW);
    let utf16 = plain.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let accented = log("00", ADDRESS, "caf\u{e9}");
    report(&accented).exits(0).has("caf\u{e9}");
    let windows_1252 = accented.chars().map(|letter| u8::try_from(letter).unwrap()).collect();
    let for_people = format!("Warning: Preview of site.yml with the new arguments\n\n{PREVIEW}");
    let cases = [
        (for_people.into_bytes(), "has none of Terraform's JSON messages"),
        (Plan::new_variable().0.to_string().into_bytes(), "has none of Terraform's JSON messages"),
        (Vec::new(), "has none of Terraform's JSON messages"),
        (utf16, "which are UTF-8"),
        (windows_1252, "line 2 that is not UTF-8"),
        (plain[..plain.len() - 9].into(), "line 3 that is cut short"),
        (log("01", ADDRESS, PREVIEW).into_bytes(), "is not from the command that made this plan"),
        (plain.replace("T13", "T12").into_bytes(), "is not from the command that made this plan"),
    ];
    for (log, cause) in cases {
        report(log).exits(1).has(cause).has("`terraform plan -json -out=PLANFILE >FILE`");
    }
    Plan::new_variable().report("--plan-log missing.log").exits(1).has("cannot read `missing.log`");
}

#[test]
fn a_preview_of_another_version_is_refused() {
    report(log("00", ADDRESS, PREVIEW).replace("(id 1)", "(id 1) [version 2]"))
        .exits(1)
        .has("`plan.log` has a preview of version 2")
        .has("use the release of the provider that made the plan");
}

#[test]
fn the_preview_of_another_resource_is_not_taken() {
    report(log("00", "ansible_run.other", PREVIEW))
        .exits(0)
        .has("Not checked: the plan's log has no preview of them.")
        .lacks("staging");
}
