//! Bytes to rows and back.

pub mod registry;
