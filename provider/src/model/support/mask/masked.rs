//! The type of a mask's output.

use std::fmt;

use serde_json::Value as Json;

use crate::model::support::text::printable;

/// A value with its secrets hidden, which can be shown and nothing else.
///
/// Two different texts can be the same once they are masked, and a masked text no longer has the
/// words that a rule looks for. So this type cannot be compared, sorted, hashed or searched, and a
/// decision has to take the real value:
///
/// ```compile_fail
/// let mask = provider::model::support::mask::Mask::new([]);
/// let _ = mask.text("a") == mask.text("b");
/// ```
///
/// ```compile_fail
/// let _ = provider::model::support::mask::Mask::new([]).text("a").contains("a");
/// ```
///
/// ```
/// let mask = provider::model::support::mask::Mask::new(["hunter22".to_owned()]);
/// assert_eq!(format!("Use {}.", mask.text("hunter22")), "Use (hidden).");
/// ```
#[derive(Clone, Debug)]
pub struct Masked<T = String>(pub(super) T);

impl Masked {
    /// Returns the text as one line that is safe for a terminal.
    pub fn printable(&self) -> String {
        printable(&self.0)
    }
}

impl fmt::Display for Masked {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Masked<Json> {
    /// Returns the value for an attribute that Terraform shows.
    pub fn into_attribute(self) -> Json {
        self.0
    }
}
