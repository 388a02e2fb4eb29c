//! Kafka, the embedded log and files.
