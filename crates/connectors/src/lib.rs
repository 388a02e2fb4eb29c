//! Kafka, the embedded log and files.

pub mod log;
