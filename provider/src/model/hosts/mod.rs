//! The machines that a run goes to, and how they are reached and recognised.

pub mod inventory;
pub mod pins;
pub mod rebuilds;
pub mod scope;
pub mod ssh;
pub mod targets;

pub use self::pins::Pins;
pub use self::rebuilds::Machines;
pub use self::scope::Scope;
pub use self::ssh::Options;
pub use self::targets::{Absence, Container, EnginePlace, Network, Target, Targets};
