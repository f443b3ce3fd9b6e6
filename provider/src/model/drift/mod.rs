//! Judges a check: what is drift, what is a habit of the playbook, and what cannot be told.

pub mod attribution;
pub mod baseline;
pub mod blind_spots;
pub mod coverage;
pub mod evidence;
pub mod findings;
pub mod first_sight;
pub mod observation;
mod ports;
pub mod probes;
pub mod signals;
pub mod stale;
pub mod tracked;
pub mod verdict;
pub mod watch;
mod watched_paths;
