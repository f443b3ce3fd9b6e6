//! The machines that a run goes to, and how they are reached and recognised.

pub mod inventory;
pub mod pins;
pub mod rebuilds;
pub mod scope;
pub mod ssh;
pub mod targets;
