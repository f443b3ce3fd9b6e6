//! What a resource stores, how each operation changes that, and what a plan makes of it.

pub mod decision;
pub mod inputs;
pub mod private;
