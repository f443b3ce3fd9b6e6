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
