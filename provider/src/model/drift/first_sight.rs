//! Completes the listings of private state 2 and earlier, whose releases saw less of a host.
//!
//! An entry that those releases could not have listed is accepted as it is first seen. Any other
//! difference stays a finding.

use std::collections::BTreeMap;
use std::path::Path;

use glob::Pattern;
use serde::{Deserialize, Serialize};

use super::fleet::{self, Changes};
use super::ports;
use super::watch::{self, Entries, Listings, PORTS, is_tracked};
use super::watched_paths::PathEntry;
use crate::model::run::Listing;
use crate::model::support::Mask;

const MOST_NAMES: usize = 10;

/// The provider's own folders and Ansible's, which listings now leave out.
const NO_LONGER_LISTED: [&str; 3] =
    ["/var/lib/terraform-ansible/", "/.local/state/terraform-ansible/", "/.ansible/tmp/ansible-"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct FirstSight {
    /// By watched path or tracked kind, the changes that complete its accepted listing.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub changes: BTreeMap<String, Changes>,
    /// The first few things that nobody had seen before, masked.
    pub names: Vec<String>,
    /// Everything that has an accepted listing could be listed again.
    pub is_complete: bool,
}

impl FirstSight {
    pub fn of(accepted: &Listings, now: &Listings, mask: &Mask) -> FirstSight {
        let mut sight = FirstSight { is_complete: true, ..FirstSight::default() };
        for (watched, listing) in now {
            let changes = match (accepted.get(watched), listing) {
                (Some(Listing::Entries(old)), Listing::Entries(new)) => unseen(watched, old, new),
                // One unreadable match used to fail a whole glob.
                (Some(Listing::Error(_)), Listing::Entries(new)) if !is_tracked(watched) => {
                    fleet::changes(&Entries::new(), new)
                }
                (Some(Listing::Entries(_)), _) => {
                    sight.is_complete = false;
                    continue;
                }
                _ => continue,
            };
            let added = changes.iter().filter(|(_, text)| text.is_some());
            let room = MOST_NAMES - sight.names.len();
            sight.names.extend(added.take(room).map(|(name, _)| mask.text(name).printable()));
            sight.changes.insert(watched.clone(), changes);
        }
        sight
    }

    pub fn completed(&self, mut accepted: Listings) -> Listings {
        for (watched, changes) in &self.changes {
            watch::accept(&mut accepted, watched, changes.clone());
        }
        accepted
    }
}

fn unseen(watched: &str, old: &Entries, new: &Entries) -> Changes {
    let was_unseen = |(name, text): &(&String, &String)| match old.get(*name) {
        None if watched == PORTS => ports::is_in_ephemeral_range(text),
        _ if is_tracked(watched) => false,
        None => PathEntry::parse(text).own.is_unread() || escaped_the_glob(watched, name, new),
        // Earlier releases did not list the target of a link.
        Some(was) => {
            was != *text
                && PathEntry::parse(was) == PathEntry { target: None, ..PathEntry::parse(text) }
        }
    };
    let added =
        new.iter().filter(was_unseen).map(|(name, text)| (name.clone(), Some(text.clone())));
    let dropped = old.keys().filter(|name| {
        let as_folder = format!("{name}/");
        !new.contains_key(*name) && NO_LONGER_LISTED.iter().any(|part| as_folder.contains(part))
    });
    added.chain(dropped.map(|name| (name.clone(), None))).collect()
}

/// Tells whether a wildcard in `watched` matches the leading dot of a name in `path`, which the
/// globs of earlier releases did not.
fn escaped_the_glob(watched: &str, path: &str, listing: &Entries) -> bool {
    let has_its_dot_written = |name: &str| {
        let mut parts = watched.split('/').filter(|part| part.starts_with('.'));
        parts.any(|part| part == name || Pattern::new(part).is_ok_and(|glob| glob.matches(name)))
    };
    // The content of a listed folder was found without the glob.
    let is_in_listed_folder = |path: &Path| {
        let folder = path.parent().unwrap_or(path).display();
        listing.contains_key(&folder.to_string()) || listing.contains_key(&format!("{folder}/"))
    };
    let is_hidden_match = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with('.') && !has_its_dot_written(&name) && !is_in_listed_folder(path)
    };
    watched.contains(['*', '?', '[']) && Path::new(path).ancestors().any(is_hidden_match)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FOLDER: &str = "drwxr-xr-x 0:0 00";
    const FILE: &str = "-rw-r--r-- 0:0 aa";

    /// The findings that are left after an upgrade.
    fn findings(watched: &str, old: &[(&str, &str)], new: &[(&str, &str)]) -> Vec<String> {
        let [accepted, now]: [Listings; 2] = [old, new].map(|entries| {
            let entries = entries.iter().map(|(name, text)| (name.to_string(), text.to_string()));
            [(watched.to_owned(), Listing::Entries(entries.collect()))].into()
        });
        let mask = Mask::new([]);
        let accepted = FirstSight::of(&accepted, &now, &mask).completed(accepted);
        let findings = watch::findings(&accepted, &now, &mask, &[]);
        findings.into_iter().map(|finding| finding.object.path.unwrap().to_string()).collect()
    }

    #[test]
    fn only_what_the_earlier_release_would_have_listed_is_a_finding() {
        let old = [("/srv/app", FOLDER), ("/srv/link", "lrwxrwxrwx 0:0 cc")];
        let new = [
            ("/srv/.git", FOLDER),
            ("/srv/.git/HEAD", FILE),
            ("/srv/app", FOLDER),
            ("/srv/app/.rogue", FILE),
            ("/srv/link", "lrwxrwxrwx 0:0 cc -> -rw-r--r-- 0:0 aa at /elsewhere"),
            ("/srv/rogue", FILE),
        ];
        assert_eq!(findings("/srv/*", &old, &new), ["/srv/app/.rogue", "/srv/rogue"]);

        let keys = [("/home/a/.ssh/keys", FILE), ("/home/b/.ssh/keys", "? ? unread")];
        assert_eq!(findings("/home/*/.ssh/keys", &[], &keys), ["/home/a/.ssh/keys"]);

        let ports = [("port:tcp/8000", "web on ::"), ("port:udp/51820", "uid 0 on :: [drawn]")];
        assert_eq!(findings(PORTS, &[], &ports), ["port:tcp/8000"]);

        let leftover = [("/watched/.ansible/tmp/ansible-tmp-1", FOLDER), ("/watched/gone", FILE)];
        assert_eq!(findings("/watched", &leftover, &[]), ["/watched/gone"]);
    }
}
