//! A finding is one difference between a host and the playbook, as two texts that Terraform can diff.

mod attributes;
mod changes;
mod content;
mod packages;
mod subject;

use serde::{Deserialize, Serialize};

pub use self::attributes::changed_attributes;
use self::changes::ChangedItem;
pub use self::subject::Subject;
use super::attribution::Attribution;
use crate::model::config::{IgnoreRule, OnUnmanaged, Policy};
use crate::model::run::event::ItemResult;
use crate::model::run::trace::TaskOutcome;
use crate::model::support::mask::Mask;
use crate::model::support::names::Digest;
use crate::model::support::text::first_lines;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// The label of its task, which rules of `ignore_drift` are matched against.
    pub task: String,
    /// The label with its templates filled in, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// A digest of what is on the host, which tells two edits apart that read the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<Digest>,
    /// This is the path on the host. Rules of `ignore_drift` are matched against it.
    pub path: Option<Subject>,
    /// These texts hold no content of a file.
    pub brief: DiffTexts,
    /// These texts hold content, so they are kept only under `diff = true`.
    pub full: Option<DiffTexts>,
    /// What its task manages, if that has no path. These are names as `track` has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<Subject>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attribution: Option<Attribution>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    /// A task would change something.
    Change,
    /// The check failed here and saw nothing beyond.
    Stop,
    /// The changes would notify this handler. That is no drift by itself.
    Consequence,
    /// An earlier apply notified this handler, and it has not succeeded since.
    Owed,
    /// An edit of the playbook's files could explain this change.
    Edit,
    /// Something changed under this entry of `watch`, or of this kind in `track`.
    Watched(String),
    /// The playbook has never run on this machine.
    NewMachine,
}

/// The two sides of a diff: what is on the host, and what an apply would make of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct DiffTexts {
    pub observed: String,
    pub wanted: String,
}

/// What a finding may show.
#[derive(Clone, Copy)]
pub struct Disclosure<'a> {
    pub mask: &'a Mask,
    /// Whether the content of files may be shown.
    pub content: bool,
    /// These are matched against a path before its secrets are left out.
    pub rules: &'a [IgnoreRule],
}

/// Each side of a diff is cut after this many lines.
const MOST_LINES: usize = 40;

/// This stands for a wanted value that is not known, or that may not be shown.
const AS_WANTED: &str = "as the playbook wants";

/// The label of a consequence starts so.
const HANDLER: &str = "Handler: ";

impl Finding {
    pub fn new(kind: FindingKind, task: &str, path: Option<Subject>, brief: DiffTexts) -> Finding {
        Finding {
            kind,
            task: task.to_owned(),
            title: None,
            mark: None,
            path,
            brief,
            full: None,
            names: Vec::new(),
            attribution: None,
        }
    }

    /// Makes one finding for each thing that `item`, one of the results in `outcome`, would change.
    pub fn changes(
        outcome: &TaskOutcome,
        item: &ItemResult,
        disclosure: Disclosure,
    ) -> Vec<Finding> {
        ChangedItem { outcome, item, disclosure }.findings()
    }

    /// Makes the finding for the task at which the check of a host failed.
    pub fn stop(outcome: &TaskOutcome, mask: &Mask) -> Finding {
        let message = mask.message(outcome.message());
        let observed =
            format!("{message}\nThe check stopped here, so later tasks were not checked.");
        let texts =
            DiffTexts::under(&outcome.task.place(), &observed, "the playbook runs to its end");
        Finding::new(FindingKind::Stop, &outcome.label, None, texts)
    }

    /// Makes the finding for a task that fails now, and whose failure the playbook gets past.
    pub fn survived_failure(outcome: &TaskOutcome, mask: &Mask) -> Finding {
        let (kind, sequel) = if outcome.ignored {
            (FindingKind::Change, "The playbook ignores this failure.")
        } else {
            (FindingKind::Stop, "A `rescue` took over, so the rest of its block was not checked.")
        };
        let observed = format!("{}\n{sequel}", mask.message(outcome.message()));
        let wanted = "the task passes, as it did after the last apply";
        Finding::new(
            kind,
            &outcome.label,
            None,
            DiffTexts::under(&outcome.task.place(), &observed, wanted),
        )
    }

    /// Makes the finding for a task that check mode cannot run, and that its condition used to skip.
    pub fn would_run(outcome: &TaskOutcome) -> Finding {
        let observed = "this task would now run, though it was skipped after the last apply";
        let texts = DiffTexts::under(&outcome.task.place(), observed, "the task has run");
        Finding::new(FindingKind::Change, &outcome.label, None, texts)
    }

    /// Makes the finding for a handler that would run.
    pub fn consequence(outcome: &TaskOutcome) -> Finding {
        let wanted = "runs as a consequence of the changes".to_owned();
        let texts = DiffTexts { observed: String::new(), wanted };
        Finding::new(FindingKind::Consequence, &format!("{HANDLER}{}", outcome.label), None, texts)
    }

    pub fn owed(handler: &str) -> Finding {
        let texts = DiffTexts {
            observed: "an earlier apply notified this handler, and did not complete it".to_owned(),
            wanted: "the handler has run".to_owned(),
        };
        Finding::new(FindingKind::Owed, &format!("{HANDLER}{handler}"), None, texts)
    }

    /// Makes the finding for a task that only an apply may run, though it has `check_mode: false`.
    pub fn held_back(outcome: &TaskOutcome) -> Finding {
        let observed = "not run by this plan, since it could deploy what has not been applied";
        let texts = DiffTexts::under(&outcome.task.place(), observed, "the task has run");
        Finding::new(FindingKind::Edit, &outcome.label, None, texts)
    }

    pub fn new_machine(why: &str) -> Finding {
        let wanted = "configured by the playbook".to_owned();
        let texts = DiffTexts { observed: why.to_owned(), wanted };
        Finding::new(FindingKind::NewMachine, "(whole host)", None, texts)
    }

    /// The finding is shown under this.
    pub fn title(&self) -> &str {
        self.title.as_ref().unwrap_or(&self.task)
    }

    /// The label of its handler, if it is a consequence.
    pub fn handler(&self) -> Option<&str> {
        self.task.strip_prefix(HANDLER).filter(|_| self.kind == FindingKind::Consequence)
    }

    /// Whether a later check has found the same. The message of a failure can differ each time.
    pub fn is_same_drift(&self, later: &Finding) -> bool {
        let is_same_there = self.mark.is_none() || self.mark == later.mark;
        let is_same_path = match (&self.path, &later.path) {
            (Some(path), Some(later)) => path.is_same(later),
            (path, later) => path.is_none() && later.is_none(),
        };
        self.task == later.task && is_same_path && is_same_there
    }

    /// Whether `rule` covers the finding, which is one of `host`.
    pub fn is_matched_by(&self, rule: &IgnoreRule, host: &str) -> bool {
        let has_path = |glob: String| self.path.as_ref().is_some_and(|path| path.matches(&glob));
        rule.matches_task(host, &self.task) && rule.path_glob().is_none_or(has_path)
    }

    /// Gives each of `findings` the attribution that it had among the `earlier` ones.
    pub fn keep_attributions(findings: &mut [Finding], earlier: &[Finding]) {
        for finding in findings {
            let same = earlier.iter().find(|earlier| earlier.is_same_drift(finding));
            finding.attribution = same.and_then(|same| same.attribution.clone());
        }
    }

    /// Returns the fullest texts that may be shown.
    pub fn texts(&self, may_show_content: bool) -> &DiffTexts {
        match &self.full {
            Some(full) if may_show_content => full,
            _ => &self.brief,
        }
    }

    /// The texts to show under `policy`. Nothing is wanted where no apply will act.
    pub fn texts_under(&self, policy: &Policy) -> DiffTexts {
        let mut texts = self.texts(policy.diff).clone();
        if self.stands(policy) {
            texts.wanted.clear();
        }
        texts
    }

    pub fn is_unmanaged(&self) -> bool {
        matches!(self.kind, FindingKind::Watched(_))
    }

    /// Whether it plans no run, and outlasts any.
    pub fn stands(&self, policy: &Policy) -> bool {
        self.is_unmanaged() && policy.on_unmanaged != OnUnmanaged::Accept
    }

    /// The paths and names that a host can be asked about. One with a secret is not known any more.
    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        let path = self.path.as_ref().and_then(Subject::plain);
        // A finding on a whole kind has that for its path.
        let path = path.filter(|path| path.starts_with(['/', '~']) || path.contains(':'));
        path.into_iter().chain(self.names.iter().filter_map(Subject::plain))
    }

    /// Estimates the room that the finding takes in state.
    pub fn bytes(&self) -> usize {
        self.task.len() + self.brief.bytes() + self.full.as_ref().map_or(0, DiffTexts::bytes)
    }
}

impl DiffTexts {
    /// Puts both texts under a header that names their subject. The header also keeps Terraform
    /// from drawing a JSON file as `jsonencode(...)`.
    pub fn under(header: &str, observed: &str, wanted: &str) -> DiffTexts {
        let side =
            |text: &str| format!("@@ {header} @@\n{}", first_lines(text.lines(), MOST_LINES));
        DiffTexts { observed: side(observed), wanted: side(wanted) }
    }

    /// Adds each side of `other` below the same side of these texts.
    pub fn append(&mut self, other: &DiffTexts) {
        append_line(&mut self.observed, &other.observed);
        append_line(&mut self.wanted, &other.wanted);
    }

    fn bytes(&self) -> usize {
        self.observed.len() + self.wanted.len()
    }
}

fn append_line(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        text.push('\n');
    }
    text.push_str(more);
}
