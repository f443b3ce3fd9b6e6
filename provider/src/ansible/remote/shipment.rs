//! The files that a worker gets. Terraform's own never leave the machine. All of this blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Cursor, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;
use zip::write::SimpleFileOptions;
use zip::{DateTime, ZipWriter};

use crate::ansible::paths::is_saved_plan;
use crate::model::state::inputs::is_litter;
use crate::model::support::problem::Problem;

const MOST_BYTES: u64 = 256 << 20;
const MOST_FILES: usize = 60_000;

/// Each entry is under its own absolute path, in which no part is a link.
#[derive(Default)]
pub struct Shipment {
    entries: BTreeMap<PathBuf, Entry>,
    walked: BTreeSet<PathBuf>,
    withheld: Vec<PathBuf>,
    bytes: u64,
}

#[derive(Debug, PartialEq)]
enum Entry {
    Folder,
    File,
    /// It holds this relative path.
    Link(PathBuf),
}

impl Shipment {
    /// All that is under `paths` and not under `withheld`, with `folder` even if that is empty.
    pub fn of(paths: &[PathBuf], withheld: &[PathBuf], folder: &Path) -> Result<Shipment, Problem> {
        let withheld = withheld.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let mut shipment = Shipment { withheld, ..Shipment::default() };
        if let Some(folder) = shipment.add_links_on_the_way_to(folder) {
            shipment.entries.insert(folder, Entry::Folder);
        }
        for path in paths {
            let Some(real) = shipment.add_links_on_the_way_to(path) else { continue };
            if real.is_file() && is_terraforms(&real) {
                let detail = format!(
                    "`{}` is Terraform's state, plan or variables, which no worker gets. Pass the \
                     values in `extra_vars` or `secret_vars`.",
                    path.display()
                );
                return Err(Problem::new("Cannot send a file to a worker", detail));
            }
            shipment.add_tree(&real)?;
        }
        Ok(shipment)
    }

    /// A zip with the shipment under `folder/root`, and `files` in `folder`.
    pub fn zip(&self, folder: &str, files: &[(&str, &[u8])]) -> io::Result<Vec<u8>> {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        let private = SimpleFileOptions::default().compression_level(Some(1));
        zip.add_directory(folder, private.unix_permissions(0o700))?;
        for (name, content) in files {
            zip.start_file(format!("{folder}/{name}"), private.unix_permissions(0o600))?;
            zip.write_all(content)?;
        }
        for (path, entry) in &self.entries {
            let name = format!("{folder}/root{}", path.display());
            let named = |error| io::Error::other(format!("`{}`: {error}", path.display()));
            let status = path.symlink_metadata().map_err(named)?;
            let options = private.last_modified_time(zip_time(&status));
            let mode = status.permissions().mode();
            match entry {
                // The worker has to be able to fill it and to remove it.
                Entry::Folder => zip.add_directory(name, options.unix_permissions(mode | 0o700))?,
                Entry::Link(target) => zip.add_symlink(name, target.display(), options)?,
                Entry::File => {
                    let mut file = File::open(path).map_err(named)?;
                    zip.start_file(name, options.unix_permissions(mode))?;
                    io::copy(&mut file, &mut zip)?;
                }
            }
        }
        Ok(zip.finish()?.into_inner())
    }

    /// Returns where `path` really is, if anywhere.
    fn add_links_on_the_way_to(&mut self, path: &Path) -> Option<PathBuf> {
        path.metadata().ok()?;
        let mut real = PathBuf::new();
        for part in path.components() {
            let next = real.join(part);
            let destination = next.canonicalize().ok()?;
            if next.is_symlink() {
                let mut target = pathdiff::diff_paths(&destination, &real)?;
                if target.as_os_str().is_empty() {
                    target.push(".");
                }
                self.entries.insert(next, Entry::Link(target));
            }
            real = destination;
        }
        Some(real)
    }

    fn add_tree(&mut self, top: &Path) -> Result<(), Problem> {
        if !self.walked.insert(top.to_owned()) {
            return Ok(());
        }
        let mut walk = WalkDir::new(top).into_iter();
        while let Some(found) = walk.next() {
            let Ok(found) = found else { continue };
            let (path, kind) = (found.path(), found.file_type());
            if found.depth() > 0 && self.is_left_out(path) {
                if kind.is_dir() {
                    walk.skip_current_dir();
                }
            } else if kind.is_symlink() {
                self.add_link(path)?;
            } else if kind.is_dir() {
                self.entries.insert(path.to_owned(), Entry::Folder);
            } else if kind.is_file() && self.entries.insert(path.into(), Entry::File).is_none() {
                self.bytes += found.metadata().map_or(0, |status| status.len());
            }
            if self.bytes > MOST_BYTES || self.entries.len() > MOST_FILES {
                let detail = format!(
                    "A worker gets at most {} MiB in {MOST_FILES} files, and `{}` goes past that. \
                     Give the playbook a folder with only what it needs.",
                    MOST_BYTES >> 20,
                    top.display()
                );
                return Err(Problem::new("Too much to send to a worker", detail));
            }
        }
        Ok(())
    }

    fn add_link(&mut self, link: &Path) -> Result<(), Problem> {
        let Ok(destination) = link.canonicalize() else { return Ok(()) };
        let mut new_parts = destination.ancestors().take_while(|part| !link.starts_with(part));
        if new_parts.any(|part| self.is_left_out(part)) {
            return Ok(());
        }
        self.add_links_on_the_way_to(link);
        // A link to a folder above itself would bring in all that is beside the project.
        if link.starts_with(&destination) { Ok(()) } else { self.add_tree(&destination) }
    }

    fn is_left_out(&self, path: &Path) -> bool {
        is_litter(path)
            || is_terraforms(path)
            || self.withheld.iter().any(|withheld| withheld == path)
            // A virtual environment works only where it was made.
            || path.join("pyvenv.cfg").exists()
    }
}

/// State and plans can be saved under any name, so their content tells.
fn is_terraforms(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.contains(".tfvars") || name.contains(".tfstate") || is_saved_plan(path) {
        return true;
    }
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
    }
    let start = String::from_utf8_lossy(&start);
    let is_json = start.trim_start_matches('\u{feff}').trim_start().starts_with('{');
    let has = |key: &str| start.contains(&format!("\"{key}\""));
    let is_encrypted_state = has("serial") && has("lineage");
    is_json
        && (is_encrypted_state
            || (has("terraform_version") && (has("version") || has("format_version"))))
}

/// Templates can show the time of their file, so it must be the same in each run.
fn zip_time(status: &fs::Metadata) -> DateTime {
    let convert = || {
        let time = jiff::Timestamp::try_from(status.modified().ok()?).ok()?;
        let time = jiff::tz::Offset::UTC.to_datetime(time);
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()]
                .map(|it| it as u8);
        DateTime::from_date_and_time(time.year() as u16, month, day, hour, minute, second).ok()
    };
    convert().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_shipment_follows_links_and_has_nothing_of_terraforms() {
        let root = tempfile::tempdir().unwrap();
        let root = &root.path().canonicalize().unwrap();
        let files = [
            ("work/site.yml", ""),
            ("work/versions.json", r#"{"terraform_version": "1.9"}"#),
            ("work/run.log", ""),
            ("work/prod.auto.tfvars.json", ""),
            ("work/terraform.tfstate.backup", ""),
            ("work/pulled", r#"{"version": 4, "terraform_version": "1.9", "serial": 1}"#),
            ("work/plan.json", r#"{"format_version":"1.2","terraform_version":"1.9"}"#),
            ("work/saved", &format!("PK{}tfplan", " ".repeat(28))),
            ("work/.terraform/modules/m/site.yml", ""),
            ("work/.git/config", ""),
            ("work/venv/pyvenv.cfg", ""),
            ("shared/role/main.yml", ""),
            ("unrelated", ""),
        ];
        for (name, content) in files {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), content).unwrap();
        }
        symlink(root.join("shared/role"), root.join("work/role")).unwrap();
        for (target, link) in [("..", "up"), ("pulled", "disguised"), (".git/config", "settings")] {
            symlink(target, root.join("work").join(link)).unwrap();
        }
        let ship =
            |path: &str| Shipment::of(&[root.join(path)], &[root.join("work/run.log")], root);
        let names = |path| {
            let entries =
                ship(path).unwrap().entries.into_iter().filter(|it| it.1 != Entry::Folder);
            entries.map(|(path, _)| path.strip_prefix(root).unwrap().display().to_string())
        };

        let expected =
            ["shared/role/main.yml", "work/role", "work/site.yml", "work/up", "work/versions.json"];
        assert_eq!(Vec::from_iter(names("work")), expected);
        let link = &ship("work").unwrap().entries[&root.join("work/role")];
        assert_eq!(*link, Entry::Link("../shared/role".into()));
        // A playbook can be part of a module that Terraform has downloaded.
        assert_eq!(names("work/.terraform/modules/m").count(), 1);
        assert_eq!(ship("work/disguised").err().unwrap().summary, "Cannot send a file to a worker");

        File::create(root.join("work/image")).unwrap().set_len(MOST_BYTES + 1).unwrap();
        assert_eq!(ship("work").err().unwrap().summary, "Too much to send to a worker");
    }
}
