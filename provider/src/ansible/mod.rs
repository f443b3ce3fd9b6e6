//! Runs one playbook, and the programs around it. Knows nothing of Terraform.

pub mod access;
pub mod command;
pub mod galaxy;
pub mod guard;
pub mod installation;
mod output;
pub mod paths;
pub mod plugins;
pub mod processes;
pub mod replay;
pub mod run;
pub mod workspace;
