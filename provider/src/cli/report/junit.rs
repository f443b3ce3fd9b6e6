//! Lays a report out as JUnit XML: a suite for each resource, with a case for each of its hosts and
//! one for what will run.

use std::collections::HashMap;
use std::io;

use itertools::Itertools;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::run_sections::{ResourceRuns, RunsByTitle};
use super::summary::{FleetFinding, HostStatus, ResourceSummary, Summary};
use super::text::section_text;
use crate::model::drift::Attribution;
use crate::model::support::{indent, list, printable};

type Xml = Writer<Vec<u8>>;

struct Case {
    name: String,
    /// A case with no fault passes.
    fault: Option<CaseFault>,
    /// The text of the element `system-out`, which is left out if this is empty.
    output: String,
}

struct CaseFault {
    /// The XML element: `failure`, `error` or `skipped`.
    element: &'static str,
    message: String,
    text: String,
}

pub fn render(summary: &Summary, forbid_commands: bool) -> io::Result<String> {
    let mut runs = RunsByTitle::of(summary);
    let mut suites = Vec::new();
    for resource in &summary.resources {
        let mut cases = cases(resource);
        cases.extend(run_case(&runs.take([resource.title()]), forbid_commands));
        suites.push((resource.title(), cases));
    }
    for (title, own) in runs.rest() {
        suites.push((title, Vec::from_iter(run_case(&own, forbid_commands))));
    }
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let all = suites.iter().flat_map(|(_, cases)| cases).collect_vec();
    write_with_counts(&mut xml, "testsuites", "Ansible drift", &all, |xml| {
        suites.iter().try_for_each(|(title, cases)| {
            write_with_counts(xml, "testsuite", title, &cases.iter().collect_vec(), |xml| {
                cases.iter().try_for_each(|case| write_case(xml, title, case))
            })
        })
    })?;
    Ok(String::from_utf8_lossy(&xml.into_inner()).into_owned() + "\n")
}

/// Returns a case for each host. A case for the resource itself is added if it has no hosts, if
/// files were edited, or if it is not clean and the case of no host says so.
fn cases(resource: &ResourceSummary) -> Vec<Case> {
    let mut findings = HashMap::<_, Vec<_>>::new();
    for finding in &resource.findings {
        finding.hosts.iter().for_each(|host| findings.entry(host).or_default().push(finding));
    }
    let fault =
        |element, message: &str, text| Some(CaseFault { element, message: message.into(), text });
    let of_host = |(host, status): (&String, &HostStatus)| {
        let own = findings.get(host).into_iter().flatten();
        let why = resource.why_not_checked(host).to_owned();
        let fault = match status {
            HostStatus::InSync => None,
            HostStatus::Drifted => {
                let tasks = list(own.clone().map(|finding| &finding.task).unique());
                let mut texts = own.map(|FleetFinding { task, lines, attributions, .. }| {
                    let who = attributions.get(host).map(Attribution::text).unwrap_or_default();
                    format!("{task}\n{}", indent(&format!("{lines}\n{who}"), "  "))
                });
                fault("failure", &format!("drifted: {tasks}"), texts.join("\n"))
            }
            HostStatus::Outdated => {
                let effects = resource.edit_effects.get(host).into_iter().flatten();
                let mut texts =
                    effects.map(|(task, lines)| format!("{task}\n{}", indent(lines, "  ")));
                // A held host that has missed a change leaves its resource clean.
                let element = if resource.is_clean() { "skipped" } else { "failure" };
                fault(element, "outdated: a run would or may change it", texts.join("\n"))
            }
            HostStatus::Failed => {
                fault("error", "the last apply did not finish", resource.failed_hosts[host].clone())
            }
            HostStatus::Unknown if !resource.is_clean() => fault("error", "not checked", why),
            HostStatus::Unknown | HostStatus::Untargeted => fault("skipped", "not checked", why),
        };
        Case { name: host.clone(), fault, output: String::new() }
    };
    let mut cases = resource.hosts.iter().map(of_host).collect_vec();
    let has_failure =
        cases.iter().flat_map(|case| &case.fault).any(|fault| fault.element != "skipped");
    if cases.is_empty()
        || !resource.edited_files.is_empty()
        || !(resource.is_clean() || has_failure)
    {
        let text = resource.edited_files.iter().map(|file| format!("edited: {file}")).join("\n");
        let fault = fault("failure", &resource.status, text).filter(|_| !resource.is_clean());
        cases.push(Case { name: "(resource)".to_owned(), fault, output: String::new() });
    }
    cases
}

/// Returns the case that tells what will run, if anything does. Only `--forbid-commands` fails it.
fn run_case(runs: &ResourceRuns, forbid_commands: bool) -> Option<Case> {
    let output = runs.sections().iter().map(section_text).join("\n");
    let fault = runs.hidden_effects().filter(|_| forbid_commands).map(|section| CaseFault {
        element: "failure",
        message: "the apply may have effects that the plan cannot show".to_owned(),
        text: section_text(&section),
    });
    (!output.is_empty()).then(|| Case { name: "(will run)".to_owned(), fault, output })
}

/// Writes an element whose attributes count `cases` by their outcome.
fn write_with_counts(
    xml: &mut Xml,
    element: &str,
    name: &str,
    cases: &[&Case],
    content: impl FnOnce(&mut Xml) -> io::Result<()>,
) -> io::Result<()> {
    let faults = cases.iter().flat_map(|case| &case.fault).counts_by(|fault| fault.element);
    let count = |element| faults.get(element).unwrap_or(&0).to_string();
    let attributes = [
        ("name", printable(name)),
        ("tests", cases.len().to_string()),
        ("failures", count("failure")),
        ("errors", count("error")),
        ("skipped", count("skipped")),
    ];
    let attributes = attributes.iter().map(|(name, value)| (*name, value.as_str()));
    xml.create_element(element).with_attributes(attributes).write_inner_content(content).map(drop)
}

/// XML has no way to write a control character, so each text is made printable first.
fn write_case(xml: &mut Xml, suite: &str, case: &Case) -> io::Result<()> {
    let (suite, name) = (printable(suite), printable(&case.name));
    let element =
        xml.create_element("testcase").with_attributes([("classname", &*suite), ("name", &*name)]);
    if case.fault.is_none() && case.output.is_empty() {
        return element.write_empty().map(drop);
    }
    let text = |text: &str| BytesText::new(&text.lines().map(printable).join("\n")).into_owned();
    let content = |xml: &mut Xml| {
        if let Some(fault) = &case.fault {
            xml.create_element(fault.element)
                .with_attribute(("message", &*printable(&fault.message)))
                .write_text_content(text(&fault.text))?;
        }
        if !case.output.is_empty() {
            xml.create_element("system-out").write_text_content(text(&case.output))?;
        }
        Ok(())
    };
    element.write_inner_content(content).map(drop)
}
