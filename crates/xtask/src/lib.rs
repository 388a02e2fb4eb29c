//! Test and benchmark set-up.
