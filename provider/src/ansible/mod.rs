//! Runs one playbook, and the programs around it. Knows nothing of Terraform.

pub mod access;
pub mod command;
pub mod galaxy;
pub mod guard;
pub mod installation;
mod output;
pub mod paths;
mod plugins;
pub mod processes;
pub mod run;
pub mod workspace;
