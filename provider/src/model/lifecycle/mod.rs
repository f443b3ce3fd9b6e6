//! The decisions of a refresh, a plan and an apply, and what each of them stores and tells.

pub mod apply;
pub mod assessment;
pub mod baseline;
pub mod decision;
pub mod membership;
pub mod outcome;
pub mod plan;
pub mod refresh;
pub mod replacements;
pub mod selection;
pub mod stale;
