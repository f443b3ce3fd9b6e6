//! Small tools that the rest of `model` shares.

pub mod digest;
pub mod inventory;
pub mod json;
pub mod mask;
pub mod names;
pub mod path;
pub mod problem;
pub mod shared;
pub mod text;

pub use self::digest::{canonical, digest};
pub use self::inventory::{Group, Inventory};
pub use self::json::{entries, items};
pub use self::mask::{Mask, Masked};
pub use self::names::{Digest, HostName, Hosts, TaskId, TaskKey};
pub use self::problem::{ArgumentPath, ArgumentStep, Problem, ProblemKind};
pub use self::shared::Shared;
pub use self::text::{
    contains_any, count, difference, duration, first_lines, indent, list, printable,
    strip_prefixes, wildcards,
};
