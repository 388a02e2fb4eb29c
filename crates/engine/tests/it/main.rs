//! Random histories on the real engine, against models that share no code with its operators.
//!
//! `FRESHET_FUZZ_RUNS` sets how many seeds each test tries, and `FRESHET_FUZZ_SEED` the first.

mod cases;
mod chains;
mod cuts;
mod events;
mod expiry;
mod lookups;
mod rig;
mod stream_joins;
mod tables;
mod upkeep;
mod window_model;
mod windows;
