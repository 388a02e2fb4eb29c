//! Epochs, commits and reads.
pub mod runtime;
