//! Compares the watched paths of a host with how the last apply left them.

use std::collections::BTreeMap;

use crate::model::drift::findings::{DiffTexts, Finding, FindingKind};
use crate::model::run::event::Listing;
use crate::model::run::trace::HostTrace;
use crate::model::support::mask::Mask;
use crate::model::support::text::printable;

/// By entry of `watch`.
pub type Listings = BTreeMap<String, Listing>;

/// What a run saw of `paths`. `None` if it never got to the host.
pub fn listings(host: &HostTrace, paths: &[String], mask: &Mask) -> Option<Listings> {
    let failed = |error: &str| {
        paths.iter().map(|path| (path.clone(), Listing::Error(mask.message(error)))).collect()
    };
    match host.watched.as_ref()? {
        Ok(listings) => Some(listings.clone()),
        Err(step) if step.status == crate::model::run::event::TaskStatus::Unreachable => None,
        Err(step) => Some(failed(&step.message)),
    }
}

pub fn findings(accepted: &Listings, now: &Listings, mask: &Mask) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (root, listing) in now {
        let mut report = |path: &str, observed: &str, wanted: &str| {
            let path = mask.text(path);
            let texts = DiffTexts::under(&printable(&path), observed, wanted);
            let kind = FindingKind::Watched(root.clone());
            findings.push(Finding::new(kind, &format!("watch: {root}"), Some(&path), texts));
        };
        let (old, new) = match (accepted.get(root), listing) {
            (Some(Listing::Entries(old)), Listing::Entries(new)) => (old, new),
            // This one is in `unchecked`.
            (Some(Listing::Error(_)), Listing::Error(_)) => continue,
            (_, Listing::Error(error)) => {
                report(root, &mask.message(error), "listed again");
                continue;
            }
            (_, Listing::Entries(_)) => {
                report(root, "there is no earlier listing to compare with", "accepted as it is");
                continue;
            }
        };
        let kept =
            "KEPT: apply does not remove or restore it unless a task does, and stops reporting it";
        for (path, state) in new {
            match old.get(path) {
                None => {
                    report(path, &format!("added since the last apply ({})", metadata(state)), kept)
                }
                Some(was) if was == state => {}
                Some(was) if metadata(was) == metadata(state) => {
                    report(path, "content changed since the last apply", kept);
                }
                Some(was) => report(
                    path,
                    &format!("was {}, is now {}", metadata(was), metadata(state)),
                    kept,
                ),
            }
        }
        for path in old.keys().filter(|path| !new.contains_key(*path)) {
            let wanted =
                "LEFT ABSENT: apply does not restore it unless a task does, and stops reporting it";
            report(path, "removed since the last apply", wanted);
        }
    }
    findings
}

/// Mode and owner, without the digest.
fn metadata(state: &str) -> String {
    printable(state.rsplit_once(' ').map_or(state, |(metadata, _)| metadata))
}
