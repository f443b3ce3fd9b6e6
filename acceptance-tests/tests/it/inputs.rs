//! A replay sees all that the controller gave a run.
