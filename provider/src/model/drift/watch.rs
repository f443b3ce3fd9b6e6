//! Compares the watched paths and the tracked kinds of a host with what was accepted there.
//!
//! An entry of `watch` or a kind in `track` is a *root*. What is found under one is *unmanaged*.

use std::collections::BTreeMap;
use std::path::Path;

use super::ports;
use super::tracked::{self, Changes};
use super::watched_paths::{self, Entry, State};
use crate::model::config::{IgnoreRule, Policy};
use crate::model::drift::findings::{DiffTexts, Finding, FindingKind, Subject};
use crate::model::run::event::{Listing, TaskStatus};
use crate::model::run::finished::FinishedRun;
use crate::model::run::trace::{HostTrace, Listed};
use crate::model::support::digest::digest;
use crate::model::support::mask::Mask;
use crate::model::support::text::printable;

/// The key is a root.
pub type Listings = BTreeMap<String, Listing>;

/// The key is a path or a tracked name.
pub type Entries = BTreeMap<String, String>;

/// This kind in `track` has names that can change by themselves.
pub const PORTS: &str = "ports";

/// Among the changes of a root, this one says why it cannot be listed any longer.
const NOT_LISTED: &str = "";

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

pub fn is_label(task: &str) -> bool {
    task.starts_with("watch: ") || task.starts_with("track: ")
}

/// Returns the [`listings`] of one host in `run`.
pub fn of_run(run: &FinishedRun, host: &str, policy: &Policy) -> Option<Listings> {
    listings(run.trace.hosts.get(host)?, policy, &run.mask)
}

/// Returns what a run saw under the roots of `policy`, or `None` if it never got to the host.
pub fn listings(host: &HostTrace, policy: &Policy, mask: &Mask) -> Option<Listings> {
    let mut all = Listings::new();
    let (kinds, paths): (Vec<_>, Vec<_>) =
        policy.watched_and_tracked().into_iter().partition(|it| is_tracked(it));
    let parts: [(_, Option<&Listed>); 2] =
        [(paths, host.watched.as_ref()), (kinds, host.tracked.as_deref())];
    for (roots, listed) in parts.into_iter().filter(|(roots, _)| !roots.is_empty()) {
        match listed? {
            Ok(listings) => all.extend(listings.clone()),
            Err(result) if result.status == TaskStatus::Unreachable => return None,
            Err(result) => {
                let error = Listing::Error(mask.message(&result.message).to_string());
                all.extend(roots.into_iter().map(|root| (root.to_owned(), error.clone())));
            }
        }
    }
    Some(all)
}

/// Returns a finding for each entry that differs between the `accepted` listings and those of `now`.
pub fn findings(
    accepted: &Listings,
    now: &Listings,
    mask: &Mask,
    rules: &[IgnoreRule],
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (root, listing) in now {
        for difference in compare_listings(root, accepted.get(root), listing, mask) {
            let path = Subject::new(&difference.path, mask, rules);
            let observed = mask.text(&difference.observed).to_string();
            let texts =
                DiffTexts::under(&printable(&path.to_string()), &observed, difference.wanted);
            let kind = FindingKind::Watched(root.clone());
            let mark = Some(digest([&difference.observed]));
            findings.push(Finding { mark, ..Finding::new(kind, &label(root), Some(path), texts) });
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

/// Applies the [`changes`] of one root to the `accepted` listings.
pub fn accept(accepted: &mut Listings, root: &str, changes: Changes) {
    let old = match accepted.remove(root) {
        Some(Listing::Entries(old)) => old,
        _ => Entries::new(),
    };
    let listing = match changes.get(NOT_LISTED) {
        Some(Some(why)) => Listing::Error(why.clone()),
        _ => Listing::Entries(tracked::with_changes(old, changes)),
    };
    accepted.insert(root.to_owned(), listing);
}

/// Adds to `accepted` the roots of `now` that have no entries there yet. The rest keeps its listing,
/// and so its findings.
pub fn with_new_roots(mut accepted: Listings, now: &Listings) -> Listings {
    let mut new = Listings::new();
    for (root, listing) in now {
        let first = match (accepted.get(root), listing) {
            (Some(Listing::Entries(_)), _) => continue,
            (_, Listing::Entries(entries)) => {
                Listing::Entries(watched_paths::inherited(root, entries, &accepted))
            }
            (_, Listing::Error(_)) => listing.clone(),
        };
        new.insert(root.clone(), first);
    }
    accepted.extend(new);
    accepted
}

/// Returns the `accepted` entries of `root` under the names that the same things have `now`.
pub fn comparable(root: &str, accepted: &Entries, now: &Entries) -> Entries {
    if root == PORTS { ports::renumbered(accepted, now) } else { accepted.clone() }
}

struct Difference {
    path: String,
    observed: String,
    /// This says what an apply will do about it under `on_unmanaged = "accept"`.
    wanted: &'static str,
}

fn compare_listings(
    root: &str,
    accepted: Option<&Listing>,
    now: &Listing,
    mask: &Mask,
) -> Vec<Difference> {
    let of_root = |observed, wanted| vec![Difference { path: root.to_owned(), observed, wanted }];
    match (accepted, now) {
        (Some(Listing::Entries(old)), Listing::Entries(new)) if is_tracked(root) => {
            compare_names(root, &comparable(root, old, new), new)
        }
        (Some(Listing::Entries(old)), Listing::Entries(new)) => compare_paths(old, new),
        // A path that could not be listed after the apply either is a blind spot, and not drift.
        (Some(Listing::Error(_)), Listing::Error(_)) => Vec::new(),
        (_, Listing::Error(error)) => of_root(mask.message(error).to_string(), "listed again"),
        (_, Listing::Entries(_)) => {
            of_root("there is no earlier listing to compare with".to_owned(), "accepted as it is")
        }
    }
}

fn compare_paths(old: &Entries, new: &Entries) -> Vec<Difference> {
    let mut differences = Vec::new();
    for (path, text) in new {
        let is = Entry::parse(text);
        let observed = match old.get(path).map(|text| Entry::parse(text)) {
            Some(was) if was == is => continue,
            _ if is.own.is_unread() => "cannot be listed, unlike at the last apply".to_owned(),
            None => format!("added since the last apply ({})", is.own.mode_and_owner()),
            Some(was) if was.own != is.own => change_of_state(was.own, is.own),
            Some(was) => match (was.target, is.target) {
                (Some(was), Some(is)) if was.path == is.path => {
                    // A target with an entry of its own has its own finding.
                    if new.contains_key(is.path) {
                        continue;
                    }
                    format!("leads to {}: {}", is.path, change_of_state(was.state, is.state))
                }
                (_, Some(is)) => format!("leads to {} now", is.path),
                (_, None) => "what it led to is gone".to_owned(),
            },
        };
        let observed = printable(&observed);
        differences.push(Difference { path: path.clone(), observed, wanted: KEPT });
    }
    // What is in a folder that cannot be listed may well be there still.
    let is_out_of_sight = |path: &str| {
        let mut folders = Path::new(path).ancestors().filter_map(Path::to_str);
        folders.any(|folder| new.get(folder).is_some_and(|text| Entry::parse(text).own.is_unread()))
    };
    for path in old.keys().filter(|path| !new.contains_key(*path) && !is_out_of_sight(path)) {
        let observed = "removed since the last apply".to_owned();
        differences.push(Difference { path: path.clone(), observed, wanted: LEFT_ABSENT });
    }
    differences
}

fn change_of_state(was: State, is: State) -> String {
    if was.is_unread() != is.is_unread() {
        let now = if is.is_unread() { "cannot" } else { "can" };
        format!("{now} be read, unlike at the last apply")
    } else if was.mode_and_owner() == is.mode_and_owner() {
        "content changed since the last apply".to_owned()
    } else {
        format!("was {}, is now {}", was.mode_and_owner(), is.mode_and_owner())
    }
}

fn compare_names(kind: &str, old: &Entries, new: &Entries) -> Vec<Difference> {
    let in_brackets =
        |value: &str| if value.is_empty() { String::new() } else { format!(" ({value})") };
    let gone = old.keys().filter(|name| !new.contains_key(*name));
    let differences = new.keys().chain(gone).filter_map(|name| {
        let [was, is] = [old, new].map(|entries| {
            let value = entries.get(name)?.as_str();
            Some(if kind == PORTS { ports::listeners(value) } else { value })
        });
        let (observed, wanted) = match (was, is) {
            (Some(was), Some(is)) if was != is => (format!("was {was}; is now {is}"), KEPT),
            // The kind `packages` tells of those that come and go.
            _ if kind == "package_versions" => return None,
            (None, Some(is)) => (format!("added since the last apply{}", in_brackets(is)), KEPT),
            (Some(was), None) => {
                (format!("removed since the last apply{}", in_brackets(was)), LEFT_ABSENT)
            }
            _ => return None,
        };
        Some(Difference { path: name.clone(), observed: printable(&observed), wanted })
    });
    differences.collect()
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
        findings(accepted, now, &mask(), &[])
            .into_iter()
            .map(|finding| finding.brief.observed)
            .collect()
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
    fn a_change_behind_a_link_is_named_once() {
        let link = |digest: &str, to: &str| format!("lrwx 0:0 cc -> 0644 0:0 {digest} at {to}");
        let listing = |digest: &str| {
            entries(&[
                ("/etc/file", &format!("0644 0:0 {digest}")),
                ("/etc/inward", &link(digest, "/etc/file")),
                ("/etc/outward", &link(digest, "/opt/file")),
            ])
        };
        assert_eq!(
            observed(&listing("aa"), &listing("bb")),
            [
                "@@ /etc/file @@\ncontent changed since the last apply",
                "@@ /etc/outward @@\nleads to /opt/file: content changed since the last apply",
            ]
        );
    }

    #[test]
    fn the_files_of_a_folder_that_cannot_be_listed_are_not_called_removed() {
        let accepted = entries(&[("/etc/a", "0755 0:0 00"), ("/etc/a/file", "0644 0:0 aa")]);
        assert_eq!(
            observed(&accepted, &entries(&[("/etc/a", "? ? unread")])),
            ["@@ /etc/a @@\ncannot be listed, unlike at the last apply"]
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
        let found =
            findings(&entries(&[]), &entries(&[("/etc/hunter22", "0644 0:0 aa")]), &mask(), &[]);

        assert_eq!(found[0].path.as_ref().unwrap().to_string(), "/etc/(hidden)");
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
