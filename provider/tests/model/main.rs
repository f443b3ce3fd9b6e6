//! The decisions in `model`, tested directly.

mod decision;
mod hosts;
mod streams;
mod validate;
