//! No task drops out of a check in silence.
