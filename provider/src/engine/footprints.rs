//! Keeps in `cache_dir` which things each resource manages, so that none removes another's.
//!
//! Terraform refreshes every resource before it applies any, but in another process. The notes on a
//! host tell the same wherever the apply runs, but only of what has been applied since they were
//! asked for. So the two complete each other, and losing these files loses no state.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::Engine;
use crate::ansible::paths::create_private;
use crate::model::ledger::Footprint;
use crate::model::state::PrivateState;

/// Each refresh writes the file anew, so an older one is of a resource that is not in this plan.
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);

impl Engine {
    /// `named` has the things that a check of the resource's edited playbook has named.
    pub(super) fn store_footprint(&self, named: Footprint, private: &PrivateState) {
        let write = || -> io::Result<()> {
            let folder = self.footprints_folder();
            // A footprint only ever keeps a thing from being removed, so any folder will do.
            create_private(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            let text = serde_json::to_vec(&named.with_ledger(&private.applied.ledger))?;
            io::Write::write_all(&mut file, &text)?;
            file.persist(self.footprint_file(private))?;
            Ok(())
        };
        if !private.applied.ledger.is_empty() {
            let _ = write();
        }
    }

    pub fn forget_footprint(&self, private: &PrivateState) {
        let _ = fs::remove_file(self.footprint_file(private));
    }

    /// Returns the footprints of the other resources, and removes those that are too old.
    pub(super) fn other_footprints(&self, private: &PrivateState) -> Vec<Footprint> {
        let files = fs::read_dir(self.footprints_folder()).into_iter().flatten().flatten();
        let others =
            files.map(|file| file.path()).filter(|path| *path != self.footprint_file(private));
        let read = |path: PathBuf| {
            if path.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > LONGEST_LIFE)
            {
                fs::remove_file(&path).ok()?;
            }
            serde_json::from_slice(&fs::read(path).ok()?).ok()
        };
        others.filter_map(read).collect()
    }

    fn footprints_folder(&self) -> PathBuf {
        self.cache_dir.join("footprints")
    }

    fn footprint_file(&self, private: &PrivateState) -> PathBuf {
        self.footprints_folder().join(private.public_id().to_string())
    }
}
