//! Probes, and the ways in which their results reach a later task.

use serde_json::json;

use super::composer::{Composer, Evidence, path_on_host};
use super::task::{Task, template_of};

/// A Jinja expression that gives `one` in every real run. If its evidence is doubtful, a check
/// may get other text from it, but never an error.
#[derive(Clone)]
pub struct Value {
    pub expression: String,
    pub evidence: Evidence,
}

#[derive(Clone, Copy)]
enum Origin {
    SkippedCommand,
    SkippedQuietCommand,
    CommandThatRunsInChecks,
    Stat,
    Slurp,
    CheckMode,
    Literal,
}

#[derive(Clone, Copy)]
enum Carrier {
    Fact,
    ConditionalFact,
    PlayVariable,
    IncludedVariable,
    ChosenVariableFile,
    VarsLookup,
    OwnHostvars,
    NamedHostvars,
}

impl Value {
    /// A condition that holds in a real run.
    pub fn true_condition(&self) -> String {
        format!("{} == 'one'", self.expression)
    }

    pub fn false_condition(&self) -> String {
        format!("{} != 'one'", self.expression)
    }

    /// A list that has one item in a real run, and may be empty in a check.
    pub fn list(&self) -> String {
        match self.expression.strip_suffix(".stdout") {
            Some(result) => template_of(&format!("{result}.stdout_lines")),
            None => template_of(&format!("[{}] | select('eq', 'one') | list", self.expression)),
        }
    }
}

impl Composer {
    /// An earlier value or a new one, passed on up to twice. The tasks for that go into `tasks`.
    pub fn value(&mut self, tasks: &mut Vec<Task>) -> Value {
        let mut value = if self.values.is_empty() || self.one_in(3) {
            self.new_value(tasks)
        } else {
            self.pick(&self.values.clone())
        };
        for _ in 0..self.random.u8(0..=2) {
            let carried = self.carry(&value, tasks);
            value = Value { expression: carried, evidence: self.evidence_here(value.evidence) };
        }
        self.values.push(value.clone());
        value
    }

    fn new_value(&mut self, tasks: &mut Vec<Task>) -> Value {
        let origin = self.pick(&[
            Origin::SkippedCommand,
            Origin::SkippedQuietCommand,
            Origin::SkippedQuietCommand,
            Origin::CommandThatRunsInChecks,
            Origin::Stat,
            Origin::Slurp,
            Origin::CheckMode,
            Origin::Literal,
        ]);
        let result = self.unique_name("result");
        let expression = match origin {
            Origin::SkippedCommand => {
                tasks.push(self.command_probe(&result));
                format!("{result}.stdout")
            }
            Origin::SkippedQuietCommand => {
                tasks.push(self.command_probe(&result).with("changed_when", false));
                format!("{result}.stdout")
            }
            Origin::CommandThatRunsInChecks => {
                let probe = self.command_probe(&result).with("changed_when", false);
                tasks.push(self.run_in_checks(probe));
                format!("{result}.stdout")
            }
            Origin::Stat => {
                tasks.push(self.file_probe("stat", &result));
                format!("('one' if {result}.stat.exists else 'none')")
            }
            Origin::Slurp => {
                tasks.push(self.file_probe("slurp", &result));
                format!("({result}.content | b64decode)")
            }
            Origin::CheckMode => "('none' if ansible_check_mode else 'one')".to_owned(),
            Origin::Literal => "'one'".to_owned(),
        };
        let evidence = match origin {
            Origin::SkippedCommand | Origin::SkippedQuietCommand | Origin::CheckMode => {
                Evidence::Doubtful
            }
            Origin::CommandThatRunsInChecks | Origin::Stat | Origin::Slurp | Origin::Literal => {
                Evidence::Real
            }
        };
        Value { expression, evidence: self.evidence_here(evidence) }
    }

    pub fn run_in_checks(&mut self, task: Task) -> Task {
        self.case.ties_hosts_together = true;
        task.with("check_mode", false)
    }

    fn command_probe(&mut self, result: &str) -> Task {
        self.task("probe").with("command", "echo one").with("register", result)
    }

    fn file_probe(&mut self, module: &'static str, result: &str) -> Task {
        let input = self.unique_name("input");
        let arguments = json!({"path": path_on_host(&input)});
        self.case.initial_files.insert(input, "one".to_owned());
        let task = self.task("read a file").with(module, arguments).with("register", result);
        self.expect_unlisted(&task, Evidence::Real);
        task
    }

    /// Returns another expression for the same value.
    fn carry(&mut self, value: &Value, tasks: &mut Vec<Task>) -> String {
        let carrier = self.pick(&[
            Carrier::Fact,
            Carrier::Fact,
            Carrier::ConditionalFact,
            Carrier::PlayVariable,
            Carrier::PlayVariable,
            Carrier::IncludedVariable,
            Carrier::ChosenVariableFile,
            Carrier::VarsLookup,
            Carrier::OwnHostvars,
            Carrier::NamedHostvars,
        ]);
        let name = self.unique_name("value");
        let template = template_of(&value.expression);
        match carrier {
            Carrier::Fact => {
                tasks.push(self.set_fact(&name, &template, value.evidence));
                name
            }
            Carrier::ConditionalFact => {
                let task = self.set_fact(&name, "one", value.evidence);
                tasks.push(task.with("when", value.true_condition()));
                format!("({name} | default('none'))")
            }
            Carrier::PlayVariable => {
                self.play_variables.insert(name.clone(), template.into());
                name
            }
            Carrier::IncludedVariable => {
                let file = self.variable_file(&name, &template);
                tasks.push(self.task("load variables").with("include_vars", file));
                name
            }
            Carrier::ChosenVariableFile => {
                let right = self.variable_file(&name, "one");
                let wrong = self.variable_file(&name, "none");
                let choice = format!("'{right}' if {} else '{wrong}'", value.true_condition());
                // In the free form, Ansible would take the `==` for the start of an option.
                let arguments = json!({"file": template_of(&choice)});
                let task = self.task("choose variables").with("include_vars", arguments);
                self.expect_unlisted(&task, value.evidence);
                tasks.push(task);
                name
            }
            Carrier::VarsLookup => {
                self.play_variables.insert(name.clone(), template.into());
                // The name is in two parts, so that no search of the text finds it.
                let (start, end) = name.split_at(2);
                format!("lookup('vars', '{start}' ~ '{end}')")
            }
            Carrier::OwnHostvars => {
                tasks.push(self.set_fact(&name, &template, value.evidence));
                format!("hostvars[inventory_hostname].{name}")
            }
            Carrier::NamedHostvars => {
                self.case.ties_hosts_together = true;
                tasks.push(self.set_fact(&name, &template, value.evidence));
                format!("hostvars['{}']['{name}']", self.case.host)
            }
        }
    }

    fn set_fact(&mut self, name: &str, text: &str, inputs: Evidence) -> Task {
        let task = self.task("set a fact").with("set_fact", json!({name: text}));
        self.expect_unlisted(&task, inputs);
        task
    }

    fn variable_file(&mut self, name: &str, text: &str) -> String {
        self.add_source("variables", "yml", format!("{name}: {}\n", json!(text)))
    }
}
