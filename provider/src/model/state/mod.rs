//! What a resource stores, how each operation changes that, and what a plan makes of it.

pub mod apply;
pub mod assessment;
pub mod decision;
pub mod inputs;
pub mod outputs;
pub mod plan;
pub mod private;
pub mod refresh;
pub mod selection;
pub mod transitions;
mod unmanaged;
mod upgrade;
