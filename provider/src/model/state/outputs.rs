//! The attribute `outputs`, which stays known across a repair so that its users plan no change.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::model::hosts::Scope;

const PER_HOST: &str = "per_host";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct OutputHistory {
    /// A repair has published other outputs than its plan promised, so later plans show them as
    /// unknown.
    pub vary: bool,
    /// The outputs of that repair, until an apply has stored them in the attribute.
    pub unplanned: Option<Json>,
}

/// Returns the outputs after a run on `scope`. The values that only other hosts publish stay as
/// they were.
pub fn merged(earlier: &Json, published: &Json, scope: &Scope) -> Json {
    let (Some(earlier), Some(published)) = (earlier.as_object(), published.as_object()) else {
        return published.clone();
    };
    let mut outputs = published.clone();
    if scope.is_everything() {
        return outputs.into();
    }
    for (name, value) in earlier.iter().filter(|(name, _)| *name != PER_HOST) {
        outputs.entry(name).or_insert(value.clone());
    }
    let by_host = earlier.get(PER_HOST).and_then(Json::as_object).into_iter().flatten();
    for (host, values) in by_host.filter(|(host, _)| !scope.includes(host)) {
        let per_host = outputs.entry(PER_HOST).or_insert(Json::Null);
        if per_host.is_object() || per_host.is_null() {
            per_host[host] = values.clone();
        }
    }
    outputs.into()
}

/// Compares outputs by value. Terraform stores `1.0` as `1`, so a number's text cannot be compared.
pub fn are_same(first: &Json, second: &Json) -> bool {
    match (first, second) {
        (Json::Object(first), Json::Object(second)) => {
            first.len() == second.len()
                && first.iter().all(|(name, value)| {
                    second.get(name).is_some_and(|other| are_same(value, other))
                })
        }
        (Json::Array(first), Json::Array(second)) => {
            first.len() == second.len()
                && first.iter().zip(second).all(|(value, other)| are_same(value, other))
        }
        (Json::Number(first), Json::Number(second)) if first.is_f64() || second.is_f64() => {
            first.as_f64() == second.as_f64()
        }
        _ => first == second,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_host_that_is_left_out_keeps_its_outputs() {
        let earlier =
            json!({"url": "a", "old": 1, "per_host": {"held": {"n": 1}, "run": {"n": 1}}});
        let published = json!({"url": "b", "per_host": {"run": {"n": 2}}});
        let scope = Scope::except(["held".into()].into());

        let per_host = json!({"held": {"n": 1}, "run": {"n": 2}});
        assert_eq!(
            merged(&earlier, &published, &scope),
            json!({"url": "b", "old": 1, "per_host": per_host})
        );
        assert_eq!(merged(&earlier, &published, &Scope::default()), published);
    }

    #[test]
    fn numbers_are_compared_by_value() {
        let parse = |text| serde_json::from_str::<Json>(text).unwrap();
        assert!(are_same(&parse(r#"{"a": [1.0, 2.50]}"#), &parse(r#"{"a": [1, 2.5]}"#)));
        assert!(!are_same(&parse("9007199254740993"), &parse("9007199254740992")));
        assert!(!are_same(&parse(r#"{"a": 1}"#), &parse(r#"{"a": 1, "b": 1}"#)));
    }
}
