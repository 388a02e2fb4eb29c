//! Epochs, commits and reads.
