//! A guard that cannot work stops the run.
