//! Benchmarks of Freshet with no peer.

pub mod builder;
mod checkpoints;
mod dashboard;
mod eviction;
mod failover;
mod formats;
mod functions;
mod large_state;
mod latency;
mod own_functions;
mod pgbench;
mod scripts;
mod server;

use std::time::Instant;

use anyhow::Result;

use crate::options::Options;
use crate::report::Table;

type Benchmark = fn(&Options) -> Result<Table>;

pub const ALL: &[(&str, Benchmark)] = &[
    ("readme", scripts::readme),
    ("large-file", scripts::large_file),
    ("window-memory", scripts::window_memory),
    ("fine-hops", scripts::fine_hops),
    ("processes", scripts::processes),
    ("checkpoints", checkpoints::cost),
    ("restart", checkpoints::restart),
    ("failover", failover::run),
    ("latency", latency::run),
    ("large-state", large_state::run),
    ("subscribers", server::subscribers),
    ("queries", server::queries),
    ("idle", server::idle),
    ("pgbench", pgbench::run),
    ("dashboard", dashboard::run),
    ("tpch", server::tpch),
    ("large-group", server::large_group),
    ("formats", formats::run),
    ("functions", functions::run),
    ("own-functions", own_functions::run),
    ("builder", builder::run),
];

/// The nanoseconds that each of `items` takes, in the quickest of several passes over them all.
fn nanoseconds_each(items: u64, mut pass: impl FnMut() -> Result<()>) -> Result<f64> {
    const PASSES: usize = 5;
    let mut least = f64::INFINITY;
    for _ in 0..PASSES {
        let start = Instant::now();
        pass()?;
        least = least.min(start.elapsed().as_nanos() as f64);
    }
    Ok(least / items as f64)
}
