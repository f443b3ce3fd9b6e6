//! One run of Ansible: what it is told, what it reports, and how it ended.

pub mod attribution;
pub mod call_log;
pub mod causes;
pub mod compatibility;
pub mod debts;
pub mod endings;
pub mod event;
pub mod failure;
pub mod finished;
pub mod forks;
pub mod locations;
pub mod locks;
pub mod merge;
pub mod modules;
pub mod progress;
pub mod recap;
pub mod rejection;
pub mod settings;
pub mod sources;
pub mod trace;
pub mod warnings;
pub mod workers;
