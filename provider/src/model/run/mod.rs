//! One run of Ansible: what it is told, what it reports, and how it ended.

pub mod causes;
pub mod event;
pub mod failure;
pub mod finished;
pub mod progress;
pub mod rejection;
pub mod trace;
