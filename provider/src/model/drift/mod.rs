//! The parts from which `verdict` judges a check: signals, baselines, listings and findings.

pub mod attribution;
pub mod baseline;
pub mod findings;
pub mod first_sight;
pub mod fleet;
pub mod observation;
mod ports;
pub mod proof;
pub mod signals;
pub mod watch;
mod watched_paths;
