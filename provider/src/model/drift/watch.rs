//! Compares the watched paths and the tracked kinds of a host with what was accepted there.
//!
//! An entry of `watch` or a kind in `track` is a *root*. What is found under one is *unmanaged*.

use std::collections::BTreeMap;

use super::tracked::{self, Changes};
use crate::model::config::Policy;
use crate::model::drift::findings::{DiffTexts, Finding, FindingKind};
use crate::model::run::event::{Listing, TaskStatus};
use crate::model::run::trace::{HostTrace, Listed};
use crate::model::support::mask::Mask;
use crate::model::support::text::printable;

/// The key is a root.
pub type Listings = BTreeMap<String, Listing>;

/// Among the changes of a root, this one says why it cannot be listed any longer.
pub const NOT_LISTED: &str = "";

/// The provider's own plugins say this in place of a listing.
pub const NOT_POSIX: &str = "it has no POSIX shell";

const KEPT: &str =
    "KEPT: apply does not remove or restore it unless a task does, and stops reporting it";
const LEFT_ABSENT: &str =
    "LEFT ABSENT: apply does not restore it unless a task does, and stops reporting it";

/// A watched path starts with `/` or `~`.
pub fn is_tracked(root: &str) -> bool {
    !root.starts_with(['/', '~'])
}

/// It stands where the label of a task would.
pub fn label(root: &str) -> String {
    format!("{}: {root}", if is_tracked(root) { "track" } else { "watch" })
}

/// Returns what a run saw under the roots of `policy`, or `None` if it never got to the host.
pub fn listings(host: &HostTrace, policy: &Policy, mask: &Mask) -> Option<Listings> {
    let mut all = Listings::new();
    let (kinds, paths): (Vec<_>, Vec<_>) =
        policy.roots().into_iter().partition(|it| is_tracked(it));
    let parts: [(_, Option<&Listed>); 2] =
        [(paths, host.watched.as_ref()), (kinds, host.tracked.as_deref())];
    for (roots, listed) in parts.into_iter().filter(|(roots, _)| !roots.is_empty()) {
        match listed? {
            Ok(listings) => all.extend(listings.clone()),
            Err(result) if result.status == TaskStatus::Unreachable => return None,
            Err(result) => {
                let error = Listing::Error(mask.message(&result.message));
                all.extend(roots.into_iter().map(|root| (root.to_owned(), error.clone())));
            }
        }
    }
    Some(all)
}

/// Returns a finding for each entry that differs between the `accepted` listings and those of `now`.
pub fn findings(accepted: &Listings, now: &Listings, mask: &Mask) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (root, listing) in now {
        for difference in compare_listings(root, accepted.get(root), listing, mask) {
            let path = mask.text(difference.path);
            let observed = mask.text(&difference.observed);
            let texts = DiffTexts::under(&printable(&path), &observed, difference.wanted);
            let kind = FindingKind::Watched(root.clone());
            findings.push(Finding::new(kind, &label(root), Some(&path), texts));
        }
    }
    findings
}

/// By root, what would have to be accepted for there to be no finding.
pub fn changes(accepted: &Listings, now: &Listings) -> BTreeMap<String, Changes> {
    let of_root = |(root, listing): (&String, &Listing)| {
        let changes = match (accepted.get(root), listing) {
            (Some(Listing::Error(_)), Listing::Error(_)) => return None,
            (Some(old), _) if old == listing => return None,
            (_, Listing::Error(why)) => [(NOT_LISTED.to_owned(), Some(why.clone()))].into(),
            (Some(Listing::Entries(old)), Listing::Entries(new)) => tracked::changes(old, new),
            (_, Listing::Entries(new)) => tracked::changes(&BTreeMap::new(), new),
        };
        Some((root.clone(), changes))
    };
    now.iter().filter_map(of_root).collect()
}

struct Difference<'a> {
    path: &'a str,
    observed: String,
    /// This says what an apply will do about it.
    wanted: &'static str,
}

fn compare_listings<'a>(
    root: &'a str,
    accepted: Option<&'a Listing>,
    now: &'a Listing,
    mask: &Mask,
) -> Vec<Difference<'a>> {
    match (accepted, now) {
        (Some(Listing::Entries(old)), Listing::Entries(new)) if is_tracked(root) => {
            compare_names(root, old, new)
        }
        (Some(Listing::Entries(old)), Listing::Entries(new)) => compare_entries(old, new),
        // A path that could not be listed after the apply either is a blind spot, and not drift.
        (Some(Listing::Error(_)), Listing::Error(_)) => Vec::new(),
        (_, Listing::Error(error)) => {
            vec![Difference { path: root, observed: mask.message(error), wanted: "listed again" }]
        }
        (_, Listing::Entries(_)) => {
            let observed = "there is no earlier listing to compare with".to_owned();
            vec![Difference { path: root, observed, wanted: "accepted as it is" }]
        }
    }
}

fn compare_entries<'a>(
    old: &'a BTreeMap<String, String>,
    new: &'a BTreeMap<String, String>,
) -> Vec<Difference<'a>> {
    let mut differences = Vec::new();
    for (path, entry) in new {
        let observed = match old.get(path) {
            None => format!("added since the last apply ({})", mode_and_owner(entry)),
            Some(old_entry) if old_entry == entry => continue,
            Some(old_entry) if mode_and_owner(old_entry) == mode_and_owner(entry) => {
                "content changed since the last apply".to_owned()
            }
            Some(old_entry) => {
                format!("was {}, is now {}", mode_and_owner(old_entry), mode_and_owner(entry))
            }
        };
        differences.push(Difference { path, observed, wanted: KEPT });
    }
    for path in old.keys().filter(|path| !new.contains_key(*path)) {
        let observed = "removed since the last apply".to_owned();
        differences.push(Difference { path, observed, wanted: LEFT_ABSENT });
    }
    differences
}

fn compare_names<'a>(
    kind: &str,
    old: &'a BTreeMap<String, String>,
    new: &'a BTreeMap<String, String>,
) -> Vec<Difference<'a>> {
    let in_brackets =
        |value: &str| if value.is_empty() { String::new() } else { format!(" ({value})") };
    let gone = old.keys().filter(|name| !new.contains_key(*name));
    let differences = new.keys().chain(gone).filter_map(|name| {
        let (observed, wanted) = match (old.get(name), new.get(name)) {
            (Some(was), Some(is)) if was != is => (format!("was {was}; is now {is}"), KEPT),
            // The kind `packages` tells of those that come and go.
            _ if kind == "package_versions" => return None,
            (None, Some(is)) => (format!("added since the last apply{}", in_brackets(is)), KEPT),
            (Some(was), None) => {
                (format!("removed since the last apply{}", in_brackets(was)), LEFT_ABSENT)
            }
            _ => return None,
        };
        Some(Difference { path: name, observed: printable(&observed), wanted })
    });
    differences.collect()
}

/// An entry of a listing reads `MODE UID:GID DIGEST`.
fn mode_and_owner(entry: &str) -> String {
    printable(entry.rsplit_once(' ').map_or(entry, |(mode_and_owner, _digest)| mode_and_owner))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::run::event::ItemResult;

    fn mask() -> Mask {
        Mask::new(["hunter22".to_owned()])
    }

    fn entries(entries: &[(&str, &str)]) -> Listings {
        let entries = entries.iter().map(|(path, entry)| (path.to_string(), entry.to_string()));
        Listings::from([("/etc".to_owned(), Listing::Entries(entries.collect()))])
    }

    fn error(message: &str) -> Listings {
        Listings::from([("/etc".to_owned(), Listing::Error(message.to_owned()))])
    }

    fn observed(accepted: &Listings, now: &Listings) -> Vec<String> {
        findings(accepted, now, &mask()).into_iter().map(|finding| finding.brief.observed).collect()
    }

    #[test]
    fn each_kind_of_change_is_named() {
        let accepted = entries(&[
            ("/etc/edited", "0644 0:0 aa"),
            ("/etc/opened", "0600 0:0 aa"),
            ("/etc/removed", "0644 0:0 aa"),
            ("/etc/same", "0644 0:0 aa"),
        ]);
        let now = entries(&[
            ("/etc/added", "0644 0:0 aa"),
            ("/etc/edited", "0644 0:0 bb"),
            ("/etc/opened", "0666 0:0 aa"),
            ("/etc/same", "0644 0:0 aa"),
        ]);

        assert_eq!(
            observed(&accepted, &now),
            [
                "@@ /etc/added @@\nadded since the last apply (0644 0:0)",
                "@@ /etc/edited @@\ncontent changed since the last apply",
                "@@ /etc/opened @@\nwas 0600 0:0, is now 0666 0:0",
                "@@ /etc/removed @@\nremoved since the last apply",
            ]
        );
    }

    #[test]
    fn a_listing_that_cannot_be_compared_is_not_clean() {
        let no_earlier = ["@@ /etc @@\nthere is no earlier listing to compare with"];

        assert_eq!(observed(&entries(&[]), &error("denied")), ["@@ /etc @@\ndenied"]);
        assert_eq!(observed(&error("denied"), &entries(&[])), no_earlier);
        assert_eq!(observed(&Listings::new(), &entries(&[])), no_earlier);
    }

    #[test]
    fn a_path_that_never_could_be_listed_is_not_drift() {
        assert!(observed(&error("denied"), &error("too many entries")).is_empty());
    }

    #[test]
    fn a_secret_in_a_file_name_is_hidden() {
        let found = findings(&entries(&[]), &entries(&[("/etc/hunter22", "0644 0:0 aa")]), &mask());

        assert_eq!(found[0].path.as_deref(), Some("/etc/(hidden)"));
        assert!(!format!("{found:?}").contains("hunter22"));
    }

    #[test]
    fn a_failed_listing_is_an_error_and_a_lost_host_has_none() {
        let seen = |status| {
            let mut host = HostTrace::default();
            let message = "no hunter22".to_owned();
            host.watched = Some(Err(ItemResult { status, message, ..ItemResult::default() }));
            listings(
                &host,
                &Policy { watch: vec!["/etc".to_owned()], ..Policy::default() },
                &mask(),
            )
        };

        assert_eq!(seen(TaskStatus::Failed), Some(error("no (hidden)")));
        assert_eq!(seen(TaskStatus::Unreachable), None);
    }
}
