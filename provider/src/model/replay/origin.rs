//! The *origin* of a recording is its folders, machine and user. A recording holds elsewhere too,
//! unless its check used one of those, which *binds* the recording to it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::bytes::RegexSet;
use serde::{Deserialize, Serialize};

use crate::model::run::Place;
use crate::model::support::path::normalized;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Origin(pub BTreeMap<Place, String>);

/// The change from the origin of a recording to that of its replay.
pub struct Relocation<'a> {
    pub from: &'a Origin,
    pub to: &'a Origin,
}

impl Origin {
    /// Returns the paths that the recorder follows through templates. Any path on a host can start
    /// like a home folder, so only `~/.ansible` is followed there.
    pub fn movable_folders(&self) -> BTreeMap<Place, String> {
        let followed = |(place, path): (Place, &str)| match place {
            Place::Home => Some((place, format!("{path}/.ansible"))),
            Place::PrivateKeyFile => None,
            _ => Some((place, path.to_owned())),
        };
        self.paths().filter_map(followed).collect()
    }

    /// Gives a function that finds the folders whose paths stand in a text. Such a path still leads
    /// to the old folder when that has moved.
    pub fn folder_finder(&self) -> impl Fn(&[u8]) -> Vec<Place> + use<> {
        let (places, paths): (Vec<_>, Vec<_>) = self.movable_folders().into_iter().unzip();
        let whole_name = |path: &String| format!(r"{}(?-u:[^\w.-]|$)", regex::escape(path));
        let patterns = RegexSet::new(paths.iter().map(whole_name)).expect("paths are short");
        move |text| patterns.matches(text).iter().map(|index| places[index]).collect()
    }

    /// Replaces the path of each place in `text` with its name, so that the text is the same
    /// everywhere.
    pub fn marked(&self, text: &str) -> String {
        self.replace_paths(text, |place| Some(format!("\0{}\0", serde_json::json!(place))))
    }

    /// Returns the longest path first, so that the innermost of nested folders is found.
    fn paths(&self) -> impl Iterator<Item = (Place, &str)> {
        let all = self.0.iter().map(|(place, path)| (*place, path.as_str()));
        let paths = all.filter(|(place, path)| place.is_path() && path.len() > 1);
        paths.sorted_by_key(|(_, path)| std::cmp::Reverse(path.len()))
    }

    fn replace_paths(&self, text: &str, with: impl Fn(Place) -> Option<String>) -> String {
        let paths = self.paths().collect_vec();
        let goes_on = |c: char| c.is_alphanumeric() || "_.-".contains(c);
        let (mut replaced, mut rest) = (String::new(), text);
        while let Some(start) = rest.find('/') {
            replaced += &rest[..start];
            rest = &rest[start..];
            let found = paths.iter().find_map(|(place, path)| {
                let after = rest.strip_prefix(path).filter(|after| !after.starts_with(goes_on))?;
                Some((with(*place)?, after))
            });
            let (new, after) = found.unwrap_or(("/".to_owned(), &rest[1..]));
            replaced += &new;
            rest = after;
        }
        replaced + rest
    }
}

impl Relocation<'_> {
    /// Returns the first of the `bound` places that has changed.
    pub fn first_changed(&self, bound: &BTreeSet<Place>) -> Option<Place> {
        let is_bound = |place: &Place| {
            bound.contains(place)
                || (bound.contains(&Place::AnyFolder)
                    && place.is_path()
                    && *place != Place::PrivateKeyFile)
        };
        let has_changed = |place: &Place| self.from.0.get(place) != self.to.0.get(place);
        self.from.0.keys().copied().filter(is_bound).find(has_changed)
    }

    pub fn text(&self, text: &str) -> String {
        self.from.replace_paths(text, |place| self.to.0.get(&place).cloned())
    }

    /// Returns each path at which Ansible may now look for the file that was at `path`. A path
    /// outside the project can have been written as absolute, as relative or with `~`.
    pub fn candidates(&self, path: &Path) -> Vec<PathBuf> {
        let (old, new) = (self.from.paths().collect_vec(), self.to.paths().collect_vec());
        if old == new {
            return vec![path.to_owned()];
        }
        let moved = |place: Place| {
            let relative = pathdiff::diff_paths(path, self.from.0.get(&place)?)?;
            Some(normalized(&Path::new(self.to.0.get(&place)?).join(relative)))
        };
        match old.iter().find(|(_, folder)| path.starts_with(folder)) {
            Some((Place::Home, _)) => {
                let all = [Some(path.to_owned()), moved(Place::Home), moved(Place::PlaybookFolder)];
                all.into_iter().flatten().unique().collect()
            }
            Some((place, _)) => moved(*place).into_iter().collect(),
            None => {
                [path.to_owned()].into_iter().chain(moved(Place::PlaybookFolder)).unique().collect()
            }
        }
    }

    /// Returns whether `path` is a folder above a place that has moved.
    pub fn leads_to_a_moved_place(&self, path: &Path) -> bool {
        let mut moved = self
            .from
            .paths()
            .filter(|(place, old)| self.to.0.get(place).is_none_or(|new| new != old));
        moved.any(|(_, old)| Path::new(old).starts_with(path) && Path::new(old) != path)
    }
}

impl Place {
    fn is_path(self) -> bool {
        !matches!(self, Place::Machine | Place::User)
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Place::TerraformFolder | Place::WorkingFolder | Place::PlaybookFolder => {
                "the path of the project's folder"
            }
            Place::PrivateKeyFile => "the path of the private key",
            Place::CacheDir => "the path of `cache_dir`",
            Place::Installation => "the path of Ansible's installation",
            Place::Home => "the path of the home folder",
            Place::AnyFolder => "the path of a folder",
            Place::Machine => "the name of the machine that runs Terraform",
            Place::User => "the user who runs Terraform",
        })
    }
}
