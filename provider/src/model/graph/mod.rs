//! How the tasks of a run depend on each other, on one host and across hosts.

pub mod blind_spots;
pub mod coverage;
pub mod needs;
