//! Benchmarks against peer engines, and of Freshet alone. `docs/performance.md` gives the method.
//!
//! A [`Workload`](workloads::Workload) is a query over seeded [datasets](dataset). A
//! [suite](compare) runs workloads on Freshet and on one [peer](engines), and compares the
//! [digests](digest) of their results. The benchmarks in [`alone`] need no peer.

mod alone;
mod compare;
mod dataset;
mod digest;
mod engines;
mod job;
mod kafka;
mod options;
mod process;
mod report;
mod workloads;

use std::env;
use std::fs;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use serde_json::json;

use options::Options;

/// The allocator of `freshet`, for the benchmarks that run in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = match env::var_os(process::USAGE_FILE) {
        _ if env::args().nth(1).as_deref() == Some(alone::builder::COMMAND) => {
            alone::builder::application(&Vec::from_iter(env::args().skip(2)))
        }
        Some(path) => process::supervise(path.as_ref()),
        None => run(&Options::parse()),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(options: &Options) -> Result<()> {
    let mut names = compare::names();
    names.extend(alone::ALL.iter().map(|(name, _)| format!("alone/{name}")));
    if options.list {
        names.iter().for_each(|name| println!("{name}"));
        return Ok(());
    }
    options.check_patterns(&names)?;
    fs::create_dir_all(options::directory())?;

    // One benchmark's failure does not cost the others their results.
    let mut failures = 0;
    let mut note_failure = |name: &str, error: anyhow::Error| {
        eprintln!("error: {name}: {error:#}");
        failures += 1;
    };
    let mut tables = Vec::new();
    for suite in compare::SUITES {
        let table = suite.run(options, &mut note_failure)?;
        tables.extend(table.inspect(|table| println!("{table}")));
    }
    for (name, benchmark) in alone::ALL {
        let name = format!("alone/{name}");
        if options.selects(&name) {
            eprintln!("{name}");
            let table = benchmark(options).map_err(|error| note_failure(&name, error)).ok();
            tables.extend(table.inspect(|table| println!("{table}")));
        }
    }

    let path = &options.results;
    let results =
        json!({"version": 1, "workers": options.workers, "scale": options.scale, "tables": tables});
    fs::write(path, format!("{results:#}\n"))?;
    eprintln!("The figures are also in {}", path.display());
    ensure!(failures == 0, "{failures} of the benchmarks failed");
    Ok(())
}
