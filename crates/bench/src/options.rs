//! The command line.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::thread::available_parallelism;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

/// Runs Freshet and its peers on seeded data, checks that they agree, and prints Markdown tables.
#[derive(Parser)]
pub struct Options {
    /// Benchmarks to run, as a name (`kafka/filter`) or either half of one [default: all]
    patterns: Vec<String>,
    /// Print the benchmarks' names
    #[arg(long)]
    pub list: bool,
    /// Multiplies every input's size
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    pub scale: f64,
    /// Freshet's workers, and each peer's threads
    #[arg(long, default_value_t = cores())]
    pub workers: NonZeroU32,
    /// The program to measure
    #[arg(long, default_value_os_t = xtask::root().join("target/release/freshet"))]
    pub freshet: PathBuf,
    /// Where to write the figures as JSON
    #[arg(long, default_value_os_t = directory().join("results.json"))]
    pub results: PathBuf,
    /// Run no peer, and so compare no results
    #[arg(long)]
    pub only: Option<Only>,
    /// Use this broker in place of starting one. Its CPU time is not measured
    #[arg(long, value_name = "HOST:PORT")]
    pub kafka: Option<String>,
    /// Keep outputs and topics, to read them or to run a printed command again
    #[arg(long)]
    pub keep: bool,
    /// The size of the input of alone/large-file
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    pub large_file_gb: f64,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Only {
    Freshet,
}

impl Options {
    pub fn selects(&self, name: &str) -> bool {
        self.patterns.is_empty() || self.patterns.iter().any(|pattern| matches(pattern, name))
    }

    pub fn check_patterns(&self, names: &[String]) -> Result<()> {
        for pattern in &self.patterns {
            let known = names.iter().any(|name| matches(pattern, name));
            ensure!(known, "no benchmark is called `{pattern}`; --list prints their names");
        }
        Ok(())
    }
}

/// Where generated inputs, scripts and results are kept.
pub fn directory() -> PathBuf {
    xtask::root().join("target/bench")
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern == name || name.split('/').any(|half| half == pattern)
}

fn cores() -> NonZeroU32 {
    available_parallelism().ok().and_then(|cores| cores.try_into().ok()).unwrap_or(NonZeroU32::MIN)
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.ok_or("expected a number above 0")
}
