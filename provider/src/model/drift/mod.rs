//! Judges a check: what is drift, what is a habit of the playbook, and what cannot be told.

pub mod attribution;
pub mod baseline;
pub mod evidence;
pub mod findings;
pub mod first_sight;
pub mod observation;
mod ports;
pub mod signals;
pub mod tracked;
pub mod watch;
mod watched_paths;
