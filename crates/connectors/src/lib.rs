//! Kafka, the embedded log and files.

pub mod file;
pub mod log;
