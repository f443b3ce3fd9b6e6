//! Many hosts and several plans, in each format.

use std::process::Command;

use serde_json::{Value as Json, json};

use crate::findings::{finding, with_details};
use crate::plan::{ADDRESS, Plan, Report, merged};

pub const HOSTILE: &str =
    "</pre><script>document.title='taken'</script>]]>&\"\\{{7*7}}\u{1b}\u{ffff}";

fn config(host: &str, line: &str) -> Json {
    let side = |line| format!("@@ /etc/app/{host}.conf:1 @@\n{line}");
    finding("Install app.conf", &side(line), &side("workers = 4"))
}

/// Of the hosts `web0` and so on, the first is clean, the second is down, and the third is odd.
fn fleet(size: usize) -> Plan {
    let hosts = (0..size).map(|number| {
        let name = format!("web{number}");
        let mut findings = vec![config(&name, "workers = 8")];
        let seen = match number {
            0 => json!({"result": "judged"}),
            1 => json!({"result": "not_checked", "reason": "unreachable"}),
            2 => {
                let who = json!({"changed_at": "2030-01-30T21:04:10Z", "is_exact": true, "evidence": ["ops was logged in"]});
                let rogue = finding("track: users", "@@ user:temp @@\nadded since the last apply", "");
                findings.push(merged(&rogue, &json!({"unmanaged": true, "attribution": who})));
                json!({"result": "judged", "findings": findings})
            }
            _ => json!({"result": "judged", "findings": findings, "handlers": ["Restart"]}),
        };
        (name, seen)
    });
    let drifted: Vec<_> = (2..size).map(|number| format!("web{number}")).collect();
    let attributes = json!({"status": "drifted", "drifted_hosts": drifted, "hold": {"web3": {"reason": "Debugging"}}});
    let blind_spots = [json!({"task": "Migrate", "reason": "is skipped in check mode"})];
    with_details(attributes, json!({"hosts": hosts.collect::<Json>(), "blind_spots": blind_spots}))
}

fn hostile() -> Plan {
    let who = json!({"changed_at": HOSTILE, "is_exact": true, "evidence": [HOSTILE]});
    let found = merged(&finding(HOSTILE, HOSTILE, "x"), &json!({"attribution": who}));
    let details = json!({"hosts": {HOSTILE: {"result": "judged", "findings": [found]}}});
    with_details(json!({"status": "drifted", "drifted_hosts": [HOSTILE]}), details)
}

#[test]
fn one_finding_on_many_hosts_is_one_entry_and_the_odd_one_comes_first() {
    insta::assert_snapshot!(fleet(14).report("").exits(2).text, @r"
    Not in sync: 1 of 1 `ansible_run` resource.

    ansible_run.app: drifted
      Drift:
        web2: track: users (odd one out)
          @@ user:temp @@
          added since the last apply
          changed at 2030-01-30T21:04:10Z
          ops was logged in
        12 hosts, all but web0 and web1: Install app.conf
          on web10 web11 web12 web13 web2 web3
          on web4 web5 web6 web7 web8 web9
            @@ /etc/app/<host>.conf:1 @@
          - workers = 8
          + workers = 4
      Handlers that would run:
        11 hosts, all but web0, web1 and web2: Restart
          on web10 web11 web12 web13 web3 web4
          on web5 web6 web7 web8 web9
      Could not be checked:
        web1
          unreachable
      Held:
        web3: Debugging
      Blind spots:
        Migrate: is skipped in check mode
    ");
    let findings = &fleet(200).report_json()["resources"][0]["findings"];
    assert_eq!(findings.as_array().unwrap().len(), 2);
    assert_eq!(findings[1]["hosts"].as_array().unwrap().len(), 198);
}

#[test]
fn many_instances_of_one_resource_are_one_fleet() {
    let instances = (0..50).map(|number| {
        let host = format!("web{number}");
        let details = json!({"version": 1, "hosts": {&host: {"result": "judged", "findings": [config(&host, "x")]}}});
        let values = json!({"status": "drifted", "drifted_hosts": [host], "details": details.to_string()});
        json!({"address": format!("{ADDRESS}[{number}]"), "type": "ansible_run", "values": values})
    });
    let mut plan = fleet(3);
    plan.0["prior_state"]["values"]["root_module"]["resources"] = instances.collect();
    plan.0["resource_changes"] = json!([]);
    let report = plan.report("");
    report.has("ansible_run.app[*] (50 instances): drifted").has("50 hosts: Install app.conf");
    assert_eq!(report.text.matches("workers = 4").count(), 1);
}

#[test]
fn several_plans_are_workspaces_named_after_their_files_or_folders() {
    let folder = tempfile::tempdir().unwrap();
    let plans = [("prod", fleet(4)), ("staging", Plan::no_op(json!({})))];
    for (name, plan) in &plans {
        std::fs::create_dir(folder.path().join(name)).unwrap();
        for file in [format!("{name}.json"), format!("{name}/plan.json")] {
            std::fs::write(folder.path().join(file), plan.0.to_string()).unwrap();
        }
    }
    let report = |arguments| Report::of(folder.path(), arguments);
    for files in ["staging.json prod.json", "staging/plan.json prod/plan.json"] {
        report(files).exits(2).has("1 of 2").has("prod: ansible_run.app: drifted").has("staging: ");
    }
    report("prod.json staging.json --format prometheus").has(r#"workspace="staging""#);
    report("prod.json prod.json").exits(1).has("given twice");
    report("prod.json prod").exits(1).has("cannot read `prod`");
    report("prod.json staging.json --plan-log x").exits(1).has("once for each plan");
}

#[test]
fn markdown_fits_a_comment_and_says_what_it_left_out() {
    fleet(1000).report("--format markdown").has("`web999`").lacks("Left out");
    let hosts = (0..1000).map(|number| {
        let text = format!("{number} {}\n", "é".repeat(390)).repeat(40);
        (
            format!("web{number}"),
            json!({"result": "judged", "findings": [finding("Motd", &text, "")]}),
        )
    });
    let hosts: Json = hosts.collect();
    let names: Vec<_> = hosts.as_object().unwrap().keys().collect();
    let plan =
        with_details(json!({"status": "drifted", "drifted_hosts": names}), json!({"hosts": hosts}));
    let report = plan.report("--format markdown");
    report.exits(2).has("**Left out to fit a comment:** 995 items, 175 lines.");
    assert!(report.text.len() < 65_536);
}

#[test]
fn junit_has_a_case_for_each_host_and_fails_unless_the_plan_is_clean() {
    let counts = |plan: Plan| {
        let text = plan.report("--format junit").text;
        let xml = roxmltree::Document::parse(&text).unwrap();
        ["tests", "failures", "errors"]
            .map(|name| xml.root_element().attribute(name).unwrap().to_owned())
            .join(" ")
    };
    assert_eq!(counts(fleet(5)), "5 3 1");
    assert_eq!(counts(Plan::no_op(json!({}))), "1 0 0");
    assert_eq!(counts(Plan::no_op(json!({"status": "outdated", "hosts": {}}))), "1 1 0");
    fleet(5).report("--format junit").has("+ workers = 4").has("ops was logged in");

    let text = hostile().report("--format junit").text;
    let xml = roxmltree::Document::parse(&text).unwrap();
    let failure = xml.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert!(failure.text().unwrap().contains(r#"</script>]]>&"\{{7*7}}\u{1b}"#));
}

#[test]
fn prometheus_gets_gauges_for_each_resource_and_host() {
    let labels = r#"resource="ansible_run.app""#;
    fleet(5)
        .report("--format prometheus")
        .exits(2)
        .has(&format!("terraform_ansible_hosts{{{labels},status=\"drifted\",workspace=\"\"}} 3\n"))
        .has(&format!("_host_findings{{host=\"web2\",{labels},workspace=\"\"}} 2\n"))
        .has(&format!("_host_in_sync{{host=\"web1\",{labels},workspace=\"\"}} 0\n"))
        .has(&format!("_plan_timestamp_seconds{{{labels},workspace=\"\"}} 1896091205\n"));
    hostile().report("--format prometheus").has(r#"]]>&\"\\{{7*7}}\\u{1b}"#);
}

#[test]
fn prometheus_counts_the_findings_that_were_cut() {
    let web = json!({"result": "judged", "findings": vec![config("web", "x"); 20], "omitted_findings": 4880});
    with_details(
        json!({"status": "drifted", "drifted_hosts": ["web"]}),
        json!({"hosts": {"web": web}}),
    )
    .report("--format prometheus")
    .has("_host_findings{host=\"web\",resource=\"ansible_run.app\",workspace=\"\"} 4900\n");
}

#[test]
fn a_single_plan_can_be_named() {
    let plan = fleet(3);
    plan.report("--name prod --format prometheus")
        .exits(2)
        .has("workspace=\"prod\"")
        .lacks("=\"\"");
    plan.report("--name prod").has("prod: ansible_run.app: drifted");
    plan.report("--name=").exits(1).has("--name");
    plan.report("plan.log --name prod").exits(1).has("`--name` is for a single plan");
}

#[test]
fn a_host_that_edited_files_would_change_is_clean_in_no_format() {
    let hosts = json!({
        "changed": {"result": "judged", "edit_findings": [config("changed", "x")]},
        "unforeseen": {"result": "judged", "outdated": true},
        "untouched": {"result": "judged"},
    });
    let edited = json!({"status": "outdated", "edited_files": ["app.j2"]});
    let plan = with_details(edited, json!({"hosts": hosts}));

    let statuses = json!({"changed": "outdated", "unforeseen": "outdated", "untouched": "in_sync"});
    assert_eq!(plan.report_json()["resources"][0]["hosts"], statuses);
    let [junit, page, gauges] =
        ["junit", "html", "prometheus"].map(|format| plan.report(&format!("--format {format}")));
    let junit = roxmltree::Document::parse(&junit.has("+ workers = 4").text).unwrap();
    for (host, status) in statuses.as_object().unwrap() {
        let is_clean = status == "in_sync";
        let case = junit.descendants().find(|node| node.attribute("name") == Some(host)).unwrap();
        assert_eq!(case.has_children(), !is_clean, "{host}");
        page.has(&format!("<tr data-status={status}><th>{host}</th>"));
        let labels = format!("host=\"{host}\",resource=\"{ADDRESS}\",workspace=\"\"");
        gauges.has(&format!("_host_in_sync{{{labels}}} {}\n", u8::from(is_clean)));
    }
}

#[test]
fn the_page_names_no_other_file_and_has_no_markup_of_a_hosts() {
    let page = hostile().report("--format html");
    page.has("&lt;script&gt;").has("{{7*7}}").lacks("src=").lacks("://");
    assert_eq!(page.text.matches("<script>").count(), 1);
}

/// `make test-slow` runs this.
#[test]
#[ignore = "slow"]
fn in_a_browser_the_filters_work_on_a_thousand_hosts() {
    let folder = tempfile::tempdir().unwrap();
    let open = |plan: &Plan, query: &str| {
        let page = folder.path().join("page.html");
        std::fs::write(&page, plan.report("--format html").text).unwrap();
        let output = Command::new("chromium")
            .args(["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"])
            .arg("--host-resolver-rules=MAP * ~NOTFOUND")
            .arg(format!("--user-data-dir={}", folder.path().display()))
            .arg(format!("file://{}{query}", page.display()))
            .output();
        String::from_utf8(output.expect("Chromium is installed").stdout).unwrap()
    };
    let plan = fleet(1000);
    let shown = |query| {
        let page = open(&plan, query);
        let rows =
            page.lines().filter(|line| line.starts_with("<tr data-") && !line.contains("hidden"));
        rows.map(|row| row.split(['<', '>']).nth(4).unwrap().to_owned()).collect::<Vec<_>>()
    };
    let all = shown("");
    assert_eq!((all.len(), &all[..2]), (1000, &["web1".to_owned(), "web2".to_owned()][..]));
    assert_eq!(shown("?find=user:temp"), ["web2"]);
    assert_eq!(shown("?find=WEB999"), ["web999"]);
    assert_eq!(shown("?status=in_sync"), ["web0"]);
    assert!(open(&hostile(), "").contains("<title>Ansible drift</title>"));
}
