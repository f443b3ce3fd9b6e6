//! The tasks of a playbook that other tasks decide about, whether or not a run reached them.

use std::collections::HashMap;

use itertools::Itertools;

use crate::model::run::event::Task;
use crate::model::run::trace::Trace;

#[derive(Default)]
pub struct Structure<'a> {
    /// By block, the tasks whose failure it rescues.
    bodies: HashMap<&'a str, Vec<&'a Task>>,
    /// By block, the tasks of its `rescue`.
    rescues: HashMap<&'a str, Vec<&'a Task>>,
    /// By play.
    handlers: HashMap<usize, Vec<&'a Task>>,
}

impl<'a> Structure<'a> {
    pub fn of(trace: &'a Trace) -> Structure<'a> {
        let mut structure = Structure::default();
        // A file that is included twice has its tasks described twice.
        let tasks = trace.tasks().sorted_by_cached_key(|task| (task.play, task.identity()));
        for task in tasks.unique_by(|task| (task.play, task.identity(), &task.includes)) {
            for block in &task.rescued_by {
                structure.bodies.entry(block).or_default().push(task);
            }
            for block in &task.rescues {
                structure.rescues.entry(block).or_default().push(task);
            }
            if task.handler {
                structure.handlers.entry(task.play).or_default().push(task);
            }
        }
        structure
    }

    pub fn body_of(&self, block: &str) -> &[&'a Task] {
        self.bodies.get(block).map_or(&[], Vec::as_slice)
    }

    pub fn rescue_of(&self, block: &str) -> &[&'a Task] {
        self.rescues.get(block).map_or(&[], Vec::as_slice)
    }

    /// The handlers that `notification` may mean. Names are known as written, so where a template
    /// keeps the two sides from matching, it stands for any name.
    pub fn handlers_for(&self, play: usize, notification: &str) -> Vec<&'a Task> {
        let handlers = self.handlers.get(&play).into_iter().flatten().copied();
        let named = handlers.clone().filter(|it| it.answers_to.iter().any(|it| it == notification));
        let named = named.collect_vec();
        if !named.is_empty() {
            return named;
        }
        let is_template = |name: &str| name.contains("{{");
        let may_match = |handler: &&Task| {
            is_template(notification) || handler.answers_to.iter().any(|name| is_template(name))
        };
        handlers.filter(may_match).collect()
    }
}
