//! Reads which packages would change from the output of apt's simulation.

use super::DiffTexts;
use crate::model::support::{Mask, printable};

/// Each heading in apt's output, with the observed and the wanted state of the packages under it.
const SECTIONS: [(&str, &str, &str); 4] = [
    ("NEW packages will be installed", "not installed", "installed"),
    ("will be REMOVED", "installed", "not installed"),
    ("will be upgraded", "outdated", "upgraded"),
    ("will be DOWNGRADED", "too new", "downgraded"),
];

/// Writes a line on each side for each package. The rest of the output is dropped, because it
/// counts packages that the task does not concern.
pub fn changes(simulation: &str, mask: &Mask) -> Option<DiffTexts> {
    let mut texts = DiffTexts::default();
    let mut current_section = None;
    for line in simulation.lines() {
        if !line.starts_with(' ') {
            current_section = SECTIONS.iter().find(|(heading, ..)| line.contains(heading));
            continue;
        }
        let Some((_, observed, wanted)) = current_section else { continue };
        for word in mask.text(line).to_string().split_whitespace() {
            // A star marks a package that would be purged.
            let package = printable(word.trim_end_matches('*'));
            texts.observed += &format!("{package}: {observed}\n");
            texts.wanted += &format!("{package}: {wanted}\n");
        }
    }
    if texts.observed.is_empty() { None } else { Some(texts) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_packages_that_would_change_are_named() {
        let simulation = "Suggested packages:\n  vim-doc\n\
                          The following packages will be REMOVED:\n  nano*\n\
                          The following NEW packages will be installed:\n  vim xxd\n\
                          0 upgraded, 2 newly installed, 1 to remove and 7 not upgraded.";
        let texts = changes(simulation, &Mask::new([])).unwrap();

        assert_eq!(texts.observed, "nano: installed\nvim: not installed\nxxd: not installed\n");
        assert_eq!(texts.wanted, "nano: not installed\nvim: installed\nxxd: installed\n");
        assert_eq!(changes("0 upgraded, 0 newly installed", &Mask::new([])), None);
    }
}
