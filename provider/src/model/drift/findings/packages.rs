//! Reads which packages would change from the output of apt's simulation.

use super::DiffTexts;
use crate::model::support::mask::Mask;
use crate::model::support::text::printable;

/// A heading in apt's output, and how the packages that are listed under it would change.
struct Section {
    heading: &'static str,
    observed: &'static str,
    wanted: &'static str,
}

const SECTIONS: [Section; 4] = [
    Section {
        heading: "NEW packages will be installed",
        observed: "not installed",
        wanted: "installed",
    },
    Section { heading: "will be REMOVED", observed: "installed", wanted: "not installed" },
    Section { heading: "will be upgraded", observed: "outdated", wanted: "upgraded" },
    Section { heading: "will be DOWNGRADED", observed: "too new", wanted: "downgraded" },
];

/// Writes a line on each side for each package. The rest of the output is dropped, because it
/// counts packages that the task does not concern.
pub fn changes(simulation: &str, mask: &Mask) -> Option<DiffTexts> {
    let mut texts = DiffTexts::default();
    let mut current_section = None;
    for line in simulation.lines() {
        if !line.starts_with(' ') {
            current_section = SECTIONS.iter().find(|section| line.contains(section.heading));
            continue;
        }
        let Some(section) = current_section else { continue };
        for word in mask.text(line).to_string().split_whitespace() {
            // A star marks a package that would be purged.
            let package = printable(word.trim_end_matches('*'));
            texts.observed += &format!("{package}: {}\n", section.observed);
            texts.wanted += &format!("{package}: {}\n", section.wanted);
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
