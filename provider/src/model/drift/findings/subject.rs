//! The path or the name that a finding is about.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::config::IgnoreRule;
use crate::model::support::mask::HIDDEN;
use crate::model::support::{Digest, Mask, digest, wildcards};

/// Stands for a secret while a glob is matched. No path has a NUL, so only `*` matches it.
const ANY_SECRET: &str = "\0\0\0\0\0\0\0\0";

/// A path or name in a form that is safe to store. A later plan has to match and compare it without
/// its secrets, so a subject with a secret keeps what was learned from its real text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(untagged)]
pub enum Subject {
    Plain(String),
    WithSecrets {
        /// The real text before, between and after the secrets.
        parts: Vec<String>,
        digest: Digest,
        /// The digests of the globs in `ignore_drift` that matched the real text.
        globs: BTreeSet<Digest>,
    },
}

impl Subject {
    pub fn new(real: &str, mask: &Mask, rules: &[IgnoreRule]) -> Subject {
        let parts = mask.around_secrets(real);
        if parts.len() == 1 {
            return Subject::Plain(real.to_owned());
        }
        let globs = rules.iter().filter_map(IgnoreRule::path_glob);
        let globs = globs.filter(|glob| wildcards(glob).matches(real));
        Subject::WithSecrets {
            parts: parts.into_iter().map(String::from).collect(),
            digest: digest([real]),
            globs: globs.map(|glob| digest([glob])).collect(),
        }
    }

    /// Returns the real text, unless it has a secret.
    pub fn plain(&self) -> Option<&str> {
        match self {
            Subject::Plain(text) => Some(text),
            Subject::WithSecrets { .. } => None,
        }
    }

    /// A glob that is newer than the check matches only if it would whatever the secrets are.
    pub fn matches(&self, glob: &str) -> bool {
        let has_matched =
            matches!(self, Subject::WithSecrets { globs, .. } if globs.contains(&digest([glob])));
        has_matched || wildcards(glob).matches(&self.joined_by(ANY_SECRET))
    }

    /// Tells whether this path may be `real`, a folder above it, or something below it.
    pub fn may_overlap(&self, real: &str) -> bool {
        match self {
            Subject::Plain(path) => {
                Path::new(path).starts_with(real) || Path::new(real).starts_with(path)
            }
            Subject::WithSecrets { parts, .. } => {
                let start = parts.first().map_or("", String::as_str);
                real.starts_with(start) || Path::new(start).starts_with(real)
            }
        }
    }

    /// Returns a digest of the real text, which is equal only for the same subject.
    pub fn identity(&self) -> Digest {
        match self {
            Subject::Plain(text) => digest([text]),
            Subject::WithSecrets { digest, .. } => digest.clone(),
        }
    }

    fn joined_by(&self, for_secret: &str) -> String {
        match self {
            Subject::Plain(text) => text.clone(),
            Subject::WithSecrets { parts, .. } => parts.join(for_secret),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.joined_by(HIDDEN))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_that_read_the_same_once_masked_are_matched_and_compared_by_their_real_text() {
        let mask = Mask::new(["myapp1", "myapp2"].map(String::from));
        let rules = [IgnoreRule { path: Some("*/myapp1/*".into()), ..IgnoreRule::default() }];
        let [first, second] =
            ["/srv/myapp1/conf", "/srv/myapp2/conf"].map(|real| Subject::new(real, &mask, &rules));

        assert_eq!([first.to_string(), second.to_string()], ["/srv/(hidden)/conf"; 2]);
        assert!(first.matches("*/myapp1/*") && !second.matches("*/myapp1/*"));
        assert!(second.matches("/srv/*/conf") && !second.matches("*hidden*"));
        assert_ne!(first.identity(), second.identity());
        assert_eq!(first.identity(), Subject::new("/srv/myapp1/conf", &mask, &[]).identity());

        let stored = serde_json::to_string(&first).unwrap();
        assert!(!stored.contains("myapp"), "{stored}");
        assert_eq!(serde_json::from_str::<Subject>(&stored).unwrap(), first);
    }
}
