//! A Terraform provider that runs Ansible. `ARCHITECTURE.md` has the map.

pub mod ansible;
pub mod cli;
#[cfg(test)]
mod contract;
pub mod docker;
pub mod engine;
pub mod formats;
pub mod log;
pub mod model;
mod parent;
mod random;
pub mod terraform;
