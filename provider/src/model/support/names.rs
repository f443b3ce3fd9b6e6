//! Strings that identify something, each with a type of its own so that one cannot pass for another.
//!
//! All of them are stored, printed and compared exactly as the string inside is.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

pub type Hosts = BTreeSet<HostName>;

macro_rules! string_type {
    ($(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        // The type's name would only clutter logs and the output of tests.
        impl fmt::Debug for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, out)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, out)
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<[u8]> for $name {
            fn as_ref(&self) -> &[u8] {
                self.0.as_bytes()
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> $name {
                $name(text.to_owned())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> $name {
                $name(text)
            }
        }

        impl From<$name> for String {
            fn from(name: $name) -> String {
                name.0
            }
        }

        impl From<&$name> for String {
            fn from(name: &$name) -> String {
                name.0.clone()
            }
        }

        impl PartialEq<str> for $name {
            fn eq(&self, other: &str) -> bool {
                self.0 == other
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, other: &&str) -> bool {
                self.0 == *other
            }
        }
    };
}

string_type! {
    /// The name of a host in the inventory, which need not be its address.
    HostName
}

string_type! {
    /// Ansible's own id for a task. It differs from run to run, so it is never stored in state.
    TaskId
}

string_type! {
    /// Identifies one execution of a task on a host. It is the same in every run of a playbook that
    /// has not been edited.
    TaskKey
}

string_type! {
    /// A short hash in hexadecimal, as [`crate::model::support::digest`] makes them.
    Digest
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, HashSet};

    use super::*;

    #[test]
    fn a_name_is_stored_and_printed_as_its_string() {
        let hosts = BTreeMap::from([(HostName::from("we\"b"), Digest::from("00ff"))]);
        let stored = serde_json::to_string(&hosts).unwrap();

        assert_eq!(stored, r#"{"we\"b":"00ff"}"#);
        assert_eq!(serde_json::from_str::<BTreeMap<HostName, Digest>>(&stored).unwrap(), hosts);
        assert_eq!(format!("{hosts:?}"), r#"{"we\"b": "00ff"}"#);
        assert_eq!(format!("{:>4}", TaskKey::from("ab")), "  ab");
    }

    #[test]
    fn a_name_is_looked_up_by_its_string() {
        assert!(HashSet::from([TaskId::from("1")]).contains("1"));
    }
}
