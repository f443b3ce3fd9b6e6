//! Works out which texts a Jinja template can give, as far as the playbook's own variables tell.
//!
//! A variable has every value that any host, role or task gives it. So the answer can have too many
//! texts, and it has [`UNKNOWN`] wherever only a run could tell.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value as Json;

/// The mark that stands in a text for a part that is not known.
pub const UNKNOWN: &str = "\0";

/// Limits on the work for variables that refer to each other or have very many values.
const MOST_STEPS: u32 = 20_000;
const MOST_DEPTH: u32 = 24;

static EXPRESSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)\{\{-?(.*?)-?\}\}").expect("the pattern is valid"));

static LOOKUP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(?:lookup|query|q)\s*\(").expect("the pattern is valid"));

/// The possible values of each variable, by name. A value is keyed by its text, so it counts once.
#[derive(Clone, Default)]
pub struct KnownValues(BTreeMap<String, BTreeMap<String, Json>>);

pub struct Evaluator<'a> {
    /// The variables to look in. The first scope that has a name hides the second.
    scopes: [&'a KnownValues; 2],
    steps: Cell<u32>,
    depth: Cell<u32>,
}

/// A call of a lookup, whose arguments are templates.
pub struct Lookup {
    pub name: String,
    pub terms: Vec<Json>,
    pub options: serde_json::Map<String, Json>,
}

impl KnownValues {
    pub fn add(&mut self, name: &str, value: Json) {
        self.0.entry(name.to_owned()).or_default().insert(value.to_string(), value);
    }

    /// Gives `lookup('env', name)` a value.
    pub fn add_environment(&mut self, name: &str, value: &str) {
        self.add(&format!("${name}"), value.into());
    }
}

impl<'a> Evaluator<'a> {
    pub fn new(own: &'a KnownValues, shared: &'a KnownValues) -> Evaluator<'a> {
        Evaluator { scopes: [own, shared], steps: Cell::new(0), depth: Cell::new(0) }
    }

    pub fn texts(&self, template: &Json) -> Vec<String> {
        self.items(template).iter().map(as_text).unique().collect()
    }

    /// Returns the values that `template` can have. A list counts as each of its items.
    pub fn items(&self, template: &Json) -> Vec<Json> {
        self.within_limits(|| match template {
            Json::Array(items) => items.iter().flat_map(|item| self.items(item)).collect(),
            Json::String(text) if text.contains("{%") => unknown(),
            Json::String(text) => self.render(text),
            other => vec![other.clone()],
        })
    }

    fn within_limits(&self, work: impl FnOnce() -> Vec<Json>) -> Vec<Json> {
        self.steps.set(self.steps.get() + 1);
        if self.steps.get() > MOST_STEPS || self.depth.get() > MOST_DEPTH {
            return unknown();
        }
        self.depth.set(self.depth.get() + 1);
        let values = work();
        self.depth.set(self.depth.get() - 1);
        values
    }

    fn render(&self, text: &str) -> Vec<Json> {
        let mut pieces = Vec::new();
        let mut end = 0;
        for found in EXPRESSION.captures_iter(text) {
            let whole = found.get_match();
            if whole.as_str() == text.trim() {
                return self.evaluate(&found[1]);
            }
            pieces.extend([vec![text[end..whole.start()].into()], self.evaluate(&found[1])]);
            end = whole.end();
        }
        pieces.push(vec![text[end..].into()]);
        joined(pieces)
    }

    fn evaluate(&self, expression: &str) -> Vec<Json> {
        self.within_limits(|| {
            let each =
                |parts: Vec<&str>| parts.iter().map(|part| self.evaluate(part)).collect_vec();
            let choices = split(expression, &[" else ", " or "]);
            let choices = choices.iter().map(|choice| split(choice, &[" if "])[0]).collect_vec();
            if choices != [expression] {
                return each(choices).concat();
            }
            if let parts @ [_, _, ..] = &split(expression, &["~", "+"])[..] {
                let parts = each(parts.to_vec());
                // `+` also joins lists, whose items then stand for themselves.
                let joins_lists = !expression.contains(['~', '\'', '"']);
                let items = if joins_lists { parts.concat() } else { Vec::new() };
                return [items, joined(parts)].concat();
            }
            let steps = split(expression, &["|"]);
            let apply = |values, filter: &&str| self.filter(values, filter.trim());
            steps[1..].iter().fold(self.operand(steps[0].trim()), apply)
        })
    }

    fn filter(&self, values: Vec<Json>, call: &str) -> Vec<Json> {
        let (name, arguments) = call.split_once('(').unwrap_or((call, ""));
        let change = |change: fn(&str) -> String| {
            values.iter().map(|value| change(&as_text(value)).into()).collect()
        };
        match name.trim() {
            "default" | "d" => [values, self.evaluate(split(arguments, &[",", ")"])[0])].concat(),
            "list" | "flatten" | "sort" | "unique" | "string" | "trim" | "quote" | "realpath"
            | "mandatory" | "expanduser" => values,
            "lower" => change(str::to_lowercase),
            "dirname" => change(|path| match path.rsplit_once('/') {
                Some((folder, _)) => folder.to_owned(),
                None => format!("{path}/.."),
            }),
            _ => unknown(),
        }
    }

    fn operand(&self, text: &str) -> Vec<Json> {
        let between = |open, close| text.strip_prefix(open)?.strip_suffix(close);
        if let Some(literal) = between('\'', '\'').or(between('"', '"')) {
            return self.render(literal);
        }
        if let Some(items) = between('(', ')').or(between('[', ']')) {
            let items = split(items, &[","]).into_iter().filter(|item| !item.trim().is_empty());
            return items.flat_map(|item| self.evaluate(item)).collect();
        }
        if let Some(entries) = between('{', '}') {
            let entries = split(entries, &[","]).into_iter().filter_map(|entry| {
                let (key, value) = entry.split_once(':')?;
                Some((key.trim().trim_matches(['\'', '"']), as_template(value)))
            });
            return vec![entries.collect()];
        }
        let is_env = |lookup: &Lookup| lookup.name.rsplit('.').next() == Some("env");
        if let Some(lookup) = lookups(text).into_iter().next().filter(is_env) {
            let names = self.texts(&lookup.terms.into());
            return names.iter().flat_map(|name| self.evaluate(&format!("${name}"))).collect();
        }
        let path = split(text, &[".", "["]);
        let Some(values) = self.scopes.iter().find_map(|scope| scope.0.get(path[0])) else {
            return unknown();
        };
        let values = values.values().flat_map(|value| self.items(value)).collect();
        path[1..].iter().fold(values, |values, key| self.members(values, key))
    }

    /// Looks up `key` in each value. `key` is a name after a dot, or an expression and its `]`.
    fn members(&self, values: Vec<Json>, key: &str) -> Vec<Json> {
        // An index selects nothing, because `items` has already flattened each list.
        if key.trim_end_matches(']').parse::<i32>().is_ok() {
            return values;
        }
        let keys = match key.strip_suffix(']') {
            Some(expression) => self.evaluate(expression).iter().map(as_text).collect(),
            None => vec![key.to_owned()],
        };
        let is_meant = |name: &String| keys.iter().any(|key| key == name || key.contains(UNKNOWN));
        let entries = values.iter().filter_map(Json::as_object).flatten();
        let members = entries.filter(|(name, _)| is_meant(name));
        let members = members.flat_map(|(_, member)| self.items(member)).collect_vec();
        if members.is_empty() { unknown() } else { members }
    }
}

pub fn lookups(text: &str) -> Vec<Lookup> {
    let read = |start: regex::Match| {
        let arguments = split(split(&text[start.end()..], &[")"])[0], &[","]);
        let name = arguments[0].trim().trim_matches(['\'', '"']).to_owned();
        let mut lookup = Lookup { name, terms: Vec::new(), options: Default::default() };
        for argument in &arguments[1..] {
            match split(argument, &["="])[..] {
                [key, value] => _ = lookup.options.insert(key.trim().into(), as_template(value)),
                _ => lookup.terms.push(as_template(argument)),
            }
        }
        lookup
    };
    LOOKUP.find_iter(text).map(read).collect()
}

pub fn as_template(expression: &str) -> Json {
    // A literal can itself hold `{{ }}`, which Ansible renders for a lookup.
    let literal = expression.trim().strip_prefix(['\'', '"']);
    match literal.and_then(|rest| rest.strip_suffix(['\'', '"'])) {
        Some(literal) if !literal.contains(['\'', '"']) => literal.into(),
        _ => format!("{{{{ {expression} }}}}").into(),
    }
}

/// Splits at each separator that is outside all quotes and brackets. There is at least one part.
fn split<'t>(text: &'t str, separators: &[&str]) -> Vec<&'t str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut depth, mut quote) = (0, None);
    for (index, character) in text.char_indices() {
        let is_outside = depth == 0 && quote.is_none() && index >= start;
        let starts_here = |separator: &&&str| is_outside && text[index..].starts_with(**separator);
        if let Some(separator) = separators.iter().find(starts_here) {
            parts.push(&text[start..index]);
            start = index + separator.len();
        }
        match (quote, character) {
            (None, '\'' | '"') => quote = Some(character),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

/// Returns every text that is made of one value of each piece.
fn joined(pieces: Vec<Vec<Json>>) -> Vec<Json> {
    let pieces = pieces.iter().map(|piece| piece.iter().map(as_text).unique().collect_vec());
    let texts = pieces.multi_cartesian_product().take(MOST_STEPS as usize);
    texts.map(|parts| parts.concat().into()).collect()
}

fn as_text(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Number(number) => number.to_string(),
        _ => UNKNOWN.to_owned(),
    }
}

fn unknown() -> Vec<Json> {
    vec![UNKNOWN.into()]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_gives_every_text_that_its_variables_allow() {
        let mut variables = KnownValues::default();
        for (name, value) in [
            ("stage", json!("test")),
            ("stage", json!("prod")),
            ("folder", json!("conf/{{ stage }}")),
            ("sites", json!([{"file": "a"}, {"file": "b", "user": "c"}])),
            ("by_system", json!({"Debian": "d", "RedHat": "r"})),
            ("circle", json!("{{ circle }}")),
        ] {
            variables.add(name, value);
        }
        variables.add_environment("HOME", "~");
        for (template, texts) in [
            ("{{ folder }}/x", "conf/prod/x conf/test/x"),
            ("{{ 'keys/' ~ user ~ '.pub' }}", "keys/?.pub"),
            ("{{ lookup('env', 'HOME') + '/keys' }}", "~/keys"),
            ("{{ sites[0].file }}", "a b"),
            ("{{ by_system[facts['family']] }}", "d r"),
            ("{{ own | default('a|b', true) }}", "? a|b"),
            ("{{ 'é' if stage == 'x' else ['b', 'c'] }}", "é b c"),
            ("{{ stage | hash }}{{ circle }}", "??"),
            ("{{ ) }}{{ ' }}{{}}", "???"),
        ] {
            let evaluator = Evaluator::new(&variables, &variables);
            let found = evaluator.texts(&template.into()).join(" ").replace(UNKNOWN, "?");
            assert_eq!(found, texts, "{template}");
        }
    }
}
