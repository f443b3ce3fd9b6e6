//! Reads the listing of a watched path: what its entries say, and which paths it speaks for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::watch::{Entries, Listings, is_tracked};
use crate::model::graph::BlindSpotReason;
use crate::model::graph::BlindSpotReason::{LinksToFolder, WatchedInPart};
use crate::model::run::Listing;

/// The host gives this in place of the digest of something that it did not look into.
const UNREAD: &str = " unread";

/// One entry of a listing. The host writes it as `STATE`, or for a link as `STATE -> STATE at PATH`.
#[derive(Clone, Copy, PartialEq)]
pub struct PathEntry<'a> {
    pub own: PathState<'a>,
    pub target: Option<LinkTarget<'a>>,
}

/// The file or folder that a link leads to, through any further links.
#[derive(Clone, Copy, PartialEq)]
pub struct LinkTarget<'a> {
    pub state: PathState<'a>,
    pub path: &'a str,
}

/// The state of one path, which the host writes as `MODE UID:GID DIGEST`.
#[derive(Clone, Copy, PartialEq)]
pub struct PathState<'a>(&'a str);

impl<'a> PathEntry<'a> {
    pub fn parse(text: &'a str) -> PathEntry<'a> {
        let (own, target) = text.split_once(" -> ").unwrap_or((text, ""));
        let target = target
            .split_once(" at ")
            .map(|(state, path)| LinkTarget { state: PathState(state), path });
        PathEntry { own: PathState(own), target }
    }

    /// Says why the entry leaves something unwatched, if it does. `listings` are all those of the
    /// host, since another watched path may cover a link's target.
    pub fn gap(self, listings: &Listings) -> Option<BlindSpotReason> {
        if self.own.is_unread() {
            return Some(WatchedInPart);
        }
        let target = self.target.filter(|target| target.state.is_unread())?;
        let spellings = [target.path.to_owned(), format!("{}/", target.path)];
        let mut all = listings.values().flat_map(Listing::entries);
        if all.any(|entries| spellings.iter().any(|path| entries.contains_key(path))) {
            return None;
        }
        Some(if target.state.is_folder() { LinksToFolder } else { WatchedInPart })
    }
}

impl<'a> PathState<'a> {
    pub fn mode_and_owner(self) -> &'a str {
        self.0.rsplit_once(' ').map_or(self.0, |(mode_and_owner, _digest)| mode_and_owner)
    }

    pub fn is_unread(self) -> bool {
        self.0.ends_with(UNREAD)
    }

    fn is_folder(self) -> bool {
        self.0.starts_with('d')
    }
}

/// Returns the entries to accept for a `watched` path that is listed for the first time.
///
/// The result has the entries of `now`, except where a listing in `accepted` covers the same path.
/// So a finding stands when its watched path is respelt, widened or narrowed.
pub fn inherited(watched: &str, now: &Entries, accepted: &Listings) -> Entries {
    let mut result = now.clone();
    for (other_watched, listing) in accepted {
        let Listing::Entries(other) = listing else { continue };
        if is_tracked(watched) || is_tracked(other_watched) {
            continue;
        }
        let links = links_to_folders([now, other]);
        let (new, old) = (
            ResolvedListing::new(watched, now, &links),
            ResolvedListing::new(other_watched, other, &links),
        );
        // Only the host can expand `~`, so two such paths are compared as they are written.
        let is_same_path =
            watched.starts_with('~') && Path::new(watched) == Path::new(other_watched);
        for (path, (name, text)) in &new.entries {
            match old.entries.get(path) {
                _ if PathEntry::parse(text).own.is_unread() => {}
                Some((_, was)) if PathEntry::parse(was).own.is_unread() => {}
                Some((_, was)) => _ = result.insert((*name).clone(), (*was).clone()),
                None if is_same_path || old.would_have(path, text) => _ = result.remove(*name),
                None => {}
            }
        }
        for (path, (name, was)) in &old.entries {
            if !new.entries.contains_key(path) && (is_same_path || new.would_have(path, was)) {
                result.insert((*name).clone(), (*was).clone());
            }
        }
    }
    result
}

/// A listing whose keys do not depend on how its watched path is spelt.
struct ResolvedListing<'a> {
    watched: &'a str,
    pattern: Option<Pattern>,
    /// By real path, the name and the text of each entry.
    entries: BTreeMap<PathBuf, (&'a String, &'a String)>,
}

impl<'a> ResolvedListing<'a> {
    fn new(
        watched: &'a str,
        entries: &'a Entries,
        links: &BTreeMap<&Path, &Path>,
    ) -> ResolvedListing<'a> {
        let real_path = |name: &str, text: &str| {
            let path = Path::new(name);
            // A folder under a link's own name was reached through that link, as by `link/`.
            let own_name = usize::from(!PathEntry::parse(text).own.is_folder());
            let through_link = path
                .ancestors()
                .skip(own_name)
                .find_map(|link| Some(links.get(link)?.join(path.strip_prefix(link).ok()?)));
            through_link.as_deref().unwrap_or(path).components().collect()
        };
        let plain: PathBuf = Path::new(watched).components().collect();
        ResolvedListing {
            watched,
            pattern: Pattern::new(&plain.to_string_lossy()).ok(),
            entries: entries.iter().map(|entry| (real_path(entry.0, entry.1), entry)).collect(),
        }
    }

    /// Tells whether the listing would have had an entry like `text`, had there been one at `path`.
    fn would_have(&self, path: &Path, text: &str) -> bool {
        let mut above = path.ancestors().skip(1);
        if let Some((_, nearest)) = above.clone().find_map(|folder| self.entries.get(folder)) {
            return !PathEntry::parse(nearest).own.is_unread();
        }
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let is_named = |path: &Path| {
            path == Path::new(self.watched)
                || self.pattern.as_ref().is_some_and(|glob| glob.matches_path_with(path, options))
        };
        // A watched path that ends in `/` names only folders.
        let is_of_its_kind = !self.watched.ends_with('/') || PathEntry::parse(text).own.is_folder();
        (is_named(path) && is_of_its_kind) || above.any(is_named)
    }
}

fn links_to_folders(listings: [&Entries; 2]) -> BTreeMap<&Path, &Path> {
    let links = listings.into_iter().flatten().filter_map(|(name, text)| {
        let target = PathEntry::parse(text).target.filter(|target| target.state.is_folder())?;
        Some((Path::new(name), Path::new(target.path)))
    });
    links.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::drift::fleet::changes;

    const FOLDER: &str = "drwxr-xr-x 0:0 00";
    const FILE: &str = "-rw-r--r-- 0:0 aa";
    const EDITED: &str = "-rw-r--r-- 0:0 bb";
    const LINK: &str = "lrwxrwxrwx 0:0 cc -> drwxr-xr-x 0:0 unread at /real";

    type Watched<'a> = (&'a str, &'a [(&'a str, &'a str)]);

    fn entries(entries: &[(&str, &str)]) -> Entries {
        entries.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect()
    }

    fn listings((watched, listed): Watched) -> Listings {
        [(watched.to_owned(), Listing::Entries(entries(listed)))].into()
    }

    /// The paths that are findings once `new` has taken the place of `old`.
    fn findings(old: Watched, new: Watched) -> Vec<String> {
        let now = entries(new.1);
        changes(&inherited(new.0, &now, &listings(old)), &now).into_keys().collect()
    }

    #[test]
    fn a_finding_outlasts_another_spelling_of_its_watched_path() {
        let old: Watched =
            ("/e/w", &[("/e/w", FOLDER), ("/e/w/edited", FILE), ("/e/w/gone", FILE)]);
        let all = ["/e/w/edited", "/e/w/gone", "/e/w/rogue"];
        let inside = [("/e/w/edited", EDITED), ("/e/w/rogue", FILE)];
        let with_slash = [("/e/w/", FOLDER), inside[0], inside[1]];
        let wider = [("/e", FOLDER), ("/e/other", FILE), ("/e/w", FOLDER), inside[0], inside[1]];

        assert_eq!(findings(old, ("/e/w/", &with_slash)), all);
        assert_eq!(findings(old, ("/e/w/*", &inside)), all);
        assert_eq!(findings(old, ("/e", &wider)), all);
        assert_eq!(findings(old, ("/e/w/r*", &inside[1..])), ["/e/w/rogue"]);
        assert_eq!(findings(("/e/w/r*", &[]), ("/e", &wider)), ["/e/w/rogue"]);
        assert_eq!(findings(("~/w", &[]), ("~/w/", &[("/h/w/", FOLDER)])), ["/h/w/"]);
        assert!(findings(old, ("/other", &[("/other", FILE)])).is_empty());
    }

    #[test]
    fn a_slash_after_a_link_names_the_same_files() {
        let old: Watched = ("/link", &[("/link", LINK), ("/real", FOLDER), ("/real/kept", FILE)]);
        let new = [("/link/", FOLDER), ("/link/kept", FILE), ("/link/rogue", FILE)];
        assert_eq!(findings(old, ("/link/", &new)), ["/link/rogue"]);
        assert_eq!(findings(("/link/", &new), old), ["/link/rogue"]);
    }

    #[test]
    fn what_was_not_looked_into_is_no_finding_once_it_is_watched() {
        let inside: Watched = ("/real", &[("/real", FOLDER), ("/real/file", FILE)]);
        assert!(findings(("/e", &[("/e", FOLDER), ("/e/link", LINK)]), inside).is_empty());
        assert!(findings(("/*", &[("/real", "? ? unread")]), inside).is_empty());
    }

    #[test]
    fn a_linked_folder_is_a_gap_unless_some_listing_has_it() {
        let gap = |watched| PathEntry::parse(LINK).gap(&listings(watched));
        assert!(gap(("/e", &[("/e/link", LINK)])) == Some(LinksToFolder));
        assert!(gap(("/real/", &[("/real/", FOLDER)])).is_none());
    }
}
