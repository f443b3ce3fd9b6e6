//! The steps of a play, and those that hold others or decide whether later ones run.

use serde_json::json;

use super::composer::{Composer, Evidence};
use super::task::{Task, to_yaml};

const DEEPEST_NESTING: usize = 2;

#[derive(Clone, Copy)]
enum Container {
    Block,
    ImportTasks,
    IncludeTasks,
    IncludeRole,
}

impl Composer {
    pub fn add_step(&mut self, tasks: &mut Vec<Task>) {
        let mut steps: Vec<fn(&mut Composer, &mut Vec<Task>)> = vec![
            Composer::add_managed_file,
            Composer::add_managed_file,
            Composer::add_managed_file,
            Composer::add_managed_file,
            Composer::add_skipped_task,
            Composer::add_repair,
            Composer::add_handled_change,
            Composer::add_possible_stop,
        ];
        if self.depth < DEEPEST_NESTING {
            steps.push(Composer::add_container);
            steps.push(Composer::add_container);
            steps.push(Composer::add_container);
            steps.push(Composer::add_rescued_block);
        }
        let add = self.pick(&steps);
        add(self, tasks);
    }

    fn add_handled_change(&mut self, tasks: &mut Vec<Task>) {
        self.add_notifier(tasks);
        if self.one_in(2) {
            tasks.push(self.task("flush handlers").with("meta", "flush_handlers"));
        }
    }

    /// Adds a task that can end the play for the host, and a managed file after it.
    fn add_possible_stop(&mut self, tasks: &mut Vec<Task>) {
        let value = self.value(tasks);
        let task = if self.one_in(2) {
            self.task("assert").with("assert", json!({"that": value.true_condition()}))
        } else {
            let condition =
                if self.one_in(4) { value.true_condition() } else { value.false_condition() };
            self.task("end the host").with("meta", "end_host").with("when", condition)
        };
        self.expect_unlisted(&task, value.evidence);
        self.progress = self.evidence_here(value.evidence);
        tasks.push(task);
        self.add_managed_file(tasks);
    }

    fn add_container(&mut self, tasks: &mut Vec<Task>) {
        let container = self.pick(&[
            Container::Block,
            Container::ImportTasks,
            Container::IncludeTasks,
            Container::IncludeRole,
        ]);
        let mut task = self.task("hold other tasks");
        let mut guard = Evidence::Real;
        if !self.one_in(4) {
            let value = self.value(tasks);
            let can_loop = matches!(container, Container::IncludeTasks | Container::IncludeRole);
            guard = value.evidence;
            task = if can_loop && self.one_in(3) {
                let control = json!({"loop_var": self.unique_name("item")});
                task.with("loop", value.list()).with("loop_control", control)
            } else if guard == Evidence::Real && self.one_in(4) {
                task.with("when", value.false_condition())
            } else {
                task.with("when", value.true_condition())
            };
        }
        self.expect_unlisted(&task, guard);

        let body = self.nested(guard, Composer::add_step);
        tasks.push(match container {
            Container::Block => task.with_section("block", body),
            Container::ImportTasks => {
                task.with("import_tasks", self.add_source("tasks", "yml", to_yaml(&body)))
            }
            Container::IncludeTasks => {
                task.with("include_tasks", self.add_source("tasks", "yml", to_yaml(&body)))
            }
            Container::IncludeRole => {
                let role = self.unique_name("role");
                self.case.sources.insert(format!("roles/{role}/tasks/main.yml"), to_yaml(&body));
                task.with("include_role", json!({"name": role}))
            }
        });
    }

    fn add_rescued_block(&mut self, tasks: &mut Vec<Task>) {
        let mut body = Vec::new();
        let mut guard = Evidence::Real;
        if self.one_in(2) {
            let value = self.value(tasks);
            guard = value.evidence;
            body.push(self.task("assert").with("assert", json!({"that": value.true_condition()})));
        }
        body.extend(self.nested(guard, Composer::add_step));

        let rescue = if self.one_in(3) {
            body.push(self.task("fail").with("fail", json!({"msg": "Go to the rescue."})));
            self.nested(guard, Composer::add_managed_file)
        } else {
            vec![self.task("note a failure").with("debug", json!({"msg": "Rescued."}))]
        };
        let mut block =
            self.task("try other tasks").with_section("block", body).with_section("rescue", rescue);
        if self.one_in(3) {
            let always = self.nested(Evidence::Real, Composer::add_managed_file);
            block = block.with_section("always", always);
        }
        tasks.push(block);
    }

    /// The tasks that `add` makes under a guard. They may not run, so no later task uses their values.
    fn nested(&mut self, guard: Evidence, add: fn(&mut Composer, &mut Vec<Task>)) -> Vec<Task> {
        let outer_values = self.values.len();
        let outer_evidence = self.enclosing;
        self.enclosing = outer_evidence.max(guard);
        self.depth += 1;

        let mut tasks = Vec::new();
        add(self, &mut tasks);

        self.depth -= 1;
        self.enclosing = outer_evidence;
        self.values.truncate(outer_values);
        tasks
    }
}
