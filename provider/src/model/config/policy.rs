//! The arguments that say how to check the hosts, and what to do about the result.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use wildmatch::WildMatch;

use crate::model::support::names::HostName;

/// A timeout must be shorter than this, so that no deadline overflows.
const ONE_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

/// A change to these arguments is saved, and does not by itself run the playbook.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub diff: bool,
    pub brief: bool,
    pub on_drift: Reaction,
    pub on_unreachable: Reaction,
    pub on_stale_plan: StalePlan,
    pub ignore_drift: Vec<IgnoreRule>,
    pub probes: Vec<String>,
    pub hold: BTreeMap<HostName, Hold>,
    pub watch: Vec<String>,
    pub remediate: Remediate,
    pub fast_check: OnByDefault,
    pub fast_check_max_age: MaxAge,
    pub destroy_playbook: Option<String>,
    pub lock: OnByDefault,
    pub forks: Option<u32>,
    pub log_file: Option<String>,
    pub verbosity: u8,
    pub timeouts: Timeouts,
}

/// A boolean argument that is true when it is unset.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct OnByDefault(pub bool);

/// How long a recording may stand in for a full check.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct MaxAge(#[serde(deserialize_with = "deserialize_duration")] pub Duration);

/// What a plan does about a host that has drifted or cannot be reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reaction {
    #[default]
    Update,
    Warn,
    Ignore,
}

/// What a repair does about drift that arose after its plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StalePlan {
    #[default]
    Warn,
    Fail,
}

/// Which hosts the repair of drift runs on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Remediate {
    #[default]
    All,
    Drifted,
}

/// An entry of `ignore_drift`. Each field is a glob, and an unset field matches everything.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct IgnoreRule {
    pub task: Option<String>,
    pub path: Option<String>,
    pub host: Option<String>,
}

/// An entry of `hold`, which keeps every apply off one host.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Hold {
    pub reason: String,
    /// The hold ends at this RFC 3339 time.
    pub until: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct Timeouts {
    #[serde(deserialize_with = "deserialize_duration")]
    pub connect: Duration,
    #[serde(deserialize_with = "deserialize_duration")]
    pub check: Duration,
    #[serde(deserialize_with = "deserialize_duration")]
    pub apply: Duration,
    #[serde(deserialize_with = "deserialize_duration")]
    pub lock: Duration,
}

impl IgnoreRule {
    /// Whether the rule covers a finding. A task in a role is labelled `role : name`, and the rule
    /// may name it with or without the role.
    pub fn matches(&self, host: &str, task: &str, path: Option<&str>) -> bool {
        let task_without_role = task.split_once(" : ").map(|(_, name)| name);
        field_matches(&self.host, Some(host))
            && field_matches(&self.path, path)
            && (field_matches(&self.task, Some(task))
                || field_matches(&self.task, task_without_role))
    }
}

impl Hold {
    pub fn expired_at(&self, now: Timestamp) -> bool {
        let Some(until) = &self.until else { return false };
        until.parse::<Timestamp>().is_ok_and(|until| now >= until)
    }
}

impl Default for OnByDefault {
    fn default() -> Self {
        OnByDefault(true)
    }
}

impl Default for MaxAge {
    fn default() -> Self {
        MaxAge(Duration::from_secs(24 * 3600))
    }
}

impl Default for Timeouts {
    fn default() -> Self {
        let minutes = |minutes: u64| Duration::from_secs(60 * minutes);
        Timeouts { connect: minutes(5), check: minutes(10), apply: minutes(60), lock: minutes(10) }
    }
}

/// Reads a duration such as `90s` or `1h30m`. It must be under a year, and not negative.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let signed: SignedDuration = text.parse().ok()?;
    Duration::try_from(signed).ok().filter(|duration| *duration < ONE_YEAR)
}

fn deserialize_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(input)?;
    parse_duration(&text).ok_or_else(|| D::Error::custom("not a duration"))
}

fn field_matches(glob: &Option<String>, text: Option<&str>) -> bool {
    match glob {
        Some(glob) => text.is_some_and(|text| WildMatch::new(glob).matches(text)),
        None => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_ignore_rule_needs_all_of_its_fields() {
        let rule = |json| IgnoreRule::deserialize(&json).unwrap();
        let matches = |json| rule(json).matches("web1", "app : Write [x]", Some("/etc/a/b.conf"));

        assert!(matches(json!({"task": "Write [x]"})));
        assert!(matches(json!({"task": "app : *", "path": "/etc/*.conf", "host": "web?"})));
        assert!(!matches(json!({"task": "Write*", "host": "db*"})));
        assert!(!rule(json!({"path": "*"})).matches("web1", "Start", None));
    }
}
