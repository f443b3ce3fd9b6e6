//! Finds the paths that an execution environment needs besides the project. The functions block.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::gaps::Boundary;
use super::uses::{Extent, Uses, holds};
use crate::ansible::paths::absolute;
use crate::model::inputs::ProjectFiles;

/// `ssh` refuses to include files that are nested deeper than this.
const MOST_INCLUDE_DEPTH: usize = 16;

/// The paths that a playbook uses, with the destinations of the links among them.
#[derive(Default)]
pub struct UsedPaths {
    pub paths: BTreeSet<PathBuf>,
    /// The links that lead nowhere, or that a task copies as links.
    pub kept_links: BTreeSet<PathBuf>,
    walked: BTreeSet<(PathBuf, Extent)>,
}

impl UsedPaths {
    pub fn of(uses: &Uses, files: &ProjectFiles) -> UsedPaths {
        let mut used = UsedPaths::default();
        uses.paths.iter().for_each(|(path, extent)| used.add(path, *extent));
        // Such mounts would hide the image's own system, or show far more than the playbook uses.
        let boundary = Boundary::new(files);
        used.paths.retain(|path| {
            !(boundary.is_machines(path)
                || boundary.is_shared(path)
                || holds(path, &files.terraform_folder))
        });
        // The user asked for `source_paths`, so they are mounted wherever they lead.
        used.paths.extend(files.source_paths.iter().flat_map(|path| steps_to(path)));
        used
    }

    fn add(&mut self, path: &Path, extent: Extent) {
        let Ok(top) = path.canonicalize() else { return };
        self.paths.extend(steps_to(path));
        if extent == Extent::Folder || !self.walked.insert((top.clone(), extent)) {
            return;
        }
        for found in
            WalkDir::new(&top).into_iter().flatten().filter(|found| found.path_is_symlink())
        {
            let link = found.path();
            match link.canonicalize() {
                Ok(above) if link.starts_with(&above) => {}
                Ok(destination) if extent.follows(link, &destination, &top) => {
                    self.add(link, extent)
                }
                Ok(_) if extent == Extent::Usual => {}
                _ => _ = self.kept_links.insert(link.to_owned()),
            }
        }
    }
}

/// Returns `~/.ssh`, the destinations of its links, and the files that its configuration names.
pub fn ssh_paths(home: &Path) -> BTreeSet<PathBuf> {
    let folder = home.join(".ssh");
    let entries = WalkDir::new(&folder).into_iter().flatten();
    let links = entries.filter(|found| found.depth() == 0 || found.path_is_symlink());
    let mut paths = links.flat_map(|link| steps_to(link.path())).collect();
    add_files_named_in(&folder.join("config"), home, MOST_INCLUDE_DEPTH, &mut paths);
    paths
}

fn add_files_named_in(
    config: &Path,
    home: &Path,
    depth_left: usize,
    paths: &mut BTreeSet<PathBuf>,
) {
    let text = String::from_utf8_lossy(&fs::read(config).unwrap_or_default()).into_owned();
    for (keyword, value) in text.lines().filter_map(|line| line.trim().split_once([' ', '\t', '=']))
    {
        let is_include = keyword.eq_ignore_ascii_case("include");
        let is_key = ["identityfile", "certificatefile"].contains(&&*keyword.to_lowercase());
        let names = shlex::split(value.trim_start_matches([' ', '\t', '='])).unwrap_or_default();
        for name in names.iter().filter(|_| is_include || is_key) {
            let in_home = name.strip_prefix("~/").or(name.strip_prefix("%d/"));
            let pattern = in_home.map_or(home.join(".ssh").join(name), |rest| home.join(rest));
            let files = glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten();
            for file in files.filter(|file| file.is_file()) {
                paths.extend(steps_to(&file));
                if is_include && depth_left > 0 {
                    add_files_named_in(&file, home, depth_left - 1, paths);
                }
            }
        }
    }
}

/// Returns `path`, each link that it leads through, and its real path. A broken link gives nothing.
fn steps_to(path: &Path) -> Vec<PathBuf> {
    let Ok(real) = path.canonicalize() else { return Vec::new() };
    let next = |link: &PathBuf| Some(absolute(link.parent()?, link.read_link().ok()?.to_str()?));
    let start = absolute(Path::new("/"), &path.to_string_lossy());
    std::iter::successors(Some(start), next).chain([real]).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn ssh_gets_the_files_behind_its_links_and_those_that_its_configuration_names() {
        let home = tempfile::tempdir().unwrap();
        let home = &home.path().canonicalize().unwrap();
        for (name, content) in [
            ("dotfiles/config", "Include ~/.vm/*.conf\nUseKeychain yes\nIdentityFile ~/gone"),
            ("dotfiles/other", ""),
            (".vm/a.conf", "Host a\n  IdentityFile = \"%d/my keys/a\""),
            ("my keys/a", ""),
            (".ssh/id_rsa", ""),
        ] {
            fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
            fs::write(home.join(name), content).unwrap();
        }
        symlink("../dotfiles/config", home.join(".ssh/config")).unwrap();

        let expected = [".ssh", ".ssh/config", ".vm/a.conf", "dotfiles/config", "my keys/a"];
        assert_eq!(ssh_paths(home), expected.map(|name| home.join(name)).into());
    }
}
