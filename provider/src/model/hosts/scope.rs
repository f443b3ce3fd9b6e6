//! The hosts that a run may touch.

use std::net::Ipv6Addr;

use serde::Serialize;

use crate::model::support::Hosts;

/// The hosts that a run may touch, within the user's `limit`. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Scope {
    /// If a set is given, every other host is left out.
    pub only: Option<Hosts>,
    /// The hosts that are left out, even if they are in `only`.
    #[serde(rename = "excluded")]
    pub except: Hosts,
}

impl Scope {
    pub fn only(hosts: Hosts) -> Scope {
        Scope { only: Some(hosts), except: Hosts::new() }
    }

    pub fn except(except: Hosts) -> Scope {
        Scope { only: None, except }
    }

    pub fn no_host() -> Scope {
        Scope::only(Hosts::new())
    }

    /// Returns the hosts that are in both scopes.
    pub fn and(&self, other: &Scope) -> Scope {
        let only = match (&self.only, &other.only) {
            (Some(own), Some(others)) => Some(own & others),
            (own, others) => own.as_ref().or(others.as_ref()).cloned(),
        };
        Scope { only, except: &self.except | &other.except }
    }

    pub fn includes(&self, host: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(host)) && !self.except.contains(host)
    }

    pub fn is_everything(&self) -> bool {
        *self == Scope::default()
    }
}

/// Returns the patterns in the user's `limit`, one to an element.
pub fn limit_patterns(limit: &[String]) -> Vec<String> {
    limit.iter().flat_map(|entry| split_patterns(entry)).collect()
}

/// Splits one entry of `limit` as Ansible would. Ansible splits on colons only in text that has no
/// comma, so the entries cannot just be joined with commas.
fn split_patterns(entry: &str) -> Vec<String> {
    let is_regex_or_file = entry.starts_with(['~', '@']);
    let is_ipv6 = entry.trim_start_matches(['!', '&']).parse::<Ipv6Addr>().is_ok();
    let splits_on_colons = !is_regex_or_file && !is_ipv6 && !entry.contains(',');

    // The colon in `web[0:2]` belongs to a range.
    let mut in_brackets = false;
    let is_separator = |character: char| {
        in_brackets = character == '[' || (in_brackets && character != ']');
        character == ',' || (character == ':' && splits_on_colons && !in_brackets)
    };
    let patterns = entry.split(is_separator).map(str::trim);
    patterns.filter(|pattern| !pattern.is_empty()).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_split_as_ansible_would_split_each_entry() {
        let limit = ["web:&prod".to_owned(), "db[0:2]".to_owned(), "::1".to_owned()];
        assert_eq!(limit_patterns(&limit), ["web", "&prod", "db[0:2]", "::1"]);
    }
}
