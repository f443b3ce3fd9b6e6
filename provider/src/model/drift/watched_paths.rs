//! Reads the listing of a watched path: what its entries say, and which paths it speaks for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::watch::{Entries, Listings, is_tracked};
use crate::model::run::event::Listing;

/// The host gives this in place of the digest of something that it did not look into.
const UNREAD: &str = " unread";

/// One entry of a listing. The host writes it as `STATE`, or for a link as `STATE -> STATE at PATH`.
#[derive(Clone, Copy, PartialEq)]
pub struct Entry<'a> {
    pub own: State<'a>,
    pub target: Option<Target<'a>>,
}

/// What a link leads to, through any further links.
#[derive(Clone, Copy, PartialEq)]
pub struct Target<'a> {
    pub state: State<'a>,
    pub path: &'a str,
}

/// Its text reads `MODE UID:GID DIGEST`.
#[derive(Clone, Copy, PartialEq)]
pub struct State<'a>(&'a str);

/// Why a listing does not have all that its root stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    Unreadable,
    LinkedFolder,
}

impl<'a> Entry<'a> {
    pub fn parse(text: &'a str) -> Entry<'a> {
        let (own, target) = text.split_once(" -> ").unwrap_or((text, ""));
        let target =
            target.split_once(" at ").map(|(state, path)| Target { state: State(state), path });
        Entry { own: State(own), target }
    }

    /// `listings` are all those of the host, since another root may have what a link leads to.
    pub fn gap(self, listings: &Listings) -> Option<Gap> {
        if self.own.is_unread() {
            return Some(Gap::Unreadable);
        }
        let target = self.target.filter(|target| target.state.is_unread())?;
        let has_target = |listing: &Listing| match listing {
            Listing::Entries(entries) => [target.path.to_owned(), format!("{}/", target.path)]
                .iter()
                .any(|spelling| entries.contains_key(spelling)),
            Listing::Error(_) => false,
        };
        if listings.values().any(has_target) {
            return None;
        }
        Some(if target.state.is_folder() { Gap::LinkedFolder } else { Gap::Unreadable })
    }
}

impl<'a> State<'a> {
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

/// Returns the entries to accept for a `root` that is listed for the first time.
///
/// These are the entries of `now`, except where another root in `accepted` speaks for the same path.
/// So a finding outlasts a root that is respelt, widened or narrowed.
pub fn inherited(root: &str, now: &Entries, accepted: &Listings) -> Entries {
    let mut result = now.clone();
    for (other_root, listing) in accepted {
        let Listing::Entries(other) = listing else { continue };
        if is_tracked(root) || is_tracked(other_root) {
            continue;
        }
        let links = links_to_folders([now, other]);
        let (new, old) = (Reach::new(root, now, &links), Reach::new(other_root, other, &links));
        // Only the host can expand `~`, so two such roots are compared as they are written.
        let is_same_root = root.starts_with('~') && Path::new(root) == Path::new(other_root);
        for (path, (name, text)) in &new.entries {
            match old.entries.get(path) {
                _ if Entry::parse(text).own.is_unread() => {}
                Some((_, was)) if Entry::parse(was).own.is_unread() => {}
                Some((_, was)) => _ = result.insert((*name).clone(), (*was).clone()),
                None if is_same_root || old.would_have(path, text) => _ = result.remove(*name),
                None => {}
            }
        }
        for (path, (name, was)) in &old.entries {
            if !new.entries.contains_key(path) && (is_same_root || new.would_have(path, was)) {
                result.insert((*name).clone(), (*was).clone());
            }
        }
    }
    result
}

/// A root with its listing, under paths that do not depend on how the root is spelt.
struct Reach<'a> {
    root: &'a str,
    pattern: Option<Pattern>,
    /// Each has its name in the listing, and its text.
    entries: BTreeMap<PathBuf, (&'a String, &'a String)>,
}

impl<'a> Reach<'a> {
    fn new(root: &'a str, entries: &'a Entries, links: &BTreeMap<&Path, &Path>) -> Reach<'a> {
        let real_path = |name: &str, text: &str| {
            let path = Path::new(name);
            // A folder under a link's own name was reached through that link, as by `link/`.
            let own_name = usize::from(!Entry::parse(text).own.is_folder());
            let through_link = path
                .ancestors()
                .skip(own_name)
                .find_map(|link| Some(links.get(link)?.join(path.strip_prefix(link).ok()?)));
            through_link.as_deref().unwrap_or(path).components().collect()
        };
        let plain_root: PathBuf = Path::new(root).components().collect();
        Reach {
            root,
            pattern: Pattern::new(&plain_root.to_string_lossy()).ok(),
            entries: entries.iter().map(|entry| (real_path(entry.0, entry.1), entry)).collect(),
        }
    }

    /// Whether the listing would have had an entry like `text`, had there been one at `path`.
    fn would_have(&self, path: &Path, text: &str) -> bool {
        let mut above = path.ancestors().skip(1);
        if let Some((_, nearest)) = above.clone().find_map(|folder| self.entries.get(folder)) {
            let nearest = Entry::parse(nearest).own;
            return !nearest.is_unread();
        }
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let is_named = |path: &Path| {
            path == Path::new(self.root)
                || self.pattern.as_ref().is_some_and(|glob| glob.matches_path_with(path, options))
        };
        // A root that ends in `/` names only folders.
        let is_of_its_kind = !self.root.ends_with('/') || Entry::parse(text).own.is_folder();
        (is_named(path) && is_of_its_kind) || above.any(is_named)
    }
}

fn links_to_folders(listings: [&Entries; 2]) -> BTreeMap<&Path, &Path> {
    let links = listings.into_iter().flatten().filter_map(|(name, text)| {
        let target = Entry::parse(text).target.filter(|target| target.state.is_folder())?;
        Some((Path::new(name), Path::new(target.path)))
    });
    links.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::drift::tracked::changes;

    const FOLDER: &str = "drwxr-xr-x 0:0 00";
    const FILE: &str = "-rw-r--r-- 0:0 aa";
    const EDITED: &str = "-rw-r--r-- 0:0 bb";
    const LINK: &str = "lrwxrwxrwx 0:0 cc -> drwxr-xr-x 0:0 unread at /real";

    type Root<'a> = (&'a str, &'a [(&'a str, &'a str)]);

    fn entries(entries: &[(&str, &str)]) -> Entries {
        entries.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect()
    }

    fn listings((root, listed): Root) -> Listings {
        [(root.to_owned(), Listing::Entries(entries(listed)))].into()
    }

    /// The paths that are findings once `new` has taken the place of `old`.
    fn findings(old: Root, new: Root) -> Vec<String> {
        let now = entries(new.1);
        changes(&inherited(new.0, &now, &listings(old)), &now).into_keys().collect()
    }

    #[test]
    fn a_finding_outlasts_another_spelling_of_its_root() {
        let old: Root = ("/e/w", &[("/e/w", FOLDER), ("/e/w/edited", FILE), ("/e/w/gone", FILE)]);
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
        let old: Root = ("/link", &[("/link", LINK), ("/real", FOLDER), ("/real/kept", FILE)]);
        let new = [("/link/", FOLDER), ("/link/kept", FILE), ("/link/rogue", FILE)];
        assert_eq!(findings(old, ("/link/", &new)), ["/link/rogue"]);
        assert_eq!(findings(("/link/", &new), old), ["/link/rogue"]);
    }

    #[test]
    fn what_was_not_looked_into_is_no_finding_once_it_is_watched() {
        let inside: Root = ("/real", &[("/real", FOLDER), ("/real/file", FILE)]);
        assert!(findings(("/e", &[("/e", FOLDER), ("/e/link", LINK)]), inside).is_empty());
        assert!(findings(("/*", &[("/real", "? ? unread")]), inside).is_empty());
    }

    #[test]
    fn a_linked_folder_is_a_gap_unless_some_root_has_it() {
        let gap = |root| Entry::parse(LINK).gap(&listings(root));
        assert!(gap(("/e", &[("/e/link", LINK)])) == Some(Gap::LinkedFolder));
        assert!(gap(("/real/", &[("/real/", FOLDER)])).is_none());
    }
}
