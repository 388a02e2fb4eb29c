//! Benchmarks against peer engines.
