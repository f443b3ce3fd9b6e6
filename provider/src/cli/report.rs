//! `report`: the drift in a saved plan, for people, pull requests and scripts.

use std::io::Read;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value as Json;

use super::Outcome;
use crate::model::summary::{Resource, Summary};
use crate::model::support::text::{count, indent, list, printable};

#[derive(clap::Args)]
pub struct Report {
    /// The output of `terraform show -json PLANFILE`, or `-` for standard input
    file: PathBuf,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Exit 3 if the plan would destroy or recreate a host that Ansible has configured
    #[arg(long)]
    forbid_rebuild: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

/// A heading, and under it entries that each have a title and perhaps a block of lines.
type Section = (&'static str, Vec<(String, String)>);

impl Report {
    pub fn run(self) -> Outcome {
        let mut bytes = Vec::new();
        let read = match self.file.to_str() {
            Some("-") => std::io::stdin().read_to_end(&mut bytes),
            _ => std::fs::File::open(&self.file).and_then(|mut file| file.read_to_end(&mut bytes)),
        };
        read.map_err(|error| format!("cannot read `{}`: {error}", self.file.display()))?;
        let plan = parse(&bytes).map_err(|error| {
            format!("the input is not JSON ({error}); make it with `terraform show -json PLANFILE`")
        })?;
        let summary = Summary::of(&plan)?;
        let output = match self.format {
            Format::Text => text(&summary),
            Format::Markdown => markdown(&summary),
            Format::Json => serde_json::to_string_pretty(&summary)? + "\n",
        };
        let status = match summary.clean {
            _ if self.forbid_rebuild && summary.rebuilds() => 3,
            true => 0,
            false => 2,
        };
        Ok((output, status))
    }
}

/// Variables at their deepest nest beyond serde_json's usual limit once their types are added.
pub fn parse(bytes: &[u8]) -> Result<Json, String> {
    let bytes = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes);
    let depths = bytes.iter().scan(0_i64, |depth, byte| {
        *depth += i64::from(matches!(byte, b'[' | b'{')) - i64::from(matches!(byte, b']' | b'}'));
        Some(*depth)
    });
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    if depths.max().unwrap_or(0) < 400 {
        parser.disable_recursion_limit();
    }
    Json::deserialize(&mut parser)
        .and_then(|json| parser.end().map(|()| json))
        .map_err(|error| error.to_string())
}

fn headline(summary: &Summary) -> String {
    let all = count(summary.resources.len(), "`ansible_run` resource");
    match summary.resources.iter().filter(|resource| !resource.is_clean()).count() {
        0 if summary.resources.is_empty() => {
            "The plan has no applied `ansible_run` resource.".to_owned()
        }
        0 => format!("No drift was found in {all}."),
        some => format!("Not in sync: {some} of {all}."),
    }
}

fn sections(resource: &Resource) -> Vec<Section> {
    let field = |entry: &Json, name: &str| entry[name].as_str().unwrap_or_default().to_owned();
    let line = |title: String| (title, String::new());
    let by_host = |hosts: &std::collections::BTreeMap<String, String>| {
        hosts.iter().map(|(host, why)| (host.clone(), why.clone())).collect()
    };
    let drift = resource.drift.iter().flat_map(|(host, tasks)| {
        let bare = tasks.is_empty().then(|| line(host.clone()));
        tasks
            .iter()
            .map(move |(task, lines)| (format!("{host}: {task}"), lines.clone()))
            .chain(bare)
    });
    let holds = resource.holds.iter().map(|(host, hold)| {
        let until = hold["until"].as_str().map_or(String::new(), |until| format!(" until {until}"));
        line(format!("{host}{until}: {}", field(hold, "reason")))
    });
    let blind = resource
        .unchecked
        .iter()
        .map(|each| line(format!("{}: {}", field(each, "task"), field(each, "reason"))));
    let rebuilt = Some(list(&resource.rebuilt_hosts)).filter(|hosts| !hosts.is_empty());
    let sections = [
        ("Would be destroyed or recreated", rebuilt.into_iter().map(line).collect()),
        ("Last apply did not finish", by_host(&resource.failed_hosts)),
        ("Drift", drift.collect()),
        ("Edited since the last apply", resource.edited_files.iter().cloned().map(line).collect()),
        ("Could not be checked", by_host(&resource.unknown_hosts)),
        ("Held", holds.collect()),
        ("Blind spots", blind.collect()),
    ];
    sections.into_iter().filter(|(_, entries): &Section| !entries.is_empty()).collect()
}

fn status(resource: &Resource) -> String {
    let why = if resource.checked { "" } else { " (never checked, since on_drift is \"ignore\")" };
    format!("{}{why}", resource.status)
}

fn text(summary: &Summary) -> String {
    let mut lines = vec![headline(summary)];
    for resource in &summary.resources {
        lines.push(format!(
            "\n{}",
            printable(&format!("{}: {}", resource.address, status(resource)))
        ));
        for (heading, entries) in sections(resource) {
            lines.push(format!("  {heading}:"));
            for (title, block) in entries {
                lines.push(format!("    {}", printable(&title)));
                lines.extend(block.lines().map(|line| format!("      {}", printable(line))));
            }
        }
    }
    lines.join("\n") + "\n"
}

/// All text from the plan goes into code spans and blocks, where it cannot be markup or a mention.
fn markdown(summary: &Summary) -> String {
    let mut parts = vec![format!("## Ansible drift\n\n{}", headline(summary))];
    for resource in &summary.resources {
        parts.push(format!("### {}: {}", span(&resource.address), span(&status(resource))));
        for (heading, entries) in sections(resource) {
            let entries = entries.iter().map(|(title, block)| {
                let block = block.lines().map(printable).collect::<Vec<_>>().join("\n");
                let fence = fence(&block, 3);
                match block.is_empty() {
                    true => format!("- {}", span(title)),
                    false => format!(
                        "- {}\n{}",
                        span(title),
                        indent(&format!("{fence}diff\n{block}\n{fence}"), "  ")
                    ),
                }
            });
            parts.push(format!("**{heading}**\n\n{}", entries.collect::<Vec<_>>().join("\n")));
        }
    }
    parts.join("\n\n") + "\n"
}

fn span(text: &str) -> String {
    let (text, fence) = (printable(text), fence(text, 1));
    let padding = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// Longer than any run of backticks in `text`.
fn fence(text: &str, shortest: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(shortest.max(longest + 1))
}
