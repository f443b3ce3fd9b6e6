//! What the user wrote: typed arguments with their defaults, and their validation.

pub mod arguments;
pub mod validate;
