//! The harness: the built provider under a real CLI, real Ansible and real sshd.

pub mod generator;
pub mod http;
mod lab;
pub mod mirror;
mod output;
mod place;
pub mod process;
mod project;
pub mod reader;
mod snapshot;
mod task_results;
pub mod tools;
mod watchdog;

pub use lab::{HOST_IMAGE, Host, Lab, ansible_image, variant_image};
pub use output::Output;
pub use place::Place;
pub use project::{Plan, Project, REQUIRED_PROVIDERS};
pub use task_results::TaskResults;
