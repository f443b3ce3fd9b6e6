//! Tells the user, once, of what in a playbook keeps its plans slow.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::fallback::Fallback;
use crate::model::support::digest::digest;
use crate::model::support::mask::Mask;
use crate::model::support::names::Digest;
use crate::model::support::problem::Problem;
use crate::model::support::text::first_lines;

const MOST_LINES: usize = 5;

/// The reasons for full checks that the user can do something about, each as a line.
#[derive(Clone, Debug, Default)]
pub struct Advice(BTreeSet<String>);

impl Advice {
    pub fn of<'a>(reasons: impl IntoIterator<Item = &'a Fallback>) -> Advice {
        Advice(
            reasons.into_iter().filter(|it| it.can_be_mended()).map(Fallback::to_string).collect(),
        )
    }

    pub fn except(mut self, told: &BTreeSet<Digest>) -> Advice {
        self.0.retain(|line| !told.contains(&digest([line])));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn digests(&self) -> impl Iterator<Item = Digest> {
        self.0.iter().map(|line| digest([line]))
    }

    pub fn warning(&self, playbook: &str, mask: &Mask) -> Option<Problem> {
        let lines = self.0.iter().map(|line| format!("- {}", mask.text(line))).collect_vec();
        let detail = format!(
            "Each plan runs Ansible, where it could replay the last check, for these reasons:\n{}\n\
             The verdicts are right either way, and this is said only once.",
            first_lines(&lines, MOST_LINES)
        );
        (!lines.is_empty())
            .then(|| Problem::new(format!("Plans of {playbook} could be faster"), detail))
    }
}
