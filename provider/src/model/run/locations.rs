//! Symbolic paths. An invocation is made before anyone knows on which machine, and in which
//! folders, it will run. So its arguments and files hold markers, which the executor fills in.
//!
//! A marker is a name between two NULs, which no argument, path or variable can hold.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// The run's private folder. It holds every secret.
pub const FILES: &str = "\0files\0";

/// A private folder whose path is short, and has no character that `ssh` would expand.
pub const SOCKETS: &str = "\0sockets\0";

/// The folders that hold [`FILES`] and [`SOCKETS`], and nothing of the user's.
pub const PARENTS: [&str; 2] = ["\0parent of files\0", "\0parent of sockets\0"];

/// A program that answers `ssh`'s prompt for a password.
pub const ASKPASS: &str = "\0askpass\0";

/// The marker before an absolute path on the provider's machine, which the run must be able to
/// read.
const LOCAL_ROOT: &str = "\0local\0";

/// Something that differs between two checkouts or two machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Place {
    TerraformFolder,
    WorkingFolder,
    PlaybookFolder,
    PrivateKeyFile,
    CacheDir,
    /// The folder that has Ansible's `bin`.
    Installation,
    Home,
    /// Any of the folders. A path that was under none of them may depend on each.
    AnyFolder,
    Machine,
    User,
}

/// The paths that the markers stand for in one run.
#[derive(Clone, Debug, Default)]
pub struct Locations {
    pub files: String,
    pub sockets: String,
    pub askpass: String,
    /// The folder under which the provider's files appear. It is empty on the provider's machine.
    pub local_root: String,
}

/// Returns the symbolic path of a file in the run's private folder.
pub fn private(name: &str) -> String {
    format!("{FILES}/{name}")
}

/// Returns the symbolic path of a file on the provider's machine.
pub fn local(path: &Path) -> OsString {
    [LOCAL_ROOT.as_ref(), path.as_os_str()].into_iter().collect()
}

impl Locations {
    pub fn fill(&self, text: impl AsRef<OsStr>) -> OsString {
        let mut rest = text.as_ref().as_bytes();
        let mut filled = Vec::new();
        while let Some((first, after_first)) = rest.split_first() {
            match self.meaning_at_start_of(rest) {
                Some((marker, path)) => {
                    filled.extend(path.as_bytes());
                    rest = &rest[marker.len()..];
                }
                None => {
                    filled.push(*first);
                    rest = after_first;
                }
            }
        }
        OsString::from_vec(filled)
    }

    pub fn fill_text(&self, text: &str) -> String {
        self.fill(text).to_string_lossy().into_owned()
    }

    /// Fills in every string of `value`, though not its keys.
    pub fn fill_json(&self, value: &Json) -> Json {
        match value {
            Json::String(text) => self.fill_text(text).into(),
            Json::Array(items) => items.iter().map(|item| self.fill_json(item)).collect(),
            Json::Object(map) => {
                map.iter().map(|(key, item)| (key, self.fill_json(item))).collect()
            }
            other => other.clone(),
        }
    }

    /// Puts markers in place of the private folders, so that another run can use `text`.
    pub fn mark(&self, text: &str) -> String {
        // A run that never started has no folders.
        if self.files.is_empty() {
            return text.to_owned();
        }
        text.replace(&format!("{}/", self.files), &format!("{FILES}/"))
            .replace(&format!("{}/", self.sockets), &format!("{SOCKETS}/"))
    }

    /// Returns the same locations with `escape` applied to each.
    pub fn escaped(&self, escape: impl Fn(&str) -> String) -> Locations {
        Locations {
            files: escape(&self.files),
            sockets: escape(&self.sockets),
            askpass: escape(&self.askpass),
            local_root: escape(&self.local_root),
        }
    }

    fn meaning_at_start_of(&self, text: &[u8]) -> Option<(&'static str, &str)> {
        if !text.starts_with(b"\0") {
            return None;
        }
        let meanings = [
            (FILES, self.files.as_str()),
            (SOCKETS, &self.sockets),
            (PARENTS[0], parent(&self.files)),
            (PARENTS[1], parent(&self.sockets)),
            (ASKPASS, &self.askpass),
            (LOCAL_ROOT, &self.local_root),
        ];
        meanings.into_iter().find(|(marker, _)| text.starts_with(marker.as_bytes()))
    }
}

fn parent(folder: &str) -> &str {
    folder.rsplit_once('/').map_or(folder, |(parent, _)| parent)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(name: &str) -> Locations {
        Locations {
            files: format!("/tmp/{name}/1"),
            sockets: format!("/s/{name}/1"),
            askpass: "/bin/provider".to_owned(),
            local_root: "/mounted".to_owned(),
        }
    }

    #[test]
    fn markers_become_the_paths_of_one_run() {
        assert_eq!(run("a").fill(format!("-i={}:files", private("x"))), "-i=/tmp/a/1/x:files");
        assert_eq!(run("a").fill(local(Path::new("/site.yml"))), "/mounted/site.yml");
        assert_eq!(run("a").fill(PARENTS[1]), "/s/a");
    }

    #[test]
    fn a_command_of_one_run_moves_to_another() {
        let marked = run("a").mark("ssh -i /tmp/a/1/key -S /s/a/1/x /tmp/a/10");
        assert_eq!(run("b").fill(marked), "ssh -i /tmp/b/1/key -S /s/b/1/x /tmp/a/10");
    }
}
