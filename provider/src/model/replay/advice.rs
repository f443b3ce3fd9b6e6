//! Tells the user, once, of what in a playbook keeps its plans slow.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::fallback::Fallback;
use crate::model::support::{Digest, Mask, Problem, digest, first_lines};

const MOST_LINES: usize = 5;

/// A task may cause fewer needless checks in any host's life, as when an upgrade changes its facts.
const FALSE_ALARMS_BEFORE_ADVICE: u8 = 3;

/// The reasons for full checks that the user can do something about, each as a line.
#[derive(Clone, Debug, Default)]
pub struct Advice(BTreeSet<String>);

/// For each task, how many full checks in a row it has caused in vain, by getting another answer.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct FalseAlarms(BTreeMap<String, u8>);

impl FalseAlarms {
    /// Counts one more full check, which was needless and had the reasons `needless`.
    pub fn after(&self, needless: &[&Fallback]) -> FalseAlarms {
        let counted = needless.iter().filter_map(|why| {
            let Fallback::AnswerDiffers(task) = why else { return None };
            let so_far = self.0.get(task).unwrap_or(&0);
            Some((task.clone(), FALSE_ALARMS_BEFORE_ADVICE.min(so_far + 1)))
        });
        FalseAlarms(counted.collect())
    }

    pub fn lasting(&self) -> Vec<Fallback> {
        let lasting = self.0.iter().filter(|(_, count)| **count == FALSE_ALARMS_BEFORE_ADVICE);
        lasting.map(|(task, _)| Fallback::AnswerKeepsDiffering(task.clone())).collect()
    }
}

impl Advice {
    pub fn of<'a>(reasons: impl IntoIterator<Item = &'a Fallback>) -> Advice {
        let mendable = reasons.into_iter().filter(|why| why.can_be_mended());
        Advice(mendable.map(Fallback::to_string).collect())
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
