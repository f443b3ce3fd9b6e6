//! Paths as text, with no look at the disk.

use std::path::{Component, Path, PathBuf};

/// Returns the path with no `.`, and with `..` only at its start.
pub fn normalized(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir && clean.file_name().is_some() {
            clean.pop();
        } else {
            clean.push(part);
        }
    }
    clean
}

/// Returns the last part of the path, or an empty text if there is none.
pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Returns the end of the path, which is enough to tell a project's playbooks apart.
pub fn short(path: &str) -> String {
    let path = normalized(Path::new(path));
    let names: Vec<_> =
        path.components().filter(|part| matches!(part, Component::Normal(_))).collect();
    let most = if path.is_absolute() { 2 } else { 3 };
    let end: PathBuf = names[names.len().saturating_sub(most)..].iter().collect();
    end.to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_path_has_no_detours() {
        assert_eq!(normalized(Path::new("./a/../../b/./c")), Path::new("../b/c"));
        assert_eq!(short("../../modules/app/../../../ansible/site.yml"), "ansible/site.yml");
        assert_eq!(short("./site.yml"), "site.yml");
        assert_eq!(short("/builds/1234/infra/site.yml"), "infra/site.yml");
    }
}
