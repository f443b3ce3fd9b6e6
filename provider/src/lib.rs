//! A Terraform provider that runs Ansible. `ARCHITECTURE.md` has the map.

pub mod ansible;
pub mod cli;
pub mod docker;
pub mod engine;
pub mod log;
pub mod model;
pub mod terraform;
