//! The change by hand that a case makes to one managed file.

use std::fmt;

use super::{MANAGED_WORD, ManagedFile};

#[derive(Clone)]
pub struct Edit {
    pub file: ManagedFile,
    pub kind: EditKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum EditKind {
    Change,
    RemoveLine,
    Delete,
}

impl Edit {
    /// The file's content after the edit. `None` means that there is no file.
    pub fn applied_to(&self, content: &str) -> Option<String> {
        match self.kind {
            EditKind::Change => Some(content.replace(MANAGED_WORD, "edited")),
            EditKind::RemoveLine => {
                let lines = content.split_inclusive('\n');
                Some(lines.filter(|line| !line.contains(MANAGED_WORD)).collect())
            }
            EditKind::Delete => None,
        }
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let action = match self.kind {
            EditKind::Change => "change the managed line of",
            EditKind::RemoveLine => "remove the managed line of",
            EditKind::Delete => "delete",
        };
        write!(formatter, "{action} {}, which \"{}\" manages", self.file.name, self.file.task)
    }
}
