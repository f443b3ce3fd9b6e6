//! Decisions, as plain functions of plain values. No I/O and no clock.

pub mod config;
pub mod drift;
pub mod facts;
pub mod hosts;
pub mod query;
pub mod replay;
pub mod run;
pub mod state;
pub mod support;
